//! The values `operators` and `customKinds`.

use lull_e2e::*;

use super::render::*;

const QUEUE: &str = "{apiVersion: example.com/v1, kind: Queue, resource: queues, restart: evict}";

/// The rules that these values add, each as a line.
fn added(yaml: &str) -> Vec<String> {
    let rules = |yaml| {
        Vec::from_iter(render(yaml).all("ClusterRole").iter().flat_map(|role| items(&role["rules"])).cloned())
    };
    let words = |list: &Value| Vec::from_iter(items(list).iter().map(text)).join(" ");
    let line = |rule: &Value| ["verbs", "resources", "apiGroups"].map(|field| words(&rule[field])).join(" ");
    let usual = rules("");
    rules(yaml).iter().filter(|rule| !usual.contains(rule)).map(line).collect()
}

#[test]
fn a_listed_kind_may_be_read_and_is_written_only_if_it_restarts_by_an_annotation() {
    let all = [
        "get list watch queues example.com",
        "get list watch clusters postgresql.cnpg.io",
        "get list watch elasticsearches elasticsearch.k8s.elastic.co",
        "get list watch clonesets apps.kruise.io",
        "get list watch statefulsets apps.kruise.io",
        "get list watch strimzipodsets core.strimzi.io",
        "patch clusters postgresql.cnpg.io",
        "patch elasticsearches elasticsearch.k8s.elastic.co",
    ];
    assert_eq!(
        added(&format!("operators: strimzi, ECK, kruise,cloudnative-pg,eck\ncustomKinds: [{QUEUE}]")),
        all
    );
    let report = "{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, resource: clusters, restart: report}";
    assert_eq!(added(&format!("operators: [cloudnative-pg]\ncustomKinds: [{report}]")), [all[1]]);
    assert_eq!(
        render("operators: [eck]\ndryRun: true").verbs(None, "elasticsearches"),
        ["get", "list", "watch"]
    );
    assert_eq!(render("operators:\ncustomKinds:"), render(""));
}

#[test]
fn a_bad_entry_fails_the_install_with_its_place_and_the_fix() {
    let with = |from: &str, to: &str| format!("customKinds: [{}]", QUEUE.replace(from, to));
    let cases = [
        ("operators: [postgres]".into(), "write any of cloudnative-pg, eck, kruise, strimzi"),
        (format!("customKinds: {QUEUE}"), "customKinds"),
        ("customKinds: [Queue]".into(), "customKinds[0] is \"Queue\": write a map"),
        (format!("customKinds: [{QUEUE}, {QUEUE}]"), "customKinds[1]: Queue is listed twice"),
        (with("resource", "plural"), "\"plural\", which is not a field"),
        (with("example.com/v1", "v1"), "apiVersion is \"v1\""),
        (with("queues", "'*'"), "resource is \"*\""),
        (with(", restart: evict", ""), "restart is missing"),
        (with("evict", "{annotateOwner: a=b}"), "{annotateOwner: KEY}"),
        (with("evict", "{labelPod: a=b c}"), "{labelPod: KEY=VALUE}"),
        (with("example.com/v1, kind: Queue", "argoproj.io/v1alpha1, kind: Rollout"), "isArgoRollouts"),
    ];
    for ((yaml, expected), helm) in cases.iter().zip(HELMS.into_iter().cycle()) {
        let error = format!("{:#}", Rendered::by(helm, &path("deploy/chart"), yaml).unwrap_err());
        assert!(error.contains(expected), "{yaml}: {error}");
    }
}
