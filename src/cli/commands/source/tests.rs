//! The view by source, from a source's metadata, its history and its readers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::super::fleet_report::FleetReport;
use super::super::instance::{Instance, Liveness};
use super::super::output_tests;
use super::super::report::State::{self, *};
use super::super::selection::Filter;
use super::super::subject::Subject;
use super::assemble::Assembly;
use super::effect::Standing;
use super::judge::{Knowledge, Lists, Sighted, Stored, Vouched};
use super::owners::{Owner, Owners};
use super::view::{Action, SourceView};
use super::wanted::Wanted;
use crate::cluster::decode::reader::{OwnerRef, Reader};
use crate::cluster::decode::writes::Writes;
use crate::model::{CustomKind, Ledger, Name, SourceId, SourceKind, Time, Way, WorkloadKind};
use crate::policy::flagger;

const NOW: i64 = 9000;

fn at(second: i64) -> Time {
    Time::from_seconds(second)
}

fn env(key: &str) -> Value {
    json!({ "name": "app", "env": [{ "name": "V", "valueFrom": { "secretKeyRef": { "name": "db", "key": key } } }] })
}

fn every_key() -> Value {
    json!({ "name": "app", "envFrom": [{ "secretRef": { "name": "db" } }] })
}

/// A pod on a node whose clock is `skew` ahead. Its status was last written just now.
fn pod_on(skew: i64, created: i64, started: i64, container: Value) -> Value {
    json!({
        "metadata": { "namespace": "shop", "name": "p", "uid": "p", "creationTimestamp": at(created).to_string(),
            "managedFields": [{ "time": at(NOW).to_string(), "fieldsV1": { "f:status": {} } }] },
        "spec": { "nodeName": "node", "containers": [container] },
        "status": { "phase": "Running", "startTime": at(created + skew).to_string(),
            "containerStatuses": [{ "state": { "running": { "startedAt": at(started + skew).to_string() } } }] },
    })
}

fn pod(created: i64, container: Value) -> Value {
    pod_on(0, created, created, container)
}

/// The Secret, created in second 100, with the last write of each key.
fn written(keys: &[(&str, i64)]) -> Sighted {
    let entry = |(key, second): &(&str, i64)| json!({ "manager": key, "time": at(*second).to_string(), "fieldsV1": { "f:data": { format!("f:{key}"): {} } } });
    let entries: Vec<_> = keys.iter().map(entry).collect();
    let metadata = json!({ "creationTimestamp": at(100).to_string(), "resourceVersion": "70", "managedFields": entries });
    Sighted::Present(Writes::of(&json!({ "metadata": metadata })), at(NOW - 5))
}

/// lull has seen the password change in second 5000. Its one workload follows that key, and no other.
fn lull(change: impl FnOnce(&mut Value)) -> FleetReport {
    let bounds = json!({ "earliest": at(5000), "latest": at(5000), "by": 70 });
    let past = json!([{ "content": { "known": [["password", "AAAAAAAAAAE"]] },
        "end": { "seq": 7, "bounds": bounds, "written": at(5000) } }]);
    let data = json!({ "password": "AAAAAAAAAAI", "user": "AAAAAAAAAAI" });
    let mut record = json!({ "history": { "data": data, "written": at(5000), "first": 7, "past": past } });
    change(&mut record);
    let mut ledger = Ledger::default();
    ledger.sources.insert(db(), serde_json::from_value(record).unwrap());
    let instance = Instance { watched: Some(at(NOW)), ..output_tests::instance(ledger) };
    let reports = vec![web(&instance).report(at(NOW))];
    FleetReport { instances: vec![instance], reports, unwatched: Vec::new(), gaps: Vec::new(), now: at(NOW) }
}

fn web(instance: &Instance) -> Subject<'_> {
    let web = json!({
        "metadata": { "namespace": "shop", "name": "web", "annotations": { "reloader.stakater.com/auto": "true" } },
        "spec": { "template": { "spec": { "containers": [env("password")] } } },
    });
    let web = instance.decoder().workload(WorkloadKind::DEPLOYMENT, &web.to_string(), at(NOW)).unwrap();
    Subject::new(instance, web, None)
}

fn db() -> SourceId {
    SourceId::new("shop", SourceKind::Secret, "db")
}

