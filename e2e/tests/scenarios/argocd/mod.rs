//! Never in Argo CD's way, with no `ignoreDifferences`.

pub mod server;

use lull_e2e::{api::Verb, git::Repository, *};

use self::server::{APPLICATION, HOME, SERVER};
use crate::eviction::assert_replaced_once;

/// An Application with a repository of its own, that deploys to the test's namespace.
pub struct App<'a> {
    t: &'a Scenario,
    pub object: Object,
    repository: Repository,
}

impl<'a> App<'a> {
    /// Returns once the manifests have been synced.
    pub fn create(t: &'a Scenario, namespace: &str, policy: Value, manifests: &[Manifest]) -> Self {
        let app = Self {
            t,
            object: Object::new(APPLICATION, namespace, &t.namespace),
            repository: Repository::init(),
        };
        let revision = app.commit(manifests);
        let url = format!("file://{}", app.repository.dir.display());
        t.create(manifest(APPLICATION, &app.object.name).in_namespace(namespace).merge(json!({"spec": {
            "project": "default",
            "source": {"repoURL": url, "path": ".", "targetRevision": "main"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": t.namespace},
            "syncPolicy": policy,
        }})));
        if policy["automated"].is_null() {
            app.start_sync(&revision);
        }
        app.wait_synced();
        app
    }

    pub fn commit(&self, manifests: &[Manifest]) -> String {
        for Manifest(manifest) in manifests {
            let file = format!("{}-{}.json", text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
            self.repository.write(&file, manifest.to_string());
        }
        self.repository.commit()
    }

    /// The write that `argocd app sync` makes.
    pub fn start_sync(&self, revision: &str) {
        let options = &self.t.get(&self.object)["spec"]["syncPolicy"]["syncOptions"];
        let operation = json!({"sync": {"revision": revision, "syncOptions": options}});
        self.t.patch(&self.object, json!({"operation": operation, "status": {"operationState": null}}));
        self.wait_until_taken_up("the sync has begun", |app| !app["status"]["operationState"].is_null());
    }

    /// Argo CD puts the answer to its own write into its cache, even over a later version. So it can overlook a request
    /// until the Application changes again.
    #[track_caller]
    fn wait_until_taken_up(&self, what: &str, is_taken_up: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            let app = self.t.get(&self.object);
            if !is_taken_up(&app) {
                self.t.annotate(&self.object, "e2e/seen", &Timestamp::now().as_second().to_string());
                return None;
            }
            Some(app)
        })
    }

    #[track_caller]
    pub fn wait_synced(&self) {
        eventually("the sync has succeeded", || {
            let app = self.t.get(&self.object);
            let done = app["operation"].is_null() && app["status"]["operationState"]["phase"] == "Succeeded";
            done.then_some(()).ok_or_else(|| app["status"].clone())
        });
    }

