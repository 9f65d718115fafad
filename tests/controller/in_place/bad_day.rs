//! The app refuses the config, or is broken by it. Nothing restarts, and a corrected value resumes the reload.

use super::*;

#[track_caller]
fn refuse(kit: &mut Kit, rules: Ref, app: Ref) {
    begin(kit, rules, app, REFUSED);
    kit.pass(5);
    let event =
        kit.expect_event(app, "RolloutStuck").says(&["has refused the new config", "correct the config"]);
    assert!(event.warning && event.alert);
}

#[test]
fn a_refusal_stops_at_the_first_pod_across_a_failover_until_the_value_is_corrected() {
    for correction in ["two", "one"] {
        let (mut kit, rules, app) = plain(POST);
        refuse(&mut kit, rules, app);
        kit.pass(MINUTE);
        kit.restart();
        kit.pass(2 * HOUR);
        assert_eq!((calls(&mut kit), kit.stuck(app).as_deref()), (1, Some("ReloadRefused")));
        kit.expect_hold(app, "reload-refused");

        begin(&mut kit, rules, app, correction);
        ends_on(&mut kit, rules, app, correction);
        kit.expect_event(app, "Recovered");
        assert_eq!(kit.stuck(app), None);
    }
}

#[test]
fn a_refusal_holds_after_the_pod_that_refused_has_gone() {
    let (mut kit, rules, app) = plain(POST);
    refuse(&mut kit, rules, app);
    kit.pass(2);
    kit.delete_pod(app);
    kit.pass(HOUR);
    assert_eq!(calls(&mut kit), 1);
    assert!(kit.stuck(app).is_some());
}

/// Scales the workload down by its oldest pod, which is the one that a reload visits first.
fn scale_down(kit: &mut Kit, app: Ref) {
    kit.patch(app, json!({"spec": {"replicas": 2}}));
    kit.delete_pod(app);
}

#[test]
fn one_other_pod_is_asked_when_the_pod_that_refused_is_scaled_away() {
    let (mut kit, rules, app) = plain(POST);
    refuse(&mut kit, rules, app);
    scale_down(&mut kit, app);
    kit.pass(HOUR);
    assert!(matches!(&kit.visits().calls[..], [(_, first), (_, second)] if first != second));
    assert_eq!(kit.stuck(app).as_deref(), Some("ReloadRefused"));
    kit.expect_hold(app, "reload-refused");
}

#[test]
fn a_reload_ends_well_when_the_pod_that_refused_an_older_file_is_scaled_away() {
    let (mut kit, rules, app) = plain(POST);
    kit.visits().obstacle = Some(lull::model::Visited::RefusedUnproven(500));
    begin(&mut kit, rules, app, "two");
    kit.pass(5);
    kit.expect_event(app, "RolloutStuck");
    kit.visits().obstacle = None;
    scale_down(&mut kit, app);
    ends_on(&mut kit, rules, app, "two");
    kit.expect_event(app, "Recovered");
}

#[test]
fn a_second_bad_value_is_tried_on_the_same_pod_and_is_reported_too() {
    let (mut kit, rules, app) = plain(POST);
    refuse(&mut kit, rules, app);
    kit.pass(MINUTE);
    kit.set(rules, "level", "debug");
    kit.pass(MINUTE);
    kit.expect_event(app, "ReloadedInPlace");
    kit.expect_event(app, "RolloutStuck");
    assert!(matches!(&kit.visits().calls[..], [(_, first), (_, second)] if first == second));
}

#[test]
fn a_pod_that_turns_unready_stops_the_rest_and_is_the_first_to_get_the_correction() {
    let (mut kit, rules, app) = plain("SIGHUP");
    begin(&mut kit, rules, app, HARMFUL);
    kit.pass(45);
    kit.expect_event(app, "RolloutStuck").says(&["is not ready"]);
    kit.pass(HOUR);
    assert_eq!(calls(&mut kit), 1);

    begin(&mut kit, rules, app, "two");
    assert!(matches!(&kit.visits().calls[..], [(_, first), (_, second)] if first == second));
    ends_on(&mut kit, rules, app, "two");
    kit.expect_event(app, "Recovered");
}

#[test]
fn a_correction_does_not_wait_for_a_window_while_a_pod_is_down() {
    let (mut kit, rules, app) = plain("SIGHUP");
    begin(&mut kit, rules, app, HARMFUL);
    kit.pass(45);
    kit.expect_event(app, "RolloutStuck");
    kit.annotate(app, "lull.dev/window", "Sun 01:00-02:00 UTC");
    begin(&mut kit, rules, app, "one");
    ends_on(&mut kit, rules, app, "one");
    kit.expect_event(app, "Recovered");
}

