//! Snapshots of what the commands print in each state, from a ledger, a workload and its pods.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strum::VariantArray;

use super::findings::{self, Finding, Grade};
use super::instance::{Instance, Liveness};
use super::namespaces::Namespaces;
use super::page::{Format, Page};
use super::report::{Report, State};
use super::status::Columns;
use super::subject::Subject;
use super::{doctor, explain, patience, restart, wait};
use crate::cluster::decode::Decoder;
use crate::cluster::lease::Behind;
use crate::cluster::location::StateLocation;
use crate::model::{
    Annotations, Fault, Key, Ledger, NodeTime, Pod, Settings, SourceKind, Symptom, Time, WorkloadKind,
};
use crate::policy::overrides::NamespacePolicy;

const NOW: Time = Time::from_seconds(1_780_000_000);

fn ago(seconds: i64) -> Time {
    Time(NOW.0 - seconds * 1000)
}

pub(super) fn instance(ledger: Ledger) -> Instance {
    Instance {
        location: StateLocation { namespace: "lull".into(), instance: "lull".into() },
        settings: Arc::default(),
        ledger,
        skipped: None,
        bytes: 0,
        liveness: Liveness::Current,
        watched: Some(NOW),
        behind: Default::default(),
        selected: None,
        published: None,
    }
}

fn frozen(value: &str) -> Annotations {
    [("lull.dev/freeze", value)].into_iter().collect()
}

fn report(annotations: Value, record: Value, pods: &[(i64, bool)]) -> Report {
    report_with(annotations, record, pods, None, Annotations::default())
}

/// Deployment `web` reads Secret `db`, whose password changed 200 seconds ago. Each pod is an age and its readiness.
/// Unready pods have the `symptom`, and `lease` is the annotations of lull's Lease.
fn report_with(
    annotations: Value,
    record: Value,
    pods: &[(i64, bool)],
    symptom: Option<Symptom>,
    lease: Annotations,
) -> Report {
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
    ledger.instance = lease;
    let instance = instance(ledger);
    let pod = |(index, &(age, ready)): (usize, &(i64, bool))| Pod {
        name: format!("web-{index}").into(),
        created: ago(age),
        last_start: Some(NodeTime(ago(age))),
        ready_since: ready.then(|| NodeTime(ago(age))),
        current: age == pods[pods.len() - 1].0,
        fault: symptom.filter(|_| !ready).map(|symptom| Fault { symptom, container: Some("app".into()) }),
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
    let crashing = Some(Symptom::CrashLoopBackOff);
    let mut undone = restarted(Some("reverted"));
    undone["restart"]["failed"] = true.into();
    undone["trouble"] =
        json!({ "since": ago(50), "pod": "web-2", "container": "app", "reason": "CrashLoopBackOff" });
    undone["pending"] = held("undone", "its restart failed and was undone")["pending"].take();
    let mut requested = held("freeze", "this lull instance is frozen until 2026-06-01T08:00:00Z");
    requested["request"] = json!({ "token": ago(30), "at": ago(30) });
    let mut careful = opted_in("lull.dev/soak", "90s");
    careful["lull.dev/canary"] = "true".into();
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
        (
            "crashing",
            State::Stuck,
            report_with(plain(), restarted(None), &rolling, crashing, Annotations::default()),
        ),
        ("undone", State::Stuck, report(plain(), undone, &OLD)),
        ("freeze", State::Stale, report_with(careful, requested, &OLD, None, frozen("2026-06-01T08:00:00Z"))),
        ("ignored", State::Ignored, report(json!({ "reloader.stakater.com/atuo": "true" }), json!({}), &OLD)),
    ]
}

fn reports() -> Vec<Report> {
    states().into_iter().map(|(.., report)| report).collect()
}

fn in_state(wanted: &str) -> Report {
    states().into_iter().find(|(name, ..)| *name == wanted).unwrap().2
}

