//! What lull makes of the API server's JSON: references, digests, write times and owners.

use std::sync::Arc;

use lull::cluster::decode;
use lull::cluster::decode::Decoder;
use lull::model::{
    Address, DeployOwner, Fault, Key, ManagerTime, NodeTime, Pod, Source, SourceKind, Symptom, Template,
    Time, WorkloadKind,
};
use lull::protocol::{Object, Resource};
use serde_json::{Value, json};

const NOW: Time = Time::from_seconds(1_800_000_000);

fn decoder() -> Decoder {
    Decoder { key: Key::new(&[1; 32]), settings: Arc::default() }
}

fn template(template: Value) -> Template {
    let json = json!({"metadata": {"name": "web"}, "spec": {"template": template}}).to_string();
    decoder().workload(WorkloadKind::DEPLOYMENT, &json, NOW).unwrap().template
}

/// Each container's use of each source, as `name: keys`, with `!` on what is required.
fn reads(spec: Value) -> Vec<String> {
    let mut lines = Vec::new();
    for reference in template(json!({"spec": spec})).references {
        for usage in &reference.uses {
            let named = usage
                .keys
                .iter()
                .map(|key| format!("{key}{}", if usage.needs.contains(key) { "!" } else { "" }));
            let keys: Vec<_> = usage.all.then(|| "*".to_owned()).into_iter().chain(named).collect();
            lines.push(format!(
                "{}{}: {}",
                reference.name,
                if usage.required { "!" } else { "" },
                keys.join(" ")
            ));
        }
    }
    lines
}

fn config_map(text: &str) -> Source {
    decoder().source(SourceKind::ConfigMap, text, NOW).unwrap().unwrap()
}

fn at(seconds_before_now: i64) -> Time {
    Time(NOW.0 - seconds_before_now * 1000)
}

#[test]
fn each_container_reads_the_keys_that_it_names() {
    let key = |key: &str, optional: bool| json!({"name": "V", "valueFrom": {"secretKeyRef": {"name": "db", "key": key, "optional": optional}}});
    let spec = json!({
        "containers": [{"name": "app", "env": [key("user", false), key("note", true), {"name": "PLAIN", "value": "x"}]}],
        "initContainers": [{"name": "init", "envFrom": [{"secretRef": {"name": "db", "optional": true}}]}],
    });
    assert_eq!(reads(spec), ["db!: note user!", "db: *"]);
}

#[test]
fn items_and_sub_paths_narrow_a_volume_and_an_unmounted_one_is_not_read() {
    let spec = json!({
        "containers": [{"name": "app", "volumeMounts": [{"name": "a"}, {"name": "b", "subPath": "app.conf"}, {"name": "c"}]}],
        "volumes": [
            {"name": "a", "secret": {"secretName": "tls", "items": [{"key": "crt", "path": "x"}]}},
            {"name": "b", "configMap": {"name": "conf"}},
            {"name": "c", "projected": {"sources": [{"configMap": {"name": "ca", "optional": true}}, {"serviceAccountToken": {}}]}},
            {"name": "idle", "secret": {"secretName": "unread"}},
        ],
    });
    assert_eq!(reads(spec), ["ca: *", "conf!: app.conf", "tls!: crt!"]);
}

#[test]
fn a_marker_changes_a_template_s_digest_and_not_its_base() {
    let plain =
        template(json!({"metadata": {"creationTimestamp": null}, "spec": {"containers": [{"name": "app"}]}}));
    let by_annotation = json!({"metadata": {"annotations": {"lull.dev/config-hash": "h"}}, "spec": {"containers": [{"name": "app"}]}});
    let by_variable = json!({"metadata": {}, "spec": {"containers": [{"name": "app", "env": [{"name": "STAKATER_DB_SECRET", "value": "h"}]}]}});
    for marked in [template(by_annotation), template(by_variable)] {
        assert_eq!((marked.base, marked.markers), (plain.base, vec!["h".into()]));
        assert_ne!(marked.digest, plain.digest);
    }
}

