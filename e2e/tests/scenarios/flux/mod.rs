//! Never in Flux's way. The CRDs are Flux's own. The controllers are a stand-in, or the real ones if `LULL_E2E_FLUX`
//! names a folder of their binaries.

mod chart_refs;
mod kustomizations;
mod real;
pub mod releases;
mod stand_in;
mod valve;
mod visibility;

use std::{
    path::PathBuf,
    sync::{LazyLock, Once},
};

use lull_e2e::{api::Verb, *};

use self::valve::Valve;

const GIT_REPOSITORY: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "GitRepository");
const OCI_REPOSITORY: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "OCIRepository");
const HELM_CHART: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "HelmChart");
const KUSTOMIZATION: Kind = Kind::new("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
const HELM_RELEASE: Kind = Kind::new("helm.toolkit.fluxcd.io/v2", "HelmRelease");
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// `--requeue-dependency`: the gap between two Kustomizations, which must outlast the debounce.
const REQUEUE_SECONDS: u64 = 6;

/// What a commit holds: folders, each with its manifests.
type Tree<'a> = &'a [(&'a str, &'a [Manifest])];

/// Flux's controllers, with the Git repository that the GitRepository `source` follows.
trait Controllers {
    fn url(&self) -> String;
    /// Returns once the source has the new revision, which it names.
    fn push(&self, source: &Object, tree: Tree<'_>) -> String;
}

/// Flux's objects in a namespace of their own, which deploy `web` to the test's.
pub struct Flux {
    controllers: Box<dyn Controllers>,
    pub home: Api,
    source: Object,
    pub web: Object,
    /// It may not read Flux's objects.
    scoped_lull: LullBuilder,
    pub t: Scenario,
}

impl Flux {
    pub fn new() -> Self {
        static INSTALL: Once = Once::new();
        let t = Scenario::new();
        INSTALL.call_once(|| install_crds(&t, |_| true));
        let (scoped_lull, home) = (t.lull(), t.add_namespace("flux"));
        let controllers: Box<dyn Controllers> =
            match std::env::var_os("LULL_E2E_FLUX").filter(|it| !it.is_empty()) {
                Some(folder) => Box::new(real::Real::start(&PathBuf::from(folder))),
                None => Box::new(stand_in::StandIn::start(&t, &home)),
            };
        let spec = json!({"spec": {"url": controllers.url(), "ref": {"branch": "main"}, "interval": "1h"}});
        let source = home.create(manifest(GIT_REPOSITORY, "source").merge(spec));
        Self { controllers, home, source, web: t.object(DEPLOYMENT, "web"), scoped_lull, t }
    }

    /// An owner that is in sight must not need the settle period, so that is made too long to sit out.
    pub fn start_lull(&self) -> Lull {
        let owners = format!("ownerNamespaces={{{}}}", self.home.namespace);
        self.scoped_lull.clone().flag("--settle=10m").set(&owners).start()
    }

    pub fn push(&self, tree: Tree<'_>) -> String {
        self.controllers.push(&self.source, tree)
    }

    /// A Kustomization for the folder of the same name.
    pub fn kustomize(&self, name: &str, more: Value) -> Object {
        let spec = json!({"spec": {
            "path": name,
            "sourceRef": {"kind": "GitRepository", "name": self.source.name},
            "interval": "1h",
            "retryInterval": "2s",
            "timeout": "5m",
            "prune": false,
        }});
        self.home.create(manifest(KUSTOMIZATION, name).merge(spec).merge(json!({"spec": more})))
    }

    pub fn db(&self, password: &str) -> Manifest {
        secret("db", &[("password", password)]).in_namespace(&self.t.namespace)
    }

    pub fn deployment(&self, image: &str) -> Manifest {
        deployment("web")
            .in_namespace(&self.t.namespace)
            .auto()
            .image(image)
            .env_from(&self.t.object(SECRET, "db"))
    }

    /// Waits until a run on the object's present spec has ended, and `holds` for its status.
    #[track_caller]
    pub fn wait_done(&self, object: &Object, holds: impl Fn(&Value) -> bool) {
        eventually(&format!("{object} is ready"), || {
            let seen = self.t.find(object).unwrap_or_default();
            (is_ready(&seen) && holds(&seen["status"])).then_some(()).ok_or_else(|| seen["status"].clone())
        });
    }

    #[track_caller]
    pub fn wait_applied(&self, kustomization: &Object, revision: &str) {
        self.wait_done(kustomization, |status| status["lastAppliedRevision"] == revision);
    }

    #[track_caller]
    fn wait_failure(&self, object: &Object, reason: &str) {
        eventually(&format!("{object} has failed"), || {
            condition(&self.t.get(object), "Ready")["reason"] == reason
        });
    }

    /// The write that `flux reconcile` makes.
    pub fn request_run(&self, object: &Object) -> String {
        let request = Timestamp::now().to_string();
        self.t.annotate(object, REQUESTED_AT, &request);
        request
    }

    /// Changes a Secret that is not in Git, and checks that Flux takes no notice of the restart.
    #[track_caller]
    fn assert_three_runs_leave_a_restart_alone(&self, owner: &Object, outside: &Object) {
        self.t.set(outside, "password", "two");
        self.t.wait_fresh(&self.web);
        let generation = || self.t.get(&self.web)["metadata"]["generation"].clone();
        let restarted = generation();
        for _ in 0..3 {
            let request = self.request_run(owner);
            self.wait_done(owner, |status| status["lastHandledReconcileAt"] == request);
        }
        assert_eq!(generation(), restarted, "Flux has changed the Deployment");
        self.assert_one_rollout(1);
    }

    /// The pods are fresh after one rollout, for which lull has written this often.
    #[track_caller]
    fn assert_one_rollout(&self, writes: usize) {
        self.t.wait_fresh(&self.web);
        self.t.barrier();
        let actual = (self.t.writes_to(&self.web).len(), self.t.rollouts(&self.web));
        assert_eq!(actual, (writes, 1), "lull's writes, and rollouts");
    }

    /// Opens the valve once lull has had time to restart behind Flux's back.
    #[track_caller]
    fn outlast_debounce(&self, valve: Valve) {
        valve.wait_reached();
        self.t.barrier();
        self.t.assert_no_writes();
    }
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
        && condition(object, "Reconciling").is_null()
        && object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// Installs those of Flux's CRDs whose kind is `wanted`.
fn install_crds(t: &Scenario, wanted: impl Fn(&str) -> bool) {
    static CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| {
        let mut flux = std::process::Command::new(tools::FLUX.path());
        flux.env_clear().env("HOME", process::scratch_dir("flux"));
        flux.args([
            "install",
            "--export",
            "--components=source-controller,kustomize-controller,helm-controller",
        ]);
        let mut objects = parse_yaml(&process::run(&mut flux).expect("flux"));
        objects.retain(|object| object["kind"] == CRD.name);
        objects
    });
    for crd in CRDS.iter().filter(|crd| wanted(text(&crd["spec"]["names"]["kind"]))) {
        t.create(crd.clone());
        let spec = &crd["spec"];
        let [group, version, plural] =
            [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]].map(text);
        let path = format!("/apis/{group}/{version}/{plural}");
        eventually("the CRD is served", || t.try_request(Verb::Get, &path, &Value::Null));
    }
}
