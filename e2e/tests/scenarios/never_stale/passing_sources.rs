//! Sources that match a pattern and are gone again do not count towards a workload's limit of 1,000.

use lull_e2e::*;

#[test]
fn after_more_matching_secrets_than_the_limit_have_come_and_gone_an_edit_costs_one_rollout() {
    let t = Scenario::new();
    let db = t.create(secret("app-db", &[("password", "one")]));
    let web = deployment("web").env_from(&db).annotate("secret.reloader.stakater.com/reload", "app-.*");
    let web = t.deploy(web);
    let _lull = t.lull().start();

    for number in 0..1001 {
        t.delete(&t.create(secret(&format!("app-{number}"), &[("token", "one")])));
    }
    t.barrier();
    t.assert_no_writes();

    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
    assert!(t.events_with_reason(&web, "LimitExceeded").is_empty());
}