#[test]
fn a_digest_depends_on_the_value_and_not_on_how_it_is_sent() {
    let data = |rest: &str| config_map(&format!(r#"{{"metadata": {{"name": "conf"}}, {rest}}}"#)).data;
    assert_eq!(data(r#""data": {"k": "<a>"}"#), data(r#""data": {"k": "\u003ca\u003e"}"#));
    assert_eq!(data(r#""data": {"k": "<a>"}"#), data(r#""binaryData": {"k": "PGE+"}"#));
    assert_ne!(data(r#""data": {"k": "<a>"}"#), data(r#""data": {"k": "<b>"}"#));
}

#[test]
fn the_same_value_has_another_digest_in_another_source() {
    let data =
        |name: &str| config_map(&json!({"metadata": {"name": name}, "data": {"k": "v"}}).to_string()).data;
    assert_ne!(data("one"), data("two"));
}

#[test]
fn the_write_time_is_that_of_a_manager_that_owns_data_and_is_not_in_the_future() {
    let manager = |name: &str, ago: i64, field: &str| json!({"manager": name, "time": at(ago).to_string(), "fieldsV1": {field: {}}});
    let managers = [
        manager("helm", 50, "f:data"),
        manager("labeller", 10, "f:metadata"),
        manager("forger", -9000, "f:data"),
    ];
    let source = config_map(
        &json!({"metadata": {"creationTimestamp": at(99).to_string(), "managedFields": managers}})
            .to_string(),
    );
    assert_eq!((source.written, source.writer.as_deref()), (ManagerTime(at(50)), Some("helm")));
}

#[test]
fn only_a_name_that_an_object_could_have_leads_to_an_owner() {
    let owners = |release: &str| {
        let annotations =
            json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "shop"});
        config_map(&json!({"metadata": {"annotations": annotations}}).to_string()).provenance.owners.to_vec()
    };
    assert_eq!(owners("web"), [DeployOwner::Helm(Address::new("shop", "web"))]);
    assert_eq!(owners("web,owner!=helm"), []);
    assert_eq!(owners(".."), []);
}

#[test]
fn neither_helm_s_records_nor_a_ledger_is_a_source() {
    let ledger = json!({"name": "lull-ledger-0", "labels": {"lull.dev/instance": "lull"}});
    for metadata in [json!({"name": "sh.helm.release.v1.web.v1"}), ledger] {
        let json = json!({"metadata": metadata}).to_string();
        assert_eq!(decoder().source(SourceKind::ConfigMap, &json, NOW).unwrap(), None);
    }
}

#[test]
fn an_error_never_quotes_a_value() {
    let error = decoder().source(SourceKind::Secret, r#"{"data": "hunter2"}"#, NOW).unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[test]
fn a_pod_s_last_start_is_unknown_until_every_container_has_started() {
    let last_start = |sidecar: Value| {
        let running = json!({"state": {"running": {"startedAt": at(60).to_string()}}});
        let json =
            json!({"status": {"phase": "Running", "containerStatuses": [running, sidecar]}}).to_string();
        decode::pod(WorkloadKind::DEPLOYMENT, &json).unwrap().unwrap().pod.last_start
    };
    assert_eq!(last_start(json!({"state": {"waiting": {}}})), None);
    assert_eq!(
        last_start(
            json!({"state": {"waiting": {}}, "lastState": {"terminated": {"startedAt": at(5).to_string()}}})
        ),
        Some(NodeTime(at(5)))
    );
}

#[test]
fn a_pod_s_report_is_the_latest_write_to_its_status() {
    let manager =
        |ago: i64, field: &str| json!({"manager": "m", "time": at(ago).to_string(), "fieldsV1": {field: {}}});
    let reported = |managers: Value| {
        let json = json!({"metadata": {"managedFields": managers}, "status": {"phase": "Running"}});
        decode::pod(WorkloadKind::DEPLOYMENT, &json.to_string()).unwrap().unwrap().pod.reported
    };
    let managers = [manager(50, "f:status"), manager(30, "f:status"), manager(10, "f:metadata")];
    assert_eq!(reported(json!(managers)), Some(at(30)));
    assert_eq!(reported(json!([])), None);
}

fn pod(status: Value) -> Pod {
    decode::pod(WorkloadKind::DEPLOYMENT, &json!({"status": status}).to_string()).unwrap().unwrap().pod
}

fn container(name: &str, restarts: u32, state: Value) -> Value {
    json!({"name": name, "ready": false, "restartCount": restarts, "state": state})
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": "hunter2"}})
}

fn fault(symptom: Symptom, container: &str) -> Option<Fault> {
    Some(Fault { symptom, container: Some(container.into()) })
}

#[test]
fn a_container_s_fault_is_a_fixed_word_and_never_its_message() {
    let (running, crashed) = (json!({"running": {}}), json!({"terminated": {"message": "hunter2"}}));
    for (restarts, state, symptom) in [
        (0, waiting("CreateContainerConfigError"), Symptom::CreateContainerConfigError),
        (1, waiting("CrashLoopBackOff"), Symptom::CrashLoopBackOff),
        (0, waiting("ImagePullBackOff"), Symptom::ImagePullBackOff),
        (0, waiting("hunter2"), Symptom::NotReady),
        // One crash is no loop. After the second, the kubelet shows the back-off only part of the time.
        (0, crashed.clone(), Symptom::NotReady),
        (1, running.clone(), Symptom::NotReady),
        (1, crashed, Symptom::CrashLoopBackOff),
        (2, running, Symptom::CrashLoopBackOff),
    ] {
        let pod = pod(json!({"containerStatuses": [container("app", restarts, state)]}));
        assert_eq!(pod.fault, fault(symptom, "app"), "after {restarts} restarts");
        assert!(!format!("{pod:?}").contains("hunter2"));
    }
}

#[test]
fn a_pod_s_fault_is_its_gravest_and_a_ready_pod_has_none() {
    let with_init = |init: Value| {
        let app = container("app", 0, waiting("PodInitializing"));
        pod(json!({"initContainerStatuses": [init], "containerStatuses": [app]})).fault
    };
    assert_eq!(with_init(container("init", 0, json!({"running": {}}))), fault(Symptom::NotReady, "init"));
    assert_eq!(
        with_init(json!({"name": "init", "ready": true, "restartCount": 3})),
        fault(Symptom::NotReady, "app")
    );
    let both =
        [container("app", 0, waiting("ErrImagePull")), container("proxy", 4, waiting("CrashLoopBackOff"))];
    assert_eq!(pod(json!({"containerStatuses": both})).fault, fault(Symptom::CrashLoopBackOff, "proxy"));
    let unplaced = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let unschedulable = Fault { symptom: Symptom::Unschedulable, container: None };
    assert_eq!(pod(json!({"conditions": [unplaced]})).fault, Some(unschedulable));
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": both});
    assert_eq!(pod(ready).fault, None);
}

#[test]
fn a_pod_names_the_container_that_restarted_last() {
    let started = |name, restarts, ago| {
        container(name, restarts, json!({"running": {"startedAt": at(ago).to_string()}}))
    };
    let restarted = |containers: &[Value]| pod(json!({"containerStatuses": containers})).restarted;
    assert_eq!(restarted(&[started("app", 0, 5)]), None);
    assert_eq!(
        restarted(&[started("app", 3, 60), started("proxy", 1, 20), started("late", 0, 5)]),
        Some(("proxy".into(), NodeTime(at(20))))
    );
}

#[test]
fn labels_that_look_like_settings_are_kept_apart_from_the_annotations() {
    let metadata = json!({
        "name": "shop",
        "labels": {"lull.dev/mode": "approve", "app": "web"},
        "annotations": {"lull.dev/window": "22:00-06:00", "team": "shop"},
    });
    let json = json!({"metadata": metadata, "spec": {"template": {"metadata": metadata}}}).to_string();
    let workload = decoder().workload(WorkloadKind::DEPLOYMENT, &json, NOW).unwrap();
    let Ok(Some(Object::Namespace(_, namespace))) = decoder().object(Resource::Namespaces, &json, NOW) else {
        panic!("no Namespace")
    };
    for found in [workload.annotations, workload.template.annotations, namespace] {
        assert_eq!(Vec::from_iter(found.iter()), [("lull.dev/window", "22:00-06:00")]);
        assert_eq!(*found.labels, ["lull.dev/mode".into()]);
    }
}

#[test]
fn a_deployment_config_that_no_longer_progresses_has_given_up_and_a_deployment_has_not() {
    let object = json!({"metadata": {"name": "web"}, "status": {"conditions": [{"type": "Progressing", "status": "False"}]}});
    let has_given_up = |kind| {
        decoder()
            .workload(WorkloadKind::parse(kind).unwrap(), &object.to_string(), NOW)
            .unwrap()
            .status
            .aborted
    };
    assert!(has_given_up("dc") && !has_given_up("deploy"));
}
