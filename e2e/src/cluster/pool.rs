//! Control planes that are lent to one test at a time, for a lull that watches the whole cluster.
//!
//! Starting a control plane costs more than most scenarios do, and emptying one costs a few requests.

use std::sync::{Arc, Mutex};

use super::{
    Cluster, ClusterOptions,
    turns::{Turn, Turns},
};
use crate::{api::Verb, *};

static TURNS: Turns = Turns::new(3);
static IDLE: Mutex<Vec<Arc<Cluster>>> = Mutex::new(Vec::new());

/// What the next test's lull would see. Owners come before what they would make again.
const WATCHED: [Kind; 9] =
    [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB, JOB, REPLICA_SET, POD, SECRET, CONFIG_MAP];

/// The sole use of a cluster. One that is dropped and not given back ends with its test.
pub(crate) struct Loan {
    pub cluster: Arc<Cluster>,
    _turn: Turn,
}

impl Loan {
    /// Waits while all of the pool's clusters are in use.
    pub fn take() -> Self {
        let turn = TURNS.wait();
        let idle = IDLE.lock().unwrap().pop();
        Self { cluster: idle.unwrap_or_else(|| Cluster::start(ClusterOptions::default(), None)), _turn: turn }
    }

    /// Empties the test's namespaces, and hands the cluster on. Deleting them would cost hundreds of requests.
    pub fn give_back(self, namespaces: &[String]) {
        let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        for namespace in namespaces {
            for path in WATCHED.map(|kind| kind.path(namespace)) {
                // A controller that has yet to hear of its workload's end may make another pod.
                eventually(&format!("{path} is empty"), || {
                    let deleted = self.cluster.api.request(Verb::Delete, &path, &options);
                    items(&deleted["items"]).is_empty()
                });
            }
        }
        IDLE.lock().unwrap().push(self.cluster.clone());
    }
}
