//! Made-up kinds, in `customKinds`.

use super::stand_ins::{OWNER_KEY, made_up};
use super::*;
use crate::commands::cli::run;
use crate::drop_in::stand_ins::define;
use crate::tenants::Tenant;

const QUEUE: Kind = Kind::new("example.com/v1", "Queue");

fn entry(kind: Kind, restart: Value) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.name, "resource": kind.plural(), "restart": restart})
}

fn owner(kind: Kind, name: &str, db: &Object) -> Manifest {
    manifest(kind, name).merge(json!({"spec": {"size": 3, "pod": pod_template(name, db)}}))
}

/// A scenario with the kind `Queue`, the Secret `db`, and the values that have a Queue's pods evicted.
fn scenario() -> (Scenario, Object, Value) {
    let t = Scenario::new();
    define(&t, &[QUEUE]);
    let db = t.create(secret("db", &[("password", "one")]));
    (t, db, json!({"customKinds": [entry(QUEUE, "evict".into())]}))
}

#[test]
fn three_pods_are_evicted_one_at_a_time_and_once_while_two_stay_ready() {
    let (t, db, values) = scenario();
    let lull = t.lull().values(values).start();
    // Its pods come after lull has first looked for them, and nothing on the Queue shows that.
    let orders = t.create(owner(QUEUE, "orders", &db).auto());
    t.barrier();
    let _operator = StandIn::start(&t, QUEUE, made_up);
    let other = t.create(owner(QUEUE, "other", &db));
    wait_on(&t, &orders, 3, "one");
    wait_on(&t, &other, 3, "one");

    let began = Timestamp::now();
    next_second();
    t.set(&db, "password", "two");
    wait_on(&t, &orders, 3, "two");
    run(&t, "wait queue/orders").expect(0, &[]);
    t.barrier();
    assert_eq!(writes(&lull, &orders), ["pods/eviction"; 3]);
    assert_eq!((t.all_pods(&orders).len(), t.min_ready(&orders, began), t.all_pods(&other).len()), (6, 2, 3));

    // lull may not write a Queue, so the command takes its request off again.
    run(&t, "restart queues.example.com/orders").expect(0, &["restarting by evict"]);
    eventually("each pod has been replaced again", || t.all_pods(&orders).len() == 9);
    run(&t, "wait queue orders").expect(0, &[]);
    assert!(t.get(&orders)["metadata"]["annotations"]["lull.dev/restart"].is_null());
    assert_eq!((t.all_pods(&orders).len(), t.min_ready(&orders, began)), (9, 2));
}

#[test]
fn no_second_pod_is_evicted_while_the_operator_is_away_even_if_lull_restarts() {
    let (t, db, values) = scenario();
    let operator = StandIn::start(&t, QUEUE, made_up);
    let orders = t.create(owner(QUEUE, "orders", &db).auto());
    wait_on(&t, &orders, 3, "one");
    drop(operator);
    let mut lull = t.lull().values(values).set("progressDeadline=3s").start();
    t.barrier();
    t.set(&db, "password", "two");
    assert!(t.wait_event(&orders, "RolloutStuck").message.contains("check that its operator"));
    lull.stop();
    lull.start();
    t.barrier();
    assert_eq!(t.pods(&orders).len(), 2);

    let _operator = StandIn::start(&t, QUEUE, made_up);
    wait_on(&t, &orders, 3, "two");
    assert_eq!(t.all_pods(&orders).len(), 6);
}

#[test]
fn each_way_makes_only_its_own_write_under_just_its_own_rights() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let ways = [
        ("Cache", json!({"annotateOwner": OWNER_KEY}), vec!["caches"]),
        ("Shard", json!({"annotatePod": "example.com/replace=now"}), vec!["pods"; 3]),
        ("Pool", json!({"labelPod": "example.com/replace=yes"}), vec!["pods"; 3]),
        ("Archive", json!("report"), vec![]),
    ];
    let kinds = ways.each_ref().map(|(name, ..)| Kind::new("example.com/v1", name));
    define(&t, &kinds);
    let _operators = kinds.map(|kind| StandIn::start(&t, kind, made_up));
    let all = kinds.map(|kind| t.create(owner(kind, &kind.name.to_lowercase(), &db).auto()));
    all.iter().for_each(|owner| wait_on(&t, owner, 3, "one"));
    let entries =
        Vec::from_iter(kinds.iter().zip(&ways).map(|(kind, (_, way, _))| entry(*kind, way.clone())));
    let lull = t.lull().values(json!({"customKinds": entries})).start();
    t.barrier();

    let began = Timestamp::now();
    t.set(&db, "password", "two");
    let [restarted @ .., archive] = &all;
    restarted.iter().for_each(|owner| wait_on(&t, owner, 3, "two"));
    t.wait_event(archive, "ManualRestartNeeded");
    t.barrier();
    for (owner, (.., expected)) in all.iter().zip(&ways) {
        assert_eq!(writes(&lull, owner), *expected, "{owner}");
        let counts = if owner == archive { (3, 3) } else { (6, 2) };
        assert_eq!((t.all_pods(owner).len(), t.min_ready(owner, began)), counts, "{owner}");
    }
    run(&t, "explain archive/archive").expect(0, &["stale", "manual"]);
    run(&t, "explain secret/db")
        .expect(0, &["lull restarts it by label-pod", "its kind is set to restart: report"]);
    run(&t, "doctor").expect(0, &["has all that lull needs"]);
}

