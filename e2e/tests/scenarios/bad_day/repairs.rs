//! A deploy that repairs a bad value waits for the rollout that lull began, so lull must not wait for that deploy.

use super::*;
use crate::argocd::server::{HOME, SERVER};
use crate::argocd::{App, in_wave, lull_that_sees};
use crate::flux::releases::install;
use crate::flux::{Flux, condition};

/// Takes a Deployment, a StatefulSet and a DaemonSet from `one` to a bad value and on to `two`, then to the bad value
/// and back. Each step returns once the tool has succeeded.
fn break_and_repair_twice(t: &Scenario, upgrade: impl Fn(&str), roll_back: impl FnOnce()) {
    let all = all_kinds(t);
    all.iter().for_each(|workload| wait_up_on(t, workload, "one"));
    let start = Timestamp::now();
    let break_all = || {
        upgrade(NEVER_READY);
        all.iter().for_each(|workload| drop(wait_broken(t, workload, NEVER_READY)));
    };

    break_all();
    upgrade("two");
    all.iter().for_each(|workload| wait_up_on(t, workload, "two"));

    break_all();
    roll_back();
    all.iter().for_each(|workload| wait_up_on(t, workload, "two"));

    t.barrier();
    all.iter().for_each(|workload| t.assert_restarts(workload, 4));
    // The Deployment and the DaemonSet surge, so they were available all along and only their rollouts were unfinished.
    assert_eq!(all.each_ref().map(|workload| t.min_ready(workload, start)), [2, 1, 2]);
}

fn under_helm(version: HelmVersion) {
    let t = Scenario::new();
    let _lull = t.lull().flag("--settle=10m").start();
    let helm = t.helm(version);
    helm.run(&["install", "web", APP_CHART, &values_flag(&values("one"))]);
    let upgrade = |password: &str| {
        let values = values_flag(&values(password));
        helm.run(&["upgrade", "web", APP_CHART, &values, atomic(version), "--timeout=100s"]);
    };
    break_and_repair_twice(&t, upgrade, || {
        drop(helm.run(&["rollback", "web", "3", "--wait", "--timeout=100s"]))
    });
}

#[test]
fn helm_3_repairs_every_kind_by_upgrade_and_by_rollback() {
    under_helm(HelmVersion::V3);
}

#[test]
fn helm_4_repairs_every_kind_by_upgrade_and_by_rollback() {
    under_helm(HelmVersion::V4);
}

/// Under Flux a person rolls back by reverting the commit. Flux's own rollback is in [`super::hook`].
#[test]
fn a_helm_release_repairs_every_kind_by_upgrade_and_by_revert() {
    let f = Flux::new();
    let release = install(&f, &helm_release(&f, &values("one")));
    let _lull = f.start_lull();
    let upgrade = |password: &str| {
        let next = f.t.get(&release)["metadata"]["generation"].as_i64().unwrap() + 1;
        f.push(&[("app", &helm_release(&f, &values(password)))]);
        f.wait_done(&release, |status| status["observedGeneration"] == next);
    };
    break_and_repair_twice(&f.t, upgrade, || upgrade("two"));
    assert_eq!(
        f.home.list(SECRET, "owner=helm").len(),
        5,
        "an install and four upgrades, with no remediation"
    );
}

#[test]
fn argo_cd_repairs_every_kind_by_sync_and_by_rollback() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        // Argo CD waits for a wave's health only if another wave follows.
        let manifests = |password: &str| {
            [render(&t, &values(password)), vec![in_wave(config_map("last", &[]), 1)]].concat()
        };
        let app = App::create(&t, HOME, Value::Null, &manifests("one"));
        let _lull = lull_that_sees(&t, HOME).start();
        let revisions = std::cell::RefCell::new(Vec::new());
        let sync = |revision: &str| {
            app.start_sync(revision);
            app.wait_synced();
        };
        let upgrade = |password: &str| {
            let revision = app.commit(&manifests(password));
            sync(&revision);
            revisions.borrow_mut().push(revision);
        };
        break_and_repair_twice(&t, upgrade, || sync(&revisions.borrow()[1]));
    });
}

