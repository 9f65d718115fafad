//! `lull explain`: all that lull knows of a workload, and what happens next.

use std::time::Duration;

use super::fleet_report::Depth;
use super::page::{self, Cell, Format, Page, Warnings};
use super::report::{InPlacePlan, Moment, PodState, Read, Report, State};
use super::selection::{Filter, Selection};
use super::session::{Error, Exit, Session};
use super::source::{self, Narrowing, Wanted};
use super::viewpoint::Viewpoint;
use crate::controller::holds;
use crate::model::{RELOAD, ROLLOUT, Time, count, list};

/// How many pods are listed, stale ones first.
const PODS: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Such as deployment/web, secret/db or configmap/flags
    #[arg(value_name = "NAME", required = true)]
    workloads: Vec<String>,
    /// With a source: take its name in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    narrowing: Narrowing,
    /// A document for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let filter = Filter { all_namespaces: options.all_namespaces, selector: None };
    if let Some(wanted) = Wanted::new(session, &options.workloads, &filter, options.narrowing)? {
        return source::explain(session, &wanted, options.output).await;
    }
    let selection = Selection::new(session, &options.workloads, Some(filter)).await?;
    let (fleet, _) = Viewpoint::first(session, &selection, Depth::Full, Duration::ZERO).await?;
    Warnings::default().set(fleet.warnings());
    if fleet.reports.is_empty() {
        return Err(Error::Refused(selection.nothing_found()));
    }
    let mut page = Page::for_stdout();
    for (index, report) in fleet.reports.iter().enumerate() {
        match options.output {
            Some(format) => page.document(format, report)?,
            None if index == 0 => render(&mut page, report, fleet.now),
            None => {
                page.line("");
                render(&mut page, report, fleet.now);
            }
        }
    }
    page.flush()?;
    Ok(Exit::Success)
}

pub fn render(page: &mut Page, report: &Report, now: Time) {
    let ago = |at: Moment| format!("{} ({} ago)", at.0, page::age(now.since(at.0)));
    let mut rows = vec![
        vec![Cell::plain("Workload:"), Cell::plain(report.id())],
        vec![Cell::plain("State:"), Cell::new(summary(report), report.state.tone())],
    ];
    let mut field = |name: &str, texts: Vec<String>| {
        let label = |index| if index == 0 { format!("{name}:") } else { String::new() };
        rows.extend(
            texts.iter().enumerate().map(|(index, text)| vec![Cell::plain(label(index)), Cell::plain(text)]),
        );
    };
    field("Why", Vec::from_iter(report.ignored.clone()));
    let failure = report.failure.iter().map(|it| format!("{it}; failing since {}", ago(Moment(it.0.since))));
    field("Failure", failure.collect());
    field("Since", Vec::from_iter(report.since.map(ago)));
    field("Because of", report.changes.iter().map(|change| change.summary.clone()).collect());
    let request = report.request.iter().map(|request| {
        format!(
            "lull restart at {}, {}",
            ago(request.at),
            if request.begun { "under way" } else { "not begun" }
        )
    });
    field("Request", request.collect());
    field("Waiting for", report.hold.iter().map(|hold| format!("{}: {}", hold.name, hold.detail)).collect());
    field("Next", Vec::from_iter(next(report)));
    if let Some(plan) = &report.plan {
        field("Strategy", vec![format!("{}, since {}", plan.strategy, plan.why)]);
        let in_place = plan.in_place.iter().map(|InPlacePlan { how, proof, obstacle }| match obstacle {
            Some(why) => format!("{how}, but it restarts, since {why}"),
            None if *proof => format!("{how}, once the files are proven to have arrived"),
            None => format!("{how}, without proof, since lull was installed without inPlace.exec"),
        });
        field("In place", in_place.collect());
        field("Freeze", plan.freezes.iter().map(ToString::to_string).collect());
        field("Mode", plan.mode.iter().map(ToString::to_string).collect());
        field("Window", Vec::from_iter(plan.window.clone()));
        field("After", plan.after.clone());
        field("Soak", Vec::from_iter(plan.soak.clone()));
        field("Canary", Vec::from_iter(plan.canary.then(|| "in the first wave of a staged change".into())));
        let tool = plan.tool.filter(|_| plan.deployed_by.is_empty()).map(String::from);
        field("Deployed by", plan.deployed_by.iter().cloned().chain(tool).collect());
    }
    let restart = report.last_restart.iter().map(|restart| {
        let outcome = restart.outcome.map_or("under way".into(), |outcome| outcome.to_string());
        format!("{}, by {}: {outcome}", ago(restart.at), restart.strategy)
    });
    field("Last restart", restart.collect());
    field("Instance", Vec::from_iter(report.instance.clone()));
    field("Problems", report.problems.clone());
    page.table(0, &rows);

    if report.ignored.is_none() {
        page.line("");
        page.line(if report.sources.is_empty() { "Reads no ConfigMap or Secret." } else { "Reads:" });
    }
    for source in &report.sources {
        page.line(&format!("  {}", describe(source)));
        let changes = source.history.iter().map(|change| {
            let by = change.writer.as_ref().map(|writer| format!(", by {writer}")).unwrap_or_default();
            vec![Cell::plain(ago(change.at)), Cell::plain(format!("{}{by}", change.summary))]
        });
        page.table(4, &changes.collect::<Vec<_>>());
    }
    render_pods(page, report, now);
}

