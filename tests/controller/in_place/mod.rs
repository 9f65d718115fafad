//! Reloads in place. A restart that a test does not expect fails it, like any other write to the workload.

mod bad_day;
mod fallback;
mod holds;
mod reloads;

use crate::kit::*;

const IN_PLACE: &str = "lull.dev/in-place";
const POST: &str = "POST :9090/-/reload";

fn all_rights() -> Settings {
    Settings { in_place_http: true, in_place_exec: true, ..no_hold_events() }
}

fn declaring_port(app: Manifest) -> Manifest {
    app.pod(|spec| spec["containers"][0]["ports"] = json!([{"name": "web", "containerPort": 9090}]))
}

/// The ConfigMap `rules` with the keys `file` and `level`, mounted by the three pods of a Deployment, and lull running.
fn mounted(settings: Settings, how: &str, edit: impl FnOnce(Manifest, Ref) -> Manifest) -> (Kit, Ref, Ref) {
    let mut kit = Kit::new();
    kit.settings = settings;
    let rules = kit.create(config_map("rules", &[("file", "one"), ("level", "info")]));
    let app = declaring_port(deployment("app").replicas(3).annotate(IN_PLACE, how).volume(rules));
    let app = kit.deploy(edit(app, rules));
    kit.start();
    (kit, rules, app)
}

fn plain(how: &str) -> (Kit, Ref, Ref) {
    mounted(all_rights(), how, |app, _| app)
}

/// Sets `file`, and waits out the debounce.
#[track_caller]
fn begin(kit: &mut Kit, rules: Ref, app: Ref, value: &str) {
    kit.set(rules, "file", value);
    kit.pass(5);
    kit.expect_event(app, "ReloadedInPlace");
}

fn calls(kit: &mut Kit) -> usize {
    kit.visits().calls.len()
}

/// Within half a minute the same pods all run on `value`.
#[track_caller]
fn ends_on(kit: &mut Kit, rules: Ref, app: Ref, value: &str) {
    let pods = kit.pod_uids(app);
    kit.pass(30);
    assert!(kit.runs_on(app, rules, "file", value), "{:?}", kit.visits().last);
    assert_eq!(kit.pod_uids(app), pods);
    kit.expect_fresh(app);
}