fn readers(pod: &Value) -> Vec<Reader> {
    Reader::all(&pod.to_string(), |_, name| name == "db").unwrap()
}

fn view(
    pod: &Value,
    sighted: &Sighted,
    fleet: Option<&FleetReport>,
    lists: &Lists,
) -> (SourceView, Vec<u64>) {
    let (id, readers, owners) = (&db(), &readers(pod), &Owners::default());
    let (view, ties) = Assembly { id, key: None, sighted, readers, fleet, owners, since: None }.view(lists);
    (view, ties.into_iter().collect())
}

fn state(pod: &Value, sighted: &Sighted, fleet: Option<&FleetReport>) -> State {
    view(pod, sighted, fleet, &Lists::new()).0.state
}

#[test]
fn without_a_history_a_pod_is_judged_by_the_last_write_of_the_keys_that_it_reads() {
    let source = written(&[("password", 5000), ("user", 100)]);
    for (created, container, expected) in [
        (4000, env("password"), Unknown),
        (5000, env("password"), Unknown),
        (5001, env("password"), Fresh),
        (100, env("user"), Fresh),
        (4000, every_key(), Unknown),
        (4000, env("removed"), Unknown),
        // The source has been deleted and made again since.
        (50, env("user"), Unknown),
    ] {
        assert_eq!(state(&pod(created, container.clone()), &source, None), expected, "{created} {container}");
    }
}

#[test]
fn a_node_s_clock_changes_no_answer() {
    let source = written(&[("password", 5000)]);
    for skew in [-600, -5, 0, 5, 600, 3000] {
        let state = |created, started| state(&pod_on(skew, created, started, env("password")), &source, None);
        assert_eq!([state(4990, 4995), state(5002, 5003)], [Unknown, Fresh], "{skew}");
    }
    // It was pulling its image when the write came.
    assert_eq!(state(&pod_on(0, 4000, 5100, env("password")), &source, None), Fresh);
}

#[test]
fn a_source_that_is_gone_hidden_or_undated_clears_no_pod_that_was_running() {
    for source in [Sighted::Absent(at(NOW - 5)), Sighted::Hidden, written(&[])] {
        assert_eq!(state(&pod(8000, every_key()), &source, None), Unknown, "{source:?}");
    }
    // The command has seen the source gone, or undated and unchanged, since before this pod.
    for source in [Sighted::Absent(at(NOW - 5)), written(&[])] {
        assert_eq!(state(&pod(NOW - 1, every_key()), &source, None), Fresh, "{source:?}");
    }
}

#[test]
fn a_pod_that_has_not_started_counts_once_it_has_a_node_and_one_that_has_finished_never() {
    let (source, mut waiting) = (written(&[("password", 5000)]), pod(4000, every_key()));
    waiting["status"] = json!({ "phase": "Pending" });
    assert_eq!(state(&waiting, &source, None), Unknown);
    waiting["spec"]["nodeName"].take();
    assert_eq!(state(&waiting, &source, None), Fresh);
    waiting["status"]["phase"] = "Succeeded".into();
    assert!(readers(&waiting).is_empty());
}

#[test]
fn a_history_shows_a_stale_pod_whoever_owns_it_and_also_while_it_terminates() {
    let (source, lull) = (written(&[("password", 5000), ("user", 100)]), lull(|_| ()));
    let mut old = pod(4000, every_key());
    assert_eq!(state(&old, &source, Some(&lull)), Stale);
    old["metadata"]["deletionTimestamp"] = at(NOW).to_string().into();
    let (view, _) = view(&old, &source, Some(&lull), &Lists::new());
    let pods: Vec<_> =
        view.pods().map(|(_, pod)| (pod.state, pod.terminating, pod.replace.clone())).collect();
    assert_eq!(pods, [(Stale, true, None)]);
    assert_eq!(state(&pod(5001, every_key()), &source, Some(&lull)), Fresh);
}

