//! What the ledger costs, and what happens when it has no room.

use lull::model::limits;

use crate::kit::*;

const WINDOW: &str = "lull.dev/window";
const MEGABYTE: usize = 1_000_000;

/// Sources with an ignored `heartbeat`, ten to a namespace, each with a reader whose window opens at 12:10.
fn fleet(size: usize) -> (Kit, Vec<(Ref, Ref)>) {
    let mut kit = Kit::new();
    kit.settings = no_hold_events();
    let pair = |number: usize| {
        let (namespace, name) = (&*format!("team-{}", number / 10).leak(), format!("app-{number}"));
        let source = config_map(&name, &[("heartbeat", "0"), ("level", "info")]).namespace(namespace);
        let source = kit.create(source.annotate("lull.dev/ignore-keys", "heartbeat"));
        let reader = deployment(&name).namespace(namespace).annotate(WINDOW, "12:10-13:00");
        (source, kit.deploy(reader.env_from(source)))
    };
    let pairs = (0..size).map(pair).collect();
    kit.start();
    kit.pass(1);
    (kit, pairs)
}

#[test]
fn ignored_changes_do_not_fill_the_ledger_and_every_pending_restart_outlives_lull() {
    // The ledger grows in proportion, and this many take a debug build most of twenty seconds.
    let size = 600;
    let (mut kit, pairs) = fleet(size);
    let first_size = kit.ledger.bytes();
    for beat in 1..=limits::CHANGES {
        pairs.iter().for_each(|(source, _)| kit.set(*source, "heartbeat", &beat.to_string()));
        kit.pass(1);
    }
    assert!(kit.ledger.bytes() <= 2 * first_size, "from {first_size} to {} bytes", kit.ledger.bytes());

    pairs.iter().for_each(|(source, _)| kit.set(*source, "level", "debug"));
    kit.pass(5);
    assert_eq!(kit.held("window"), size);
    kit.restart();
    kit.pass(5);
    assert_eq!(kit.held("window"), size);
    kit.pass_until("2027-03-22T12:10:00Z");
    kit.expect_restarts(size);
    for (source, reader) in pairs {
        kit.roll_out(reader);
        assert!(kit.runs_on(reader, source, "level", "debug"));
    }
    assert!(kit.status().stale.is_empty());
}

/// The most bytes written in one of two minutes, in which the heartbeat changes every second.
fn cost_of_noise(kit: &mut Kit, source: Ref) -> usize {
    let minute = |_| {
        let before = kit.ledger.bytes_written;
        for _ in 0..MINUTE {
            kit.set(source, "heartbeat", &kit.now().to_string());
            kit.pass(1);
        }
        kit.ledger.bytes_written - before
    };
    (0..2).map(minute).max().unwrap()
}

#[test]
fn an_ignored_key_that_changes_every_second_costs_under_a_megabyte_a_minute() {
    let (mut kit, pairs) = fleet(300);
    let (source, reader) = pairs[0];
    assert!(kit.ledger.bytes() * 60 > 2 * MEGABYTE, "a write for each change would pass unnoticed");
    assert!(cost_of_noise(&mut kit, source) < MEGABYTE);

    kit.set(source, "level", "debug");
    assert!(cost_of_noise(&mut kit, source) < MEGABYTE, "while a restart is pending");
    kit.restart();
    assert!(cost_of_noise(&mut kit, source) < MEGABYTE, "after a restart of lull");
    kit.pass_until("2027-03-22T12:10:00Z");
    kit.expect_restart(reader);
    kit.roll_out(reader);
    assert!(cost_of_noise(&mut kit, source) < MEGABYTE, "after the rollout");
}

#[test]
fn an_ignored_change_costs_no_restart_after_a_restart_of_lull_either() {
    let (mut kit, pairs) = fleet(1);
    let (source, reader) = pairs[0];
    kit.set(source, "heartbeat", "1");
    kit.pass(MINUTE);
    kit.delete_pod(reader);
    kit.roll_out(reader);
    kit.pass(MINUTE);
    kit.set(source, "heartbeat", "2");
    kit.pass(1);
    kit.restart();
    kit.pass(HOUR);
    kit.expect_fresh(reader);
}

/// A source whose digests fit into no shard, with a reader whose window opens at 12:10.
fn too_large() -> (Kit, Ref, Ref) {
    let mut kit = Kit::new();
    kit.settings = no_hold_events();
    let keys: Vec<_> = (0..=limits::SHARD_BYTES / 250).map(|number| format!("{number:0250}")).collect();
    let data: Vec<_> = keys.iter().map(|key| (key.as_str(), "")).chain([("level", "info")]).collect();
    let huge = kit.create(config_map("huge", &data));
    let web = kit.deploy(deployment("web").env_from(huge).annotate(WINDOW, "12:10-13:00"));
    kit.start();
    assert!(kit.expect_event(web, "LimitExceeded").says(&["no room", "ConfigMap huge"]).warning);
    (kit, huge, web)
}

#[test]
fn a_source_without_room_gives_one_event_and_its_change_outlives_lull() {
    for lull_sees_it in [true, false] {
        let (mut kit, huge, web) = too_large();
        kit.pass(MINUTE);
        if !lull_sees_it {
            kit.stop();
        }
        kit.set(huge, "level", "debug");
        kit.pass(MINUTE);
        if lull_sees_it {
            kit.stop();
        }
        kit.start();
        kit.pass(5);
        kit.expect_event(web, "LimitExceeded");
        kit.pass_until("2027-03-22T12:10:00Z");
        kit.expect_restart(web).says(&["ConfigMap huge"]);
    }
}

#[test]
fn a_source_without_room_costs_no_restart_while_it_does_not_change() {
    let (mut kit, _, web) = too_large();
    kit.pass(MINUTE);
    kit.restart();
    kit.pass(HOUR);
    kit.expect_event(web, "LimitExceeded");
    kit.expect_fresh(web);
}
