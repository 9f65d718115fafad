//! What the statuses cost, by the audit log.

use futures::{StreamExt, stream};

use super::*;

#[test]
fn a_restart_costs_two_writes_after_its_own_and_a_status_is_repaired_and_goes_with_its_workload() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let long = "a".repeat(250);
    let labelled = json!({"selector": {"matchLabels": {"app": "long"}}, "template": {"metadata": {"labels": {"app": "long"}}}});
    let long = t.create(
        deployment(&long).auto().replicas(0).merge(json!({"spec": labelled, "metadata": {"labels": null}})),
    );
    let web = t.deploy(deployment("web").auto().replicas(2).env_from(&db));
    let lull = t.lull().publishing().start();
    let first = wait_status(&t, &web, "fresh");
    assert_eq!(first["metadata"]["ownerReferences"][0]["uid"], t.get(&web)["metadata"]["uid"]);
    eventually("a name that is too long has a status too", || t.list(CONFIG_STATUS, "").len() == 2);

    let before = status_writes(&lull).len();
    let gate = t.gate(&web, Stage::Ready);
    t.set(&db, "password", "two");
    wait_status(&t, &web, "restarting");
    drop(gate);
    t.wait_fresh(&web);
    wait_status(&t, &web, "fresh");
    wait_published(&t, &lull);
    let (writes, patch) = (status_writes(&lull).split_off(before), t.wait_write(&web, 1));
    assert!(writes.len() == 2 && writes[0].received > patch.received, "{patch:?}, {writes:#?}");

    t.patch(&status_of(&web), json!({"status": {"state": "stuck"}}));
    wait_status(&t, &web, "fresh");
    t.delete(&status_of(&web));
    wait_status(&t, &web, "fresh");
    t.delete(&long);
    t.annotate(&web, "reloader.stakater.com/auto", "false");
    eventually("both statuses have gone", || t.list(CONFIG_STATUS, "").is_empty());
    t.assert_restarts(&web, 1);
}

#[test]
fn at_rest_2200_workloads_cost_no_write_and_an_edit_that_nothing_reads_no_request() {
    const WORKLOADS: usize = 2200;
    let t = Scenario::private_in_scope(Scope::ClusterWide);
    let db = t.create(secret("db", &[("password", "one"), ("unread", "one")]));
    let unread = t.create(config_map("unread", &[("color", "red")]));
    // Paused and with no pods, they cost the control plane little.
    let app = |number| deployment(&format!("app-{number}")).auto().replicas(0).env(&db, "password");
    block_on(stream::iter(0..WORKLOADS).for_each_concurrent(8, async |number| {
        let manifest = app(number).merge(json!({"spec": {"paused": true}})).0;
        t.send(Verb::Post, &DEPLOYMENT.path(&t.namespace), &manifest).await.unwrap();
    }));
    let mut lull = t.lull().start();
    for count in (500..WORKLOADS).step_by(500).chain([WORKLOADS]) {
        eventually(&format!("{count} statuses are written"), || status_writes(&lull).len() >= count);
    }
    wait_published(&t, &lull);
    let writes = status_writes(&lull);
    assert!(writes.len() == WORKLOADS && writes.iter().all(|it| it.verb == "create" && it.succeeded()));
    let took = writes[WORKLOADS - 1].received.duration_since(writes[0].received).as_secs();
    assert!(took >= WORKLOADS as i64 / 21, "they came within {took} s");

    // As in the benchmark, open watches, discovery and the renewal of Leases are not counted.
    let requests = |lull: &Lull| {
        let mut all = lull.requests();
        all.retain(|it| it.verb != "watch" && !["", "leases"].contains(&&*it.resource));
        all
    };
    let before = requests(&lull).len();
    t.set(&unread, "color", "blue");
    wait_published(&t, &lull);
    assert_eq!(format!("{:?}", &requests(&lull)[before..]), "[]");

    // A key that nothing reads costs a write of the ledger, since its source has readers.
    t.set(&db, "unread", "two");
    wait_published(&t, &lull);
    lull.stop();
    lull.start();
    wait_published(&t, &lull);
    wait_published(&t, &lull);
    assert_eq!(format!("{:?}", &status_writes(&lull)[WORKLOADS..]), "[]");
    t.assert_no_writes();
}