    /// The status after a new comparison with Git.
    pub fn refreshed(&self) -> Value {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        self.t.annotate(&self.object, REFRESH, "normal");
        let is_done = |app: &Value| app["metadata"]["annotations"][REFRESH].is_null();
        self.wait_until_taken_up("the app is refreshed", is_done)["status"].take()
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        // Argo CD outlives the test, and would go on comparing.
        let _ = self.t.try_request(Verb::Delete, &self.object.path(), &Value::Null);
        if std::thread::panicking() {
            let log = SERVER.process.output();
            let is_telling = |line: &&str| line.contains(&self.t.namespace) || !line.contains("\"info\"");
            let lines: Vec<_> = log.lines().filter(is_telling).collect();
            eprintln!("--- Argo CD's log\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

/// An Application that is in sight must not need the settle period, so that is made too long to sit out.
pub fn lull_that_sees(t: &Scenario, namespace: &str) -> LullBuilder {
    t.lull().flag("--settle=10m").set(&format!("ownerNamespaces={{{namespace}}}"))
}

pub fn in_wave(manifest: Manifest, wave: u32) -> Manifest {
    manifest.annotate("argocd.argoproj.io/sync-wave", &wave.to_string())
}

fn db(password: &str) -> Manifest {
    secret("db", &[("password", password)])
}

fn reading_db(t: &Scenario, name: &str) -> Manifest {
    deployment(name).auto().env_from(&t.object(SECRET, "db"))
}

/// Returns the Deployment's metadata, to show how it was tracked.
fn a_sync_across_waves_is_one_rollout(t: &Scenario, namespace: &str, lull: LullBuilder) -> Value {
    let (web, migrate) = (t.object(DEPLOYMENT, "web"), t.object(JOB, "migrate"));
    let app = App::create(t, namespace, Value::Null, &[db("one"), reading_db(t, "web")]);
    t.wait_ready(&web);
    let lull = lull.start();

    let gate = t.gate(&migrate, Stage::Ready);
    let hook = job("migrate").annotate("argocd.argoproj.io/hook", "Sync");
    app.start_sync(&app.commit(&[
        db("two"),
        in_wave(hook, 1),
        in_wave(reading_db(t, "web").image("app:2"), 2),
    ]));
    eventually("the hook runs", || t.pods(&migrate).iter().any(|pod| pod.started.is_some()));
    lull.wait_hold(&web, "argocd");
    t.barrier();
    drop(gate);

    app.wait_synced();
    assert_replaced_once(t, &web);
    assert_eq!(t.pods(&web)[0].image, "app:2");
    t.assert_no_writes();
    t.get(&web)["metadata"].take()
}

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

#[test]
fn a_sync_across_waves_is_one_rollout_under_annotation_tracking() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let metadata = a_sync_across_waves_is_one_rollout(&t, HOME, lull_that_sees(&t, HOME));
        assert!(metadata["annotations"][TRACKING_ID].is_string());
    });
}

#[test]
fn a_sync_across_waves_is_one_rollout_for_an_app_in_another_namespace() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let apps = t.create(manifest(NAMESPACE, &format!("{}-apps", t.namespace))).name;
        let metadata = a_sync_across_waves_is_one_rollout(&t, &apps, lull_that_sees(&t, &apps));
        assert!(text(&metadata["annotations"][TRACKING_ID]).starts_with(&format!("{apps}_")));
    });
}

#[test]
fn a_sync_across_waves_is_one_rollout_under_label_tracking_and_a_cluster_wide_lull() {
    SERVER.tracking_by_label(|| {
        let t = Scenario::new();
        // The selector keeps this lull away from other tests.
        t.label(&t.object(NAMESPACE, &t.namespace), "argocd-test", "label");
        let lull = t.lull().cluster_wide().flag("--settle=10m").set("reloader.namespaceSelector=argocd-test");
        let metadata = a_sync_across_waves_is_one_rollout(&t, HOME, lull);
        assert!(metadata["annotations"][TRACKING_ID].is_null());
        assert_eq!(metadata["labels"]["app.kubernetes.io/instance"], t.namespace);
    });
}

#[test]
fn a_wave_that_waits_for_pods_that_need_its_config_succeeds() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let web = t.object(DEPLOYMENT, "web");
        // A sync of one wave does not wait for health.
        let app = App::create(&t, HOME, Value::Null, &[db("bad"), reading_db(&t, "web")]);
        eventually("a pod has read it", || t.pods(&web).iter().any(|pod| pod.started.is_some()));
        let _lull = lull_that_sees(&t, HOME).start();

        let last = in_wave(config_map("last", &[]), 2);
        app.start_sync(&app.commit(&[db("two"), in_wave(reading_db(&t, "web"), 1), last]));
        app.wait_synced();
        assert_replaced_once(&t, &web);
    });
}

