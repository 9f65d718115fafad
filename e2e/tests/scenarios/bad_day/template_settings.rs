//! Many charts let their users annotate only the pod template, so every setting counts there.

use super::*;

#[test]
fn each_setting_counts_on_the_pod_template_and_the_workloads_own_wins() {
    let t = Scenario::new();
    let window = closed_window();
    let holds = [
        ("approval", "lull.dev/mode", "approve"),
        ("notify", "lull.dev/mode", "notify"),
        ("window", "lull.dev/window", &*window),
        ("debounce", "lull.dev/debounce", "1h"),
        ("after", "lull.dev/after", "deployment/notify"),
    ];
    let db = t.create(secret("db", &[("password", "one")]));
    let on_template = |name, key, value| deployment(name).auto().env_from(&db).annotate_pods(key, value);
    let held = deploy_all(&t, holds.map(|(name, key, value)| on_template(name, key, value)));
    let [evicted, soaking, overruled] = deploy_all(
        &t,
        [
            on_template("evicted", "lull.dev/strategy", "evict"),
            on_template("soaking", "lull.dev/soak", "1h"),
            on_template("overruled", "lull.dev/mode", "approve").annotate("lull.dev/mode", "auto"),
        ],
    );
    let _lull = t.lull().flag("--debounce-max=1h").start();

    t.set(&db, "password", "two");
    [&evicted, &soaking, &overruled].iter().for_each(|workload| wait_up_on(&t, workload, "two"));
    t.barrier();
    for workload in &held {
        assert_shown(&t, workload, "stale", Some(&workload.name));
        t.assert_restarts(workload, 0);
    }
    t.assert_restarts(&evicted, 0);
    assert_shown(&t, &soaking, "restarting", Some("rollout"));
    assert!(t.list(EVENT, "").iter().all(|event| event["reason"] != "BadAnnotation"));

    run(&t, "approve deployment/approval").expect(0, &[]);
    wait_up_on(&t, &held[0], "two");
}

#[test]
fn a_max_hold_on_the_pod_template_caps_the_wait_for_a_deploy() {
    let t = Scenario::new();
    let web = t.deploy(with_secret(&t, deployment("web").annotate_pods("lull.dev/max-hold", "1s")));
    let _lull = t.lull().flag("--settle=10m").start();
    t.as_manager("Terraform").set(&t.object(SECRET, "web"), "password", "two");
    wait_up_on(&t, &web, "two");
}
