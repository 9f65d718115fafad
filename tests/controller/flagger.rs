//! A Flagger primary is reported if config that Flagger does not track leaves it stale.

use crate::kit::*;

const AUTO: &str = "reloader.stakater.com/auto";

/// The primary as a promotion leaves it, with no annotation. lull does not run yet.
fn promote(kit: &mut Kit, primary: Manifest) -> Ref {
    let primary = kit.deploy(primary);
    let owner = json!({"kind": "Canary", "name": "web", "uid": "1", "controller": true});
    kit.patch(primary, json!({"metadata": {"annotations": null, "ownerReferences": [owner]}}));
    primary
}

/// A primary and its target, which both read the same Secret.
fn untracked(name: &str) -> (Kit, Ref, Ref, Ref) {
    let mut kit = Kit::new();
    let db = kit.create(secret(name, &[("password", "one")]));
    let primary = promote(&mut kit, deployment("web-primary").env_from(db));
    let target = kit.deploy(deployment("web").replicas(0).env_from(db));
    kit.pass(MINUTE);
    kit.start();
    (kit, db, target, primary)
}

#[test]
fn untracked_config_is_reported_once_until_a_promotion() {
    for name in ["db", "db-primary"] {
        let (mut kit, db, _, primary) = untracked(name);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_event(primary, "ManualRestartNeeded").says(&[
            "Flagger",
            name,
            "lull restart deployment/web-primary",
        ]);
        kit.pass(HOUR);
        kit.expect_hold(primary, "manual");
        kit.set_image(primary, "app:2");
        kit.roll_out(primary);
        kit.pass(MINUTE);
        kit.expect_fresh(primary);
    }
}

#[test]
fn the_target_s_opt_in_decides() {
    let (mut kit, db, target, primary) = untracked("db");
    kit.annotate(primary, AUTO, "true");
    kit.annotate(target, AUTO, "false");
    kit.pass_and_set(1, db, "password", "two");
    kit.pass(HOUR);
    kit.expect_fresh(primary);
}

#[test]
fn tracked_config_is_left_to_flagger() {
    for (key, value) in [(AUTO, "true"), ("secret.reloader.stakater.com/reload", "db.*")] {
        let mut kit = Kit::new();
        let [db, copy] = ["db", "db-primary"].map(|name| kit.create(secret(name, &[("password", "one")])));
        let other = kit.create(secret("other", &[("password", "one")]));
        let primary = promote(&mut kit, deployment("web-primary").env_from(copy).env_from(other));
        kit.deploy(deployment("web").replicas(0).annotate(key, value).env_from(db).env_from(other));
        kit.pass(MINUTE);
        kit.start();
        for source in [db, copy] {
            kit.set(source, "password", "two");
            kit.pass(HOUR);
            kit.expect_fresh(primary);
        }
    }
}
