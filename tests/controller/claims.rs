//! A claim on a container, which version 0.1 made with each `env-vars` restart, is given up.

use lull::protocol::Failure;

use crate::kit::*;

/// A Deployment that has opted out since it was marked. lull does not run yet.
fn claimed() -> (Kit, Ref) {
    let mut kit = Kit::new();
    let web = kit.deploy(deployment("web").annotate("reloader.stakater.com/auto", "false"));
    let containers = json!({r#"k:{"name":"app"}"#: {".": {}, "f:name": {}, "f:env": {}}});
    let fields = json!({"f:spec": {"f:template": {"f:spec": {"f:containers": containers}}}});
    let entry = json!({"manager": "lull", "operation": "Apply", "fieldsV1": fields});
    kit.patch(web, json!({"metadata": {"managedFields": [entry]}}));
    (kit, web)
}

#[test]
fn a_claim_is_given_up_once() {
    let (mut kit, web) = claimed();
    kit.start();
    kit.expect_write(web, "disown");
    kit.pass(HOUR);
    kit.restart();
}

#[test]
fn a_failed_attempt_is_repeated_after_a_pause_however_busy_the_workload_is() {
    let (mut kit, web) = claimed();
    kit.fail_next_write(Failure::Refused("denied".into()));
    kit.start();
    kit.expect_write(web, "failed disown");
    kit.pass(2);
    kit.annotate(web, "team", "shop");
    kit.pass(3);
    kit.expect_write(web, "disown");
    kit.pass(HOUR);
}

#[test]
fn a_dry_run_leaves_the_claim() {
    let (mut kit, _) = claimed();
    kit.settings.dry_run = true;
    kit.start();
    kit.pass(HOUR);
    kit.expect_nothing();
}
