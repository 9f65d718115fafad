//! Jobs and CronJobs: one run for each change, and no Job lost.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use lull_e2e::*;

/// The password that each of a Job's or CronJob's pods has read, oldest first.
pub fn runs(t: &Scenario, workload: &Object) -> Vec<String> {
    let is_own = |pod: &&Pod| pod.metadata["labels"]["app"] == workload.name;
    let pods = t.cluster.kubelet.pods(&workload.namespace);
    pods.iter().filter(is_own).map(|pod| pod.value("password").unwrap_or_default().to_owned()).collect()
}

#[track_caller]
pub fn wait_runs(t: &Scenario, workload: &Object, expected: &[&str]) {
    eventually(&format!("{workload} has run with {expected:?}"), || match runs(t, workload) {
        found if found == expected => Ok(()),
        found => Err(format!("it has run with {found:?}")),
    });
}

#[test]
fn a_cron_job_fires_once_for_each_change_unless_it_is_suspended() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let labelled = json!({"spec": {"jobTemplate": {"metadata": {"labels": {"team": "shop"}}}}});
    let report = cron_job("report").annotate_pods("reloader.stakater.com/auto", "true").env_from(&db);
    let report = t.create(report.merge(labelled));
    let longest = t.create(cron_job(&"n".repeat(52)).auto().env_from(&db));
    let suspended =
        t.create(cron_job("suspended").auto().env_from(&db).merge(json!({"spec": {"suspend": true}})));
    let unannotated = t.create(cron_job("unannotated").env_from(&db));
    let mut lull = t.lull().set("reloader.autoReloadAll=true").start();

    t.set(&db, "password", "two");
    wait_runs(&t, &report, &["two"]);
    wait_runs(&t, &longest, &["two"]);
    let run = &t.list(JOB, "team=shop")[0]["metadata"];
    assert_eq!(run["annotations"]["cronjob.kubernetes.io/instantiate"], "manual");
    assert_eq!(run["ownerReferences"][0]["uid"], t.get(&report)["metadata"]["uid"]);
    t.barrier();
    t.patch(&suspended, json!({"spec": {"suspend": false}}));
    lull.stop();
    lull.start();
    t.barrier();
    assert_eq!(runs(&t, &suspended), [""; 0], "it reads the new config at its next scheduled run");

    t.set(&db, "password", "one");
    wait_runs(&t, &suspended, &["one"]);
    t.barrier();
    wait_runs(&t, &report, &["two", "one"]);
    assert_eq!((runs(&t, &unannotated).len(), t.writes_to(&report).len()), (0, 0));
}

#[test]
fn a_job_that_was_created_again_still_belongs_to_its_deploy_tool() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let migration = |version| job("migration").auto().label("chart", version).env_from(&db);
    let job = t.as_manager("deployer").apply(migration("1"));
    wait_runs(&t, &job, &["one"]);
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    wait_runs(&t, &job, &["one", "two"]);
    eventually("an apply without force, as Helm 4's, meets no conflict", || {
        let request = http::Request::patch(format!("{}?fieldManager=deployer", job.path()));
        let request = request.header("content-type", "application/apply-patch+yaml");
        block_on(t.client.request_text(request.body(migration("2").0.to_string().into()).unwrap()))
    });
    assert_eq!(t.get(&job)["metadata"]["labels"]["chart"], "2");
}

#[test]
fn a_job_running_or_finished_is_created_again_as_it_was() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let _unfinished = t.gate(&t.object(JOB, "running"), Stage::Ready);
    let jobs =
        ["finished", "running"].map(|name| t.create(job(name).auto().label("team", "shop").env_from(&db)));
    let unannotated = t.create(job("unannotated").env_from(&db));
    jobs.iter().chain([&unannotated]).for_each(|job| wait_runs(&t, job, &["one"]));
    let shape = |job: &Object| {
        let job = t.get(job);
        let shape = json!([job["metadata"]["labels"], job["metadata"]["annotations"], job["spec"]]);
        shape.to_string().replace(text(&job["metadata"]["uid"]), "UID")
    };
    let before = jobs.each_ref().map(shape);
    let _lull = t.lull().set("reloader.autoReloadAll=true").start();

    t.set(&db, "password", "two");
    jobs.iter().for_each(|job| wait_runs(&t, job, &["one", "two"]));
    t.barrier();
    jobs.iter().for_each(|job| assert_eq!(runs(&t, job), ["one", "two"]));
    assert_eq!(jobs.each_ref().map(shape), before);
    assert_eq!(runs(&t, &unannotated), ["one"]);
}

