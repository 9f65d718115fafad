//! `lull wait`: tells a pipeline whether new config came up.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::explain;
use super::fleet_report::{Depth, FleetReport};
use super::instance::{Instance, Liveness};
use super::page::{self, Page, Warnings};
use super::report::{Report, State};
use super::selection::{Selection, Targets};
use super::session::{Error, Exit, Session};
use crate::model::{Time, WorkloadId, list, span};
use crate::policy::duration;

const POLL: Duration = Duration::from_secs(1);
/// The API server tells its time in whole seconds, and an edit takes a moment to reach lull.
const MARGIN: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 fresh and ready, 1 error, 2 bad usage, 3 timed out, 4 a restart is stuck"
)]
pub struct Options {
    #[command(flatten)]
    targets: Targets,
    /// When to give up; 0 is never
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = duration::parse)]
    timeout: Duration,
}

/// What has been said so far.
#[derive(Default)]
struct Progress {
    lines: BTreeMap<(WorkloadId, Option<String>), String>,
    warnings: Warnings,
    /// Completes "timed out waiting for ...".
    missing: String,
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let selection = options.targets.select(session)?;
    let mut progress = Progress { missing: "the API server".into(), ..Progress::default() };
    let limit = if options.timeout.is_zero() { Duration::MAX } else { options.timeout };
    timeout(limit, poll(session, &selection, &mut progress)).await.unwrap_or_else(|_| {
        page::tell("error", &format!("timed out after {} waiting for {}", span(limit), progress.missing));
        Ok(Exit::TimedOut)
    })
}

async fn poll(session: &Session, selection: &Selection, progress: &mut Progress) -> Result<Exit, Error> {
    let (mut fleet, locations) = FleetReport::first(session, selection, Depth::Needed).await?;
    let start = fleet.now + MARGIN;
    loop {
        if let Some(exit) = progress.take_in(&fleet, selection, start)? {
            return Ok(exit);
        }
        fleet = loop {
            sleep(POLL).await;
            match FleetReport::take(&session.api, &locations, selection, Depth::Needed).await {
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
            return Err(Error::Refused(selection.nothing_found()));
        }
        let involved = || {
            instances.iter().filter(|it| reports.iter().any(|report| report.instance == Some(it.to_string())))
        };
        if let Some(hidden) = involved().find(|instance| instance.liveness == Liveness::Hidden) {
            return Err(Error::Refused(format!(
                "you may not get the Lease {hidden}, which tells whether lull has seen your change; ask for that right"
            )));
        }
        // Some workloads could not be read. Exit code 0 would claim that those are fresh too.
        let gaps = fleet.gaps.iter().filter(|_| matches!(selection, Selection::Listed { .. })).cloned();
        if let Some(blind) = involved().filter_map(Instance::unknown_scope).chain(gaps).next() {
            return Err(Error::Refused(format!("cannot vouch for every workload: {blind}")));
        }
        self.warnings.set(fleet.warnings());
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
        if let Some(stuck) = reports.iter().find(|report| report.state == State::Stuck) {
            let changes: Vec<_> = stuck.changes.iter().map(|change| &change.summary).collect();
            let text = format!("{} did not come up on {}; look at its new pods", stuck.id(), list(&changes));
            page::tell("error", &text);
            return Ok(Some(Exit::Stuck));
        }
        let open: Vec<_> = reports.iter().filter(|report| !is_done(report)).map(Report::id).collect();
        self.missing = list(&open);
        Ok(open.is_empty().then_some(Exit::Success))
    }
}

fn is_done(report: &Report) -> bool {
    report.state == State::Fresh && report.ready
}

pub fn line(report: &Report, with_namespace: bool) -> String {
    let name = if with_namespace { report.id().to_string() } else { report.id().short() };
    match &report.hold {
        _ if is_done(report) => format!("{name} is fresh and ready"),
        Some(hold) => format!("{name} is {}; {}: {}", explain::summary(report), hold.name, hold.detail),
        None => format!("{name} is {}; waiting for its pods", explain::summary(report)),
    }
}
