//! Prometheus gets a good rule file, a bad one, and one that comes with a change that takes a restart.

use lull_e2e::lull::commands::run;
use lull_e2e::*;

use super::app::App;
use super::prometheus::{self, RULES, rule};
use super::setup::{self, Alerts, granted};

const WAIT: &str = "wait deployment/prometheus";

pub fn prometheus_serves_a_new_rule_from_the_same_container(t: &Scenario) {
    let (rules, app) = prometheus::deploy(t, 1);
    let _lull = setup::start(granted(t));

    // The last change goes back to the file on which the container started.
    for (round, name) in ["second", "third", "first"].into_iter().enumerate() {
        t.set(&rules, RULES, &rule(name));
        run(t, WAIT).expect(0, &["is fresh and ready"]);
        app.serves(name).expect("wait ends only after the reload");
        assert_eq!(app.calls().len(), round + 1, "{:#?}", app.calls());
    }
    run(t, "wait configmap/rules").expect(0, &[]);
    run(t, "doctor").expect(0, &["has all that lull needs"]);
    assert_eq!(t.wait_event(&app.workload, "ReloadedInPlace").severity, "Normal");
    app.assert_never_restarted();
}

pub fn a_bad_file_stops_at_the_first_pod_until_it_is_corrected(t: &Scenario) {
    let (rules, app) = prometheus::deploy(t, 3);
    let alerts = Alerts::start();
    let mut lull = setup::start(alerts.of(granted(t)));
    let codes = || Vec::from_iter(app.calls().iter().map(|call| call.code));

    t.set(&rules, RULES, "groups: hunter2");
    run(t, WAIT).expect(4, &["could not reload"]);
    let event = t.wait_event(&app.workload, "RolloutStuck");
    assert!(
        event.severity == "Warning" && event.message.contains("has refused the new config"),
        "{event:#?}"
    );
    assert!(alerts.wait_red().contains("prometheus"));
    lull.kill();
    lull.start();
    run(t, WAIT).expect(4, &["could not reload"]);
    app.serves("first").expect("all three go on serving");
    assert_eq!(codes(), [500]);

    t.set(&rules, RULES, &rule("second"));
    run(t, WAIT).expect(0, &["is fresh and ready"]);
    app.serves("second").expect("all three have the correction");
    t.wait_event(&app.workload, "Recovered");
    assert_eq!(codes(), [500, 200, 200, 200]);
    let calls = app.calls();
    assert_eq!(calls[1].name, calls[0].name, "the pod that has refused goes first");
    let trial = calls[2].received.duration_since(calls[1].answered);
    assert!(trial.as_secs() >= 3, "the first pod had only {trial:?} to fail three probes");
    app.assert_never_restarted();
}

pub fn a_file_and_a_variable_together_cost_one_restart_and_no_reload(t: &Scenario) {
    let rules = t.create(config_map("rules", &[(RULES, &rule("first")), ("zone", "east")]));
    let manifest = prometheus::manifest().volume(&rules, &[]).env(&rules, "zone");
    let app = App::deploy(t, manifest, prometheus::rule_names, "first");
    let _lull = setup::start(granted(t));
    let explained = [
        "POST :9090/-/reload, once the files are proven to have arrived",
        "reloaded in place, except zone (it is read through env)",
    ];
    eventually("explain says which keys are reloaded, and why not the others", || {
        let out = run(t, "explain deployment/prometheus").out;
        if explained.iter().all(|words| out.contains(words)) { Ok(()) } else { Err(out) }
    });

    t.patch(&rules, json!({"data": {RULES: rule("second"), "zone": "west"}}));
    app.wait_serves("second");
    run(t, WAIT).expect(0, &["is fresh and ready"]);
    app.assert_restarted_once();
    let visits = [app.pod_writes(), app.execs(), app.calls()].concat();
    assert!(visits.is_empty(), "{visits:#?}");

    // The file alone is still reloaded.
    let app = App::adopt(t, app.workload, prometheus::rule_names, "second");
    t.set(&rules, RULES, &rule("third"));
    run(t, WAIT).expect(0, &["is fresh and ready"]);
    app.serves("third").expect("wait ends only after the reload");
    assert_eq!((app.calls().len(), t.writes_to(&app.workload).len()), (1, 1));
}
