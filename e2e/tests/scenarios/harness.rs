//! The harness itself. Every other test trusts its judgement, so it is checked without lull.

use std::path::Path;
use std::process::Command;

use lull_e2e::api::Verb;
use lull_e2e::kubelet::{CLOCK_SKEW, EXIT_CODE, STOP_AFTER, faults};
use lull_e2e::process::{Process, scratch_dir};
use lull_e2e::*;

#[test]
fn the_kubelet_stand_in_knows_what_each_pod_has_read() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one"), ("unread", "one")]));
    for kind in [DEPLOYMENT, STATEFUL_SET, DAEMON_SET] {
        t.set(&db, "password", "one");
        let app = t.deploy(workload(kind, &kind.plural()).env(&db, "password"));
        t.set(&db, "unread", kind.name);
        assert!(t.stale_pods(&app).is_empty());

        t.set(&db, "password", "two");
        assert_eq!(t.stale_pods(&app).len(), t.pods(&app).len());
        t.set_image(&app, "app:2");
        assert_eq!(t.wait_fresh(&app)[0].value("password"), Some("two"));
        assert_eq!(t.rollouts(&app), 1);
    }
}

#[test]
fn a_pod_waits_for_its_source_and_stays_unready_on_a_bad_value() {
    let t = Scenario::new();
    let db = t.object(SECRET, "db");
    let web = t.create(deployment("web").volume(&db, &[]).annotate_pods(STOP_AFTER, "200ms"));
    let pod = eventually("there is a pod", || t.pods(&web).pop()).object;
    eventually("it waits", || t.get(&pod)["status"]["containerStatuses"][0]["state"]["waiting"].is_object());

    t.create(secret("db", &[("password", "bad")]));
    eventually("it runs", || t.get(&pod)["status"]["phase"] == "Running");
    assert!(!t.pods(&web)[0].ready);

    t.set(&db, "password", "good");
    t.cluster.kubelet.restart_containers(&t.pods(&web)[0]);
    assert_eq!(t.wait_fresh(&web)[0].object, pod);

    let before = Timestamp::now();
    t.delete(&pod);
    eventually("it is gone", || t.find(&pod).is_none());
    t.wait_fresh(&web);
    assert_eq!(t.min_ready(&web, before), 0);
}

#[test]
fn a_crashing_container_backs_off_with_its_output_in_its_status_and_heals_on_a_good_value() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", faults::CRASH)]));
    let gate = t.gate(&t.object(DEPLOYMENT, "web"), Stage::Restart);
    let web = t.create(deployment("web").env_from(&db));
    let pod = eventually("there is a pod", || t.pods(&web).pop()).object;
    let status = eventually("it backs off", || {
        let status = t.get(&pod)["status"]["containerStatuses"][0].clone();
        (status["state"]["waiting"]["reason"] == "CrashLoopBackOff").then_some(status)
    });
    assert_eq!((&status["restartCount"], &status["ready"]), (&json!(1), &json!(false)));
    assert!(text(&status["lastState"]["terminated"]["message"]).contains(faults::LEAKED));

    t.set(&db, "password", "good");
    drop(gate);
    let healed = t.wait_fresh(&web).remove(0);
    assert_eq!((healed.object, healed.restarts), (pod, 2));
}

#[test]
fn a_skewed_clock_shows_in_a_pods_status_and_not_in_its_field_managers() {
    let t = Scenario::new();
    let web = t.deploy(deployment("web").annotate_pods(CLOCK_SKEW, "-10m"));
    let pod = t.pods(&web).remove(0);
    let (object, started) = (t.get(&pod.object), pod.started.unwrap().as_second());
    let second = |time: &Value| text(time).parse::<Timestamp>().unwrap().as_second();

    assert_eq!(
        second(&object["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]),
        started - 600
    );
    assert!(
        items(&object["status"]["conditions"]).iter().all(|it| second(&it["lastTransitionTime"]) < started)
    );
    let managers = items(&object["metadata"]["managedFields"]);
    let kubelet =
        managers.iter().find(|entry| entry["manager"] == "kubelet").expect("an entry for the kubelet");
    assert!(kubelet["subresource"] == "status" && second(&kubelet["time"]) >= started, "{kubelet}");
}

#[test]
fn a_job_finishes_when_its_gate_opens() {
    let t = Scenario::new();
    let gate = t.gate(&t.object(JOB, "slow"), Stage::Ready);
    let slow = t.create(job("slow"));
    let failing = t.create(job("failing").annotate_pods(EXIT_CODE, "3"));
    eventually("one has failed", || t.get(&failing)["status"]["failed"] == 1);
    assert!(t.get(&slow)["status"]["succeeded"].is_null());
    drop(gate);
    eventually("the other has succeeded", || t.get(&slow)["status"]["succeeded"] == 1);
}

#[test]
#[should_panic(expected = "the chart's RBAC refused lull")]
fn a_request_that_the_chart_does_not_allow_fails_the_test() {
    let t = Scenario::new();
    let lull = t.lull().install();
    let request =
        http::Request::get(NODE.path("")).header("authorization", format!("Bearer {}", lull.install.token()));
    let answer = block_on(t.cluster.anonymous_client().request_text(request.body(Vec::new()).unwrap()));
    assert!(answer.is_err());
}

#[test]
fn a_lent_cluster_has_no_workload_or_secret_of_an_earlier_test() {
    for _ in 0..2 {
        let t = Scenario::in_scope(Scope::ClusterWide);
        for kind in [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB, SECRET] {
            assert_eq!(t.cluster.api.list(kind, ""), [] as [Value; 0]);
        }
        let db = t.create(secret("db", &[("password", "one")]));
        t.deploy(deployment("web").env_from(&db).annotate_pods(STOP_AFTER, "1h"));
    }
}

#[test]
fn pods_start_again_after_the_api_server_has_been_down() {
    let t = Scenario::private();
    let web = t.deploy(deployment("web"));
    t.cluster.stop_api_server();
    assert!(t.try_request(Verb::Get, &web.path(), &Value::Null).is_err());
    t.cluster.start_api_server(&[]);
    t.scale(&web, 2);
    assert_eq!(t.wait_ready(&web).len(), 2);
}

/// Runs itself in a second process, which starts a program and is then interrupted or killed.
#[test]
fn nothing_is_left_behind_when_a_test_run_is_cut_short() {
    if std::env::var_os("LULL_E2E_VICTIM").is_some() {
        let mut program = Process::spawn(Command::new("sleep").arg("600")).unwrap();
        println!("started {} in {} .", program.id(), scratch_dir("victim").display());
        program.join();
        return;
    }
    let started = regex::Regex::new(r"started (\d+) in (.+) \.").unwrap();
    for signal in ["TERM", "KILL"] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
        let victim = Process::spawn(command.env("LULL_E2E_VICTIM", "1")).unwrap();
        let [id, folder] = eventually("it has started its program", || {
            Some(started.captures(&victim.output())?.extract().1.map(str::to_owned))
        });
        victim.signal(signal);
        eventually("the folder is gone", || !Path::new(&folder).exists());
        eventually("the program is gone", || {
            // In a container, nothing may be there to collect an orphan's exit. Its command line is empty then.
            std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty()
        });
    }
}
