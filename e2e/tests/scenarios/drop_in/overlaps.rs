//! A CronJob's `concurrencyPolicy` holds for lull's runs too, and a Job never overlaps itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::Request;
use lull_e2e::kubelet::{READY_AFTER, STOP_AFTER};
use lull_e2e::{api::Verb, *};

use super::batch::{runs, wait_runs};

/// The CronJob `report`, whose runs go on until the test ends them.
fn report(t: &Scenario, db: &Object, policy: &str) -> Object {
    let slow = cron_job("report").annotate_pods(READY_AFTER, "1h").annotate_pods(STOP_AFTER, "1h");
    t.create(slow.auto().env_from(db).merge(json!({"spec": {"concurrencyPolicy": policy}})))
}

fn pod(t: &Scenario, workload: &Object, nth: usize) -> Object {
    let is_own = |pod: &Pod| pod.metadata["labels"]["app"] == workload.name;
    t.cluster.kubelet.pods(&t.namespace).into_iter().filter(is_own).nth(nth).unwrap().object
}

/// Ends a running pod, as its kubelet would.
fn finish(t: &Scenario, pod: &Object) {
    eventually("the pod runs", || t.get(pod)["status"]["phase"] == "Running");
    t.request(
        Verb::MergePatch,
        &format!("{}/status", pod.path()),
        &json!({"status": {"phase": "Succeeded"}}),
    );
}

fn wait_stopping(t: &Scenario, pod: &Object) {
    eventually("the pod is told to stop", || t.get(pod)["metadata"]["deletionTimestamp"].is_string());
}

/// Lets a terminating pod go, as its kubelet would.
fn stop(t: &Scenario, pod: &Object) {
    t.request(Verb::Delete, &pod.path(), &json!({"gracePeriodSeconds": 0}));
}

/// Makes Kubernetes's controller find a scheduled time that has just been missed, and no other for half an hour.
fn make_due(t: &Scenario, cron_job: &Object) {
    let now = Timestamp::now().as_second();
    let schedule = format!("{} * * * *", (now / 60 - 1) % 60);
    t.patch(cron_job, json!({"spec": {"schedule": schedule, "timeZone": "Etc/UTC"}}));
    // The status comes second, since after a new schedule the controller only waits for its next time.
    let last = Timestamp::from_second(now - 600).unwrap().to_string();
    let status = json!({"status": {"lastScheduleTime": last}});
    t.request(Verb::MergePatch, &format!("{}/status", cron_job.path()), &status);
}

fn edit(t: &Scenario, db: &Object, password: &str) {
    t.set(db, "password", password);
    t.barrier();
}

#[test]
fn under_forbid_two_edits_during_a_run_cost_one_run_after_it_also_across_a_crash() {
    for ignores_jobs in [false, true] {
        let t = Scenario::new();
        let db = t.create(secret("db", &[("password", "one")]));
        let report = report(&t, &db, "Forbid");
        make_due(&t, &report);
        wait_runs(&t, &report, &["one"]);
        let mut lull = t.lull().set(&format!("reloader.ignoreJobs={ignores_jobs}")).start();

        edit(&t, &db, "two");
        edit(&t, &db, "three");
        lull.kill();
        lull.start();
        t.barrier();
        assert_eq!(runs(&t, &report), ["one"]);
        finish(&t, &pod(&t, &report, 0));
        wait_runs(&t, &report, &["one", "three"]);

        // lull's own run counts like a scheduled one.
        edit(&t, &db, "four");
        assert_eq!(runs(&t, &report), ["one", "three"]);
        finish(&t, &pod(&t, &report, 1));
        wait_runs(&t, &report, &["one", "three", "four"]);
    }
}

#[test]
fn under_forbid_a_scheduled_run_waits_for_lulls_even_if_lull_died_as_it_created_that() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let report = report(&t, &db, "Forbid");
    let armed = Arc::new(AtomicBool::new(true));
    let trap = armed.clone();
    let proxy = Proxy::start(&t.cluster, move |request: Request, upstream| {
        let is_trapped =
            request.uri().path().ends_with("/report/status") && trap.swap(false, Ordering::SeqCst);
        async move { if is_trapped { std::future::pending().await } else { upstream.forward(request).await } }
    });
    let mut lull = t.lull().server(&proxy.url).start();

    t.set(&db, "password", "two");
    eventually("lull is in the trap", || !armed.load(Ordering::SeqCst));
    lull.kill();
    lull.start();
    eventually("the run is listed as active", || items(&t.get(&report)["status"]["active"]).len() == 1);
    make_due(&t, &report);
    eventually("Kubernetes holds the scheduled run back", || {
        t.list(EVENT, "").iter().any(|event| event["reason"] == "JobAlreadyActive")
    });
    wait_runs(&t, &report, &["two"]);

    // The scheduled run follows without a break. It has the next change, so lull starts none for that.
    edit(&t, &db, "three");
    lull.stop();
    next_second();
    finish(&t, &pod(&t, &report, 0));
    wait_runs(&t, &report, &["two", "three"]);
    finish(&t, &pod(&t, &report, 1));
    eventually("no run is active", || items(&t.get(&report)["status"]["active"]).is_empty());
    lull.start();
    t.barrier();
    assert_eq!(t.list(JOB, "").len(), 2);
}

