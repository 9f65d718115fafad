//! lull in Reloader's place: its annotations, kinds, markers, scopes, alerts and values files.

mod alerts;
mod annotations;
pub mod batch;
mod csi;
mod csi_driver;
mod markers;
mod overlaps;
mod scope;
pub mod sink;
pub mod stand_ins;
mod trial;
mod values_files;

use lull_e2e::*;

/// A Secret `db`, and a ready Deployment `web` that follows it.
fn app(t: &Scenario, namespace: &Api) -> (Object, Object) {
    let db = namespace.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").in_namespace(&db.namespace).auto().env_from(&db));
    (db, web)
}

/// Creates all the workloads before it waits for any.
pub fn deploy_all<const N: usize>(t: &Scenario, workloads: [Manifest; N]) -> [Object; N] {
    let workloads = workloads.map(|workload| t.create(workload));
    workloads.iter().for_each(|workload| drop(t.wait_ready(workload)));
    workloads
}

/// Waits for lull's `nth` restart of a workload whose pods cannot show it by what they read.
#[track_caller]
fn wait_restart(t: &Scenario, workload: &Object, nth: usize) {
    t.wait_write(workload, nth);
    t.wait_ready(workload);
}
