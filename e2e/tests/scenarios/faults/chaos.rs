//! A short chaos run, and proof that its judge can convict.

use std::time::Duration;

use lull_e2e::{
    chaos::{self, App},
    *,
};

#[test]
fn a_short_chaos_run_breaks_no_promise() {
    let report = chaos::run(Duration::from_secs(60), 7);
    println!("{report}");
    assert!(report.is_clean());
    assert!(report.restarts > 0 && report.upgrades > 0 && report.faults.len() > 1);
}

#[test]
fn the_judge_sees_a_stale_pod_and_a_second_rollout_for_one_change() {
    let t = Scenario::new();
    let mut app = App::plain(&t, "web");
    app.edit(&t);
    assert!(!app.is_fresh(&t));

    // The test plays a lull that restarts twice.
    let token = format!("--token={}", t.lull().install().install.token());
    let spare = [1, 2].map(|round| {
        let patch =
            json!({"spec": {"template": {"metadata": {"annotations": {"round": round.to_string()}}}}});
        t.kubectl(&["patch", "deployment/web", &token, &format!("--patch={patch}")]);
        t.wait_fresh(&app.workload);
        app.spare_restarts(&t).len()
    });
    assert_eq!(spare, [0, 1]);
}
