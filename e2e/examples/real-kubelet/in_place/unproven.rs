//! Reloads for which lull cannot look at the pod's files.

use lull_e2e::lull::commands::{run, times_out};
use lull_e2e::*;

use super::app::App;
use super::setup::{self, granted};
use super::tenant::{self, manifest, post};

pub fn an_image_without_sha256sum_is_called_five_times_and_stays_unverified(t: &Scenario) {
    let (config, [app]) = tenant::deploy(t, [manifest("web", &post("reload")).image(tenant::DISTROLESS)]);
    let _lull = setup::start(granted(t));
    t.set(&config, "value", "second");

    let wait = run(t, "wait deployment/web").expect(0, &["unverified"]);
    assert!(wait.err.contains("warning") && wait.err.contains("without proof"), "{wait:#?}");
    app.serves("second").expect("wait ends only after the reload");
    let calls = app.calls();
    assert_eq!(calls.len(), 5, "{calls:#?}");
    assert!(calls[4].received.duration_since(calls[0].received).as_secs() >= 180, "{calls:#?}");
    times_out(t, "wait secret/config", &["unverified"]);
    assert_eq!(run(t, "status").expect(0, &[]).row("deployment/web").get(1), Some(&"unverified"));
    app.assert_never_restarted();
}

/// Any request that the chart's default roles refuse would fail the check.
pub fn an_app_that_watches_gets_its_files_without_a_new_right(t: &Scenario) {
    let config = t.create(secret("config", &[("value", "first")]));
    let app =
        App::deploy(t, manifest("web", "watch").replicas(2).volume(&config, &[]), tenant::files, "first");
    let _lull = setup::start(t.lull());
    t.set(&config, "value", "second");

    app.wait_serves("second");
    t.wait_event(&app.workload, "ReloadedInPlace");
    let visits = [app.execs(), app.calls()].concat();
    assert!(visits.is_empty(), "{visits:#?}");
    app.assert_never_restarted();
}
