//! A hold protects a healthy workload. It does not keep a correction from one that is down.

use super::*;

#[test]
fn a_correction_passes_every_pacing_hold_but_not_approve_or_notify() {
    let t = Scenario::new();
    let window = closed_window();
    let holds = [
        ("window", "lull.dev/window", &*window),
        ("pause-period", "deployment.reloader.stakater.com/pause-period", "1h"),
        ("debounce", "lull.dev/debounce", "1h"),
        ("after", "lull.dev/after", "deployment/healthy"),
        ("approval", "lull.dev/mode", "approve"),
        ("notify", "lull.dev/mode", "notify"),
    ];
    let all = deploy_all(&t, holds.map(|(name, ..)| with_secret(&t, recreated(name))));
    let healthy = t.deploy(with_secret(&t, recreated("healthy")).annotate("lull.dev/window", &window));
    let lull = t.lull().flag("--debounce-max=1h").start();

    all.iter().for_each(|workload| set_password(&t, workload, NEVER_READY));
    for (workload, (_, key, value)) in all.iter().zip(holds) {
        wait_broken(&t, workload, NEVER_READY);
        t.annotate(workload, key, value);
    }
    set_password(&t, &healthy, "two");
    lull.wait_hold(&healthy, "window");

    all.iter().for_each(|workload| set_password(&t, workload, "one"));
    let (corrected, held) = all.split_at(4);
    corrected.iter().for_each(|workload| wait_up_on(&t, workload, "one"));
    held.iter().for_each(|workload| lull.wait_hold(workload, &workload.name));
    t.barrier();
    corrected.iter().for_each(|workload| t.assert_restarts(workload, 2));
    held.iter().for_each(|workload| t.assert_restarts(workload, 1));
    t.assert_restarts(&healthy, 0);
}

#[test]
fn a_stalled_rollout_of_any_kind_is_corrected_past_its_namespaces_window_and_a_full_cap() {
    let t = Scenario::new();
    let evicted = deployment("evicted").annotate("lull.dev/strategy", "evict");
    let kinds = [deployment("web"), stateful_set("store").replicas(2), daemon_set("agent"), evicted];
    let all = deploy_all(&t, kinds.map(|workload| with_secret(&t, workload)));
    let slow = t.deploy(with_secret(&t, deployment("slow")));
    let mut lull = t.lull().start();

    let _gate = t.gate(&slow, Stage::Ready);
    set_password(&t, &slow, "two");
    all.iter().for_each(|workload| set_password(&t, workload, NEVER_READY));
    all.iter().for_each(|workload| drop(wait_broken(&t, workload, NEVER_READY)));
    t.wait_write(&slow, 1);
    lull.stop();

    // The one place is taken by `slow`, for as long as the test lasts.
    t.annotate(&namespace_of(&t), "lull.dev/window", &closed_window());
    lull.flags.push("--max-concurrent=1".into());
    lull.start();
    all.iter().for_each(|workload| set_password(&t, workload, "two"));
    all.iter().for_each(|workload| wait_up_on(&t, workload, "two"));
    all[..3].iter().for_each(|workload| t.assert_restarts(workload, 2));
}

#[test]
fn a_workload_that_is_down_passes_the_loop_breaker_three_times() {
    let t = Scenario::new();
    let web = t.deploy(with_secret(&t, recreated("web")));
    let lull = t.lull().flag("--loop-limit=1").flag("--loop-window=24h").flag("--loop-delay=30m").start();
    let attempt = |n: u32| t.set(&t.object(SECRET, "web"), "attempt", &n.to_string());

    set_password(&t, &web, NEVER_READY);
    wait_broken(&t, &web, NEVER_READY);
    for n in 1..=3 {
        attempt(n);
        eventually("a pod has read it", || {
            t.pods(&web).iter().any(|pod| pod.value("attempt") == Some(&n.to_string()))
        });
    }
    attempt(4);
    lull.wait_hold(&web, "loop-breaker");
    t.barrier();
    t.assert_restarts(&web, 4);
}
