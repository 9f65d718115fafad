//! What `lull doctor` makes of the workloads and Namespaces that it has read. No I/O.

use serde::Serialize;
use strum::{Display, VariantArray};

use super::instance::{Instance, Liveness};
use super::namespaces::Namespaces;
use super::report::{Report, State};
use crate::model::{Time, count, list};

/// The most rows for one kind of finding.
const ROWS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Grade {
    Ok,
    /// The user may not look.
    Unknown,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub grade: Grade,
    pub detail: String,
}

fn finding(check: &'static str, grade: Grade, detail: impl Into<String>) -> Finding {
    Finding { check, grade, detail: detail.into() }
}

pub fn warnings(check: &'static str, details: impl Iterator<Item = String>) -> impl Iterator<Item = Finding> {
    let mut details: Vec<_> = details.collect();
    if details.len() > ROWS {
        let more = details.split_off(ROWS).len();
        details.push(format!("and {more} more like these; name a namespace with -n"));
    }
    details.into_iter().map(move |detail| finding(check, Grade::Warning, detail))
}

pub fn of_workloads(reports: &[Report]) -> Vec<Finding> {
    let fresh = reports.iter().filter(|report| report.state == State::Fresh).count();
    let mut findings =
        vec![finding("workloads", Grade::Ok, format!("{} watched, {fresh} fresh", reports.len()))];
    let failing = reports.iter().filter_map(|report| {
        let state = if report.state == State::Stuck { "is stuck" } else { "has not recovered" };
        Some(format!("{} {state}: {}; see lull explain", report.id(), report.failure.as_ref()?))
    });
    findings.extend(warnings("workloads", failing));
    let unknown: usize = reports.iter().filter_map(|report| report.counts).map(|counts| counts.unknown).sum();
    if unknown > 0 {
        let doubts: Vec<_> = reports.iter().filter_map(Report::doubt).collect();
        let (pods, workloads) = (count(unknown, "pod"), count(doubts.len(), "workload"));
        let total = format!("{pods} in {workloads} may have missed a change from before lull was watching");
        findings.push(finding("unknown pods", Grade::Warning, total));
        findings.extend(warnings("unknown pods", doubts.into_iter()));
    }
    findings.extend(warnings("unverified pods", reports.iter().filter_map(Report::lack_of_proof)));
    findings.extend(of_mistakes(reports));
    let shared: Vec<_> =
        reports.windows(2).filter(|pair| pair[0].id() == pair[1].id()).map(|pair| pair[0].id()).collect();
    if !shared.is_empty() {
        let detail = format!("watched by several instances: {}; see lull explain", list(&shared));
        findings.push(finding("workloads", Grade::Warning, detail));
    }
    findings
}

/// A mistake counts on a workload that lull leaves alone too, since it may be why.
pub fn of_mistakes(reports: &[Report]) -> impl Iterator<Item = Finding> {
    let problems = reports.iter().flat_map(|report| {
        report.problems.iter().map(|problem| format!("{} has a bad annotation: {problem}", report.id()))
    });
    warnings("workloads", problems)
}

/// Reloader has to stay wherever no lull would take over. `complete` says that all namespaces were searched for it.
pub fn of_reloader(running: &[String], complete: bool, instances: &[Instance]) -> Finding {
    let live = || instances.iter().filter(|instance| instance.liveness != Liveness::Stopped);
    let trials: Vec<_> = live().filter(|instance| instance.settings.dry_run).collect();
    let acts = live().any(|instance| !instance.settings.dry_run && !instance.settings.webhook_only);
    let (reloader, trial) = (format!("Reloader is running ({})", list(running)), list(&trials));
    let twice = "so what both watch restarts twice; scale it to zero";
    let (grade, detail) = match (running.is_empty(), acts, trials.is_empty()) {
        (true, ..) if !complete => (Grade::Unknown, "you may not list Deployments in all namespaces".into()),
        (true, false, false) => {
            let fix = "upgrade lull's chart with dryRun=false";
            (
                Grade::Warning,
                format!("no Reloader is running and {trial} is a dry run, so nothing restarts; {fix}"),
            )
        }
        (true, ..) => (Grade::Ok, "no Reloader is running".into()),
        (false, true, true) => (Grade::Warning, format!("{reloader}, {twice}")),
        (false, true, false) => {
            (Grade::Warning, format!("{reloader}, {twice} once {trial} is no longer a dry run"))
        }
        (false, false, false) => {
            (Grade::Ok, format!("{reloader}; keep it until you switch {trial} over with dryRun=false"))
        }
        (false, false, true) => {
            (Grade::Ok, format!("{reloader}; keep it, since no lull is restarting workloads"))
        }
    };
    finding("reloader", grade, detail)
}

/// What is wrong with an instance's Namespaces, and the freezes in force.
pub fn of_namespaces(instance: &Instance, namespaces: &Namespaces, now: Time) -> Vec<Finding> {
    let mut findings = Vec::new();
    if instance.behind.hides_namespaces() && instance.liveness != Liveness::Stopped {
        let detail = format!(
            "{instance} cannot list Namespaces, which may set a freeze, mode or window, so it begins no restart; see its log"
        );
        findings.push(finding("namespaces", Grade::Failed, detail));
    }
    if namespaces.incomplete {
        let detail = "you may not read every Namespace, so a freeze or a mistake on one may not show";
        findings.push(finding("namespaces", Grade::Unknown, detail));
    }
    findings.extend(warnings("namespaces", namespaces.read.iter().flat_map(|(_, it)| it.problems.clone())));
    findings.extend(warnings("freeze", instance.freeze().error().cloned().into_iter()));
    let frozen: Vec<_> = instance.frozen(now).into_iter().chain(namespaces.frozen(now)).collect();
    if frozen.is_empty() && !namespaces.incomplete && instance.liveness != Liveness::Hidden {
        findings.push(finding("freeze", Grade::Ok, format!("no freeze holds {instance}")));
    }
    findings.extend(warnings(
        "freeze",
        frozen.iter().map(|it| format!("{it}; to lift that, run: {}", it.lift())),
    ));
    findings
}
