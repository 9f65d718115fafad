//! Crashes, failovers and a failing control plane. Faults that last for minutes are in `absences`.

mod answers;
mod chaos;
mod crashes;
mod damage;
mod election;
mod limits;
mod refusals;
mod watches;

use lull_e2e::fault_proxy::Call;
use lull_e2e::*;

/// An opted-in Deployment, and the Secret of the same name that it reads.
pub struct Reader {
    pub workload: Object,
    pub source: Object,
}

impl Reader {
    pub fn deploy(t: &Scenario, name: &str) -> Self {
        Self::deploy_in(t, t, name)
    }

    pub fn deploy_in(t: &Scenario, namespace: &Api, name: &str) -> Self {
        let source = namespace.create(secret(name, &[("password", "first")]));
        let workload = t.deploy(deployment(name).in_namespace(&namespace.namespace).auto().env_from(&source));
        Self { workload, source }
    }

    /// Sets a new value, in a later second than any pod's creation so far.
    pub fn edit(&self, t: &Scenario) {
        next_second();
        t.set(&self.source, "password", &fastrand::u64(..).to_string());
    }

    /// The value changes, a second pod reads it, and it changes back.
    pub fn read_a_passing_value(&self, t: &Scenario) {
        self.edit(t);
        t.scale(&self.workload, 2);
        t.wait_ready(&self.workload);
        next_second();
        t.set(&self.source, "password", "first");
        assert_eq!(t.stale_pods(&self.workload).len(), 1);
    }

    /// The pods turn fresh, and that took this many restarts in all.
    #[track_caller]
    pub fn assert_settles_after(&self, t: &Scenario, restarts: usize) {
        t.wait_fresh(&self.workload);
        t.barrier();
        t.assert_restarts(&self.workload, restarts);
    }
}

pub fn is_ready(lull: &Lull) -> bool {
    lull.get("/readyz").expect("lull answers").0 == 200
}

/// One of lull's own objects: `suffix` follows the instance's name.
pub fn state(t: &Scenario, lull: &Lull, kind: Kind, suffix: &str) -> Object {
    Object::new(kind, &t.state_namespace, &format!("{}{suffix}", lull.install.name))
}

#[track_caller]
fn wait_log(lull: &Lull, text: &str) {
    eventually(&format!("lull logs {text:?}"), || lull.log().contains(text));
}

/// The pauses between these calls were at least this many seconds. A busy machine can only make them longer.
#[track_caller]
fn assert_pauses(calls: &[Call], least: &[f64]) {
    let pauses: Vec<_> = calls.windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f64()).collect();
    let kept = pauses.len() >= least.len() && pauses.iter().zip(least).all(|(pause, least)| pause >= least);
    assert!(kept, "the pauses were {pauses:?}, and should be at least {least:?}");
}
