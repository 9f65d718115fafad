//! A watch on all Deployments: when each template was written, and whether its rollout is over.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

use lull_e2e::{api::Task, *};

/// Wave restarts every workload when it starts, which takes minutes at a large scale.
pub const PATIENCE: Duration = Duration::from_secs(1800);

type Key = (String, String);

#[derive(Default)]
struct State {
    /// Each Deployment's template, and when it was first seen.
    templates: HashMap<Key, (Value, Instant)>,
    rolling: HashSet<Key>,
}

pub struct Observer {
    shared: Arc<(Mutex<State>, Condvar)>,
    _watch: Task,
}

fn key(object: &Object) -> Key {
    (object.namespace.clone(), object.name.clone())
}

impl Observer {
    /// Each Deployment is to have this many pods.
    pub fn start(api: &Api, pods: u32) -> Self {
        let shared = Arc::new((Mutex::new(State::default()), Condvar::new()));
        let writer = shared.clone();
        let watch = api.watch(DEPLOYMENT, move |_, deployment| {
            let (seen, key) = (Instant::now(), key(&Object::of(deployment)));
            let (template, status) = (&deployment["spec"]["template"], &deployment["status"]);
            let mut state = writer.0.lock().unwrap();
            if state.templates.get(&key).is_none_or(|(known, _)| known != template) {
                state.templates.insert(key.clone(), (template.clone(), seen));
            }
            let counted = ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| status[count] == pods);
            if counted && status["observedGeneration"] == deployment["metadata"]["generation"] {
                state.rolling.remove(&key);
            } else {
                state.rolling.insert(key);
            }
            writer.1.notify_all();
        });
        Self { shared, _watch: watch }
    }

    fn wait(&self, limit: Duration, done: impl Fn(&State) -> bool) -> bool {
        let (state, changed) = &*self.shared;
        !changed.wait_timeout_while(state.lock().unwrap(), limit, |state| !done(state)).unwrap().1.timed_out()
    }

    /// Waits until `count` Deployments exist, and none is rolling out.
    pub fn wait_for_rollouts(&self, count: usize) {
        assert!(
            self.wait(PATIENCE, |state| state.templates.len() >= count && state.rolling.is_empty()),
            "rollouts never ended"
        );
    }

    /// When the Deployment's template was written, if that happens after `since` and within `limit` from now.
    pub fn written(&self, deployment: &Object, since: Instant, limit: Duration) -> Option<Instant> {
        let key = key(deployment);
        let at = |state: &State| state.templates.get(&key).map(|(_, at)| *at).filter(|at| *at > since);
        self.wait(limit, |state| at(state).is_some());
        at(&self.shared.0.lock().unwrap())
    }

    /// How many Deployments have had their template written after `since`.
    pub fn count_written(&self, since: Instant) -> usize {
        self.shared.0.lock().unwrap().templates.values().filter(|(_, at)| *at > since).count()
    }
}