#[test]
fn pods_are_found_behind_an_owner_s_deployment_which_is_not_restarted_as_well() {
    let (t, db, values) = scenario();
    let orders = t.create(manifest(QUEUE, "orders").auto());
    let workers = deployment("orders-workers").auto().replicas(2).env_from(&db);
    let workers = Object::of(&create_owned(&t, &t.get(&orders), workers).unwrap());
    wait_on(&t, &workers, 2, "one");
    let lull = t.lull().values(values).start();
    t.barrier();
    t.set(&db, "password", "two");
    wait_on(&t, &workers, 2, "two");
    t.barrier();
    assert_eq!(writes(&lull, &orders), ["pods/eviction"; 2]);
    run(&t, "explain deployment/orders-workers").expect(0, &["the opt-in belongs on that owner"]);
}

#[test]
fn doctor_names_an_annotated_pod_s_owner_with_values_that_get_it_restarted() {
    let (t, db, _) = scenario();
    let _operator = StandIn::start(&t, QUEUE, made_up);
    let annotated = json!({"metadata": {"annotations": {"reloader.stakater.com/auto": "true"}}});
    let orders = t.create(owner(QUEUE, "orders", &db).merge(json!({"spec": {"pod": annotated}})));
    t.create(manifest(POD, "bare").merge(pod_template("bare", &db)).auto());
    t.deploy(deployment("web").annotate_pods("reloader.stakater.com/auto", "true"));
    wait_on(&t, &orders, 3, "one");
    let absent = entry(Kind::new("example.com/v2", "Topic"), "evict".into());
    let mut lull = t.lull().values(json!({"customKinds": [absent]})).start();
    let words = [
        "orders-0",
        "Queue orders",
        "pod bare, with no owner",
        "Topic of example.com/v2, which the cluster does not",
    ];
    let out = run(&t, "doctor").expect(0, &words).out;
    assert!(!out.contains("web-"), "{out}");
    lull.stop();

    let values = out.lines().find_map(|line| line.split_once("chart's values: ")).unwrap().1;
    let _lull = t.lull().values(values).start();
    t.barrier();
    t.set(&db, "password", "two");
    wait_on(&t, &orders, 3, "two");
    assert!(!run(&t, "doctor").expect(0, &[]).out.contains("Queue orders"));
}

#[test]
fn a_tenant_can_wait_on_a_made_up_kind() {
    let (t, db, _) = scenario();
    // The tenant has no Stream, and may not list them.
    let stream = Kind::new("example.com/v1", "Stream");
    define(&t, &[stream]);
    let values = json!({"customKinds": [entry(QUEUE, "evict".into()), entry(stream, "evict".into())]});
    let _operator = StandIn::start(&t, QUEUE, made_up);
    let orders = t.create(owner(QUEUE, "orders", &db).auto());
    wait_on(&t, &orders, 3, "one");
    let _lull = t.lull().publishing().values(values).start();
    let tenant = crate::tenants::Tenant::new(&t);
    let status = eventually("it has a status", || t.find(&t.object(CONFIG_STATUS, "queue-orders")));
    tenant.wait_for_right("configstatuses");
    tenant.lull("wait --all").expect(1, &["cannot list queues", "forbidden"]);
    t.kubectl(&["create", "role", "queues", "--verb=get,list", "--resource=queues.example.com"]);
    let account = format!("--serviceaccount={}:tenant", t.namespace);
    t.kubectl(&["create", "rolebinding", "queues", "--role=queues", &account]);
    tenant.wait_for_right("configstatuses,queues.example.com");
    assert_eq!(status["metadata"]["ownerReferences"][0]["uid"], t.get(&orders)["metadata"]["uid"]);

    next_second();
    t.set(&db, "password", "two");
    tenant.lull("wait queue/orders").expect(0, &["queue/orders is fresh and ready"]);
    let pods = t.pods(&orders);
    assert!(
        pods.len() == 3 && pods.iter().all(|it| it.ready && it.value("password") == Some("two")),
        "{pods:#?}"
    );
    tenant.lull("wait --all").expect(0, &["queue/orders is fresh and ready"]);
}

#[test]
fn a_tenant_follows_an_owner_by_a_status_that_outlasts_a_restart_of_lull() {
    let (t, db, values) = scenario();
    let _operator = StandIn::start(&t, QUEUE, made_up);
    let annotated = json!({"metadata": {"annotations": {"reloader.stakater.com/auto": "true"}}});
    let orders = t.create(owner(QUEUE, "orders", &db).merge(json!({"spec": {"pod": annotated}})));
    wait_on(&t, &orders, 3, "one");
    let rbac = |kind| manifest(Kind::new("rbac.authorization.k8s.io/v1", kind), "queues");
    let rule = json!({"apiGroups": ["example.com"], "resources": ["queues"], "verbs": ["get", "list"]});
    t.create(rbac("Role").merge(json!({"rules": [rule]})));
    t.create(rbac("RoleBinding").merge(json!({
        "roleRef": {"kind": "Role", "name": "queues"},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": t.namespace}],
    })));
    let mut lull = t.lull().values(values).publishing().start();
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");
    let status = t.object(CONFIG_STATUS, "queue-orders");
    let uid = eventually("the Queue has a status", || t.find(&status))["metadata"]["uid"].take();
    lull.stop();
    lull.start();
    t.barrier();

    t.set(&db, "password", "two");
    tenant.lull("wait queue/orders").expect(0, &["queue/orders is fresh and ready"]);
    let pods = t.pods(&orders);
    assert!(pods.len() == 3 && pods.iter().all(|pod| pod.value("password") == Some("two")), "{pods:#?}");
    assert_eq!(t.get(&status)["metadata"]["uid"], uid);
}