fn render_pods(page: &mut Page, report: &Report, now: Time) {
    if report.pods.is_empty() {
        return;
    }
    page.line("");
    page.line("Pods:");
    let mut pods: Vec<_> = report.pods.iter().collect();
    pods.sort_by_key(|pod| (!pod.stale, !pod.unknown, pod.ready));
    let rows = pods.iter().take(PODS).map(|pod| {
        let (state, why) = match pod {
            PodState { unverified: true, .. } => {
                (State::Unverified, "it was reloaded without proof of the new files")
            }
            PodState { stale: true, .. } => (State::Stale, ""),
            PodState { unknown: true, .. } => {
                (State::Unknown, "it started before a write of which lull has no history")
            }
            _ => (State::Fresh, pod.proof.as_deref().unwrap_or_default()),
        };
        vec![
            Cell::plain(&pod.name),
            Cell::new(state, state.tone()),
            Cell::plain(if pod.ready { "ready" } else { "not ready" }),
            Cell::plain(page::age(now.since(pod.created.0))),
            Cell::plain(if pod.current { why } else { "old revision" }),
        ]
    });
    page.table(2, &rows.collect::<Vec<_>>());
    if pods.len() > PODS {
        page.line(&format!("  and {} more", pods.len() - PODS));
    }
}

/// `stale (2 of 3 pods on old config, 3/3 ready)`.
pub fn summary(report: &Report) -> String {
    let Some(counts) = report.counts else { return report.state.to_string() };
    let stale = match counts.stale {
        0 => String::new(),
        stale => format!("{stale} of {} on old config, ", count(counts.total, "pod")),
    };
    let unknown = match counts.unknown {
        0 => String::new(),
        unknown => format!("{unknown} of {} unknown, ", count(counts.total, "pod")),
    };
    let unverified = match counts.unverified {
        0 => String::new(),
        unverified => format!("{unverified} of {} unverified, ", count(counts.total, "pod")),
    };
    format!("{} ({stale}{unknown}{unverified}{}/{} ready)", report.state, counts.ready, counts.desired)
}

fn describe(source: &Read) -> String {
    let keys = match source.keys.as_deref() {
        None => "every key".into(),
        Some([key]) => format!("key {key}"),
        Some(keys) => format!("keys {}", list(keys)),
    };
    let notes: String = source.notes.iter().map(|note| format!("; {note}")).collect();
    format!("{}: {keys}{}{notes}", source.source, if source.followed { "" } else { "; not followed" })
}

fn next(report: &Report) -> Option<String> {
    let text = match (report.state, report.hold.as_ref().and_then(|hold| holds::find(&hold.name))) {
        (State::Ignored, _) => return None,
        (State::Fresh, _) => "nothing, until a key that it follows changes",
        (State::Unknown, _) => {
            "nothing, until a key that it follows changes; lull restart replaces the unknown pods"
        }
        (State::Unverified, None) => {
            "nothing, until a key that it follows changes; lull restart replaces the unverified pods"
        }
        (State::Reloading, None) => RELOAD.next,
        (State::Stuck, Some(hold)) if *hold != ROLLOUT => hold.next,
        (State::Stuck, _) => "look at the new pods; lull restarts it again when the config is corrected",
        (_, None) if report.state == State::Restarting => "the restart ends when the new pods are ready",
        (_, None) => "lull is about to decide",
        (_, Some(hold)) => hold.next,
    };
    Some(text.into())
}
