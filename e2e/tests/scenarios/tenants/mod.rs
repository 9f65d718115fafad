//! ConfigStatus, and what a tenant can do with the role `view` in one namespace.

mod commands;
mod drift;
mod releases;
mod writes;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use lull_e2e::{api::Verb, audit::Request, *};

use crate::commands::cli::Ran;

/// A ServiceAccount that has Kubernetes's own role `view` in the test's namespace, and nothing else.
pub struct Tenant<'a> {
    t: &'a Scenario,
    user: String,
    kubeconfig: PathBuf,
}

impl<'a> Tenant<'a> {
    pub fn new(t: &'a Scenario) -> Self {
        let account = t.create(manifest(Kind::new("v1", "ServiceAccount"), "tenant"));
        t.create(manifest(Kind::new("rbac.authorization.k8s.io/v1", "RoleBinding"), "tenant").merge(json!({
            "roleRef": {"kind": "ClusterRole", "name": "view"},
            "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": t.namespace}],
        })));
        let token = t.request(Verb::Post, &format!("{}/token", account.path()), &json!({}));
        let kubeconfig =
            t.cluster.kubeconfig_for(&t.cluster.url(), text(&token["status"]["token"]), &t.namespace);
        let tenant = Self { t, user: format!("system:serviceaccount:{}:tenant", t.namespace), kubeconfig };
        tenant.wait_for_right("pods");
        tenant
    }

    pub fn wait_for_right(&self, resource: &str) {
        eventually(&format!("the tenant may list {resource}"), || {
            self.kubectl(&format!("get {resource}")).code == 0
        });
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.t.cluster.command(lull::binary());
        command.env("KUBECONFIG", &self.kubeconfig).args(line.split(' '));
        command
    }

    pub fn lull(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    fn kubectl(&self, line: &str) -> Ran {
        let mut kubectl = self.t.cluster.command(tools::KUBECTL.path());
        Ran::of(kubectl.env("KUBECONFIG", &self.kubeconfig).args(line.split(' ')))
    }
}

fn status_of(workload: &Object) -> Object {
    Object::new(CONFIG_STATUS, &workload.namespace, &workload.to_string().replace('/', "-"))
}

/// Waits until a workload's ConfigStatus has this state, and returns it.
#[track_caller]
fn wait_status(t: &Scenario, workload: &Object, state: &str) -> Value {
    eventually(&format!("the status of {workload} is {state}"), || {
        let status = t.find(&status_of(workload)).unwrap_or_default();
        if status["status"]["state"] == state { Ok(status) } else { Err(status) }
    })
}

fn heartbeat(t: &Scenario, lull: &Lull) -> Option<Value> {
    t.find(&Object::new(LEASE, &t.state_namespace, &format!("{}.heartbeat", lull.install.name)))
}

/// Returns once lull has seen all that came before the call, and has no status left to correct.
fn wait_published(t: &Scenario, lull: &Lull) {
    let start = Timestamp::now().as_millisecond() + 2000;
    eventually("the heartbeat has caught up", || {
        let lease = heartbeat(t, lull).unwrap_or_default();
        let beat = text(&lease["metadata"]["annotations"]["lull.dev/heartbeat"]);
        let beat: Value = serde_json::from_str(beat).unwrap_or_default();
        let is_whole = beat["lagging"].is_null() && beat["behind"].is_null();
        if is_whole && beat["through"].as_i64() > Some(start) { Ok(()) } else { Err(beat) }
    });
}

/// lull's attempts to write a status, failed ones included.
fn status_writes(lull: &Lull) -> Vec<Arc<Request>> {
    lull.requests().into_iter().filter(|it| it.is_write() && it.resource == "configstatuses").collect()
}
