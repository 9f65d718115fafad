//! An upgrade from the released lull and its chart to this checkout's, in the middle of things, and the way back.

use lull_e2e::chaos::wait_remembered;
use lull_e2e::lull::released;
use lull_e2e::*;

use crate::commands::cli::{Ran, assert_shown, command_of, run};
use crate::faults::{Reader, state};

const WINDOW: &str = "lull.dev/window";

fn close_window(t: &Scenario, reader: &Reader) {
    let hour = Timestamp::now().as_second() / 3600;
    t.annotate(&reader.workload, WINDOW, &format!("{:02}:00-{0:02}:30", (hour + 12) % 24));
}

fn open_window(t: &Scenario, reader: &Reader) {
    t.annotate(&reader.workload, WINDOW, "00:00-24:00");
}

/// The command that lull's Event asks for, without the namespace.
fn announced_approval(t: &Scenario, reader: &Reader) -> String {
    let message = t.wait_event(&reader.workload, "ApprovalNeeded").message;
    message.split_once("run: lull ").expect("a command").1.replace(&format!(" -n {}", t.namespace), "")
}

fn wait_held(lull: &Lull) {
    lull.wait_metric("lull_held_workloads", &[("hold", "window")], 3.0);
    lull.wait_metric("lull_held_workloads", &[("hold", "approval")], 1.0);
}

#[test]
fn an_upgrade_restarts_nothing_and_keeps_pending_restarts_and_approvals() {
    let old = released();
    let t = Scenario::new();
    let readers = ["at-rest", "reverted", "passing", "waiting", "unapproved", "approved"];
    let readers = readers.map(|name| Reader::deploy(&t, name));
    let [at_rest, reverted, passing, waiting, unapproved, approved] = &readers;
    for reader in [reverted, passing, waiting, approved] {
        close_window(&t, reader);
    }
    for reader in [unapproved, approved] {
        t.annotate(&reader.workload, "lull.dev/mode", "approve");
    }
    let mut lull = t.lull().released().start();

    next_second();
    for reader in [at_rest, reverted, waiting, unapproved, approved] {
        t.set(&reader.source, "password", "second");
    }
    // Its source ends on the data that it began with, so only the history shows that a pod is stale.
    passing.read_a_passing_value(&t);
    t.set(&reverted.source, "password", "first");
    let approval = announced_approval(&t, unapproved);
    Ran::of(&mut command_of(&old.binary, &t, &announced_approval(&t, approved))).expect(0, &["approved"]);
    at_rest.assert_settles_after(&t, 1);
    open_window(&t, reverted);
    t.barrier();
    wait_held(&lull);
    assert!(lull.stop().success());
    let writes = t.writes().len();

    let mut lull = t.lull().install();
    // The first start reads the released ledger, and the second what the first has made of it.
    for _ in 0..2 {
        lull.start();
        t.barrier();
        wait_held(&lull);
        assert!(lull.stop().success());
        assert_eq!(t.writes().len(), writes, "{:#?}", t.writes());
    }
    for complaint in ["is damaged", "the ledger is missing", "no ledger yet", "another key", "which is newer"]
    {
        assert!(!lull.log().contains(complaint), "lull logs {complaint:?}");
    }

    lull.start();
    assert_shown(&t, &unapproved.workload, "stale", Some("approval"));
    run(&t, &approval).expect(0, &["deployment/unapproved approved"]);
    for reader in [passing, waiting, approved] {
        open_window(&t, reader);
    }
    readers.iter().for_each(|reader| drop(t.wait_fresh(&reader.workload)));
    t.barrier();
    assert_eq!(readers.each_ref().map(|reader| t.rollouts(&reader.workload)), [1, 0, 1, 1, 1, 1]);

    at_rest.edit(&t);
    at_rest.assert_settles_after(&t, 2);
}

#[test]
fn a_downgrade_restarts_nothing_and_leaves_the_ledger_alone_until_that_is_deleted() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let mut lull = t.lull().start();
    web.edit(&t);
    web.assert_settles_after(&t, 1);
    assert!(lull.stop().success());
    let ledger = state(&t, &lull, CONFIG_MAP, "-ledger-0");
    let stored = t.get(&ledger)["data"].take();

    let mut old = t.lull().released().start();
    web.assert_settles_after(&t, 1);
    assert!(old.log().contains("has format 2, which is newer"));
    web.edit(&t);
    web.assert_settles_after(&t, 2);
    assert_eq!(t.get(&ledger)["data"], stored);

    t.delete(&ledger);
    old.stop();
    old.start();
    wait_remembered(&t, &old, &web.source);
    assert_eq!(t.get(&ledger)["data"]["format"], "1");
    web.assert_settles_after(&t, 2);
}
