//! The operators that lull knows, each with its real CRD. The controllers are stand-ins, or for OpenKruise the real one
//! if `LULL_E2E_KRUISE` names it.

use std::any::Any;
use std::path::Path;

use lull_e2e::tools::crds;

use super::*;
use crate::commands::cli::run;
use crate::kinds::real::{Real, named_by};

const CLUSTER: Kind = Kind::new("postgresql.cnpg.io/v1", "Cluster");
const POD_SET: Kind = Kind::new("core.strimzi.io/v1", "StrimziPodSet");
const ELASTICSEARCH: Kind = Kind::new("elasticsearch.k8s.elastic.co/v1", "Elasticsearch");
const CLONE_SET: Kind = Kind::new("apps.kruise.io/v1alpha1", "CloneSet");
const ADVANCED: Kind = Kind::new("apps.kruise.io/v1beta1", "StatefulSet");

/// Installs a kind's CRD out of a file, and starts a stand-in for its controller.
fn operator(t: &Scenario, kind: Kind, file: &Path, reconcile: Reconcile) -> StandIn {
    let all = parse_yaml(&std::fs::read_to_string(file).unwrap());
    t.apply(all.into_iter().find(|crd| crd["spec"]["names"]["kind"] == kind.name).expect("its CRD"));
    eventually(&format!("the cluster serves {}", kind.name), || {
        let found = t.try_request(Verb::Get, &format!("/apis/{}", kind.api_version), &Value::Null);
        items(&found.unwrap_or_default()["resources"]).iter().any(|it| it["name"] == kind.plural())
            && t.try_request(Verb::Get, &kind.path(""), &Value::Null).is_ok()
    });
    StandIn::start(t, kind, reconcile)
}

#[test]
fn cloudnative_pg_is_asked_once_for_each_change_and_reported_when_it_does_nothing() {
    let t = Scenario::new();
    let crd =
        crds::CLOUDNATIVE_PG.folder().unwrap().join("config/crd/bases/postgresql.cnpg.io_clusters.yaml");
    let controller = operator(&t, CLUSTER, &crd, stand_ins::cloudnative_pg);
    let db = t.create(secret("db", &[("password", "one")]));
    let spec =
        json!({"instances": 3, "storage": {"size": "1Gi"}, "envFrom": [{"secretRef": {"name": "db"}}]});
    let pg = t.create(
        manifest(CLUSTER, "pg").auto().annotate("lull.dev/strategy", "evict").merge(json!({"spec": spec})),
    );
    wait_on(&t, &pg, 3, "one");
    let mut lull = t.lull().set("operators={cloudnative-pg}").flag("--reload-strategy=template").start();
    t.barrier();

    let began = Timestamp::now();
    t.set(&db, "password", "two");
    wait_on(&t, &pg, 3, "two");
    run(&t, "wait cluster/pg").expect(0, &[]);
    assert_eq!(
        (writes(&lull, &pg), t.all_pods(&pg).len(), t.min_ready(&pg, began)),
        (vec!["clusters".into()], 6, 2)
    );

    drop(controller);
    lull.stop();
    let lull = t.lull().set("operators={cloudnative-pg}").set("progressDeadline=2s").start();
    next_second();
    t.set(&db, "password", "three");
    assert!(t.wait_event(&pg, "RolloutStuck").message.contains("obeys kubectl.kubernetes.io/restartedAt"));
    let _controller = StandIn::start(&t, CLUSTER, stand_ins::cloudnative_pg);
    wait_on(&t, &pg, 3, "three");
    t.wait_event(&pg, "Recovered");
    assert!(writes(&lull, &pg).iter().all(|resource| resource == "clusters"));
    assert_eq!(t.all_pods(&pg).len(), 9);
}

#[test]
fn strimzi_s_pods_are_annotated_and_its_own_config_is_left_to_it() {
    let t = Scenario::new();
    let _controller = operator(&t, POD_SET, &crds::strimzi().unwrap(), stand_ins::strimzi);
    let (db, own) =
        (t.create(secret("db", &[("password", "one")])), t.create(config_map("broker", &[("a", "1")])));
    let mut template = deployment("kafka").env_from(&db).volume(&own, &[]).template().take();
    template["spec"]["containers"][0]["volumeMounts"][0]["mountPath"] = "/opt/kafka/custom-config/".into();
    let pods = Vec::from_iter(
        (0..3).map(|index| manifest(POD, &format!("kafka-{index}")).merge(template.clone()).0),
    );
    let spec = json!({"selector": {"matchLabels": {"app": "kafka"}}, "pods": pods});
    let kafka = t.create(manifest(POD_SET, "kafka").auto().merge(json!({"spec": spec})));
    wait_on(&t, &kafka, 3, "one");
    let lull = t.lull().set("operators={strimzi}").start();
    t.barrier();
    t.set(&own, "a", "2");
    t.barrier();
    assert_eq!(writes(&lull, &kafka), [""; 0]);

    let began = Timestamp::now();
    t.set(&db, "password", "two");
    wait_on(&t, &kafka, 3, "two");
    run(&t, "wait sps/kafka").expect(0, &[]);
    assert_eq!(writes(&lull, &kafka), ["pods"; 3]);
    assert_eq!((t.all_pods(&kafka).len(), t.min_ready(&kafka, began)), (6, 2));
}