#[test]
fn a_job_that_could_not_be_created_again_is_not_deleted_and_one_with_a_finalizer_is_waited_for() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let held = job("held").merge(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let [held, banned] = [held, job("banned")].map(|job| t.create(job.auto().env_from(&db)));
    [&held, &banned].into_iter().for_each(|job| wait_runs(&t, job, &["one"]));
    let policy = |kind| manifest(Kind::new("admissionregistration.k8s.io/v1", kind), &t.namespace);
    let rule = json!({"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": t.namespace}});
    t.create(policy("ValidatingAdmissionPolicy").merge(json!({"spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "object.metadata.name != 'banned'", "message": "no longer allowed"}],
    }})));
    let binding = json!({"spec": {"policyName": t.namespace, "validationActions": ["Deny"]}});
    t.create(policy("ValidatingAdmissionPolicyBinding").merge(binding));
    eventually("the policy is in force", || {
        t.try_request(api::Verb::Post, &JOB.path(&t.namespace), &job("banned").0)
            .is_err_and(|it| it.code == 422)
    });
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    assert!(t.wait_event(&banned, "ReloadFail").message.contains("no longer allowed"));
    t.wait_write(&held, 1);
    t.barrier();
    assert_eq!((runs(&t, &held).len(), t.writes_to(&banned).len()), (1, 0));
    t.patch(&held, json!({"metadata": {"finalizers": null}}));
    wait_runs(&t, &held, &["one", "two"]);
}

/// Where lull's next creation of a Job gets stuck.
#[derive(Clone, Copy, PartialEq)]
enum Trap {
    BeforeTheServer,
    BeforeTheAnswer,
}

/// Changes a workload's config once for each trap, and kills lull in that trap.
fn each_change_runs_once_across_a_crash(workload: Manifest, first_runs: &[&str]) {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let workload = t.create(workload.auto().env_from(&db));
    wait_runs(&t, &workload, first_runs);
    let armed = Arc::new(Mutex::new(None));
    let trap = armed.clone();
    let proxy = Proxy::start(&t.cluster, move |request: Request, upstream| {
        let uri = request.uri();
        let creates = request.method() == "POST"
            && uri.path().ends_with("/jobs")
            && !uri.to_string().contains("dryRun");
        let trap = trap.clone();
        async move {
            let Some(place) = trap.lock().unwrap().filter(|_| creates) else {
                return upstream.forward(request).await;
            };
            if place == Trap::BeforeTheAnswer {
                upstream.forward(request).await;
            }
            *trap.lock().unwrap() = None;
            std::future::pending().await
        }
    });
    let mut lull = t.lull().server(&proxy.url).start();

    let mut expected = first_runs.to_vec();
    for (place, password) in [(Trap::BeforeTheServer, "two"), (Trap::BeforeTheAnswer, "three")] {
        *armed.lock().unwrap() = Some(place);
        t.set(&db, "password", password);
        eventually("lull is in the trap", || armed.lock().unwrap().is_none());
        lull.kill();
        if workload.kind == JOB {
            assert_eq!(t.find(&workload).is_some(), place == Trap::BeforeTheAnswer);
        }
        lull.start();
        expected.push(password);
        wait_runs(&t, &workload, &expected);
        t.barrier();
        assert_eq!(runs(&t, &workload), expected);
    }
}

#[test]
fn a_job_is_neither_lost_nor_run_twice_when_lull_is_killed_between_delete_and_create() {
    each_change_runs_once_across_a_crash(job("migrate"), &["one"]);
}

#[test]
fn a_cron_job_fires_once_when_lull_is_killed_around_the_run() {
    each_change_runs_once_across_a_crash(cron_job("report"), &[]);
}

#[test]
fn an_edit_within_milliseconds_of_a_cron_jobs_creation_counts_only_if_it_came_after() {
    let t = Scenario::new();
    let _lull = t.lull().start();
    let pairs = [0, 1, 2].map(|round| {
        let db = t.create(secret(&format!("db-{round}"), &[("password", "one")]));
        let create = |name| t.create(cron_job(&format!("{name}-{round}")).auto().env_from(&db));
        let earlier = create("earlier");
        t.set(&db, "password", "two");
        (earlier, create("later"))
    });
    pairs.iter().for_each(|(earlier, _)| wait_runs(&t, earlier, &["two"]));
    t.barrier();
    pairs
        .iter()
        .for_each(|(earlier, later)| assert_eq!((runs(&t, earlier).len(), runs(&t, later).len()), (1, 0)));
}
