//! A ledger or a key that has been deleted, damaged or replaced.

use lull_e2e::{chaos::wait_remembered, *};

use super::{Reader, state, wait_log};

/// A workload that lull has restarted once, and the ledger that remembers it.
struct Stored {
    lull: Lull,
    web: Reader,
    ledger: Object,
    key: Object,
    t: Scenario,
}

impl Stored {
    fn new() -> Self {
        let t = Scenario::new();
        let web = Reader::deploy(&t, "web");
        let lull = t.lull().start();
        web.edit(&t);
        t.wait_fresh(&web.workload);
        wait_remembered(&t, &lull, &web.source);
        let (ledger, key) = (state(&t, &lull, CONFIG_MAP, "-ledger-0"), state(&t, &lull, SECRET, "-key"));
        Self { lull, web, ledger, key, t }
    }

    /// After `damage` between two runs, lull says `message`, restarts nothing, and follows the next change.
    #[track_caller]
    fn survives(&mut self, message: &str, damage: impl FnOnce(&Self)) {
        assert!(self.lull.stop().success());
        damage(self);
        self.lull.start();
        wait_log(&self.lull, message);
        self.web.assert_settles_after(&self.t, 1);
        self.web.edit(&self.t);
        self.web.assert_settles_after(&self.t, 2);
    }

    /// The state has been made whole again: a change during the next downtime is found.
    #[track_caller]
    fn assert_repaired(&mut self) {
        assert!(self.lull.stop().success());
        self.web.edit(&self.t);
        let restarts = self.t.writes_to(&self.web.workload).len();
        self.lull.start();
        self.web.assert_settles_after(&self.t, restarts + 1);
    }

    fn write_newer_ledger(&self) {
        self.t.patch(&self.ledger, json!({"data": newer_ledger()}));
    }
}

fn newer_ledger() -> Value {
    json!({"format": "99", "ledger.json": "whatever format 99 holds"})
}

#[test]
fn a_deleted_ledger_restarts_nothing_and_is_made_again() {
    let mut s = Stored::new();
    s.survives("the ledger is missing", |s| s.t.delete(&s.ledger));
    s.assert_repaired();
}

#[test]
fn a_truncated_ledger_restarts_nothing_and_is_made_again() {
    let mut s = Stored::new();
    s.survives("the ledger is damaged", |s| {
        let whole = s.t.get(&s.ledger)["data"]["ledger.json"].take();
        s.t.set(&s.ledger, "ledger.json", &text(&whole)[..text(&whole).len() / 2]);
    });
    s.assert_repaired();
}

#[test]
fn a_deleted_key_restarts_nothing_and_is_made_again() {
    let mut s = Stored::new();
    s.survives("the ledger was made with another key", |s| s.t.delete(&s.key));
    s.assert_repaired();
}

#[test]
fn a_truncated_key_restarts_nothing_and_is_made_again() {
    let mut s = Stored::new();
    s.survives("the key is damaged", |s| s.t.set(&s.key, "key", "short"));
    s.assert_repaired();
}

#[test]
fn a_newer_ledger_restarts_nothing_and_is_not_overwritten() {
    let mut s = Stored::new();
    s.survives("has format 99, which is newer", Stored::write_newer_ledger);
    assert_eq!(s.lull.metrics().get("lull_ledger_writable", &[]), Some(0.0));
    assert!(s.lull.stop().success());
    assert_eq!(s.t.get(&s.ledger)["data"], newer_ledger());
}

#[test]
fn under_a_running_lull_a_deleted_ledger_is_written_again_and_a_newer_one_is_left_alone() {
    let mut s = Stored::new();
    s.t.delete(&s.ledger);
    s.t.barrier();
    wait_remembered(&s.t, &s.lull, &s.web.source);

    s.write_newer_ledger();
    s.web.edit(&s.t);
    s.web.assert_settles_after(&s.t, 2);
    wait_log(&s.lull, "it was written by a newer lull");
    assert!(s.lull.stop().success());
    assert_eq!(s.t.get(&s.ledger)["data"], newer_ledger());
}
