//! Snapshots of what the commands print in each state, from a ledger, a workload and its pods.

use std::sync::Arc;

use serde_json::{Value, json};
use strum::VariantArray;

use super::doctor::{self, Finding, Grade};
use super::instance::{Instance, Liveness};
use super::page::{Format, Page};
use super::report::{Report, State};
use super::status::Columns;
use super::subject::Subject;
use super::{explain, wait};
use crate::cluster::decode::Decoder;
use crate::cluster::location::StateLocation;
use crate::model::{Key, Ledger, NodeTime, Pod, SourceKind, Time, WorkloadKind};

const NOW: Time = Time::from_seconds(1_780_000_000);

fn ago(seconds: i64) -> Time {
    Time(NOW.0 - seconds * 1000)
}

/// Deployment `web` reads Secret `db`, whose password changed 200 seconds ago. Each pod is an age and its readiness.
fn report(annotations: Value, record: Value, pods: &[(i64, bool)]) -> Report {
    let env = json!([{ "name": "P", "valueFrom": { "secretKeyRef": { "name": "db", "key": "password" } } }]);
    let container =
        json!({ "name": "app", "env": env, "envFrom": [{ "configMapRef": { "name": "flags" } }] });
    let ready = pods.iter().filter(|(_, ready)| *ready).count();
    let workload = json!({
        "metadata": { "namespace": "shop", "name": "web", "uid": "u", "generation": 1,
            "creationTimestamp": ago(9000).to_string(), "annotations": annotations },
        "spec": { "replicas": 2, "template": { "spec": { "containers": [container] } } },
        "status": { "observedGeneration": 1, "replicas": pods.len(), "updatedReplicas": 2, "availableReplicas": ready },
    });
    let decoder = Decoder { key: Key::new(&[0; Key::LENGTH]), settings: Arc::default() };
    let workload = decoder.workload(WorkloadKind::DEPLOYMENT, &workload.to_string(), NOW).unwrap();
    let at = ago(200);
    let end =
        json!({ "seq": 7, "bounds": { "earliest": at, "latest": at }, "written": at, "writer": "vault" });
    let past = json!([{ "content": { "known": [["password", "AAAAAAAAAAE"]] }, "end": end }]);
    let source = json!({ "history": { "data": { "password": "AAAAAAAAAAI" }, "written": at, "first": 7, "past": past } });
    let mut ledger = Ledger::default();
    ledger
        .sources
        .insert(workload.id.sibling(SourceKind::Secret, "db"), serde_json::from_value(source).unwrap());
    ledger.workloads.insert(workload.id.clone(), serde_json::from_value(record).unwrap());
    let instance = Instance {
        location: StateLocation { namespace: "lull".into(), instance: "lull".into() },
        settings: decoder.settings,
        ledger,
        skipped: None,
        bytes: 0,
        liveness: Liveness::Current,
        watched: Some(NOW),
        behind: Default::default(),
        selected: None,
    };
    let pod = |(index, &(age, ready)): (usize, &(i64, bool))| Pod {
        name: format!("web-{index}").into(),
        created: ago(age),
        last_start: Some(NodeTime(ago(age))),
        ready_since: ready.then(|| NodeTime(ago(age))),
        current: age == pods[pods.len() - 1].0,
        ..Pod::default()
    };
    let mut subject = Subject::new(&instance, workload, None);
    subject.pods = Some(pods.iter().enumerate().map(pod).collect());
    subject.report(NOW)
}

fn opted_in(key: &str, value: &str) -> Value {
    json!({ "secret.reloader.stakater.com/auto": "true", key: value })
}

fn held(hold: &str, detail: &str) -> Value {
    let held = json!({ "hold": hold, "detail": detail, "since": ago(195) });
    json!({ "uid": "u", "pending": { "since": ago(200), "held": held, "announced": "ASNFZ4mrze8" } })
}

fn restarted(outcome: Option<&str>) -> Value {
    let mut record = held("rollout", "its controller is replacing the pods");
    let shape = Key::new(&[0; Key::LENGTH])
        .hasher("shape")
        .part("Secret")
        .part("db")
        .part("password")
        .part("")
        .finish();
    record["restart"] =
        json!({ "at": ago(60), "serial": 7, "shape": shape, "method": "template", "outcome": outcome });
    record
}

