//! What lull reads from a built-in operator's objects. A process registers its kinds once, so these have their own.

use std::sync::Arc;

use lull::cluster::decode::Decoder;
use lull::model::{CustomKind, Exemption, Key, Settings, Time, Way, Workload, WorkloadKind};
use serde_json::{Value, json};

const CLUSTER: [&str; 3] = ["postgresql.cnpg.io/v1", "Cluster", "clusters"];
const ELASTICSEARCH: [&str; 3] = ["elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "elasticsearches"];

fn decode(kind: &str, object: &Value) -> Workload {
    let custom = |[api_version, kind, resource]: [&str; 3]| CustomKind {
        api_version: api_version.into(),
        kind: kind.into(),
        resource: resource.into(),
        restart: Way::Report,
        key: String::new(),
        value: String::new(),
    };
    let mut settings = Settings::default();
    settings.scope.custom_kinds = [CLUSTER, ELASTICSEARCH].map(custom).into();
    CustomKind::register(&settings.scope.custom_kinds).expect("room for two kinds");
    let decoder = Decoder { key: Key::new(&[0; Key::LENGTH]), settings: Arc::new(settings) };
    let kind = WorkloadKind::from_name(kind).expect("a known kind");
    decoder.workload(kind, &object.to_string(), Time::default()).expect("a workload")
}

#[test]
fn a_hibernated_cluster_wants_no_pod() {
    for (hibernation, replicas) in [("on", 0), ("off", 3)] {
        let metadata =
            json!({"namespace": "shop", "name": "db", "annotations": {"cnpg.io/hibernation": hibernation}});
        assert_eq!(
            decode("Cluster", &json!({"metadata": metadata, "spec": {"instances": 3}})).spec.replicas,
            replicas
        );
    }
}

#[test]
fn a_workload_is_left_to_its_owner_only_if_the_owner_s_restart_reaches_its_pods() {
    for (kind, [api_version, owner, _], exemption) in [
        ("StatefulSet", ELASTICSEARCH, Some(Exemption::Operated)),
        ("Deployment", ELASTICSEARCH, None),
        ("Deployment", CLUSTER, None),
    ] {
        let owners =
            json!([{"apiVersion": api_version, "kind": owner, "name": "db", "uid": "u", "controller": true}]);
        let object =
            json!({"metadata": {"namespace": "shop", "name": "app", "ownerReferences": owners}, "spec": {}});
        assert_eq!(decode(kind, &object).exemption, exemption, "a {kind} of a {owner}");
    }
}
