//! lull as users have it: default flags, Helm's Deployments with three pods each, and a ConfigStatus for each.

use std::collections::BTreeMap;
use std::time::Duration;

use lull_e2e::{audit::Request, process::progress};

use crate::contender::Contender;
use crate::measure::{Bench, Latency, SAMPLES};

/// What a request is for.
fn purpose(Request { verb, resource, namespace, .. }: &Request) -> String {
    match (verb.as_str(), resource.as_str()) {
        (_, "configmaps") if namespace == "lull" => "Writes of the ledger".into(),
        ("list", "secrets" | "configmaps") => DEPLOY_TOOL.into(),
        _ => format!("{verb} {resource}"),
    }
}

const DEPLOY_TOOL: &str = "Reads of Helm's state";

pub fn run(bench: &mut Bench<'_>, mut lull: Contender) {
    lull.start();
    progress("waiting for the first statuses");
    while bench.rest(&lull) == 0 {}
    let mut rows = BTreeMap::<String, [f64; 2]>::new();
    for (column, edits) in [SAMPLES, 1].into_iter().enumerate() {
        let before = bench.rest(&lull);
        let apps: Vec<_> = bench.apps.by_ref().take(edits).collect();
        let edit = |app| {
            std::thread::sleep(Duration::from_millis(200));
            bench.edit(app)
        };
        let sent: Vec<_> = apps.iter().map(|app| edit(&app.secret)).collect();
        let delays = apps.iter().zip(sent).map(|(app, sent)| bench.await_write(&app.deployment, sent) - sent);
        let latency = Latency::of(delays.map(|delay| delay.as_secs_f64() * 1000.0).collect());
        println!("From an edit to the template's write, over {edits}: {latency}.");
        bench.rest(&lull);
        for purpose in lull.requests()[before..].iter().map(|request| purpose(request)) {
            let total = (purpose != DEPLOY_TOOL).then(|| "~All but the reads of Helm's state".into());
            total
                .into_iter()
                .chain([purpose])
                .for_each(|row| rows.entry(row).or_default()[column] += 1.0 / edits as f64);
        }
    }
    println!(
        "\n| Requests for each restart | {SAMPLES} edits, five a second | One edit alone |\n|---|--:|--:|"
    );
    rows.iter().for_each(|(row, [many, one])| {
        println!("| {} | {many:.2} | {one:.0} |", row.trim_start_matches('~'))
    });
    let process = lull.process();
    println!(
        "\nMemory: {:.1} MiB, and {:.1} MiB at the peak.",
        process.memory("VmRSS"),
        process.memory("VmHWM")
    );
}