#[test]
fn a_history_clears_a_pod_only_for_keys_and_times_that_it_covers() {
    // The same manager has written something later. lull has seen that the password is not what changed.
    let source = written(&[("password", 7000), ("user", 7000)]);
    let state = |container, lull: &FleetReport| state(&pod(6000, container), &source, Some(lull));
    assert_eq!(state(env("password"), &lull(|_| ())), Fresh);

    // The ledger leaves out changes to keys that no workload follows, or that are ignored.
    assert_eq!([state(env("user"), &lull(|_| ())), state(every_key(), &lull(|_| ()))], [Unknown; 2]);
    let ignored = lull(|record| record["marks"] = json!({ "ignore_keys": ["password"] }));
    let first_seen_later = lull(|record| record["history"]["known_from"] = json!(at(6500)));
    let (mut behind, mut stopped) = (lull(|_| ()), lull(|_| ()));
    behind.instances[0].watched = Some(at(7000));
    stopped.instances[0].liveness = Liveness::Stopped;
    for (index, lull) in [ignored, first_seen_later, behind, stopped].iter().enumerate() {
        assert_eq!(state(env("password"), lull), Unknown, "{index}");
    }
}

#[test]
fn no_pod_is_cleared_of_a_value_that_was_undone_until_its_kubelet_has_had_time_to_report() {
    for (undone, expected) in [(NOW - 14, [Unknown, Stale]), (NOW - 15, [Fresh, Fresh])] {
        let version = |seq: u64, differences: Value, second: i64| {
            let bounds = json!({ "earliest": at(second), "latest": at(second) });
            json!({ "content": { "known": differences }, "end": { "seq": seq, "bounds": bounds, "written": at(second) } })
        };
        let passing = json!([["password", "AAAAAAAAAAE"]]);
        let lull = lull(|record| {
            record["history"]["past"] =
                json!([version(7, json!([]), undone - 2), version(8, passing, undone)]);
            record["history"]["written"] = json!(at(undone));
        });
        let (old, source) = (pod(4000, env("password")), written(&[("password", undone)]));
        let mut web = web(&lull.instances[0]);
        web.pods = Some(vec![readers(&old)[0].pod.clone()]);
        let report = web.report(at(NOW));
        assert_eq!([state(&old, &source, Some(&lull)), report.state], expected);
    }
}

#[test]
fn a_volume_is_filled_before_its_container_starts() {
    let slow = |created, started, mount: &Value| {
        let mut pod = pod_on(0, created, started, json!({ "name": "app", "volumeMounts": [mount] }));
        let secret = json!({ "secretName": "db", "items": [{ "key": "password", "path": "password" }] });
        pod["spec"]["volumes"] = json!([{ "name": "db", "secret": secret }]);
        pod
    };
    let first_seen_later = lull(|record| record["history"]["known_from"] = json!(at(7001)));
    for mount in [json!({ "name": "db" }), json!({ "name": "db", "subPath": "password" })] {
        let edited = written(&[("password", 7000)]);
        for fleet in [None, Some(&first_seen_later)] {
            assert_eq!(state(&slow(6950, 7050, &mount), &edited, fleet), Unknown, "{mount}");
            assert_eq!(state(&slow(7001, 7050, &mount), &edited, fleet), Fresh, "{mount}");
        }
        // It has waited for the source's creation.
        assert_eq!(state(&slow(50, 105, &mount), &written(&[("password", 100)]), None), Fresh, "{mount}");
    }
}

#[test]
fn a_pod_still_holds_a_deleted_source_whatever_lull_makes_of_its_workload() {
    let mut container = env("password");
    container["env"][0]["valueFrom"]["secretKeyRef"]["optional"] = true.into();
    let (reader, successor) = (pod(4000, container.clone()), pod(6000, container));
    let mut lull = lull(|record| record["history"]["deleted"] = true.into());
    let Instance { ledger, settings, .. } = &lull.instances[0];
    let stored = Stored {
        record: ledger.sources.get(&db()).unwrap(),
        settings,
        followed: None,
        is_current: true,
        lingers: false,
        now: at(NOW),
    };
    let knowledge =
        Knowledge { sighted: &Sighted::Absent(at(NOW - 5)), stored: Some(stored), lists: &Lists::new() };
    assert_eq!(knowledge.judge(&readers(&reader)[0], Vouched::Fresh).state, Stale);
    assert_eq!(state(&successor, &Sighted::Absent(at(NOW)), Some(&lull)), Fresh);

    // Under a selector, a source that lull has lost sight of makes no pod stale.
    Arc::make_mut(&mut lull.instances[0].settings).scope.source_selector = Some("team=shop".into());
    for source in [Sighted::Absent(at(NOW - 5)), Sighted::Hidden] {
        assert_eq!(state(&reader, &source, Some(&lull)), Unknown, "{source:?}");
    }
}

