//! What a tenant's pod answers costs lull bounded time and memory, and goes no further.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use lull_e2e::lull::commands::run;
use lull_e2e::wait::patience;
use lull_e2e::*;
use sha2::{Digest, Sha256};

use super::fallbacks::assert_restarted;
use super::setup::{self, Alerts, granted};
use super::tenant::{self, manifest, post};

const CALL_DEADLINE: Duration = Duration::from_secs(30);
/// Far less than an endless answer brings in a second.
const MOST_GROWTH_KB: u64 = 20_000;

pub fn an_app_that_never_answers_is_restarted(t: &Scenario) {
    let (config, [silent, prompt]) =
        tenant::deploy(t, [manifest("silent", &post("hang")), manifest("prompt", &post("reload"))]);
    let _lull = setup::start(granted(t));
    t.set(&config, "value", "second");

    prompt.wait_serves("second");
    eventually_within(5 * CALL_DEADLINE + patience(), "lull gives up", || {
        !t.events_with_reason(&silent.workload, "CannotReloadInPlace").is_empty()
    });
    assert_restarted(t, &silent, "CannotReloadInPlace", "cannot be reached");
    assert_eq!(silent.calls().len(), 5, "{:#?}", silent.calls());
    prompt.assert_never_restarted();
}

pub fn lull_reads_only_the_start_of_an_endless_answer(t: &Scenario) {
    let (config, [taking, refusing, dripping, printing]) = tenant::deploy(
        t,
        [
            manifest("taking", &post("reload-endlessly")),
            manifest("refusing", &post("refuse-endlessly")),
            manifest("dripping", &post("refuse-slowly")),
            manifest("printing", &post("reload")).image(tenant::ENDLESS_SHA256SUM),
        ],
    );
    let lull = setup::start(granted(t));
    let before = peak_memory_kb(&lull);
    t.set(&config, "value", "second");

    run(t, "wait deployment/taking").expect(0, &["is fresh and ready"]);
    taking.serves("second").expect("wait ends only after the reload");
    for app in [&refusing, &dripping] {
        run(t, &format!("wait {}", app.workload)).expect(4, &["has refused the new config"]);
        app.serves("first").expect("it keeps its old config");
    }
    // Its output is no proof, so it is called like an app without the command.
    printing.wait_serves("second");
    for app in [&taking, &refusing, &dripping] {
        assert_eq!(app.calls().len(), 1, "{:#?}", app.calls());
    }
    [taking, refusing, dripping, printing].iter().for_each(|app| app.assert_never_restarted());
    let growth = peak_memory_kb(&lull) - before;
    assert!(growth < MOST_GROWTH_KB, "lull has grown by {growth} kB");
}

/// Both apps answer with the content of their file, and `sha256sum` with its hash.
pub fn no_answer_and_no_file_is_quoted(t: &Scenario) {
    const VALUE: &str = "correct-horse-battery";
    let (config, [taking, refusing]) =
        tenant::deploy(t, [manifest("taking", &post("reload")), manifest("refusing", &post("refuse"))]);
    let alerts = Alerts::start();
    let lull = setup::start(alerts.of(granted(t)).set("reloader.logLevel=trace"));
    t.set(&config, "value", VALUE);

    let mut commands = vec![run(t, "wait deployment/taking").expect(0, &[])];
    taking.serves(VALUE).expect("wait ends only after the reload");
    commands.push(run(t, "wait deployment/refusing").expect(4, &["has refused the new config"]));
    t.wait_event(&refusing.workload, "RolloutStuck");
    alerts.wait_red();
    for line in
        ["explain deployment/taking -o json", "explain deployment/refusing -o json", "explain secret/config"]
    {
        commands.push(run(t, line).expect(0, &[]));
    }
    assert!([taking, refusing].iter().all(|app| !app.execs().is_empty()));

    let hash = Sha256::digest(VALUE);
    let forms = [
        VALUE,
        &BASE64_STANDARD_NO_PAD.encode(VALUE),
        &hex::encode(&hash[..6]),
        &BASE64_STANDARD_NO_PAD.encode(&hash[..6]),
    ];
    let listed = |api: &Api, kind| json!(api.list(kind, "")).to_string();
    for (place, content, sign) in [
        ("the log", lull.log(), "refusing"),
        ("the alerts", alerts.posts().concat(), "refusing"),
        ("the metrics", lull.metrics().0, "lull_"),
        ("the commands' output", format!("{commands:?}"), "refusing"),
        ("the Events", listed(t, EVENT), "RolloutStuck"),
        ("the pods", listed(t, POD), "lull.dev/reload-state"),
        ("the statuses", listed(t, CONFIG_STATUS), "refusing"),
        ("the ledger", listed(&t.in_namespace(&t.state_namespace), CONFIG_MAP), "ledger"),
        ("lull's URLs", format!("{:?}", lull.requests()), "sha256sum"),
    ] {
        assert!(content.contains(sign), "{place} should mention {sign}: {content}");
        assert!(
            !forms.iter().any(|form| content.contains(form)),
            "one of {forms:?} is in {place}: {content}"
        );
    }
}

fn peak_memory_kb(lull: &Lull) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", lull.pid())).expect("read lull's status");
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    peak.expect("a peak of resident memory")
}
