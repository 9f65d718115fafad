//! Never in Helm's way. Every case runs on Helm 3 and on Helm 4, in both scopes.
//!
//! lull restarts as soon as a release runs its own `post-` hook. To keep Helm pending after its writes, the cases here
//! label such a hook as another release's, so that it tells lull nothing.

use lull_e2e::{helm::APP_CHART, kubelet::Gate, process::Process, *};

/// The release `web` of the chart `e2e/charts/app`, and a lull that watches it.
struct Release {
    lull: Lull,
    helm: Helm,
    web: Object,
    t: Scenario,
}

impl Release {
    fn new(version: HelmVersion, scope: Scope, flags: &[&str]) -> Self {
        let t = Scenario::in_scope(scope);
        // A release that is in sight must not need the settle period, so that is made too long to sit out.
        let lull = flags.iter().fold(t.lull().flag("--settle=10m"), |lull, flag| lull.flag(flag)).start();
        Self { lull, helm: t.helm(version), web: t.object(DEPLOYMENT, "web"), t }
    }

    fn install(self, args: &[&str]) -> Self {
        self.helm.run(&[&["install", "web", APP_CHART], args].concat());
        self.t.wait_ready(&self.web);
        self
    }

    fn upgrade(&self, args: &[&str]) {
        self.helm.run(&upgrade(args));
    }

    /// Starts Helm, and returns once its hook runs. The hook goes on until the gate is dropped.
    fn start_until_hook(&self, args: &[&str]) -> (Process, Gate) {
        let job = Object::new(JOB, &self.helm.namespace, "web-migrate");
        let gate = self.t.gate(&job, Stage::Ready);
        let mut helm = self.helm.spawn(args);
        eventually("the hook runs", || {
            assert!(helm.exited().is_none(), "Helm ended early: {}", helm.output());
            self.t.pods(&job).iter().any(|pod| pod.started.is_some())
        });
        (helm, gate)
    }

    /// Runs Helm with a hook that outlasts the debounce, and says whether it succeeded.
    fn run_with_slow_hook(&self, args: &[&str]) -> bool {
        let (mut helm, gate) = self.start_until_hook(args);
        self.t.barrier();
        drop(gate);
        let succeeded = helm.wait().success();
        println!("{}", helm.output());
        succeeded
    }

    fn flag_by_version(&self, v3: &'static str, v4: &'static str) -> &'static str {
        if self.helm.version == HelmVersion::V3 { v3 } else { v4 }
    }

    #[track_caller]
    fn assert_no_write_while_pending(&self) {
        for write in self.t.writes() {
            assert_eq!(
                self.helm.status_at("web", write.received).as_deref(),
                Some("deployed"),
                "at {write:?}"
            );
        }
    }

    /// Waits for fresh pods, and checks lull's writes and everyone's rollouts so far.
    #[track_caller]
    fn assert_ends_with(&self, password: &str, writes: usize, rollouts: usize) {
        assert_eq!(self.t.wait_fresh(&self.web)[0].value("password"), Some(password));
        self.t.barrier();
        let actual = (self.t.writes_to(&self.web).len(), self.t.rollouts(&self.web));
        assert_eq!(actual, (writes, rollouts), "lull's writes, and rollouts");
    }
}

fn upgrade<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&["upgrade", "web", APP_CHART], args].concat()
}

fn an_install_whose_secrets_arrive_afterwards_makes_one_replica_set(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]);
    r.helm.run(&["install", "web", APP_CHART, "--set=externalSecrets={a,b,c,d}"]);
    for name in ["a", "b", "c", "d"] {
        next_second();
        r.t.as_manager("external-secrets").create(secret(name, &[(name, "one")]));
    }
    r.assert_ends_with("one", 0, 0);
    assert_eq!(r.t.list(REPLICA_SET, "app=web").len(), 1);
}

fn an_upgrade_of_config_and_image_is_helms_rollout_alone(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]).install(&[]);
    r.upgrade(&["--set=password=two,image=app:2"]);
    r.assert_ends_with("two", 0, 1);
    r.t.assert_no_writes();
}

fn a_slow_hook_between_config_and_image_changes_nothing(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]).install(&["--set=earlySecret=true"]);
    assert!(r.run_with_slow_hook(&upgrade(&[
        "--set=earlySecret=true,password=two,image=app:2,job.hooks=pre-upgrade"
    ])));
    r.assert_ends_with("two", 0, 1);
    r.t.assert_no_writes();
}

