//! `deploy/hook/lull-wait.yaml`, by which a bad value fails its own deploy. The test chart links to that file, and
//! the hook's pod runs the real `lull wait` with the hook's own rights.

use super::*;
use crate::argocd::server::{HOME, SERVER};
use crate::argocd::{App, lull_that_sees};
use crate::flux::releases::install;
use crate::flux::{Flux, condition};

fn with_hook(t: &Scenario, password: &str) -> Value {
    let name = "{{ .Release.Name }}";
    let workloads = [
        format!("deployment/{name}"),
        format!("statefulset/{name}-store"),
        format!("daemonset/{name}-agent"),
    ];
    let hook =
        json!({"image": "registry.test/lull:1", "namespace": t.state_namespace, "workloads": workloads});
    // The shared cluster has ConfigStatus once any test has installed it, whether or not this test's lull writes those.
    let hook = Manifest(hook).merge(json!({"grantLedger": t.cluster.is_shared().then_some(true)})).0;
    Manifest(values(password)).merge(json!({"lullWait": hook})).0
}

/// Checks each run of the hook so far by its exit code, and that none was refused a request. Where the chart has
/// installed ConfigStatus, the hook has only a Role in its own namespace, and is refused the ledger.
#[track_caller]
fn assert_hooks_ended(t: &Scenario, codes: &[i64]) -> Vec<Pod> {
    let pods = t.all_pods(&t.object(JOB, "web-lull-wait"));
    assert_eq!(pods.iter().filter_map(|pod| pod.exit_code).collect::<Vec<_>>(), codes, "{pods:#?}");
    let account = format!("system:serviceaccount:{}:web-lull-wait", t.namespace);
    let requests = t.cluster.audit.requests(|request| request.user == account);
    let is_refused = |resource: &str| resource == "configmaps" && !t.cluster.is_shared();
    let is_right = requests.iter().all(|it| (it.code == 403) == is_refused(&it.resource));
    assert!(!requests.is_empty() && is_right, "{requests:#?}");
    pods
}

/// The tool has just ended, so nothing is waited for.
#[track_caller]
fn assert_already_up_on(t: &Scenario, password: &str) {
    for workload in all_kinds(t) {
        let pods = t.pods(&workload);
        let is_up = |pod: &Pod| pod.ready && pod.value("password") == Some(password);
        assert!(pods.len() == 2 && pods.iter().all(is_up), "{workload}: {pods:#?}");
    }
}

/// Deploys a good value and then a bad one, which the tool must take back by itself. `deploy` returns once the tool
/// has ended, and says whether the upgrade succeeded.
fn a_bad_value_is_rolled_back(t: &Scenario, deploy: impl Fn(&str) -> bool) {
    all_kinds(t).iter().for_each(|workload| wait_up_on(t, workload, "one"));
    let start = Timestamp::now();
    // Otherwise a container that crashes could start again on the restored value, and need no restart.
    let _gates = all_kinds(t).map(|workload| t.gate(&workload, Stage::Restart));
    assert!(deploy("two"));
    assert_already_up_on(t, "two");

    assert!(!deploy(CRASH));
    assert_already_up_on(t, "two");
    let failed = &assert_hooks_ended(t, &[0, 4, 0])[1].output;
    assert_names(failed, &["did not come up on Secret web-db (key password", "container app"]);
    assert!(!failed.contains(LEAKED), "{failed}");

    t.barrier();
    all_kinds(t).iter().for_each(|workload| t.assert_restarts(workload, 3));
    assert_eq!(t.min_ready(&t.object(DEPLOYMENT, "web"), start), 2);
}

