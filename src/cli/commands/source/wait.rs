//! `lull wait` on a source: ends when no pod that may hold an older value is left.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::super::freezable::MARGIN;
use super::super::instance::Liveness;
use super::super::page::{self, Page, Warnings};
use super::super::patience::{POLL, Patience};
use super::super::report::State;
use super::super::session::{Error, Exit, Session};
use super::show::standing;
use super::survey::{Findings, Survey};
use super::view::{Group, ReaderState, SourceView};
use super::wanted::Wanted;
use crate::model::{Time, count};

/// Each look lists every pod in reach, and a wait for a person can be long. So the pauses grow with the wait, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// What has been said so far.
#[derive(Default)]
struct Progress {
    lines: BTreeSet<String>,
    warnings: Warnings,
    /// A line for each pod that is left.
    left: Vec<String>,
    /// Completes "timed out waiting for ...".
    missing: String,
}

pub async fn wait(session: &Session, wanted: &Wanted, patience: Patience) -> Result<Exit, Error> {
    let mut progress = Progress { missing: "the API server".into(), ..Progress::default() };
    if let Some(result) = patience.run(poll(session, wanted, &mut progress, &patience)).await {
        return result;
    }
    patience.give_up(&progress.missing);
    progress.left.iter().for_each(|line| page::tell("left", line));
    Ok(Exit::TimedOut)
}

async fn poll(
    session: &Session,
    wanted: &Wanted,
    progress: &mut Progress,
    patience: &Patience,
) -> Result<Exit, Error> {
    let (began, mut survey) = (Instant::now(), Survey::new(session, wanted));
    // The API server's clock is known only from its first answer, and no history can reach this time.
    let mut findings = survey.take(Some(Time(i64::MAX))).await?;
    let start = findings.now + MARGIN;
    loop {
        findings.fleet.iter().for_each(|fleet| patience.outlast(&fleet.reports, fleet.now));
        if let Some(exit) = progress.take_in(&findings, wanted, start)? {
            return Ok(exit);
        }
        findings = loop {
            sleep((began.elapsed() / 10).clamp(POLL, LONGEST_PAUSE)).await;
            match survey.take(Some(start)).await {
                Err(error) if error.may_pass() => progress.warnings.set(vec![error.to_string()]),
                other => break other?,
            }
        };
    }
}

impl Progress {
    fn take_in(&mut self, findings: &Findings, wanted: &Wanted, start: Time) -> Result<Option<Exit>, Error> {
        let Findings { views, fleet, warnings, .. } = findings;
        self.warnings.set(warnings.clone());
        let left = || {
            let pods = views.iter().flat_map(|view| view.pods().map(move |(group, pod)| (view, group, pod)));
            pods.filter(|(.., pod)| pod.state != State::Fresh)
        };
        self.left = left().map(|(view, group, pod)| line(wanted, view, group, pod)).collect();
        // The removal of a key leaves no time on the source, so only a history that has caught up can show it.
        let lagging = fleet.iter().flat_map(|fleet| &fleet.instances).find(|instance| {
            views.iter().any(|view| view.instance == Some(instance.to_string()))
                && matches!(instance.liveness, Liveness::Current | Liveness::Behind)
                && instance.watched.is_none_or(|at| at < start)
        });
        if let Some(lagging) = lagging {
            self.missing = format!("lull ({lagging}) to catch up; to learn why, run: lull doctor");
            return Ok(None);
        }
        if let Some(blind) = views.iter().find(|view| view.exists.is_none() && view.counts.unknown > 0) {
            return Err(Error::Refused(format!(
                "cannot vouch for {}: you may not {} it, which shows when it was written, and lull's history does not \
                 cover all its readers; ask for that right",
                blind.id,
                if wanted.namespace.is_some() { "get" } else { "list" },
            )));
        }
        let totals = views.iter().map(|view| format!("{}: {}", wanted.name(&view.id), view.counts));
        let lines: Vec<_> = totals.chain(self.left.iter().map(|line| format!("  {line}"))).collect();
        let mut page = Page::default();
        lines.iter().filter(|line| !self.lines.contains(*line)).for_each(|line| page.line(line));
        self.lines = lines.into_iter().collect();
        page.flush()?;
        let stuck = |(view, group, _): (&SourceView, &Group, _)| {
            Some(format!(
                "{}/{group} did not come up, so its old pods stay: {}",
                view.id.namespace,
                group.stuck.as_ref()?
            ))
        };
        let failures: BTreeSet<_> = left().filter_map(stuck).collect();
        if !failures.is_empty() {
            failures.iter().for_each(|failure| page::tell("error", failure));
            return Ok(Some(Exit::Stuck));
        }
        self.missing = format!("{} that may hold an older value", count(self.left.len(), "pod"));
        Ok(self.left.is_empty().then_some(Exit::Success))
    }
}

fn line(wanted: &Wanted, view: &SourceView, group: &Group, pod: &ReaderState) -> String {
    let owner = if group.kind == "Pod" { String::new() } else { format!(" of {group}") };
    let place = if wanted.namespace.is_some() { String::new() } else { format!("{}/", view.id.namespace) };
    let next = pod.replace.as_ref().map_or("it goes when its containers have ended".into(), |command| {
        format!("to replace it, run: {command}")
    });
    format!("{place}pod/{}{owner} is {}; {next}", pod.name, standing(pod))
}
