//! `kubectl rollout undo` after one of lull's restarts.

use super::*;
use crate::eviction::choice::revert_until;
use crate::eviction::most_live;

fn undo(t: &Scenario, workload: &Object) {
    t.kubectl(&["rollout", "undo", &workload.to_string()]);
}

#[track_caller]
fn assert_no_pod_was_written(t: &Scenario) {
    let writes = t.writes();
    assert!(writes.iter().all(|write| write.resource != "pods"), "{writes:#?}");
}

#[test]
fn an_undo_never_changes_the_strategy_so_a_recreated_app_never_runs_twice() {
    let t = Scenario::new();
    let kinds = [recreated("web"), stateful_set("store"), daemon_set("agent")];
    let all = deploy_all(&t, kinds.map(|workload| with_secret(&t, workload)));
    let _lull = t.lull().start();

    for password in ["two", "three", "four"] {
        all.iter().for_each(|workload| set_password(&t, workload, password));
        all.iter().for_each(|workload| wait_up_on(&t, workload, password));
        all.iter().for_each(|workload| undo(&t, workload));
        // An undo takes the template back, and its new pods read today's config.
        all.iter().for_each(|workload| wait_up_on(&t, workload, password));
    }
    t.barrier();
    for workload in &all {
        assert_eq!((t.writes_to(workload).len(), t.rollouts(workload)), (3, 6), "{workload}");
    }
    assert_no_pod_was_written(&t);
    assert_eq!(most_live(&t.all_pods(&all[0])), 1);
}

#[test]
fn after_the_undo_of_a_failing_restart_lull_says_so_and_waits_for_new_config() {
    let t = Scenario::new();
    let web = t.deploy(with_secret(&t, deployment("web").replicas(2)));
    let (mut lull, start) = (t.lull().start(), Timestamp::now());
    set_password(&t, &web, CRASH);
    t.wait_event(&web, "RolloutStuck");

    undo(&t, &web);
    let warning = t.wait_event(&web, "RestartUndone");
    assert_eq!(warning.severity, "Warning");
    assert_names(&warning.message, &["undo", "config", "Secret web"]);
    t.wait_ready(&web);
    assert_shown(&t, &web, "stuck", Some("undone"));
    lull.stop();
    lull.start();
    t.barrier();
    assert_eq!((t.writes_to(&web).len(), t.stale_pods(&web).len()), (1, 2));

    set_password(&t, &web, "two");
    wait_up_on(&t, &web, "two");
    assert_eq!((t.writes_to(&web).len(), t.min_ready(&web, start)), (2, 2));
    assert_no_pod_was_written(&t);
    t.wait_event(&web, "Recovered");
}

#[test]
fn a_deploy_forgets_that_a_tool_reverted_the_marker() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let _lull = t.lull().start();
    revert_until(&t, &web, || t.writes().iter().any(|write| write.resource == "pods"));
    wait_up_on(&t, &web, "two");

    t.set_image(&web, "app:2");
    t.wait_fresh(&web);
    t.barrier();
    let (patches, deployed) = (t.writes_to(&web).len(), Timestamp::now());
    t.set(&db, "password", "three");
    wait_up_on(&t, &web, "three");
    assert_eq!(t.writes_to(&web).len(), patches + 1);
    assert!(t.writes().iter().all(|write| write.resource != "pods" || write.received < deployed));
}