fn an_upgrade_and_a_rollback_of_config_each_restart_once_afterwards(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]).install(&["--set=job.release=another,job.hooks=post-rollback"]);
    assert!(
        r.run_with_slow_hook(&upgrade(&["--set=password=two,job.release=another,job.hooks=post-upgrade"]))
    );
    r.assert_ends_with("two", 1, 1);
    assert!(r.run_with_slow_hook(&["rollback", "web", "1"]));
    r.t.wait_fresh(&r.web);
    // Helm leaves lull's annotation alone, so an upgrade that changes nothing rolls nothing.
    r.upgrade(&["--set=password=one"]);
    r.assert_ends_with("one", 2, 2);
    r.assert_no_write_while_pending();
}

fn a_release_stored_in_config_maps_is_waited_for(version: HelmVersion, scope: Scope) {
    let mut r = Release::new(version, scope, &[]);
    r.helm.driver = "configmap";
    let r = r.install(&[]);
    assert!(
        r.run_with_slow_hook(&upgrade(&["--set=password=two,job.release=another,job.hooks=post-upgrade"]))
    );
    r.assert_ends_with("two", 1, 1);
    r.assert_no_write_while_pending();
}

fn a_release_out_of_sight_is_given_time_to_settle(version: HelmVersion, scope: Scope) {
    // No namespace is out of a cluster-wide lull's sight, but a kind can be.
    let (flags, driver) = match scope {
        Scope::Namespaced => (["--settle=5s"].as_slice(), "secret"),
        Scope::ClusterWide => (["--settle=5s", "--resources-to-ignore=configmaps"].as_slice(), "configmap"),
    };
    let mut r = Release::new(version, scope, flags);
    r.helm.driver = driver;
    r.helm.namespace = r.t.add_namespace("releases").namespace;
    let target = format!("--set=namespace={}", r.t.namespace);
    let r = r.install(&[&target]);
    next_second();
    let before = Timestamp::now();
    r.upgrade(&[&target, "--set=password=two"]);
    r.assert_ends_with("two", 1, 1);
    // The time in managedFields is rounded down to a second.
    assert!(r.t.wait_write(&r.web, 1).received.duration_since(before).as_secs() >= 4);
}

fn a_release_in_an_owner_namespace_is_waited_for(version: HelmVersion, scope: Scope) {
    let t = Scenario::in_scope(scope);
    let scoped = t.lull().flag("--settle=10m");
    let releases = t.add_namespace("releases").namespace;
    let lull = scoped.set(&format!("ownerNamespaces={{{releases}}}")).start();
    let target = format!("--set=namespace={}", t.namespace);
    let r = Release {
        lull,
        helm: Helm::new(&t.cluster, version, &releases),
        web: t.object(DEPLOYMENT, "web"),
        t,
    };
    let r = r.install(&[&target]);
    assert!(r.run_with_slow_hook(&upgrade(&[
        &target,
        "--set=password=two,job.release=another,job.hooks=post-upgrade"
    ])));
    r.assert_ends_with("two", 1, 1);
    r.assert_no_write_while_pending();
}

fn a_pending_release_that_owns_only_the_source_is_waited_for(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]);
    r.helm.run(&["install", "web", APP_CHART, "--set=deployment=false"]);
    r.t.deploy(deployment("web").auto().env_from(&r.t.object(SECRET, "web-db")));
    assert!(r.run_with_slow_hook(&upgrade(&[
        "--set=deployment=false,password=two,job.release=another,job.hooks=post-upgrade"
    ])));
    r.assert_ends_with("two", 1, 1);
    r.assert_no_write_while_pending();
}

fn thirty_forced_upgrades_all_succeed_and_end_on_fresh_pods(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &["--loop-limit=0"]);
    // Helm 4 replaces objects only in a release that does not use server-side apply.
    let client_side = r.flag_by_version("--wait=false", "--server-side=false");
    let r = r.install(&[client_side]);
    let force = r.flag_by_version("--force", "--force-replace");
    for round in 1..=30 {
        let password = format!("--set=password=round-{round}");
        if matches!(round, 15 | 29) {
            assert!(r.run_with_slow_hook(&upgrade(&[
                force,
                &password,
                "--set=job.release=another,job.hooks=post-upgrade"
            ])));
        } else {
            r.upgrade(&[force, &password, "--history-max=3"]);
        }
        // lull restarts after an odd round. The next wipes out its annotation, which is a rollout by itself. A forced
        // upgrade conflicts with the status writes of any rollout, so each must end first.
        r.t.wait_fresh(&r.web);
    }
    r.assert_ends_with("round-30", 15, 30);
    assert!(
        r.t.writes().iter().all(|write| write.is_about(&r.web)),
        "a forced upgrade is no reason to evict"
    );
    r.assert_no_write_while_pending();
}