#[test]
fn under_forbid_a_run_that_a_person_started_is_waited_for_and_a_suspended_cron_job_gets_no_further_one() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let report = report(&t, &db, "Forbid");
    t.kubectl(&["create", "job", "by-hand", "--from=cronjob/report"]);
    wait_runs(&t, &report, &["one"]);
    let _lull = t.lull().start();

    edit(&t, &db, "two");
    assert_eq!(runs(&t, &report), ["one"]);
    finish(&t, &pod(&t, &report, 0));
    wait_runs(&t, &report, &["one", "two"]);

    edit(&t, &db, "three");
    t.patch(&report, json!({"spec": {"suspend": true}}));
    finish(&t, &pod(&t, &report, 1));
    eventually("no run is active", || items(&t.get(&report)["status"]["active"]).is_empty());
    t.barrier();
    assert_eq!(t.list(JOB, "").len(), 2);
}

#[test]
fn under_replace_the_old_run_has_gone_before_the_new_one_begins_also_across_a_crash() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let report = report(&t, &db, "Replace");
    make_due(&t, &report);
    wait_runs(&t, &report, &["one"]);
    let mut lull = t.lull().start();

    t.set(&db, "password", "two");
    wait_stopping(&t, &pod(&t, &report, 0));
    lull.kill();
    t.set(&db, "password", "three");
    lull.start();
    t.barrier();
    assert_eq!(runs(&t, &report), ["one"]);
    stop(&t, &pod(&t, &report, 0));
    wait_runs(&t, &report, &["one", "three"]);
    t.barrier();
    assert_eq!(t.list(JOB, "").len(), 1);
}

#[test]
fn under_allow_each_edit_starts_a_run_at_once() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let report = report(&t, &db, "Allow");
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    wait_runs(&t, &report, &["two"]);
    t.set(&db, "password", "three");
    wait_runs(&t, &report, &["two", "three"]);
    assert!(t.cluster.kubelet.pods(&t.namespace).iter().all(Pod::is_live));
}

#[test]
fn a_running_jobs_old_pods_end_first_also_across_a_crash_and_a_second_edit() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let slow = job("migrate").annotate_pods(READY_AFTER, "1h").annotate_pods(STOP_AFTER, "1h");
    let migrate = t.create(slow.auto().env_from(&db));
    wait_runs(&t, &migrate, &["one"]);
    let mut lull = t.lull().start();

    t.set(&db, "password", "two");
    wait_stopping(&t, &pod(&t, &migrate, 0));
    eventually("lull says what it waits for", || lull.log().contains("earlier-run"));
    edit(&t, &db, "three");
    lull.kill();
    lull.start();
    t.barrier();
    assert_eq!(runs(&t, &migrate), ["one"]);
    next_second();
    stop(&t, &pod(&t, &migrate, 0));
    wait_runs(&t, &migrate, &["one", "three"]);
    t.barrier();
    assert!(t.get(&migrate)["metadata"]["deletionTimestamp"].is_null(), "it runs a third time");
}

#[test]
fn a_job_that_someone_deletes_while_its_old_pods_stop_stays_deleted() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let slow = job("migrate").annotate_pods(READY_AFTER, "1h").annotate_pods(STOP_AFTER, "1h");
    let migrate = t.create(slow.auto().env_from(&db));
    wait_runs(&t, &migrate, &["one"]);
    let lull = t.lull().start();

    t.set(&db, "password", "two");
    wait_stopping(&t, &pod(&t, &migrate, 0));
    t.kubectl(&["delete", "job", "migrate"]);
    eventually("lull has seen that", || lull.log().contains("someone else has deleted the Job"));
    stop(&t, &pod(&t, &migrate, 0));
    t.barrier();
    assert_eq!(t.kubectl(&["get", "jobs", "-o", "name"]).trim(), "");
    assert_eq!(runs(&t, &migrate), ["one"]);
}