#[test]
fn elasticsearch_restarts_once_although_that_changes_a_config_map_that_it_mounts() {
    let t = Scenario::new();
    let crd = crds::ECK.folder().unwrap().join("config/crds/v1/all-crds.yaml");
    let _controller = operator(&t, ELASTICSEARCH, &crd, stand_ins::eck);
    let db = t.create(secret("db", &[("password", "one")]));
    // The opt-in is on the pods, so it reaches the StatefulSets too.
    let template = deployment("logs")
        .env_from(&db)
        .annotate_pods("reloader.stakater.com/auto", "true")
        .template()
        .take();
    let nodes = [("main", 1), ("data", 2)];
    let sets = nodes.map(|(name, count)| json!({"name": name, "count": count, "podTemplate": template}));
    let logs = t.create(
        manifest(ELASTICSEARCH, "logs").merge(json!({"spec": {"version": "9.1.0", "nodeSets": sets}})),
    );
    let sets = nodes.map(|(name, count)| (t.object(STATEFUL_SET, &format!("logs-es-{name}")), count));
    sets.iter().for_each(|(set, count)| wait_on(&t, set, *count, "one"));
    let mut without = t.lull().start();
    run(&t, "doctor").expect(0, &["Elasticsearch logs", "operators: [eck]"]);
    without.stop();
    let lull = t.lull().set("operators={eck}").start();
    t.barrier();

    t.set(&db, "password", "two");
    sets.iter().for_each(|(set, count)| wait_on(&t, set, *count, "two"));
    run(&t, "wait --all").expect(0, &[]);
    t.barrier();
    assert_eq!(writes(&lull, &logs), ["elasticsearches"]);
    for (set, count) in &sets {
        assert_eq!(
            (t.all_pods(set).len(), t.events_with_reason(set, "ManualRestartNeeded").len()),
            (2 * count, 0)
        );
    }
}

#[test]
fn kruise_s_pods_are_labelled_in_turn_and_a_bad_value_gets_no_further_than_one() {
    let real = named_by("LULL_E2E_KRUISE");
    let t = if real.is_some() { Scenario::private() } else { Scenario::new() };
    let _controller: Box<dyn Any> = match real {
        Some(program) => Box::new(Real::kruise(&t, &program)),
        None => Box::new([CLONE_SET, ADVANCED].map(|kind| {
            let crd = format!("config/crd/bases/apps.kruise.io_{}.yaml", kind.plural());
            operator(&t, kind, &crds::KRUISE.folder().unwrap().join(crd), stand_ins::kruise)
        })),
    };
    let db = t.create(secret("db", &[("password", "one")]));
    // These are the defaults that Kruise's webhook would fill in, but for the updates in place.
    let clones = json!({"updateStrategy": {"type": "InPlaceIfPossible", "partition": 0, "maxUnavailable": "20%", "maxSurge": 0}});
    let rolling = json!({"partition": 0, "maxUnavailable": 1, "podUpdatePolicy": "InPlaceIfPossible"});
    let ordered = json!({"podManagementPolicy": "OrderedReady", "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": rolling}});
    let all = [(CLONE_SET, "clones", clones), (ADVANCED, "ordered", ordered)].map(|(kind, name, spec)| {
        let set = workload(kind, name).auto().replicas(3).env_from(&db).merge(json!({"spec": spec}));
        t.create(set.merge(json!({"spec": {"revisionHistoryLimit": 10}})))
    });
    all.iter().for_each(|set| wait_on(&t, set, 3, "one"));
    let lull = t.lull().set("operators={kruise}").start();
    t.barrier();

    let began = Timestamp::now();
    t.set(&db, "password", "bad");
    for set in &all {
        eventually("one pod has the bad value", || {
            t.pods(set).iter().any(|it| it.value("password") == Some("bad"))
        });
    }
    t.barrier();
    assert_eq!(all.each_ref().map(|set| writes(&lull, set).len()), [1, 1]);

    t.set(&db, "password", "two");
    all.iter().for_each(|set| wait_on(&t, set, 3, "two"));
    run(&t, "wait cloneset/clones statefulset.apps.kruise.io/ordered").expect(0, &[]);
    run(&t, "status").expect(0, &["cloneset/clones", "statefulset.apps.kruise.io/ordered"]);
    for set in &all {
        assert_eq!(writes(&lull, set), ["pods"; 4]);
        assert_eq!((t.all_pods(set).len(), t.min_ready(set, began)), (7, 2), "{set}");
        t.wait_event(set, "Reloaded");
    }
    t.wait_event(&all[1], "StalePodRemoved");
}
