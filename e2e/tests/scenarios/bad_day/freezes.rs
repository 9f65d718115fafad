//! `lull freeze` and `lull unfreeze`.

use super::*;
use crate::commands::cli::Ran;

/// Runs a command in which `-n`, if it has one, is its own.
fn run_anywhere(t: &Scenario, line: &str) -> Ran {
    let mut command = t.cluster.command(lull::binary());
    Ran::of(command.env("LULL_STATE_NAMESPACE", &t.state_namespace).args(line.split(' ')))
}

fn a_namespace_stays_frozen_until_it_is_unfrozen_or_a_restart_is_forced(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let other = t.add_namespace("other").namespace;
    let barrier = || t.barrier_with(|sentinel| sentinel.auto().in_namespace(&other));
    // All that a tenant could write to get past a freeze.
    let pass = format!("{}/deployment/tenant=2099-01-01T00:00:00.000Z", t.namespace);
    let tenant = deployment("tenant")
        .annotate("lull.dev/freeze", "false")
        .annotate_pods("lull.dev/freeze", "false")
        .annotate("lull.dev/freeze-except", &pass)
        .annotate("lull.dev/mode", "auto")
        .annotate("lull.dev/window", "00:00-24:00");
    let all = deploy_all(&t, [deployment("web"), recreated("down"), tenant].map(|it| with_secret(&t, it)));
    let [web, down, tenant] = &all;
    let mut lull = t.lull().start();
    set_password(&t, down, NEVER_READY);
    wait_broken(&t, down, NEVER_READY);

    run(&t, "freeze").expect(0, &[&t.namespace]);
    all.iter().for_each(|workload| set_password(&t, workload, "two"));
    all.iter().for_each(|workload| lull.wait_hold(workload, "freeze"));
    let refused = run(&t, "restart deployment/tenant");
    assert_names(&(refused.out + &refused.err), &["freeze", "--force"]);
    t.annotate(tenant, "lull.dev/restart", &format!("{:.3}", Timestamp::now()));
    lull.kill();
    lull.start();
    barrier();
    assert_shown(&t, web, "stale", Some("freeze"));
    assert_eq!(all.each_ref().map(|workload| t.rollouts(workload)), [0, 1, 0]);

    // A forced restart is good for one workload, once.
    run(&t, "restart deployment/down --force").expect(0, &[]);
    wait_up_on(&t, down, "two");
    set_password(&t, down, "three");
    assert_shown(&t, down, "stale", Some("freeze"));
    barrier();
    assert_eq!(all.each_ref().map(|workload| t.rollouts(workload)), [0, 2, 0]);

    run(&t, "unfreeze").expect(0, &[&t.namespace]);
    all.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    barrier();
    assert_eq!(all.each_ref().map(|workload| t.rollouts(workload)), [1, 3, 1]);
}

in_both_scopes! { a_namespace_stays_frozen_until_it_is_unfrozen_or_a_restart_is_forced }

#[test]
fn a_freeze_of_the_instance_holds_every_namespace_across_a_restart_of_lull() {
    let t = Scenario::new();
    let other = t.add_namespace("other");
    let all = [&*t, &other].map(|api| {
        let db = api.create(secret("web", &[("password", "one")]));
        t.deploy(deployment("web").in_namespace(&api.namespace).auto().env_from(&db))
    });
    t.annotate(&namespace_of(&other), "lull.dev/freeze", "false");
    let mut lull = t.lull().start();

    run_anywhere(&t, "freeze -A").expect(0, &[]);
    all.iter().for_each(|workload| set_password(&t, workload, "two"));
    all.iter().for_each(|workload| lull.wait_hold(workload, "freeze"));
    lull.stop();
    lull.start();
    lull.wait_metric("lull_held_workloads", &[("hold", "freeze")], 2.0);
    assert_shown(&t, &all[0], "stale", Some("freeze"));
    t.assert_no_writes();

    run(&t, "restart deployment/web --force").expect(0, &[]);
    wait_up_on(&t, &all[0], "two");
    let lifted = Timestamp::now();
    run_anywhere(&t, "unfreeze -A").expect(0, &[]);
    wait_up_on(&t, &all[1], "two");
    assert!(t.wait_write(&all[1], 1).received > lifted);
    t.assert_restarts(&all[1], 1);
}

#[test]
fn a_freeze_with_an_end_lifts_itself() {
    let t = Scenario::new();
    let web = t.deploy(with_secret(&t, deployment("web")));
    let _lull = t.lull().start();
    let length = SignedDuration::from_secs(5);
    let after = |password, freeze: &dyn Fn(Timestamp) -> String| {
        let end = Timestamp::from_second(Timestamp::now().as_second()).unwrap() + length;
        run_anywhere(&t, &freeze(end)).expect(0, &[]);
        set_password(&t, &web, password);
        wait_up_on(&t, &web, password);
        let began = t.writes_to(&web).pop().unwrap().received;
        assert!(began >= end, "the restart began at {began}, and the freeze ended at {end}");
    };
    after("two", &|_| format!("freeze -n {} --for {length:#}", t.namespace));
    after("three", &|end| format!("freeze -A --until {end}"));
    t.assert_restarts(&web, 2);
}
