//! Keeps the manual true: the reference names what the code has and nothing else, and every link leads somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use clap::CommandFactory;
use lull::cli::Cli;
use lull::controller::holds;
use lull::model::{Reason, WorkloadId, WorkloadKind};
use lull::protocol::{Resource, StatusSnapshot, Tally, WatchId};
use lull::report::metrics::Metrics;
use strum::VariantArray;

const REFERENCE: &str = include_str!("../docs/reference.md");

/// The cells of each row in the first table under a heading.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let lines = REFERENCE.lines().skip_while(|line| line.strip_prefix("## ") != Some(heading));
    let rows =
        lines.skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.trim_matches('|').split('|').map(|cell| cell.trim().trim_matches('`')).collect())
        .collect()
}

fn column(heading: &str) -> BTreeSet<&'static str> {
    table(heading).iter().map(|row| row[0]).collect()
}

#[test]
fn the_reference_has_every_flag_with_its_default_and_its_help() {
    let mut expected = String::new();
    for flag in Cli::command().get_arguments().filter(|flag| !flag.is_hide_set()) {
        let (name, help) = (flag.get_long().unwrap(), flag.get_help().unwrap().to_string());
        let variable = format!("LULL_{}", name.to_uppercase().replace('-', "_"));
        assert_eq!(flag.get_env().and_then(|name| name.to_str()), Some(variable.as_str()));
        let given = flag.get_default_values().first().map(|value| format!("`{}`", value.display()));
        let (help, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
        let default = given.unwrap_or_else(|| described.trim_end_matches(']').into());
        expected += &format!("| `--{name}` | {default} | {help} |\n");
    }
    let whole_table = format!("|---|---|---|\n{expected}\n");
    assert!(REFERENCE.contains(&whole_table), "the table of flags should be:\n{expected}");
}

#[test]
fn the_reference_has_every_annotation() {
    let declared = concat!(
        include_str!("../src/model/reload.rs"),
        include_str!("../src/model/settings.rs"),
        include_str!("../src/model/workload.rs"),
        include_str!("../src/policy/annotation.rs")
    );
    let key = regex::Regex::new(r#""([a-z.]*(?:reloader\.stakater\.com|lull\.dev)/[a-z-]+)""#).unwrap();
    assert_eq!(
        column("Annotations"),
        key.captures_iter(declared).map(|found| found.extract::<1>().1[0]).collect()
    );
}

#[test]
fn the_reference_has_every_hold() {
    assert_eq!(column("Holds"), holds::names());
}

#[test]
fn the_reference_has_every_event_with_its_type() {
    let documented: BTreeSet<_> =
        table("Events").iter().map(|row| (row[0].to_owned(), row[1] == "Warning")).collect();
    assert_eq!(
        documented,
        Reason::VARIANTS.iter().map(|reason| (reason.to_string(), reason.is_warning())).collect()
    );
}

#[test]
fn the_reference_has_every_metric_with_its_labels() {
    let (metrics, web) = (Metrics::new(true), WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web"));
    metrics.count(&Tally::Restart(web.clone(), "template".into()));
    metrics.count_request("GET", Some(200));
    let watches = vec![(WatchId { resource: Resource::Namespaces, namespace: None }, None)];
    let text = metrics.render(&StatusSnapshot {
        stuck: vec![(web.clone(), "CrashLoopBackOff".into())],
        stale: vec![(web, Default::default(), None)],
        watches,
        ..StatusSnapshot::default()
    });

    let series = |line: &str| {
        let (name, labels) = line.split_once(['{', ' ']).unwrap();
        let labels: Vec<_> = labels.split(',').filter_map(|pair| Some(pair.split_once('=')?.0)).collect();
        (name.to_owned(), labels.join("`, `"))
    };
    let served: BTreeSet<_> = text.lines().filter(|line| !line.starts_with('#')).map(series).collect();
    assert_eq!(served, table("Metrics").iter().map(|row| (row[0].into(), row[1].into())).collect());
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let readme = fs::read_to_string(root.join("README.md")).unwrap();
    let link = regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let files = ["", "docs", "docs/tools"].iter().flat_map(|folder| fs::read_dir(root.join(folder)).unwrap());
    for page in
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"))
    {
        let name = page.strip_prefix(root).unwrap().display().to_string();
        assert!(!name.starts_with("docs") || readme.contains(&name), "the README does not list {name}");
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{name} links to {}, which does not exist", &found[1]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['`', ',', '.', ':', '\''], "")
            };
            let text = fs::read_to_string(&target).unwrap();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            assert!(
                headings.any(|heading| slug(heading) == anchor.as_str()),
                "{name}: {} has no such heading",
                &found[0]
            );
        }
    }
}