/// A repair often comes more than ten minutes after the fault, when Kubernetes has marked the rollout as failed.
fn repair_past_the_deadline(t: &Scenario, reason: &str, upgrade: impl Fn(&Value)) {
    let web = t.object(DEPLOYMENT, "web");
    wait_up_on(t, &web, "one");
    upgrade(&short_deadline(NEVER_READY));
    wait_past_the_deadline(t, &web, reason);
    upgrade(&short_deadline("two"));
    wait_up_on(t, &web, "two");
    t.assert_restarts(&web, 2);
    eventually("the condition is the controller's own again", || {
        condition(&t.get(&web), "Progressing")["reason"] == "NewReplicaSetAvailable"
    });
}

const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const REWORDED: &str = "ProgressDeadlineExceededOnConfig";

fn wait_past_the_deadline(t: &Scenario, web: &Object, reason: &str) {
    let progressing = eventually("Kubernetes has given up on the rollout", || {
        Some(condition(&t.get(web), "Progressing").clone()).filter(|it| it["reason"] == reason)
    });
    assert_eq!(progressing["status"], "False", "which is what alerts go by");
}

fn short_deadline(password: &str) -> Value {
    json!({"password": password, "replicas": 2, "progressDeadline": 8})
}

fn under_helm_past_the_deadline(version: HelmVersion) {
    let t = Scenario::new();
    let _lull = t.lull().flag("--settle=10m").start();
    let helm = t.helm(version);
    helm.run(&["install", "web", APP_CHART, &values_flag(&short_deadline("one"))]);
    let upgrade = |values: &Value| {
        helm.run(&["upgrade", "web", APP_CHART, &values_flag(values), atomic(version), "--timeout=100s"]);
    };
    repair_past_the_deadline(&t, REWORDED, upgrade);

    let web = t.object(DEPLOYMENT, "web");
    upgrade(&short_deadline(NEVER_READY));
    wait_past_the_deadline(&t, &web, REWORDED);
    helm.run(&["rollback", "web", "3", "--wait", "--timeout=100s"]);
    wait_up_on(&t, &web, "two");
    t.assert_restarts(&web, 4);
    assert_eq!(t.writes_to(&web).len(), 6, "four restarts, and one write of the status for each failure");
}

#[test]
fn helm_3_repairs_a_rollout_that_is_past_its_deadline() {
    under_helm_past_the_deadline(HelmVersion::V3);
}

#[test]
fn helm_4_repairs_a_rollout_that_is_past_its_deadline() {
    under_helm_past_the_deadline(HelmVersion::V4);
}

#[test]
fn a_helm_release_repairs_a_rollout_that_is_past_its_deadline() {
    let f = Flux::new();
    let release = install(&f, &helm_release(&f, &short_deadline("one")));
    let _lull = f.start_lull();
    let upgrade = |values: &Value| {
        let next = f.t.get(&release)["metadata"]["generation"].as_i64().unwrap() + 1;
        f.push(&[("app", &helm_release(&f, values))]);
        let ended = eventually("Flux has ended", || {
            Some(f.t.get(&release)).filter(|seen| seen["status"]["observedGeneration"] == next)
        });
        condition(&ended, "Released")["reason"].clone()
    };
    repair_past_the_deadline(&f.t, REWORDED, |values| assert_eq!(upgrade(values), "UpgradeSucceeded"));
    assert_eq!(
        f.home.list(SECRET, "owner=helm").len(),
        3,
        "an install and two upgrades, with no remediation"
    );

    // A deploy's own rollout keeps Kubernetes's reason, on which Flux gives up.
    let bad_image = Manifest(short_deadline("two")).merge(json!({"image": "app:bad"}));
    assert_eq!(upgrade(&bad_image.0), "UpgradeFailed");
}

/// Argo CD fails a sync that meets such a Deployment, but leaves the good value in place.
#[test]
fn argo_cd_repairs_a_rollout_that_is_past_its_deadline_and_its_next_sync_succeeds() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let manifests =
            |values: &Value| [render(&t, values), vec![in_wave(config_map("last", &[]), 1)]].concat();
        let app = App::create(&t, HOME, Value::Null, &manifests(&short_deadline("one")));
        let _lull = lull_that_sees(&t, HOME).start();
        repair_past_the_deadline(&t, TIMED_OUT, |values| {
            app.start_sync(&app.commit(&manifests(values)));
            eventually("the sync has ended", || t.get(&app.object)["operation"].is_null());
        });
        let healthy = eventually("it is healthy", || {
            Some(app.refreshed()).filter(|it| it["health"]["status"] == "Healthy")
        });
        app.start_sync(text(&healthy["sync"]["revision"]));
        app.wait_synced();
    });
}
