//! `lull wait`: tells a pipeline whether new config came up.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::explain;
use super::fleet_report::{Depth, FleetReport};
use super::freezable::MARGIN;
use super::instance::{Instance, Liveness};
use super::page::{self, Page, Warnings};
use super::patience::{POLL, Patience};
use super::report::{Report, State};
use super::selection::{Selection, Targets};
use super::session::{Error, Exit, Session};
use super::source::{self, Narrowing, Wanted};
use super::viewpoint::Viewpoint;
use crate::model::{Symptom, Time, WorkloadId, list};
use crate::policy::duration;

/// How long a tenant waits for the first ConfigStatus in a namespace, which the deploy may only just have opted in.
const FIRST_STATUS: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(
    after_help = "With secret/NAME or configmap/NAME, it waits until no pod may hold an older value.\n\n\
                  Exit codes: 0 fresh and ready, 1 error, 2 bad usage, 3 timed out, 4 a restart is stuck"
)]
pub struct Options {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    narrowing: Narrowing,
    /// When to give up; 0 is never [default: 10m, but not before the deadline of a restart under way]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

/// What has been said so far.
#[derive(Default)]
struct Progress {
    lines: BTreeMap<(WorkloadId, Option<String>), String>,
    warnings: Warnings,
    /// Completes "timed out waiting for ...".
    missing: String,
    /// When all the workloads were first seen to be done, if they have been ever since.
    done_at: Option<Time>,
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let Options { targets, narrowing, timeout } = options;
    let patience = Patience::new(timeout);
    if let Some(wanted) = Wanted::new(session, &targets.workloads, &targets.filter, narrowing)? {
        return source::wait(session, &wanted, patience).await;
    }
    let selection = targets.select(session).await?;
    let mut progress = Progress { missing: "the API server".into(), ..Progress::default() };
    patience.run(poll(session, &selection, &mut progress, &patience)).await.unwrap_or_else(|| {
        patience.give_up(&progress.missing);
        Ok(Exit::TimedOut)
    })
}

async fn poll(
    session: &Session,
    selection: &Selection,
    progress: &mut Progress,
    patience: &Patience,
) -> Result<Exit, Error> {
    let (mut fleet, mut viewpoint) =
        Viewpoint::first(session, selection, Depth::Needed, FIRST_STATUS).await?;
    let start = fleet.now + MARGIN;
    loop {
        patience.outlast(&fleet.reports, fleet.now);
        if let Some(exit) = progress.take_in(&fleet, selection, start)? {
            return Ok(exit);
        }
        fleet = loop {
            sleep(POLL).await;
            match viewpoint.take(session, selection, Depth::Needed).await {
                Err(error) if error.may_pass() => progress.warnings.set(vec![error.to_string()]),
                other => break other?,
            }
        };
    }
}

impl Progress {
    fn take_in(
        &mut self,
        fleet: &FleetReport,
        selection: &Selection,
        start: Time,
    ) -> Result<Option<Exit>, Error> {
        let FleetReport { reports, instances, .. } = fleet;
        if let Some((report, why)) = reports.iter().find_map(|it| Some((it, it.ignored.as_ref()?))) {
            return Err(Error::Refused(format!("lull does not watch {}: {why}", report.id())));
        }
        if reports.is_empty() {
            // The cause may be a list that RBAC has refused.
            self.warnings.set(fleet.gaps.clone());
            return Err(Error::Refused(selection.nothing_found()));
        }
        let involved = || {
            instances.iter().filter(|it| reports.iter().any(|report| report.instance == Some(it.to_string())))
        };
        if let Some(hidden) = involved().find(|instance| instance.liveness == Liveness::Hidden) {
            return Err(Error::Refused(format!(
                "{}, which tells whether lull has seen your change; ask for that right",
                hidden.hidden_lease()
            )));
        }
        // Some workloads could not be read. Exit code 0 would claim that those are fresh too.
        let gaps = fleet.gaps.iter().filter(|_| matches!(selection, Selection::Listed { .. })).cloned();
        if let Some(blind) = involved().filter_map(Instance::unknown_scope).chain(gaps).next() {
            return Err(Error::Refused(format!("cannot vouch for every workload: {blind}")));
        }
        self.warnings.set(fleet.warnings());
        // Pods can come up before their restart is in the ledger, and only that shows that they have yet to soak.
        let may_be_soaking =
            reports.iter().all(Report::is_done) && reports.iter().any(|report| report.may_soak);
        self.done_at = may_be_soaking.then(|| self.done_at.unwrap_or(fleet.now + MARGIN));
        let start = self.done_at.unwrap_or(start);
        // While the watermark is before the start, the ledger may lack the change that the caller has just made.
        if let Some(lagging) = involved().find(|instance| instance.watched.is_none_or(|at| at < start)) {
            self.missing = format!("lull ({lagging}) to catch up; to learn why, run: lull doctor");
            return Ok(None);
        }
        let mut page = Page::default();
        for report in reports {
            let line = line(report, selection.namespace().is_none());
            if self.lines.insert((report.id(), report.instance.clone()), line.clone()).as_ref() != Some(&line)
            {
                page.line(&line);
            }
        }
        // The exit code is the answer, so it makes no difference whether anyone reads.
        page.flush()?;
        let stuck: Vec<_> = reports.iter().filter(|report| report.state == State::Stuck).collect();
        if !stuck.is_empty() {
            stuck.iter().for_each(|report| page::tell("error", &failure(report)));
            return Ok(Some(Exit::Stuck));
        }
        let open: Vec<_> = reports.iter().filter(|report| !report.is_done()).map(Report::id).collect();
        self.missing = list(&open);
        if !open.is_empty() {
            return Ok(None);
        }
        reports
            .iter()
            .flat_map(|it| [it.doubt(), it.lack_of_proof()])
            .flatten()
            .for_each(|doubt| page::tell("warning", &doubt));
        Ok(Some(Exit::Success))
    }
}

pub fn line(report: &Report, with_namespace: bool) -> String {
    let name = if with_namespace { report.id().to_string() } else { report.id().short() };
    match &report.hold {
        _ if report.is_done() => format!("{name} is {} and ready", report.state),
        Some(hold) => format!("{name} is {}; {}: {}", explain::summary(report), hold.name, hold.detail),
        None => format!("{name} is {}; waiting for its pods", explain::summary(report)),
    }
}

/// Why a stuck workload ends the wait.
pub fn failure(report: &Report) -> String {
    let changes: Vec<_> = report.changes.iter().map(|change| &change.summary).collect();
    let after =
        if changes.is_empty() { "after its restart".into() } else { format!("on {}", list(&changes)) };
    let why = report.failure.as_ref().map_or("look at its new pods".into(), ToString::to_string);
    let is_refusal = report.failure.as_ref().is_some_and(|it| it.0.is(Symptom::ReloadRefused));
    format!(
        "{} {} {after}: {why}",
        report.id(),
        if is_refusal { "could not reload" } else { "did not come up" }
    )
}
