//! A stand-in for Flux's controllers. It makes the writes that source-controller 1.9, kustomize-controller 1.9 and
//! helm-controller 1.6 make, in their order, with one thread for each object.

mod helm;
mod kustomize;
mod run;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use lull_e2e::api::Task;

use self::run::Run;
use super::*;

#[derive(Clone, Default)]
struct Commit {
    revision: String,
    folders: HashMap<String, Vec<Manifest>>,
}

/// What the threads of one test share.
struct World {
    api: Api,
    helm: Helm,
    head: Mutex<Commit>,
    /// The latest sighting of each of Flux's objects, by path.
    objects: Mutex<HashMap<String, Value>>,
    ended: AtomicBool,
}

pub struct StandIn {
    world: Arc<World>,
    _watches: [Task; 2],
}

impl StandIn {
    pub fn start(t: &Scenario, home: &Api) -> Self {
        let world = Arc::new(World {
            api: home.clone(),
            helm: t.helm(HelmVersion::V3),
            head: Mutex::default(),
            objects: Mutex::default(),
            ended: AtomicBool::new(false),
        });
        let watch = |kind| {
            let world = world.clone();
            home.watch(kind, move |_, seen| {
                let (object, world) = (Object::of(seen), world.clone());
                if world.objects.lock().unwrap().insert(object.path(), seen.clone()).is_none() {
                    std::thread::spawn(move || world.control(&object));
                }
            })
        };
        Self { _watches: [KUSTOMIZATION, HELM_RELEASE].map(watch), world }
    }
}

impl Controllers for StandIn {
    fn url(&self) -> String {
        "http://127.0.0.1/never-fetched".to_owned()
    }

    fn push(&self, source: &Object, tree: Tree<'_>) -> String {
        let revision = format!("main@sha1:{:040x}", fastrand::u128(..));
        self.world.publish(source, json!({"artifact": artifact(&revision)}));
        let folders =
            tree.iter().map(|(folder, manifests)| ((*folder).to_owned(), manifests.to_vec())).collect();
        *self.world.head.lock().unwrap() = Commit { revision: revision.clone(), folders };
        revision
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.world.ended.store(true, SeqCst);
    }
}

impl World {
    /// Runs whenever the object's spec, its source or the request for a run changes, and when a retry is due.
    fn control(&self, object: &Object) -> Option<()> {
        let (mut handled, mut retry) = (Value::Null, None);
        loop {
            let mut seen = Value::Null;
            self.until(|| {
                seen = self.objects.lock().unwrap()[&object.path()].clone();
                let revision = self.head().revision;
                let trigger = json!([
                    seen["metadata"]["generation"],
                    seen["metadata"]["annotations"][REQUESTED_AT],
                    revision,
                    self.chart_revision(&seen)
                ]);
                let is_due = std::mem::replace(&mut handled, trigger) != handled
                    || retry.is_some_and(|at| at <= Instant::now());
                is_due && seen["spec"]["suspend"] != true
            })?;
            let run = &mut Run::new(self, object);
            let again = if object.kind == KUSTOMIZATION {
                kustomize::reconcile(run)?
            } else {
                helm::reconcile(run).map(|()| None)?
            };
            retry = again.map(|delay| Instant::now() + delay);
        }
    }

    /// The revision of the artifact that a HelmRelease's `chartRef` leads to, if it has one.
    fn chart_revision(&self, release: &Value) -> String {
        let reference = &release["spec"]["chartRef"];
        let kind = [OCI_REPOSITORY, HELM_CHART].into_iter().find(|kind| reference["kind"] == kind.name);
        let source = kind.and_then(|kind| self.api.find(&self.api.object(kind, text(&reference["name"]))));
        text(&source.unwrap_or_default()["status"]["artifact"]["revision"]).to_owned()
    }

    fn head(&self) -> Commit {
        self.head.lock().unwrap().clone()
    }

    /// Polls. `None` means that the test is over.
    fn until(&self, mut holds: impl FnMut() -> bool) -> Option<()> {
        while !self.ended.load(SeqCst) {
            if holds() {
                return Some(());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        None
    }

    /// source-controller's write.
    fn publish(&self, source: &Object, status: Value) {
        let path = format!("{}/status", source.path());
        self.api.as_manager("source-controller").request(Verb::MergePatch, &path, &json!({"status": status}));
    }
}

fn artifact(revision: &str) -> Value {
    json!({"revision": revision, "lastUpdateTime": now(), "digest": "sha256:0", "path": "unused", "url": "unused"})
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
