//! The soak, and which reader of a staged change goes first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lull_e2e::process::Process;

use super::*;
use crate::commands::cli::command;
use crate::fleet::rollout;

const SOAK: SignedDuration = SignedDuration::from_secs(4);

fn staged(t: &Scenario) -> Object {
    t.create(secret("db", &[("password", "one")]).annotate("lull.dev/staged", "true"))
}

fn readers_of(t: &Scenario, all: &[Object], password: &str) -> Vec<String> {
    all.iter().filter(|it| has_ever_read(t, it, password)).map(|it| it.name.clone()).collect()
}

#[test]
fn with_a_soak_a_value_that_fails_after_readiness_takes_down_only_the_first_reader() {
    let t = Scenario::new();
    let db = staged(&t);
    t.annotate(&db, "lull.dev/soak", "1h");
    let all = deploy_all(&t, ["a", "b", "c"].map(|name| recreated(name).auto().env_from(&db)));
    let mut lull = t.lull().start();

    t.set(&db, "password", FAIL_WHEN_READY);
    let first =
        eventually("one has read it", || all.iter().find(|it| has_ever_read(&t, it, FAIL_WHEN_READY)));
    run(&t, &format!("wait {first}")).expect(4, &[&t.pods(first)[0].object.name]);
    assert!(t.pods(first)[0].first_ready.is_some());
    t.wait_event(first, "SpreadHalted");
    assert_shown(&t, first, "stuck", None);
    lull.stop();
    lull.start();
    t.barrier();
    assert_eq!(readers_of(&t, &all, FAIL_WHEN_READY), [&*first.name]);

    t.annotate(&db, "lull.dev/soak", &format!("{SOAK:#}"));
    t.set(&db, "password", "two");
    run(&t, "wait --all").expect(0, &[]);
    let ended = Timestamp::now();
    all.iter().for_each(|workload| wait_up_on(&t, workload, "two"));
    let (_, came_up) = rollout(&t, first);
    for (began, ready) in all.iter().filter(|it| *it != first).map(|it| rollout(&t, it)) {
        assert_soaked(came_up, began);
        assert_soaked(ready, ended);
    }
}

/// A pod's conditions count in whole seconds.
#[track_caller]
fn assert_soaked(ready: Timestamp, next: Timestamp) {
    assert!(next >= ready + SOAK - SignedDuration::from_secs(1), "ready at {ready}, and next at {next}");
}

#[test]
fn the_charts_soak_holds_a_later_workload_and_a_container_restart_in_a_workloads_own_soak_is_a_failure() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let api = deployment("api").auto().env_from(&db);
    let web = deployment("web").auto().env_from(&db).annotate("lull.dev/after", "deployment/api");
    let [api, web] = deploy_all(&t, [api, web.annotate("lull.dev/soak", "1h")]);
    let _lull = t.lull().set(&format!("soak={SOAK:#}")).start();

    t.set(&db, "password", "two");
    wait_up_on(&t, &web, "two");
    assert_soaked(rollout(&t, &api).1, rollout(&t, &web).0);
    assert_shown(&t, &web, "restarting", Some("rollout"));

    let pod = t.pods(&web).remove(0);
    // A container's start counts in whole seconds, so one in the soak's first moments may have come before it.
    (0..2).for_each(|_| next_second());
    t.cluster.kubelet.restart_containers(&pod);
    assert_names(&t.wait_event(&web, "RolloutStuck").message, &[&pod.object.name, "container app"]);
    assert!(t.events_with_reason(&api, "RolloutStuck").is_empty());
}

#[test]
fn wait_sits_out_a_soak_although_the_pods_came_up_before_their_restart_was_stored() {
    let t = Scenario::new();
    let web = deployment("web").annotate("lull.dev/soak", "1h").annotate("lull.dev/mode", "approve");
    let web = t.deploy(with_secret(&t, web));
    let is_slow = Arc::new(AtomicBool::new(false));
    let slow = is_slow.clone();
    let proxy = Proxy::start(&t.cluster, move |request, upstream| {
        let (is_save, slow) =
            (request.method() == "PUT" && request.uri().path().contains("-ledger-"), slow.clone());
        async move {
            while is_save && slow.load(SeqCst) {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
            upstream.forward(request).await
        }
    });
    let _lull = t.lull().server(&proxy.url).start();
    set_password(&t, &web, "two");
    let mut wait = Process::spawn(&mut command(&t, "wait deployment/web")).unwrap();
    eventually("it waits for the approval", || wait.output().contains("approval"));

    is_slow.store(true, SeqCst);
    run(&t, "approve deployment/web").expect(0, &[]);
    wait_up_on(&t, &web, "two");
    t.barrier();
    is_slow.store(false, SeqCst);
    eventually("it waits for the soak", || {
        assert!(wait.exited().is_none(), "{}", wait.output());
        wait.output().contains("have to stay ready")
    });
}

/// The names of the workloads that a bad staged value reaches.
fn first_wave<const N: usize>(workloads: [Manifest; N]) -> Vec<String> {
    let t = Scenario::new();
    let db = staged(&t);
    let all = deploy_all(&t, workloads.map(|workload| workload.auto().env_from(&db)));
    let _lull = t.lull().start();
    t.set(&db, "password", CRASH);
    eventually("the spread has halted", || {
        all.iter().any(|it| !t.events_with_reason(it, "SpreadHalted").is_empty())
    });
    t.barrier();
    readers_of(&t, &all, CRASH)
}

#[test]
fn all_the_canaries_and_no_other_are_the_first_wave() {
    let (on_itself, on_its_template) = (
        recreated("y").annotate("lull.dev/canary", "true"),
        recreated("z").annotate_pods("lull.dev/canary", "true"),
    );
    assert_eq!(
        first_wave([deployment("a").replicas(2), deployment("b"), on_itself, on_its_template]),
        ["y", "z"]
    );
}

#[test]
fn without_a_canary_the_first_wave_is_the_reader_that_loses_least() {
    let several = || stateful_set("m").replicas(3);
    std::thread::scope(|threads| {
        threads.spawn(|| assert_eq!(first_wave([recreated("a"), several(), deployment("z")]), ["z"]));
        assert_eq!(first_wave([recreated("a").replicas(3), stateful_set("b"), several()]), ["m"]);
    });
}
