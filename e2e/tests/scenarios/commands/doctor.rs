//! `doctor`.

use lull_e2e::*;

use super::cli::{assert_shown, run};

#[test]
fn doctor_finds_a_missing_right_a_running_reloader_a_stopped_lull_and_a_damaged_ledger() {
    let t = Scenario::new();
    let web = t.as_manager("Terraform").create(deployment("web").auto());
    let mut lull = t.lull().start();
    t.wait_ready(&web);
    assert_shown(&t, &web, "fresh", None);
    let healthy = [
        "is running, and watches",
        "has all that lull needs",
        "1 watched, 1 fresh",
        "Terraform deploys 1 workload",
    ];
    run(&t, "doctor").expect(0, &healthy);

    let reloader = t.create(deployment("old").image("registry.example/stakater/reloader:v1.4.0"));
    let name = format!("{}/old", t.namespace);
    run(&t, "doctor").expect(0, &["Reloader is running", &name]);
    t.scale(&reloader, 0);
    assert!(!run(&t, "doctor").out.contains(&name));

    for mut role in t.list(Kind::new("rbac.authorization.k8s.io/v1", "Role"), "") {
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "pods/eviction");
        t.replace(role);
    }
    let refused = eventually("doctor fails", || Some(run(&t, "doctor")).filter(|ran| ran.code != 0));
    refused.expect(1, &[&format!("may not create pods/eviction in {};", t.namespace)]);

    lull.stop();
    let state = t.in_namespace(&t.state_namespace);
    // A Lease that is merely silent would take twenty seconds to count.
    state.delete(&state.object(LEASE, &lull.install.name));
    run(&t, "doctor").expect(1, &["is not running"]);
    run(&t, "status").expect(0, &["warning: lull", "is not running", "deployment/web"]);

    state.set(&state.object(CONFIG_MAP, &format!("{}-ledger-0", lull.install.name)), "ledger.json", "{");
    run(&t, "doctor").expect(1, &["is damaged"]);
    run(&t, "status").expect(1, &["is damaged"]);
}