#[test]
fn a_long_sync_hook_does_not_hold_the_cure_of_an_unready_workload_in_its_wave() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let (web, check) = (t.object(DEPLOYMENT, "web"), t.object(JOB, "check"));
        let app = App::create(&t, HOME, Value::Null, &[db("bad"), reading_db(&t, "web")]);
        eventually("a pod has read it", || t.pods(&web).iter().any(|pod| pod.started.is_some()));
        let _lull = lull_that_sees(&t, HOME).start();

        let [web_gate, hook_gate] = [&web, &check].map(|it| t.gate(it, Stage::Ready));
        let hook = job("check").annotate("argocd.argoproj.io/hook", "Sync");
        app.start_sync(&app.commit(&[db("two"), reading_db(&t, "web"), hook]));
        t.wait_write(&web, 1);
        eventually("the message names the hook, though the workload is not ready", || {
            let message = t.get(&app.object)["status"]["operationState"]["message"].take();
            text(&message).starts_with("waiting for completion of hook").then_some(()).ok_or(message)
        });
        drop(web_gate);
        t.wait_fresh(&web);
        drop(hook_gate);
        app.wait_synced();
        t.assert_restarts(&web, 1);
    });
}

#[test]
fn a_server_side_sync_can_rename_a_container_that_has_a_variable_of_lulls() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let (db, web) = (t.create(db("one")), t.object(DEPLOYMENT, "web"));
        let mut manifests = [reading_db(&t, "web").annotate("lull.dev/strategy", "env-vars")];
        let app = App::create(&t, HOME, json!({"syncOptions": ["ServerSideApply=true"]}), &manifests);
        t.wait_ready(&web);
        let _lull = lull_that_sees(&t, HOME).start();
        t.set(&db, "password", "two");
        t.wait_fresh(&web);
        assert_eq!(app.refreshed()["sync"]["status"], "Synced");

        manifests[0].template()["spec"]["containers"][0]["name"] = "server".into();
        app.start_sync(&app.commit(&manifests));
        app.wait_synced();
        let containers = t.get(&web)["spec"]["template"]["spec"]["containers"].take();
        assert_eq!((items(&containers).len(), text(&containers[0]["name"])), (1, "server"));
    });
}

fn self_heal_neither_sees_nor_undoes_a_restart(options: &[&str]) {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let db = t.create(db("one"));
        let with = |name, annotations: Value| {
            reading_db(&t, name)
                .merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
        };
        let manifests = [reading_db(&t, "absent"), with("empty", json!({})), with("nil", Value::Null)];
        let workloads = ["absent", "empty", "nil"].map(|name| t.object(DEPLOYMENT, name));
        let policy = json!({"automated": {"selfHeal": true}, "syncOptions": options});
        let app = App::create(&t, HOME, policy, &manifests);
        workloads.iter().for_each(|workload| drop(t.wait_ready(workload)));
        let _lull = lull_that_sees(&t, HOME).start();
        let before = app.refreshed();

        t.set(&db, "password", "two");
        workloads.iter().for_each(|workload| drop(t.wait_fresh(workload)));
        let after = app.refreshed();
        assert_eq!(after["sync"]["status"], "Synced", "{after}");
        assert_eq!(after["operationState"], before["operationState"], "Argo CD has healed something");

        app.start_sync(text(&after["sync"]["revision"]));
        app.wait_synced();
        workloads.iter().for_each(|workload| assert_replaced_once(&t, workload));
        let patches = usize::from(options != ["Replace=true"]);
        workloads.iter().for_each(|workload| t.assert_restarts(workload, patches));
    });
}

#[test]
fn self_heal_neither_sees_nor_undoes_a_restart_by_default() {
    self_heal_neither_sees_nor_undoes_a_restart(&[]);
}

#[test]
fn self_heal_neither_sees_nor_undoes_a_restart_under_server_side_apply() {
    self_heal_neither_sees_nor_undoes_a_restart(&["ServerSideApply=true"]);
}

#[test]
fn self_heal_neither_sees_nor_undoes_a_restart_under_replace() {
    self_heal_neither_sees_nor_undoes_a_restart(&["Replace=true"]);
}