fn under_helm(version: HelmVersion, scope: Scope, setting: &str) {
    let t = Scenario::in_scope(scope);
    let _lull = t.lull().flag("--settle=10m").set(setting).start();
    let helm = t.helm(version);
    helm.run(&["install", "web", APP_CHART, &values_flag(&with_hook(&t, "one"))]);
    a_bad_value_is_rolled_back(&t, |password| {
        let (values, own_hook) = (values_flag(&with_hook(&t, password)), "--set=job.hooks=post-upgrade");
        let mut upgrade =
            helm.spawn(&["upgrade", "web", APP_CHART, &values, own_hook, atomic(version), "--timeout=100s"]);
        let status = upgrade.join();
        println!("{}", upgrade.output());
        status.success()
    });
    let [own_hook] = &t.all_pods(&t.object(JOB, "web-migrate"))[..] else {
        panic!("it ran for the bad value too")
    };
    let first = t
        .all_pods(&t.object(DEPLOYMENT, "web"))
        .into_iter()
        .filter(|pod| pod.value("password") == Some("one"));
    assert!(
        first.map(|pod| pod.ended.unwrap()).all(|end| end < own_hook.created),
        "the chart's own hook met an old pod"
    );
    let last = helm.records("web").into_iter().max_by_key(|record| record.revision).unwrap();
    assert_eq!((last.revision, &*last.status), (4, "deployed"));
}

#[test]
fn helm_3_takes_a_bad_value_back() {
    under_helm(HelmVersion::V3, Scope::Namespaced, "reloader.ignoreJobs=true");
}

#[test]
fn helm_4_takes_a_bad_value_back() {
    under_helm(HelmVersion::V4, Scope::ClusterWide, "reloader.ignoreJobs=false");
}

#[test]
fn a_helm_release_with_remediation_takes_a_bad_value_back() {
    let f = Flux::new();
    let release = install(&f, &helm_release(&f, &with_hook(&f.t, "one")));
    let _lull = f.start_lull();
    a_bad_value_is_rolled_back(&f.t, |password| {
        let next = f.t.get(&release)["metadata"]["generation"].as_i64().unwrap() + 1;
        f.push(&[("app", &helm_release(&f, &with_hook(&f.t, password)))]);
        let ended = eventually("Flux has ended", || {
            Some(f.t.get(&release)).filter(|seen| seen["status"]["observedGeneration"] == next)
        });
        condition(&ended, "Ready")["status"] == "True"
    });
    assert_eq!(condition(&f.t.get(&release), "Remediated")["reason"], "RollbackSucceeded");
}

/// Argo CD never rolls back by itself, so the test reverts the commit.
#[test]
fn a_bad_value_fails_an_argo_cd_sync_and_its_revert_succeeds() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let _lull = lull_that_sees(&t, HOME).start();
        let manifests = |password| render(&t, &with_hook(&t, password));
        let app = App::create(&t, HOME, Value::Null, &manifests("one"));
        let _gates = all_kinds(&t).map(|workload| t.gate(&workload, Stage::Restart));
        app.start_sync(&app.commit(&manifests("two")));
        app.wait_synced();
        assert_already_up_on(&t, "two");

        app.start_sync(&app.commit(&manifests(CRASH)));
        eventually("the sync has failed", || {
            t.get(&app.object)["status"]["operationState"]["phase"] == "Failed"
        });
        app.start_sync(&app.commit(&manifests("two")));
        app.wait_synced();
        assert_already_up_on(&t, "two");
        assert_hooks_ended(&t, &[0, 0, 4, 0]);
        all_kinds(&t).iter().for_each(|workload| t.assert_restarts(workload, 3));
        assert_eq!(app.refreshed()["sync"]["status"], "Synced");
    });
}

#[test]
fn the_hook_refuses_values_that_it_cannot_use_and_can_stay_out_of_lulls_namespace() {
    let t = Scenario::new();
    let with = |hook: Value| Manifest(with_hook(&t, "one")).merge(json!({"lullWait": hook})).0;
    for (hook, words) in
        [(json!({"workloads": ["web"]}), "deployment/NAME"), (json!({"image": ""}), "lullWait.image")]
    {
        let mut template =
            t.helm(HelmVersion::V3).command(&["template", APP_CHART, &values_flag(&with(hook))]);
        crate::commands::cli::Ran::of(&mut template).expect(1, &[words]);
    }
    let outside = |hook| {
        render(&t, &with(hook)).iter().filter(|it| it.0["metadata"]["namespace"] == t.state_namespace).count()
    };
    assert_eq!((outside(json!({})), outside(json!({"grantLedger": false}))), (2, 0));
}
