//! `lull approve`: puts the token of the config that lull announced on the workload, with the user's own rights.

use serde_json::json;

use super::explain;
use super::fleet_report::{Depth, FleetReport};
use super::page::{self, Page, Warnings};
use super::report::Report;
use super::selection::{Selection, Targets};
use super::session::{Error, Exit, Session, annotate};
use crate::cluster::api::Api;
use crate::cluster::resources::Path;
use crate::model::{list, quote};
use crate::policy::annotation::APPROVED;

/// Not the controller's, whose next apply would take the annotation for its own.
const FIELD_MANAGER: &str = "lull-approve";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    targets: Targets,
    /// Approve only if the config is still the one that an alert announced under this ID
    #[arg(long, value_name = "ID")]
    change: Option<String>,
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let selection = options.targets.select(session).await?;
    let (mut fleet, _) = FleetReport::first(session, &selection, Depth::Needed).await?;
    Warnings::default().set(fleet.warnings());
    if matches!(selection, Selection::Listed { .. }) {
        fleet.reports.retain(|report| report.approval.is_some());
    }
    if fleet.reports.is_empty() {
        page::tell("note", "nothing waits for an approval");
    }
    let (mut page, mut exit) = (Page::default(), Exit::Success);
    for report in &fleet.reports {
        match approve(&session.api, report, options.change.as_deref()).await {
            Ok(line) => page.line(&line),
            Err(error) => {
                page::tell("error", &error.to_string());
                exit = Exit::Failure;
            }
        }
        page.flush()?;
    }
    Ok(exit)
}

async fn approve(api: &Api, report: &Report, expected: Option<&str>) -> Result<String, Error> {
    let (id, name) = (report.id(), report.id().short());
    let Some(approval) = &report.approval else {
        let hold =
            report.hold.as_ref().map(|hold| format!(", waiting for {}", hold.name)).unwrap_or_default();
        let state = explain::summary(report);
        return Err(Error::Refused(format!("{name} waits for no approval: it is {state}{hold}")));
    };
    if let Some(expected) = expected.filter(|expected| *expected != approval.change) {
        return Err(Error::Refused(format!(
            "{} is not the change that {name} waits on, so nothing was approved; to see that one, run: lull explain {name} -n {}",
            quote(expected),
            id.namespace
        )));
    }
    let changes = list(&report.changes.iter().map(|change| &change.summary).collect::<Vec<_>>());
    if approval.given {
        return Ok(format!("{name} is already approved for {changes}"));
    }
    let metadata = json!({ "annotations": { APPROVED: approval.change } });
    let written = annotate(api, &Path::workload(&id), FIELD_MANAGER, metadata).await;
    written.map_err(Error::during(format!("approve {name}")))?;
    Ok(format!("{name} approved for {changes}"))
}