#[test]
fn a_change_that_the_ledger_has_left_out_still_counts_when_its_key_comes_to_be_followed() {
    let source = written(&[("password", 7000)]);
    let after_a_term_without = |left_out: &str| {
        let mut lull = lull(|record| {
            record["history"]["past"][0]["content"]["known"] = json!([[left_out, "AAAAAAAAAAE"]]);
        });
        let history = &mut lull.instances[0].ledger.sources.get_mut(&db()).unwrap().history;
        let stored = history.stored(|key| **key != *left_out, Default::default());
        let stored = stored.stored(|_| true, Default::default());
        *history = serde_json::from_value(json!(stored)).unwrap();
        [4000, 6000].map(|created| state(&pod(created, env("password")), &source, Some(&lull)))
    };
    assert_eq!(after_a_term_without("password"), [Unknown, Fresh]);
    assert_eq!(after_a_term_without("user"), [Fresh, Fresh]);
}

#[test]
fn a_tie_is_decided_by_the_list_of_pods_as_of_the_write() {
    let (source, tied, lull) = (written(&[("password", 5000)]), pod(5000, env("password")), lull(|_| ()));
    for (fleet, doubt) in [(None, Unknown), (Some(&lull), Stale)] {
        let listed = |uids: Option<&[&str]>| {
            let lists = [(70, uids.map(|uids| uids.iter().copied().map(Name::from).collect()))].into();
            view(&tied, &source, fleet, &lists).0.state
        };
        assert_eq!(view(&tied, &source, fleet, &Lists::new()).1, [70]);
        assert_eq!([listed(Some(&["other"])), listed(Some(&["p"])), listed(None)], [Fresh, doubt, doubt]);
        assert!(view(&pod(4000, env("password")), &source, fleet, &Lists::new()).1.is_empty());
    }
}

