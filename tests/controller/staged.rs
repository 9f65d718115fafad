//! Staged spread.

use crate::kit::*;

/// Eight readers of one key of a staged Secret. Under Recreate a restarted one keeps no stale pod, so only its
/// failed restart holds the others.
fn fleet(settings: Settings) -> (Kit, Ref, Vec<Ref>) {
    let mut kit = Kit::new();
    kit.settings = settings;
    let db = kit
        .create(secret("db", &[("password", "one"), ("unread", "one")]).annotate("lull.dev/staged", "true"));
    let spec =
        json!({"progressDeadlineSeconds": 60, "strategy": {"type": "Recreate", "rollingUpdate": null}});
    let app = |number| deployment(&format!("app{number}")).env(db, "password").spec(spec.clone());
    let all = (0..8).map(|number| kit.deploy(app(number))).collect();
    kit.start();
    (kit, db, all)
}

/// Expects each wave, and brings it up one workload at a time. The next may not begin before the last is ready.
#[track_caller]
fn waves(kit: &mut Kit, sizes: &[usize]) -> Vec<Ref> {
    let mut order = Vec::new();
    for size in sizes {
        for workload in kit.expect_restarts(*size) {
            kit.pass(1);
            let was_stuck = kit.stuck(workload).is_some();
            kit.roll_out(workload);
            assert_eq!(kit.allow_event(workload, "Recovered"), was_stuck);
            order.push(workload);
        }
    }
    order
}

/// Gives the first workload a value that it does not come up on, and returns that workload.
#[track_caller]
fn halt(kit: &mut Kit, db: Ref) -> Ref {
    kit.set(db, "password", "bad");
    kit.pass(5);
    let first = kit.expect_restarts(1)[0];
    kit.pass(59);
    kit.expect_nothing();
    kit.pass(1);
    kit.expect_event(first, "RolloutStuck");
    assert!(kit.expect_event(first, "SpreadHalted").says(&["Secret db", "password", first.name]).alert);
    assert_eq!(kit.held("staged"), 7);
    first
}

#[test]
fn a_good_value_reaches_8_workloads_in_waves_of_1_2_4_and_the_rest() {
    let (mut kit, db, all) = fleet(Settings::default());
    kit.set(db, "password", "two");
    kit.pass(5);
    waves(&mut kit, &[1, 2, 4, 1]);
    assert!(all.iter().all(|workload| kit.runs_on(*workload, db, "password", "two")));
    kit.pass(HOUR);
    assert!(kit.status().stale.is_empty());
}

#[test]
fn the_workloads_behind_a_halt_name_the_one_that_failed() {
    let (mut kit, db, all) = fleet(Settings { hold_notice: seconds(90), ..Settings::default() });
    let first = halt(&mut kit, db);
    kit.pass(HOUR);
    for held in all.into_iter().filter(|workload| *workload != first) {
        kit.expect_event(held, "RestartHeld").says(&["(staged)", first.name, "did not come up"]);
    }
}

#[test]
fn a_bad_value_reaches_one_workload_and_only_a_correction_resumes_the_spread() {
    let (mut kit, db, all) = fleet(no_hold_events());
    let first = halt(&mut kit, db);

    // Neither a write to another key, a restart of lull, nor a deploy on top of the failure resumes it.
    kit.set(db, "unread", "two");
    kit.pass(HOUR);
    kit.kill();
    kit.start();
    kit.pass(HOUR);
    kit.set_image(first, "app:2");
    kit.pass(30);
    assert_eq!(kit.held("staged"), 7);
    assert_eq!(all.iter().filter(|workload| kit.runs_on(**workload, db, "password", "bad")).count(), 1);

    kit.set(db, "password", "two");
    kit.pass(5);
    assert_eq!(waves(&mut kit, &[1, 2, 4, 1])[0], first, "the correction goes first to the one that broke");
    assert!(all.iter().all(|workload| kit.runs_on(*workload, db, "password", "two")));
    kit.pass(HOUR);
}

#[test]
fn putting_the_old_value_back_restarts_only_the_one_that_got_the_bad_one() {
    let (mut kit, db, all) = fleet(no_hold_events());
    let first = halt(&mut kit, db);
    kit.set(db, "password", "one");
    kit.pass(5);
    assert_eq!(waves(&mut kit, &[1]), [first]);
    kit.pass(HOUR);
    assert!(kit.status().stale.is_empty());
    assert!(all.iter().all(|workload| kit.runs_on(*workload, db, "password", "one")));
}

#[test]
fn a_halted_spread_goes_on_when_the_failed_workload_comes_up_by_itself_or_by_a_deploy() {
    for deploys in [false, true] {
        let (mut kit, db, _) = fleet(no_hold_events());
        let first = halt(&mut kit, db);
        if deploys {
            kit.set_image(first, "app:2");
            kit.pass(30);
        }
        kit.roll_out(first);
        assert!(kit.pass_until_write() <= seconds(5));
        assert!(!kit.expect_restarts(if deploys { 1 } else { 2 }).contains(&first));
        kit.expect_event(first, "Recovered");
    }
}

#[test]
fn a_restart_of_lull_in_the_middle_of_a_wave_neither_widens_it_nor_starts_the_waves_again() {
    let (mut kit, db, _) = fleet(no_hold_events());
    kit.set(db, "password", "two");
    kit.pass(5);
    waves(&mut kit, &[1]);
    let second = kit.expect_restarts(2);
    kit.stop();
    kit.roll_out(second[0]);
    kit.pass(10);
    kit.start();
    kit.pass(10);
    kit.roll_out(second[1]);
    waves(&mut kit, &[4, 1]);
}

#[test]
fn a_first_wave_that_lull_died_before_storing_is_still_waited_for() {
    let (mut kit, db, _) = fleet(no_hold_events());
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restarts(1);
    kit.kill();
    kit.start();
    kit.pass(30);
    assert_eq!(kit.held("staged"), 7);
}

#[test]
fn the_flag_stages_every_source_and_a_workload_that_was_unwell_does_not_go_first() {
    let mut kit = Kit::new();
    kit.settings.staged = true;
    let db = kit.create(secret("db", &[("password", "one")]));
    let unwell = kit.create(deployment("a-unwell").env_from(db));
    let web = kit.deploy(deployment("web").env_from(db));
    kit.start();
    kit.set(db, "password", "two");
    kit.pass(5);
    assert_eq!(waves(&mut kit, &[1, 1]), [web, unwell]);
}

#[test]
fn a_workload_that_waits_for_its_window_is_not_waited_for() {
    let night = deployment("a-night").annotate("lull.dev/window", "13:00-14:00");
    let readers = [night, deployment("b"), deployment("c")];
    let (mut kit, db, [night, ..]) = started(Settings { staged: true, ..no_hold_events() }, readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    assert!(!waves(&mut kit, &[1, 1]).contains(&night));
    kit.pass_until("2027-03-22T13:00:00Z");
    kit.expect_restart(night);
}
