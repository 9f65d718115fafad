//! The way over that the migration guide describes: a dry run beside Reloader, then the switch.

use lull_e2e::*;

use super::{deploy_all, markers::LAST_RELOADED_FROM};

#[test]
fn a_trial_reports_only_what_reloader_missed_and_the_switch_restarts_only_that() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let [served, missed] =
        deploy_all(&t, ["served", "missed"].map(|name| deployment(name).auto().env_from(&db)));
    let mut trial = t.lull().set("dryRun=true").set("debounce=3s").start();

    t.set(&db, "password", "two");
    let marked = json!({"spec": {"template": {"metadata": {"annotations": {LAST_RELOADED_FROM: "{}"}}}}});
    t.as_manager("Reloader").patch(&served, marked);
    t.wait_fresh(&served);
    t.wait_event(&missed, "RestartHeld");
    let events = t.kubectl(&["get", "events", "--field-selector", "source=lull"]);
    assert!(events.contains("deployment/missed") && events.contains("dry-run"), "{events}");
    assert!(!events.contains("deployment/served"), "{events}");
    t.create(deployment("reloader").image("registry.example/stakater/reloader:v1.4.21").replicas(1));
    let doctor = crate::commands::cli::run(&t, "doctor").expect(0, &["keep it until you switch"]);
    assert!(!doctor.out.contains("scale it to zero"), "{}", doctor.out);
    trial.stop();
    t.assert_no_writes();

    let _lull = t.lull().start();
    t.wait_fresh(&missed);
    t.barrier();
    t.assert_restarts(&missed, 1);
    assert_eq!((t.writes_to(&served).len(), t.rollouts(&served)), (0, 1));
}
