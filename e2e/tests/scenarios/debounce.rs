//! The quiet period. Its timing is tested in `tests/controller`, where the test moves the clock.

use lull_e2e::*;

#[test]
fn four_sources_edited_within_the_quiet_period_cost_one_rollout() {
    let t = Scenario::new();
    let sources = [(SECRET, "a"), (SECRET, "b"), (CONFIG_MAP, "c"), (CONFIG_MAP, "d")];
    let sources = sources.map(|(kind, name)| t.create(source(kind, name, &[(name, "one")])));
    let web = t.deploy(sources.iter().fold(deployment("web").auto(), Manifest::env_from));
    let eager =
        t.deploy(deployment("eager").auto().env_from(&sources[0]).annotate("lull.dev/debounce", "0s"));
    // No run of this test lasts that long, so the period ends only when the test shortens it.
    let lull = t.lull().flag("--debounce=24h").flag("--debounce-max=24h").start();
    let barrier = || t.barrier_with(|sentinel| sentinel.auto().annotate("lull.dev/debounce", "500ms"));

    for source in &sources {
        t.set(source, &source.name, "two");
    }
    t.wait_fresh(&eager);
    barrier();
    lull.wait_hold(&web, "debounce");
    t.assert_restarts(&web, 0);

    t.annotate(&web, "lull.dev/debounce", "0s");
    t.wait_fresh(&web);
    barrier();
    t.assert_restarts(&web, 1);
    t.assert_restarts(&eager, 1);
}