fn an_atomic_upgrade_whose_hook_fails_is_rolled_back_undisturbed(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]).install(&[]);
    next_second();
    let atomic = r.flag_by_version("--atomic", "--rollback-on-failure");
    // The pod is stale when the release turns `failed`, and the debounce has passed: all invites a restart.
    assert!(!r.run_with_slow_hook(&upgrade(&[
        atomic,
        "--set=password=two,job.release=another,job.hooks=post-upgrade,job.exitCode=1"
    ])));
    assert!(r.helm.records("web").iter().any(|record| record.status == "pending-rollback"));
    r.assert_ends_with("one", 0, 0);
}

fn an_atomic_upgrade_whose_pods_fail_ends_on_the_restored_config(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]).install(&[]);
    next_second();
    let atomic = r.flag_by_version("--atomic", "--rollback-on-failure");
    let mut helm = r.helm.spawn(&upgrade(&[atomic, "--timeout=6s", "--set=password=two,image=app:bad"]));
    assert!(!helm.wait().success());
    assert!(
        r.helm.records("web").iter().any(|record| record.status == "pending-rollback"),
        "{}",
        helm.output()
    );
    r.assert_ends_with("one", 0, 1);
}

fn an_upgrade_that_waits_for_pods_that_need_its_config_succeeds(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]);
    r.helm.run(&["install", "web", APP_CHART, "--set=password=bad"]);
    eventually("a pod has read it", || r.t.pods(&r.web).iter().any(|pod| pod.started.is_some()));
    r.upgrade(&["--wait", "--timeout=100s", "--set=password=two"]);
    r.assert_ends_with("two", 1, 1);
}

fn unready_pods_are_no_reason_to_restart_while_a_hook_comes_first(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &[]);
    r.helm.run(&["install", "web", APP_CHART, "--set=earlySecret=true,password=bad"]);
    eventually("a pod has read it", || r.t.pods(&r.web).iter().any(|pod| pod.started.is_some()));
    // Longer than the ten quiet seconds after which lull would take Helm to be waiting for the pods.
    r.upgrade(&["--set=earlySecret=true,password=two,image=app:2,job.hooks=pre-upgrade,job.duration=14s"]);
    r.assert_ends_with("two", 0, 1);
}

fn a_killed_upgrade_holds_a_restart_until_the_cap_and_none_after(version: HelmVersion, scope: Scope) {
    let r = Release::new(version, scope, &["--max-hold=10s"]).install(&[]);
    let (mut helm, _gate) =
        r.start_until_hook(&upgrade(&["--set=password=two,job.release=another,job.hooks=post-upgrade"]));
    helm.kill();

    r.assert_ends_with("two", 1, 1);
    let began = r.helm.records("web").into_iter().find(|record| record.revision == 2).unwrap().received;
    let held = r.t.wait_write(&r.web, 1).received.duration_since(began).as_secs();
    assert!((9..20).contains(&held), "the hold lasted {held} s");
    assert_eq!(r.t.wait_event(&r.web, "HoldExpired").severity, "Warning");
    r.lull.wait_metric("lull_holds_expired_total", &[("hold", "helm")], 1.0);

    // The release is pending for good, but the cap counts from when it began.
    r.t.set(&r.t.object(SECRET, "web-db"), "password", "three");
    r.t.barrier();
    r.t.barrier();
    assert_eq!(r.t.writes_to(&r.web).len(), 2);
    assert_eq!(r.helm.status_at("web", Timestamp::now()).as_deref(), Some("pending-upgrade"));
}

macro_rules! on_both_versions {
    ($($case:ident,)*) => {
        on_both_versions!(v3, V3: $($case)*);
        on_both_versions!(v4, V4: $($case)*);
    };
    ($module:ident, $version:ident: $($case:ident)*) => {
        mod $module {
            use lull_e2e::{HelmVersion, Scope, in_both_scopes};

            $(fn $case(scope: Scope) { super::$case(HelmVersion::$version, scope) })*
            in_both_scopes!($($case),*);
        }
    };
}

on_both_versions! {
    an_install_whose_secrets_arrive_afterwards_makes_one_replica_set,
    an_upgrade_of_config_and_image_is_helms_rollout_alone,
    a_slow_hook_between_config_and_image_changes_nothing,
    an_upgrade_and_a_rollback_of_config_each_restart_once_afterwards,
    a_release_stored_in_config_maps_is_waited_for,
    a_release_out_of_sight_is_given_time_to_settle,
    a_release_in_an_owner_namespace_is_waited_for,
    a_pending_release_that_owns_only_the_source_is_waited_for,
    thirty_forced_upgrades_all_succeed_and_end_on_fresh_pods,
    an_atomic_upgrade_whose_hook_fails_is_rolled_back_undisturbed,
    an_atomic_upgrade_whose_pods_fail_ends_on_the_restored_config,
    an_upgrade_that_waits_for_pods_that_need_its_config_succeeds,
    unready_pods_are_no_reason_to_restart_while_a_hook_comes_first,
    a_killed_upgrade_holds_a_restart_until_the_cap_and_none_after,
}
