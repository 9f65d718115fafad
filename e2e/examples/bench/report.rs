//! The results as rows, and as a Markdown table.

use crate::{
    load::Load,
    measure::{Results, UNREAD_EDITS},
};

/// One measure, for each contender. Less is better.
pub struct Row {
    pub name: String,
    pub unit: &'static str,
    pub values: Vec<f64>,
}

impl Row {
    /// With about three significant digits.
    pub fn format(&self, value: f64) -> String {
        let decimals = if value >= 100.0 || value.fract() == 0.0 {
            0
        } else if value >= 1.0 {
            1
        } else {
            2
        };
        format!("{value:.decimals$} {}", self.unit).trim_end().into()
    }
}

pub fn rows(results: &[Results], load: &Load) -> Vec<Row> {
    let row = |name: &str, unit, value: fn(&Results) -> f64| Row {
        name: name.into(),
        unit,
        values: results.iter().map(value).collect(),
    };
    vec![
        row("Resident memory, steady", "MiB", |one| one.steady),
        row("Resident memory, peak", "MiB", |one| one.peak),
        row("Start to first restart", "s", |one| one.start),
        row("CPU spent on starting", "s", |one| one.start_cpu),
        row("Edit to template write, median", "ms", |one| one.latency.median),
        row("Edit to template write, 95th percentile", "ms", |one| one.latency.p95),
        row("API requests per restart", "", |one| one.requests_per_restart),
        row(&format!("One Secret, {} workloads, all written", load.sharing.len()), "s", |one| one.fan_out),
        row(&format!("Requests for {UNREAD_EDITS} edits that nothing reads"), "", |one| {
            one.requests_for_unread as f64
        }),
        row("Workloads restarted by starting", "", |one| one.restarted_by_starting as f64),
    ]
}

pub fn table(rows: &[Row], results: &[Results]) -> String {
    let line = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let mut table = line("Measure", results.iter().map(|one| one.program.name().into()).collect());
    table += &format!("|---|{}\n", "--:|".repeat(results.len()));
    table.extend(
        rows.iter().map(|row| line(&row.name, row.values.iter().map(|value| row.format(*value)).collect())),
    );
    table
}