const OLD: [(i64, bool); 2] = [(9000, true); 2];

fn states() -> Vec<(&'static str, State, Report)> {
    let plain = || opted_in("team", "shop");
    let stale =
        |hold, annotations, detail| (hold, State::Stale, report(annotations, held(hold, detail), &OLD));
    let rolling = [(9000, true), (9000, true), (60, false)];
    vec![
        ("fresh", State::Fresh, report(plain(), restarted(Some("succeeded")), &[(60, true); 2])),
        stale(
            "loop-breaker",
            plain(),
            "it has restarted 5 times within 10m; the next restart is at 2026-05-28T20:27:00Z",
        ),
        stale("max-concurrent", plain(), "at most 5 rollouts may be under way"),
        stale("staged", plain(), "Secret db is staged, and deployment/api did not come up on it"),
        stale("after", opted_in("lull.dev/after", "sts/db"), "statefulset/db goes first"),
        stale(
            "window",
            opted_in("lull.dev/window", "22:00-06:00"),
            "its window (22:00-06:00) opens at 2026-05-28T22:00:00Z",
        ),
        stale(
            "notify",
            opted_in("lull.dev/mode", "notify"),
            "lull.dev/mode is notify, so lull does not restart it",
        ),
        stale(
            "approval",
            opted_in("lull.dev/mode", "approve"),
            "to restart it, run: lull approve deployment/web -n shop --change 0123456789abcdef",
        ),
        ("restarting", State::Restarting, report(plain(), restarted(None), &rolling)),
        ("stuck", State::Stuck, report(plain(), restarted(Some("stuck")), &rolling)),
        ("ignored", State::Ignored, report(json!({ "reloader.stakater.com/atuo": "true" }), json!({}), &OLD)),
    ]
}

#[test]
fn status_has_a_row_for_each_state() {
    let mut page = Page::default();
    for columns in [Columns { namespace: false, wide: false }, Columns { namespace: true, wide: true }] {
        let rows = states().into_iter().map(|(.., report)| columns.row(&report, NOW));
        page.table(0, &[columns.header()].into_iter().chain(rows).collect::<Vec<_>>());
        page.line("");
    }
    insta::assert_snapshot!("status", page.text);
}

#[test]
fn explain_says_what_happens_next_in_each_state() {
    let mut page = Page::default();
    for (name, state, report) in states() {
        assert_eq!(report.state, state, "{name}");
        page.line(&format!("=== {name}"));
        explain::render(&mut page, &report, NOW);
    }
    insta::assert_snapshot!("explain", page.text);
}

#[test]
fn wait_has_a_line_for_each_state() {
    let watched = states().into_iter().filter(|(_, state, _)| *state != State::Ignored);
    let lines: Vec<_> = watched.map(|(.., report)| wait::line(&report, false)).collect();
    insta::assert_snapshot!("wait", lines.join("\n"));
}

#[test]
fn the_document_for_programs_keeps_its_fields() {
    let mut page = Page::default();
    let report = report(opted_in("lull.dev/mode", "approve"), held("approval", "run: lull approve"), &OLD);
    page.document(Format::Yaml, &report).unwrap();
    insta::assert_snapshot!("document", page.text);
}

#[test]
fn doctor_has_a_row_for_each_finding() {
    let findings = Grade::VARIANTS.iter().map(|&grade| Finding {
        check: "ledger",
        grade,
        detail: "what, and the fix".into(),
    });
    let mut page = Page::default();
    doctor::render(&mut page, &findings.collect::<Vec<_>>());
    insta::assert_snapshot!("doctor", page.text);
}

#[test]
fn the_pods_overrule_a_ledger_that_lags_behind_them() {
    let plain = || opted_in("team", "shop");
    let replaced = report(plain(), held("window", "closed"), &[(1, true); 2]);
    assert_eq!((replaced.state, replaced.hold, replaced.since), (State::Fresh, None, None));
    let undecided = report(plain(), json!({ "uid": "u" }), &[(9000, true), (1, true)]);
    assert_eq!((undecided.state, undecided.counts.unwrap().stale), (State::Stale, 1));
}
