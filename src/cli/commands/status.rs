//! `lull status`: one row for each workload.

use std::collections::BTreeSet;

use std::time::Duration;

use super::fleet_report::Depth;
use super::page::{self, Cell, Format, Layout, Page, REFRESH, Warnings};
use super::report::{Report, State};
use super::selection::{Filter, Selection};
use super::session::{Error, Exit, Session};
use super::source::{self, Narrowing, Wanted};
use super::viewpoint::Viewpoint;
use crate::model::{Time, list};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Wide,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Options {
    /// Such as deployment/web or secret/db [default: all workloads that lull watches]
    #[arg(value_name = "NAME")]
    workloads: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    narrowing: Narrowing,
    /// More columns, or a document for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
    /// Go on, and print each workload again when it changes
    #[arg(short, long)]
    watch: bool,
    /// Print only the workloads' rows
    #[arg(long)]
    no_headers: bool,
}

/// Which columns a table has.
#[derive(Clone, Copy)]
pub struct Columns {
    pub namespace: bool,
    pub wide: bool,
}

impl Columns {
    fn pick(self, namespace: Cell, usual: [Cell; 6], wide: [Cell; 3], detail: Cell) -> Vec<Cell> {
        let wide = wide.into_iter().chain([detail]).filter(|_| self.wide);
        self.namespace.then_some(namespace).into_iter().chain(usual).chain(wide).collect()
    }

    pub fn header(self) -> Vec<Cell> {
        let usual = ["NAME", "STATE", "READY", "STALE", "SINCE", "WAITING-FOR"].map(Cell::plain);
        let wide = ["STRATEGY", "INSTANCE", "CHANGED"].map(Cell::plain);
        self.pick(Cell::plain("NAMESPACE"), usual, wide, Cell::plain("DETAIL"))
    }

    pub fn row(self, report: &Report, now: Time) -> Vec<Cell> {
        let Report { counts, hold, .. } = report;
        let usual = [
            Cell::plain(report.id().short()),
            Cell::new(report.state, report.state.tone()),
            Cell::or_dash(counts.map(|counts| format!("{}/{}", counts.ready, counts.desired))),
            Cell::or_dash(counts.map(|counts| counts.stale)),
            Cell::or_dash(report.since.map(|since| page::age(now.since(since.0)))),
            Cell::or_dash(hold.as_ref().map(|hold| &hold.name)),
        ];
        let changed: Vec<_> = report.changes.iter().map(|change| &change.source).collect();
        let wide = [
            Cell::or_dash(report.plan.as_ref().map(|plan| &plan.strategy)),
            Cell::or_dash(report.instance.as_ref()),
            Cell::or_dash(Some(list(&changed))),
        ];
        let failure =
            report.failure.as_ref().filter(|_| report.state == State::Stuck).map(ToString::to_string);
        let detail = failure.as_ref().or(hold.as_ref().map(|hold| &hold.detail)).or(report.ignored.as_ref());
        self.pick(Cell::plain(&report.namespace), usual, wide, Cell::or_dash(detail))
    }

    /// A line under the table for each failure, which has no column.
    pub fn footnotes(self, page: &mut Page, reports: &[&Report]) {
        let note = |report: &&Report| {
            let name = if self.namespace { report.id().to_string() } else { report.id().short() };
            Some(format!("The restart of {name} failed: {}", report.failure.as_ref()?))
        };
        let notes: Vec<_> = reports.iter().filter_map(note).collect();
        if !notes.is_empty() {
            page.line("");
        }
        notes.iter().for_each(|note| page.line(note));
    }
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let format = match options.output {
        Some(Output::Json) => Some(Format::Json),
        Some(Output::Yaml) => Some(Format::Yaml),
        Some(Output::Wide) | None => None,
    };
    let wide = options.output == Some(Output::Wide);
    if let Some(wanted) = Wanted::new(session, &options.workloads, &options.filter, options.narrowing)? {
        let layout = Layout { format, wide, headers: !options.no_headers, watch: options.watch };
        return source::status(session, &wanted, layout).await;
    }
    let selection = Selection::new(session, &options.workloads, Some(options.filter)).await?;
    let columns = Columns { namespace: selection.namespace().is_none(), wide };
    let (mut fleet, mut viewpoint) =
        Viewpoint::first(session, &selection, Depth::Needed, Duration::ZERO).await?;
    let (mut page, mut warnings) = (Page::for_stdout(), Warnings::default());
    warnings.set(fleet.warnings());
    if fleet.reports.is_empty() && format.is_none() {
        page::tell("note", &selection.nothing_found());
    }
    let mut header = (!options.no_headers).then(|| columns.header());
    let mut shown = Vec::new();
    loop {
        // What a program gets may change while the row stays the same.
        let looks = |report: &Report| match format {
            Some(_) => format!("{report:?}"),
            None => format!("{:?}", (columns.row(report, Time::default()), &report.failure)),
        };
        let before = std::mem::replace(&mut shown, fleet.reports.iter().map(looks).collect());
        let before: BTreeSet<_> = before.into_iter().collect();
        let news = fleet.reports.iter().zip(&shown).filter(|(_, looks)| !before.contains(*looks));
        let news: Vec<_> = news.map(|(report, _)| report).collect();
        match format {
            Some(format) if options.watch => {
                news.iter().try_for_each(|report| page.document(format, report))?
            }
            Some(format) => {
                page.document(format, &serde_json::json!({ "items": news, "warnings": fleet.warnings() }))?
            }
            None if news.is_empty() => {}
            None => {
                let rows = news.iter().map(|report| columns.row(report, fleet.now));
                page.more_rows(0, &header.take().into_iter().chain(rows).collect::<Vec<_>>());
                if !options.no_headers {
                    columns.footnotes(&mut page, &news);
                }
            }
        }
        if !page.flush()? || !options.watch {
            return Ok(Exit::Success);
        }
        tokio::time::sleep(REFRESH).await;
        match viewpoint.take(session, &selection, Depth::Needed).await {
            Ok(next) => {
                warnings.set(next.warnings());
                fleet = next;
            }
            Err(error) if error.may_pass() => warnings.set(vec![error.to_string()]),
            Err(error) => return Err(error),
        }
    }
}
