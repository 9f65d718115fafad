//! An upgrade from a lull that wrote ledger format 1. `format-1.json` is what that lull stored when it was taken through
//! [`stopped_with_work_pending`], so neither of the two may be edited.

use crate::kit::*;

const MODE: &str = "lull.dev/mode";

/// Three readers of `db`, whose password has just changed, and a fresh reader of `tls`, which has had an eventful past.
/// Returns the stopped lull's cluster, `db`, `tls`, the readers, and the change that lull has asked to have approved.
fn stopped_with_work_pending() -> (Kit, [Ref; 2], [Ref; 4], String) {
    let mut kit = Kit::new();
    kit.settings = no_hold_events();
    let [db, tls] = ["db", "tls"].map(|name| kit.create(secret(name, &[("key", "one")])));
    let readers = [
        deployment("fresh").env_from(tls),
        deployment("nightly").env_from(db).annotate("lull.dev/window", "22:00-23:00"),
        deployment("careful").env_from(db).annotate(MODE, "approve"),
        deployment("rolling").env_from(db),
    ];
    let readers @ [fresh, _, careful, rolling] = readers.map(|reader| kit.deploy(reader));
    kit.start();
    kit.set(tls, "key", "two");
    kit.pass(5);
    kit.expect_restart(fresh);
    kit.roll_out(fresh);
    kit.pass(MINUTE);

    kit.stop();
    kit.set(tls, "key", "three");
    kit.pass(MINUTE);
    kit.start();
    kit.pass(5);
    kit.expect_restart(fresh);
    kit.roll_out(fresh);
    kit.pass(MINUTE);

    kit.delete(tls);
    kit.pass(2);
    kit.create(secret("tls", &[("key", "three")]));
    kit.pass(MINUTE);
    kit.set(tls, "key", "mistake");
    kit.pass(2);
    kit.set(tls, "key", "three");
    kit.pass(MINUTE);

    kit.set(db, "key", "two");
    kit.pass(5);
    kit.expect_restart(rolling);
    let change = kit.expect_event(careful, "ApprovalNeeded").message.rsplit(' ').next().unwrap().into();
    kit.stop();
    (kit, [db, tls], readers, change)
}

#[test]
fn after_an_upgrade_nothing_restarts_and_what_was_pending_still_is() {
    let (mut kit, [db, tls], [fresh, nightly, careful, rolling], change) = stopped_with_work_pending();
    kit.ledger.replace(1, include_str!("format-1.json"));
    kit.pass(10);
    kit.start();
    kit.expect_fresh(fresh);
    kit.pass(MINUTE);
    for (workload, hold) in [(nightly, "window"), (careful, "approval"), (rolling, "rollout")] {
        kit.expect_hold(workload, hold);
    }
    kit.roll_out(rolling);
    kit.pass(1);
    kit.expect_fresh(rolling);

    // The next lull reads a ledger that has been written in format 2.
    kit.restart();
    kit.pass(MINUTE);
    kit.expect_fresh(fresh);
    kit.annotate(careful, "lull.dev/approved", &*change);
    kit.expect_restart(careful);
    kit.roll_out(careful);
    kit.expect_write(careful, "clear-approval");
    kit.pass_until("2027-03-22T22:00:00Z");
    kit.expect_restart(nightly).says(&["Secret db (key key"]);
    kit.roll_out(nightly);
    assert!([nightly, careful, rolling].iter().all(|reader| kit.runs_on(*reader, db, "key", "two")));

    kit.set(tls, "key", "four");
    kit.pass(5);
    kit.expect_restart(fresh);
}

#[test]
fn an_approval_that_is_given_during_the_upgrade_counts() {
    let (mut kit, _, [_, _, careful, _], change) = stopped_with_work_pending();
    kit.ledger.replace(1, include_str!("format-1.json"));
    kit.annotate(careful, "lull.dev/approved", &*change);
    kit.start();
    kit.pass(5);
    kit.expect_restart(careful);
}

#[test]
fn a_revert_that_the_old_lull_counted_is_forgotten_at_the_next_deploy() {
    for (deploys, strategy) in [(false, "Strategy evict"), (true, "Strategy template")] {
        let (mut kit, [_, tls], [fresh, ..], _) = stopped_with_work_pending();
        let stored = include_str!("format-1.json").replace(r#""uid-3","#, r#""uid-3", "reverts": 1,"#);
        kit.ledger.replace(1, &stored);
        kit.start();
        if deploys {
            kit.set_image(fresh, "app:2");
            kit.roll_out(fresh);
        }
        kit.pass(MINUTE);
        kit.set(tls, "key", "four");
        kit.pass(5);
        kit.expect_begin(fresh).says(&[strategy]);
    }
}
