//! Restarts that leave the workload untouched.

pub mod choice;
mod growth;
mod interruptions;
mod kinds;
mod safety;

use lull_e2e::*;

/// A workload that asks for `evict` by name and reads the Secret `db`, and a lull that watches it.
struct Evicted {
    lull: Lull,
    db: Object,
    app: Object,
    /// When its first pods were all ready.
    start: Timestamp,
    t: Scenario,
}

impl Evicted {
    fn new(scope: Scope, workload: Manifest) -> Self {
        let t = Scenario::in_scope(scope);
        let lull = t.lull();
        Self::under(t, lull, workload)
    }

    fn under(t: Scenario, lull: LullBuilder, workload: Manifest) -> Self {
        let db = t.create(secret("db", &[("password", "one")]));
        let app = t.deploy(workload.auto().annotate("lull.dev/strategy", "evict").env_from(&db));
        Self { lull: lull.start(), db, app, start: Timestamp::now(), t }
    }

    fn set_password(&self, password: &str) {
        self.t.set(&self.db, "password", password);
    }

    fn min_ready(&self) -> usize {
        self.t.min_ready(&self.app, self.start)
    }

    /// Waits for a live pod that has read this password.
    #[track_caller]
    fn wait_pod_with(&self, password: &str) -> Pod {
        eventually(&format!("a pod has read {password}"), || {
            self.t.pods(&self.app).into_iter().find(|pod| pod.value("password") == Some(password))
        })
    }

    #[track_caller]
    fn assert_replaced_once(&self) {
        assert_replaced_once(&self.t, &self.app);
        assert!(self.t.writes_to(&self.app).is_empty(), "lull wrote to {}", self.app);
    }
}

/// Waits for fresh pods, and checks that each first pod has had exactly one successor, however that came about.
#[track_caller]
pub fn assert_replaced_once(t: &Scenario, workload: &Object) {
    let replicas = t.wait_fresh(workload).len();
    t.barrier();
    assert_eq!(t.all_pods(workload).len(), 2 * replicas, "the pods that {workload} has had");
    assert_eq!(t.list(POD, "lull.dev/released"), [] as [Value; 0]);
}

/// The most pods that have been live at once.
pub fn most_live(pods: &[Pod]) -> usize {
    let live_at =
        |time| pods.iter().filter(|it| it.created <= time && it.ended.is_none_or(|end| end > time)).count();
    pods.iter().map(|pod| live_at(pod.created)).max().unwrap_or_default()
}

fn rolling(surge: u32, unavailable: u32) -> Value {
    json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}})
}
