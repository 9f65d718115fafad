//! `lull explain` and `lull status` on a source.

use std::collections::BTreeSet;

use super::super::page::{self, Cell, Format, Layout, Page, REFRESH, Warnings};
use super::super::report::State;
use super::super::session::{Error, Exit, Session};
use super::survey::{Findings, Survey};
use super::view::{Group, ReaderState, SourceView};
use super::wanted::Wanted;
use crate::cluster::decode::reader::Access;
use crate::model::Time;

pub async fn explain(session: &Session, wanted: &Wanted, format: Option<Format>) -> Result<Exit, Error> {
    let Findings { views, warnings, now, .. } = Survey::new(session, wanted).take(None).await?;
    Warnings::default().set(warnings);
    let mut page = Page::for_stdout();
    for (index, view) in views.iter().enumerate() {
        match format {
            Some(format) => page.document(format, view)?,
            None if index == 0 => render(&mut page, view, now),
            None => {
                page.line("");
                render(&mut page, view, now);
            }
        }
    }
    page.flush()?;
    Ok(Exit::Success)
}

fn render(page: &mut Page, view: &SourceView, now: Time) {
    let last_write = match (&view.last_write, view.exists) {
        (Some(write), _) => {
            format!("{} ({} ago), by {}", write.at.0, page::age(now.since(write.at.0)), write.writer)
        }
        (None, Some(true)) => "not known, since it has no managedFields".into(),
        (None, Some(false)) => "none, since it does not exist".into(),
        (None, None) => "not known, since you may not get it".into(),
    };
    let history = view
        .instance
        .as_ref()
        .map_or("none; lull keeps one only of sources that it follows".into(), |it| format!("kept by {it}"));
    let fields = [
        Some(("Source:", Cell::plain(&view.id))),
        view.key.as_ref().map(|key| ("Key:", Cell::plain(key))),
        Some(("State:", Cell::new(format!("{} ({})", view.state, view.counts), view.state.tone()))),
        Some(("Last write:", Cell::plain(last_write))),
        Some(("History:", Cell::plain(history))),
    ];
    let rows: Vec<_> =
        fields.into_iter().flatten().map(|(label, cell)| vec![Cell::plain(label), cell]).collect();
    page.table(0, &rows);
    for group in &view.owners {
        page.line("");
        page.line(&group.to_string());
        let mut fields =
            vec![("On a change:", format!("{}: {}", group.on_change.action, group.on_change.detail))];
        fields.extend(group.stuck.iter().map(|why| ("Stuck:", why.clone())));
        fields.extend(
            group.hold.iter().map(|hold| ("Waiting for:", format!("{}: {}", hold.name, hold.detail))),
        );
        let commands: BTreeSet<_> = group.pods.iter().filter_map(|pod| pod.replace.clone()).collect();
        fields.extend(commands.into_iter().map(|command| ("To replace:", command)));
        let rows: Vec<_> =
            fields.iter().map(|(label, text)| vec![Cell::plain(label), Cell::plain(text)]).collect();
        page.table(2, &rows);
        let row = |pod: &ReaderState| {
            vec![
                Cell::plain(&pod.name),
                Cell::new(standing(pod), pod.state.tone()),
                Cell::plain(pod.reads.iter().map(access).collect::<Vec<_>>().join("; ")),
                Cell::plain(page::age(now.since(pod.created.0))),
                Cell::plain(&pod.why),
            ]
        };
        page.table(4, &group.pods.iter().map(row).collect::<Vec<_>>());
    }
}

/// `stale, terminating`.
pub(super) fn standing(pod: &ReaderState) -> String {
    format!("{}{}", pod.state, if pod.terminating { ", terminating" } else { "" })
}

fn access(Access { way, keys }: &Access) -> String {
    let keys = keys.as_ref().map(|keys| keys.iter().map(|key| &**key).collect::<Vec<_>>().join(", "));
    format!("{way}: {}", keys.as_deref().unwrap_or("every key"))
}

pub async fn status(session: &Session, wanted: &Wanted, layout: Layout) -> Result<Exit, Error> {
    let Layout { format, watch, .. } = layout;
    let mut survey = Survey::new(session, wanted);
    let mut findings = survey.take(None).await?;
    let (mut page, mut warnings) = (Page::for_stdout(), Warnings::default());
    let (mut header, mut shown) = (layout.headers.then(|| header(wanted, layout)), Vec::new());
    loop {
        let Findings { views, .. } = &findings;
        warnings.set(findings.warnings.clone());
        let before = std::mem::replace(&mut shown, views.clone());
        let news = views.iter().filter(|view| !before.contains(view));
        match format {
            Some(format) if watch => news.into_iter().try_for_each(|view| page.document(format, view))?,
            Some(format) => {
                page.document(format, &serde_json::json!({ "items": views, "warnings": findings.warnings }))?
            }
            None => {
                let mut rows = Vec::new();
                for view in news {
                    let old = before.iter().find(|old| old.id == view.id).map_or(&[][..], |old| &old.owners);
                    if view.owners.is_empty() {
                        page::tell("note", &format!("no pod reads {}", view.id));
                    }
                    let changed = view.owners.iter().filter(|group| !old.contains(group));
                    rows.extend(changed.map(|group| row(wanted, layout, view, group)));
                }
                if !rows.is_empty() {
                    page.more_rows(0, &header.take().into_iter().chain(rows).collect::<Vec<_>>());
                }
            }
        }
        if !page.flush()? || !watch {
            return Ok(Exit::Success);
        }
        tokio::time::sleep(REFRESH).await;
        match survey.take(None).await {
            Err(error) if error.may_pass() => findings.warnings = vec![error.to_string()],
            other => findings = other?,
        }
    }
}

fn pick(wanted: &Wanted, layout: Layout, namespace: Cell, usual: [Cell; 7], detail: Cell) -> Vec<Cell> {
    let namespace = wanted.namespace.is_none().then_some(namespace);
    namespace.into_iter().chain(usual).chain(layout.wide.then_some(detail)).collect()
}

fn header(wanted: &Wanted, layout: Layout) -> Vec<Cell> {
    let usual = ["OWNER", "SOURCE", "STATE", "PODS", "STALE", "UNKNOWN", "ON-CHANGE"].map(Cell::plain);
    pick(wanted, layout, Cell::plain("NAMESPACE"), usual, Cell::plain("DETAIL"))
}

fn row(wanted: &Wanted, layout: Layout, view: &SourceView, group: &Group) -> Vec<Cell> {
    let state = if group.stuck.is_some() && group.counts.left() > 0 { State::Stuck } else { group.state };
    let usual = [
        Cell::plain(group),
        Cell::plain(view.id.short()),
        Cell::new(state, state.tone()),
        Cell::plain(group.counts.total),
        Cell::plain(group.counts.stale),
        Cell::plain(group.counts.unknown),
        Cell::plain(group.on_change.action),
    ];
    pick(wanted, layout, Cell::plain(&view.id.namespace), usual, Cell::plain(&group.on_change.detail))
}
