//! The loop breaker, and `lull.dev/ignore-keys`.

use crate::kit::*;

fn rewrite(kit: &mut Kit, db: Ref) -> String {
    let value = kit.now().to_string();
    kit.set_as("cert-manager", db, &[("password", &value)]);
    value
}

/// Edits that each cost a restart as soon as the quiet period ends.
#[track_caller]
fn restart_freely(kit: &mut Kit, db: Ref, web: Ref, times: usize) {
    for _ in 0..times {
        kit.pass(1);
        rewrite(kit, db);
        kit.pass(5);
        kit.expect_restart(web);
        kit.roll_out(web);
    }
}

#[test]
fn a_secret_rewritten_14_times_costs_6_rollouts_and_the_last_value_arrives_across_a_restart_of_lull() {
    let (mut kit, db, [web]) =
        started(Settings { debounce: seconds(1), ..Settings::default() }, [deployment("web")]);
    let mut last = String::new();
    for edit in 1..=14 {
        kit.pass(1);
        last = rewrite(&mut kit, db);
        kit.pass(1);
        if edit <= 5 {
            kit.expect_restart(web);
            kit.roll_out(web);
        } else if edit == 6 {
            let event = kit.expect_event(web, "RestartLoop").says(&["Secret db", "password", "cert-manager"]);
            assert!(event.warning && event.alert);
        }
    }
    kit.expect_hold(web, "loop-breaker");
    kit.restart();
    // Nine edits have taken 18 of the 30 seconds since the fifth restart.
    kit.pass(12);
    kit.allow_event(web, "RestartLoop");
    kit.expect_restart(web);
    kit.roll_out(web);
    assert!(kit.runs_on(web, db, "password", &last));
    kit.pass(HOUR);
}

#[test]
fn each_gap_doubles_up_to_30_minutes_and_the_warning_comes_ever_more_rarely() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    restart_freely(&mut kit, db, web, 5);
    let mut warned_before = Vec::new();
    for gap in [30, 60, 120, 240, 480, 960, 1800, 1800] {
        // The writer is faster than the rollout, so the workload is never fresh.
        kit.pass(1);
        rewrite(&mut kit, db);
        kit.roll_out(web);
        kit.pass(gap - 1);
        kit.expect_restart(web);
        warned_before.extend(kit.allow_event(web, "RestartLoop").then_some(gap));
    }
    assert_eq!(warned_before, [30, 60, 120, 480]);
}

#[test]
fn a_loop_is_forgotten_once_a_restart_has_been_allowed_for_a_whole_window() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    restart_freely(&mut kit, db, web, 5);
    kit.pass(1);
    rewrite(&mut kit, db);
    kit.pass(29);
    kit.expect_event(web, "RestartLoop");
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.pass(MINUTE + 10 * MINUTE);
    restart_freely(&mut kit, db, web, 5);
}

#[test]
fn a_limit_of_zero_turns_it_off() {
    let (mut kit, db, [web]) =
        started(Settings { loop_limit: 0, ..Settings::default() }, [deployment("web")]);
    restart_freely(&mut kit, db, web, 20);
}

#[test]
fn ignoring_the_key_ends_a_loop_without_a_further_restart() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    restart_freely(&mut kit, db, web, 5);
    kit.pass(1);
    rewrite(&mut kit, db);
    kit.pass(5);
    kit.expect_event(web, "RestartLoop").says(&["lull.dev/ignore-keys"]);
    kit.annotate(db, "lull.dev/ignore-keys", "password");
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn the_writer_of_an_ignored_key_is_not_named_for_a_later_change() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.annotate(db, "lull.dev/ignore-keys", "heartbeat");
    kit.set_as("prober", db, &[("heartbeat", "1")]);
    kit.pass(MINUTE);
    kit.set_as("vault", db, &[("password", "two")]);
    kit.pass(5);
    kit.expect_restart(web).says(&["Secret db (key password; written by vault)"]);
}

#[test]
fn an_ignored_key_restarts_nothing_and_the_others_still_do() {
    let mut kit = Kit::new();
    let app = config_map("app", &[("heartbeat", "0"), ("level", "info")]);
    let app = kit.create(app.annotate("lull.dev/ignore-keys", "heartbeat"));
    let web = kit.deploy(deployment("web").env_from(app));
    kit.start();

    kit.set(app, "heartbeat", "1");
    kit.pass(HOUR);
    assert_eq!(kit.pod_reads, 0);

    kit.set_as("kubectl", app, &[("heartbeat", "2"), ("level", "debug")]);
    kit.pass(5);
    assert!(!kit.expect_restart(web).says(&["level"]).message.contains("heartbeat"));
    kit.roll_out(web);
    kit.pass(HOUR);
}

#[test]
fn a_job_that_is_created_again_is_the_same_one_to_the_loop_breaker() {
    let (mut kit, db, [job]) =
        started(Settings { loop_limit: 1, ..Settings::default() }, [workload("Job", "job")]);
    rewrite(&mut kit, db);
    kit.pass(5);
    kit.expect_write(job, "copy-job");
    kit.expect_event(job, "Reloaded");
    kit.pass(1);
    kit.expect_write(job, "replace-job");
    kit.pass(1);
    rewrite(&mut kit, db);
    kit.pass(5);
    kit.expect_event(job, "RestartLoop");
}
