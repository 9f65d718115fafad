//! Sources that appear after the pods, and sources that come and go.

use lull::model::limits;

use crate::kit::*;

const RELOAD: &str = "secret.reloader.stakater.com/reload";

/// Each way to follow the Secret `db-a` without needing it, with lull running.
fn followers(settings: &Settings) -> impl Iterator<Item = (Kit, Ref)> {
    let web = || deployment("web");
    [web().annotate(RELOAD, "db-a"), web().annotate(RELOAD, "db-.*"), web().optional_volume("db-a")]
        .into_iter()
        .map(|web| {
            let mut kit = Kit::new();
            kit.settings = settings.clone();
            let web = kit.deploy(web);
            kit.start();
            kit.pass(MINUTE);
            (kit, web)
        })
}

fn create(kit: &mut Kit) -> Ref {
    kit.create(secret("db-a", &[("password", "one")]))
}

#[track_caller]
fn expect_one_rollout(kit: &mut Kit, web: Ref, db: Ref, value: &str) {
    kit.pass(5);
    kit.expect_restart(web).says(&["Secret", db.name]);
    kit.roll_out(web);
    assert!(kit.runs_on(web, db, "password", value));
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn the_creation_costs_no_restart_and_the_first_edit_costs_one() {
    for lull_restarts in [false, true] {
        for (mut kit, web) in followers(&Settings::default()) {
            let db = create(&mut kit);
            kit.pass(HOUR);
            if lull_restarts {
                kit.restart();
            }
            kit.expect_fresh(web);
            kit.set(db, "password", "two");
            expect_one_rollout(&mut kit, web, db, "two");
        }
    }
}

#[test]
fn the_same_holds_if_lull_is_down_for_the_creation_or_the_edit_or_both() {
    for (sees_creation, sees_edit) in [(false, true), (true, false), (false, false)] {
        for (mut kit, web) in followers(&Settings::default()) {
            if !sees_creation {
                kit.stop();
            }
            let db = create(&mut kit);
            kit.pass(MINUTE);
            match (sees_creation, sees_edit) {
                (false, true) => kit.start(),
                (true, false) => kit.stop(),
                _ => {}
            }
            kit.pass(MINUTE);
            kit.set(db, "password", "two");
            if !sees_edit {
                kit.pass(MINUTE);
                kit.start();
            }
            expect_one_rollout(&mut kit, web, db, "two");
        }
    }
}

#[test]
fn with_reload_on_create_the_creation_costs_a_restart_too() {
    for (mut kit, web) in followers(&Settings { reload_on_create: true, ..Settings::default() }) {
        let db = create(&mut kit);
        expect_one_rollout(&mut kit, web, db, "one");
        kit.set(db, "password", "two");
        expect_one_rollout(&mut kit, web, db, "two");
    }
}

#[test]
fn more_secrets_than_the_limit_come_and_go_and_an_edit_of_the_one_that_remains_costs_one_rollout() {
    let mut kit = Kit::new();
    let db = kit.create(secret("app-db", &[("password", "one")]));
    let web = kit.deploy(deployment("web").annotate(RELOAD, "app-.*"));
    kit.start();
    let first_size = kit.ledger.bytes();
    for numbers in Vec::from_iter(0..=limits::REFERENCES).chunks(50) {
        kit.come_and_go(numbers.iter().map(|number| secret(&format!("app-{number}"), &[("token", "one")])));
        kit.pass(1);
    }
    kit.pass(MINUTE);
    kit.set(db, "password", "two");
    expect_one_rollout(&mut kit, web, db, "two");

    // By now they have been gone for an hour, and the ledger lets go of them.
    kit.annotate(web, "team", "shop");
    kit.pass(MINUTE);
    assert_eq!(kit.ledger.entries(), ["source/shop/Secret/app-db", "workload/shop/Deployment/web"]);
    assert!(kit.ledger.bytes() < first_size + 1100, "{} bytes", kit.ledger.bytes());
    kit.set(db, "password", "three");
    expect_one_rollout(&mut kit, web, db, "three");
}