#[test]
fn no_restart_is_promised_or_advised_that_would_leave_the_pod_in_place() {
    let lull = lull(|_| ());
    let advice = |kind, strategy: &str, mut spec: Value, owners: Value| {
        spec["template"] = json!({ "spec": { "containers": [env("password")] } });
        let annotations = json!({ "reloader.stakater.com/auto": "true", "lull.dev/strategy": strategy });
        let metadata = json!({ "namespace": "shop", "name": "web", "annotations": annotations, "ownerReferences": owners });
        let (instance, object) = (&lull.instances[0], json!({ "metadata": metadata, "spec": spec }));
        let workload = instance.decoder().workload(kind, &object.to_string(), at(NOW)).unwrap();
        let mut subject = Subject::new(instance, workload.clone(), None);
        subject.interest = flagger::interest(&workload, &workload, &instance.settings);
        let (report, owner) =
            (subject.report(at(NOW)), Owner { workload: Some(workload.into()), ..Owner::default() });
        let standing = Standing { owner: Some(&owner), report: Some(&report), idle: None };
        let mut pod = pod(4000, env("password"));
        pod["metadata"]["name"] = "web-0".into();
        pod["metadata"]["ownerReferences"] = json!([{ "kind": kind.name }]);
        let command = standing.replacement(&readers(&pod)[0]).unwrap();
        (standing.effect(&db(), None, &[]).action, command.split(' ').take(2).collect::<Vec<_>>().join(" "))
    };
    let (set, deployment) = (WorkloadKind::from_name("StatefulSet").unwrap(), WorkloadKind::DEPLOYMENT);
    let on_delete = json!({ "updateStrategy": { "type": "OnDelete" } });
    let partition = json!({ "replicas": 3, "updateStrategy": { "rollingUpdate": { "partition": 1 } } });
    let canary =
        json!([{ "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "name": "web", "controller": true }]);
    for (kind, strategy, spec, owners, action, command) in [
        (set, "auto", json!({}), json!([]), Action::Restart, "lull restart"),
        (set, "auto", on_delete.clone(), json!([]), Action::Nothing, "kubectl delete"),
        (set, "evict", on_delete, json!([]), Action::Restart, "lull restart"),
        (set, "auto", partition, json!([]), Action::Restart, "kubectl delete"),
        (deployment, "auto", json!({ "paused": true }), json!([]), Action::Wait, "kubectl delete"),
        (deployment, "auto", json!({}), canary, Action::Nothing, "lull restart"),
    ] {
        assert_eq!(
            advice(kind, strategy, spec.clone(), owners),
            (action, command.into()),
            "{strategy} {spec}"
        );
    }
}

#[test]
fn an_operator_s_pod_that_lull_does_not_follow_is_replaced_in_the_operator_s_way() {
    for (kind, restart, expected) in [
        ("Vault", Way::AnnotateOwner, "annotate vaults.advice.test/db roll=$(date -u +%FT%TZ) --overwrite"),
        ("Broker", Way::AnnotatePod, "annotate pod p 'roll=now'"),
        ("Clone", Way::LabelPod, "label pod p roll=now"),
        ("Worker", Way::Evict, "delete pod p"),
    ] {
        let (api_version, kind) = (String::from("advice.test/v1"), String::from(kind));
        let mut pod = pod(4000, env("password"));
        pod["metadata"]["ownerReferences"] = json!([{ "apiVersion": api_version, "kind": kind }]);
        let reference = OwnerRef {
            api_version: api_version.clone(),
            kind: kind.clone(),
            name: "db".into(),
            ..OwnerRef::default()
        };
        let (resource, key, value) = (format!("{}s", kind.to_lowercase()), "roll".into(), "now".into());
        CustomKind::register(&[CustomKind { api_version, kind, resource, restart, key, value }]).unwrap();
        let standing =
            Standing { owner: Some(&Owner { reference, workload: None }), report: None, idle: None };
        assert_eq!(standing.replacement(&readers(&pod)[0]), Some(format!("kubectl {expected} -n shop")));
    }
}

#[test]
fn each_way_of_reading_is_named_with_its_keys() {
    let mut object = pod(100, env("password"));
    object["spec"]["volumes"] = json!([
        { "name": "all", "secret": { "secretName": "db" } },
        { "name": "some", "projected": { "sources": [{ "secret": { "name": "db", "items": [{ "key": "ca" }] } }] } },
    ]);
    object["spec"]["initContainers"] = json!([{ "volumeMounts": [{ "name": "all", "subPath": "cert" }] }]);
    object["spec"]["ephemeralContainers"] = json!([{ "volumeMounts": [{ "name": "some" }] }]);
    let reader = readers(&object).remove(0);
    let expected = json!([
        { "way": "env", "keys": ["password"] }, { "way": "volume", "keys": ["ca"] }, { "way": "subPath", "keys": ["cert"] },
    ]);
    assert_eq!(json!(reader.accesses), expected);
    assert_eq!(json!(reader.clone().narrowed(&"ca".into()).unwrap().accesses), json!([expected[1]]));
    assert!(reader.narrowed(&"user".into()).is_none());
}

#[test]
fn sources_are_named_as_for_kubectl() {
    let parse = |line: &str, all_namespaces| {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        Wanted::parse("shop", &words, &Filter { all_namespaces, selector: None }, None)
    };
    let wanted = |namespace: Option<&str>, kind| {
        let sources = [(kind, "db".into())].into();
        Ok(Some(Wanted { namespace: namespace.map(String::from), sources, key: None }))
    };
    for line in ["secret/db", "Secrets/db", "secret db", "shop/secret/db", "secret/db secret/db"] {
        assert_eq!(parse(line, false), wanted(Some("shop"), SourceKind::Secret), "{line}");
    }
    assert_eq!(parse("cm/db", true), wanted(None, SourceKind::ConfigMap));
    assert_eq!(parse("pay/configmap/db", true), wanted(Some("pay"), SourceKind::ConfigMap));
    for workloads in ["secret", "cm api", "deployment/secret", "secret/deployment/web", "deploy secret"] {
        assert_eq!(parse(workloads, false), Ok(None), "{workloads}");
    }
    for mistake in ["secret/", "secret/db deployment/web", "secret/db web", "a/secret/db b/secret/db"] {
        assert!(parse(mistake, false).is_err(), "{mistake}");
    }
}