#[test]
fn status_has_a_row_for_each_state() {
    let mut page = Page::default();
    for columns in [Columns { namespace: false, wide: false }, Columns { namespace: true, wide: true }] {
        let rows = states().into_iter().map(|(.., report)| columns.row(&report, NOW));
        page.table(0, &[columns.header()].into_iter().chain(rows).collect::<Vec<_>>());
        columns.footnotes(&mut page, &reports().iter().collect::<Vec<_>>());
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
    let mut lines: Vec<_> = watched.map(|(.., report)| wait::line(&report, false)).collect();
    lines.extend(reports().iter().filter(|report| report.state == State::Stuck).map(wait::failure));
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

#[test]
fn wait_outlasts_the_deadline_of_a_restart_under_way_and_of_nothing_else() {
    let left = |state| patience::time_to_verdict(&[in_state(state)], NOW);
    // It began a minute ago, and has ten.
    assert_eq!(left("restarting"), Some(Duration::from_secs(9 * 60) + patience::VERDICT));
    assert_eq!([left("fresh"), left("window"), left("crashing")], [None; 3]);
}

#[test]
fn a_program_gets_the_failure_the_request_and_the_freeze() {
    let failure =
        json!({ "since": NOW.to_string(), "pod": "web-2", "container": "app", "reason": "CrashLoopBackOff" });
    assert_eq!(json!(in_state("crashing"))["failure"], failure);
    let held = json!(in_state("freeze"));
    assert_eq!(held["request"], json!({ "at": ago(30).to_string(), "begun": false }));
    assert_eq!(
        held["plan"]["freezes"],
        json!([{ "of": "instance lull/lull", "until": "2026-06-01T08:00:00Z" }])
    );
}

#[test]
fn doctor_names_failures_mistakes_and_freezes() {
    let labelled = Annotations::default().with_labels(["lull.dev/mode"].into_iter());
    let mut instance = instance(Ledger { instance: frozen("soon"), ..Ledger::default() });
    instance.behind =
        Behind::on(&json!({ "metadata": { "annotations": { "lull.dev/behind": "namespaces" } } }));
    let read = [("over", frozen("2020-01-01T00:00:00Z")), ("pay", frozen("true")), ("shop", labelled)]
        .map(|(name, it)| (name.into(), NamespacePolicy::parse(name, &it, &instance.settings.keys)));
    let misspelt =
        Report { name: "api".into(), ..report(opted_in("lull.dev/mod", "approve"), json!({}), &OLD) };
    let mut found = findings::of_workloads(&[misspelt, in_state("crashing")]);
    found.extend(findings::of_namespaces(
        &instance,
        &Namespaces { read: read.into(), incomplete: true },
        NOW,
    ));
    let mut page = Page::default();
    doctor::render(&mut page, &found);
    insta::assert_snapshot!("findings", page.text);
}

#[test]
fn doctor_advises_removing_reloader_only_if_a_lull_would_take_over() {
    let with = |settings| Instance { settings: Arc::new(settings), ..instance(Ledger::default()) };
    let acting = || with(Settings::default());
    let trial = || with(Settings { dry_run: true, ..Settings::default() });
    let stopped = || Instance { liveness: Liveness::Stopped, ..acting() };
    let relay = with(Settings { webhook_only: true, ..Settings::default() });
    let said = |running: &[String], instances: &[Instance]| {
        let Finding { grade, detail, .. } = findings::of_reloader(running, true, instances);
        format!("{grade}: {detail}")
    };
    let reloader = ["ops/reloader".into()];
    assert!(said(&reloader, &[acting()]).ends_with("scale it to zero"));
    assert!(said(&reloader, &[acting(), trial()]).ends_with("once lull/lull is no longer a dry run"));
    for idle in [vec![trial()], vec![trial(), stopped()], vec![stopped()], vec![relay], vec![]] {
        let advice = said(&reloader, &idle);
        assert!(
            advice.starts_with("ok") && advice.contains("keep it") && !advice.contains("zero"),
            "{advice}"
        );
    }
    assert!(said(&[], &[trial()]).starts_with("warning: no Reloader is running and lull/lull is a dry run"));
}

#[test]
fn restart_refuses_with_the_cause_and_the_fix() {
    let (report, running) = (in_state("freeze"), instance(Ledger::default()));
    let stopped = Instance { liveness: Liveness::Stopped, ..instance(Ledger::default()) };
    let settings = Arc::new(Settings { dry_run: true, ..Settings::default() });
    let dry = Instance { settings, ..instance(Ledger::default()) };
    let freezes = &report.plan.as_ref().unwrap().freezes[..];
    let lines = [(&running, freezes), (&stopped, &[]), (&dry, &[])].map(|(instance, freezes)| {
        restart::refuse_early(&report, instance, freezes).unwrap_err().to_string()
    });
    insta::assert_snapshot!("refusals", lines.join("\n"));
    assert!(restart::refuse_early(&report, &running, &[]).is_ok());
}