#[test]
fn a_person_can_still_ask_for_a_restart_after_a_refusal() {
    let (mut kit, rules, app) = plain(POST);
    refuse(&mut kit, rules, app);
    kit.pass(MINUTE);
    kit.request_restart(app);
    kit.pass_until_write();
    kit.expect_restart(app).says(&["`lull restart` has asked for new pods"]);
    kit.expect_write(app, "clear-request");
}

#[test]
fn a_refusal_without_proof_is_put_to_the_same_pod_four_more_times() {
    let (mut kit, rules, app) = plain(POST);
    kit.visits().distroless = true;
    refuse(&mut kit, rules, app);
    kit.pass(HOUR);
    let (first, pod) = kit.visits().calls[0].clone();
    let after: Vec<_> =
        kit.visits().calls.iter().map(|(at, own)| (at.since(first).as_secs(), *own == pod)).collect();
    assert_eq!(after, [0, 10, 50, 150, 330].map(|second| (second, true)));
    kit.expect_hold(app, "reload-refused");
}

/// The workload also reads the Secret `db` through variables, and has refused `rules`.
fn refused_beside_a_variable() -> (Kit, Ref, Ref, Ref) {
    let mut kit = Kit::new();
    kit.settings = all_rights();
    let [rules, db] = ["rules", "db"].map(|name| kit.create(secret(name, &[("file", "one")])));
    let app = deployment("app").replicas(3).annotate(IN_PLACE, POST).volume(rules).env_from(db);
    let app = kit.deploy(declaring_port(app));
    kit.start();
    refuse(&mut kit, rules, app);
    (kit, rules, db, app)
}

#[test]
fn a_variable_that_changes_later_does_not_restart_the_workload_onto_the_refused_file() {
    for remove in [|_: &mut Kit, _| {}, Kit::delete_pod, scale_down] {
        let (mut kit, rules, db, app) = refused_beside_a_variable();
        remove(&mut kit, app);
        kit.set(db, "file", "two");
        kit.pass(HOUR);
        kit.expect_hold(app, "reload-refused");
        kit.set(rules, "file", "two");
        kit.pass(5);
        kit.expect_restart(app);
    }
}

#[test]
fn a_refusal_holds_a_restart_while_the_next_pod_gives_no_answer_or_one_about_its_old_file() {
    for answers in [false, true] {
        let (mut kit, _, db, app) = refused_beside_a_variable();
        kit.set(db, "file", "two");
        kit.pass(MINUTE);
        let visits = kit.visits();
        (visits.distroless, visits.withheld) = (true, true);
        visits.obstacle = (!answers).then_some(lull::model::Visited::Unreachable);
        scale_down(&mut kit, app);
        kit.pass(MINUTE);
        assert!(kit.visits().touches > 2);
        (kit.visits().withheld, kit.visits().obstacle) = (false, None);
        kit.pass(HOUR);
        kit.expect_hold(app, "reload-refused");
    }
}

#[test]
fn no_further_pod_is_called_after_the_broken_one_has_gone() {
    for remove in [Kit::delete_pod, scale_down] {
        let (mut kit, rules, app) = plain("SIGHUP");
        begin(&mut kit, rules, app, HARMFUL);
        kit.pass(45);
        kit.expect_event(app, "RolloutStuck");
        remove(&mut kit, app);
        kit.pass(HOUR);
        assert_eq!(calls(&mut kit), 1);
    }
}

#[test]
fn an_app_that_dies_on_the_call_is_not_taken_for_unreachable() {
    let (mut kit, rules, app) = mounted(all_rights(), POST, |app, _| app.replicas(1));
    kit.visits().obstacle = Some(lull::model::Visited::Unreachable);
    begin(&mut kit, rules, app, "two");
    kit.set_ready(app, false);
    kit.pass(HOUR);
    kit.expect_event(app, "RolloutStuck");
    assert_eq!(kit.visits().touches, 5 + 59);
}

#[test]
fn a_pod_that_crash_loops_is_replaced_only_after_another_has_stayed_ready_on_the_config() {
    let (mut kit, rules, app) = mounted(all_rights(), "SIGHUP", |app, _| app.replicas(2));
    kit.fail_pod(app, "CrashLoopBackOff");
    begin(&mut kit, rules, app, "two");
    assert_eq!(kit.pass_until_write(), seconds(2));
    kit.expect_event(app, "CannotReloadInPlace").says(&["is not running"]);
    kit.expect_restart(app);
}
