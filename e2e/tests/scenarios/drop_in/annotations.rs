//! Reloader's annotations on real objects. `tests/reloader` has every combination of them.

use std::time::Duration;

use lull_e2e::*;

use super::{deploy_all, wait_restart};

const SECRET_RELOAD: &str = "secret.reloader.stakater.com/reload";

#[test]
fn each_way_of_opting_in_and_out_picks_its_sources() {
    let t = Scenario::new();
    let data = [("value", "one")];
    let plain = t.create(secret("plain", &data));
    let matched = t.create(config_map("matched", &data).annotate("reloader.stakater.com/match", "true"));
    let ignored = t.create(secret("ignored", &data).annotate("reloader.stakater.com/ignore", "true"));
    let app = |name| deployment(name).env_from(&plain).env_from(&matched).env_from(&ignored);
    let on_template = |app: Manifest| app.annotate_pods("reloader.stakater.com/auto", "true");
    let apps = deploy_all(
        &t,
        [
            app("secret-auto").annotate("secret.reloader.stakater.com/auto", "true"),
            app("config-map-auto").annotate("configmap.reloader.stakater.com/auto", "true"),
            app("search").annotate("reloader.stakater.com/search", "true"),
            app("exclude")
                .auto()
                .annotate("configmaps.exclude.reloader.stakater.com/reload", "other, matched"),
            on_template(app("template")),
            on_template(app("hidden")).annotate("reloader.stakater.com/auto", "false"),
            deployment("pattern").annotate(SECRET_RELOAD, "pl.*,ign.*,late"),
        ],
    );
    let _lull = t.lull().start();

    t.set(&ignored, "value", "two");
    t.create(secret("late", &data));
    t.barrier();
    t.assert_no_writes();
    for (source, restarts) in [(&plain, [1, 0, 0, 1, 1, 0, 1]), (&matched, [1, 1, 1, 1, 2, 0, 1])] {
        t.set(source, "value", "two");
        let expected = || apps.iter().zip(restarts);
        expected().filter(|(_, nth)| *nth > 0).for_each(|(app, nth)| wait_restart(&t, app, nth));
        t.barrier();
        expected().for_each(|(app, count)| t.assert_restarts(app, count));
    }
}

#[test]
fn reload_on_create_and_on_delete_restart_for_optional_and_named_sources() {
    let t = Scenario::new();
    let extra = t.object(SECRET, "extra");
    let apps = deploy_all(
        &t,
        [
            deployment("optional").auto().optional_env_from(&extra),
            deployment("named").annotate(SECRET_RELOAD, "extra"),
        ],
    );
    let _lull = t.lull().set("reloader.reloadOnCreate=true").set("reloader.reloadOnDelete=true").start();

    t.create(secret("extra", &[("value", "one")]));
    apps.iter().for_each(|app| wait_restart(&t, app, 1));
    t.delete(&extra);
    apps.iter().for_each(|app| wait_restart(&t, app, 2));
    t.barrier();
    apps.iter().for_each(|app| t.assert_restarts(app, 2));
    assert!(t.stale_pods(&apps[0]).is_empty());
}

#[test]
fn a_pause_period_is_waited_out_without_pausing_and_a_pause_that_reloader_left_is_reported() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let app = |name| {
        deployment(name).auto().env_from(&db).annotate("deployment.reloader.stakater.com/pause-period", "4s")
    };
    let [web, left] = deploy_all(&t, [app("web"), app("left")]);
    let paused_at = json!({"deployment.reloader.stakater.com/paused-at": "2026-01-01T00:00:00Z"});
    t.as_manager("Reloader")
        .patch(&left, json!({"metadata": {"annotations": paused_at}, "spec": {"paused": true}}));
    let _lull = t.lull().start();

    let edited = Timestamp::now();
    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
    let write = t.wait_write(&web, 1);
    assert!(write.received >= edited + Duration::from_secs(4), "edited at {edited}: {write:?}");
    assert!(write.body["spec"]["paused"].is_null());
    assert!(t.wait_event(&left, "LeftPaused").message.contains("kubectl rollout resume deployment/left"));
    t.assert_restarts(&left, 0);

    t.kubectl(&["rollout", "resume", "deployment/left"]);
    t.wait_fresh(&left);
}

#[test]
fn a_near_miss_or_a_bad_or_enormous_pattern_warns_on_its_workload_and_all_else_goes_on() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let naming = |name, pattern: &str| {
        deployment(name).env_from(&db).annotate(SECRET_RELOAD, &format!("{pattern},db"))
    };
    let idle = |name| deployment(name).replicas(0);
    let apps = deploy_all(
        &t,
        [
            naming("broken", "db-("),
            naming("long", &"(a|b)".repeat(40_000)),
            naming("large", "((a{1000}){1000}){1000}"),
            idle("yes").annotate("reloader.stakater.com/auto", "yes"),
            idle("misspelt").annotate("reloader.stakater.com/atuo", "true"),
        ],
    );
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    let fixes = [
        "unclosed group",
        "shorten it",
        "too large",
        "write exactly \"true\"",
        "mean reloader.stakater.com/auto?",
    ];
    for (app, fix) in apps.iter().zip(fixes) {
        t.wait_fresh(app);
        let event = t.wait_event(app, "BadAnnotation");
        assert!(event.severity == "Warning" && event.message.contains(fix), "{event:?}");
        assert_eq!(t.events_with_reason(app, "BadAnnotation").len(), 1);
    }
}

#[test]
fn an_edit_within_milliseconds_of_a_workload_turning_ready_is_acted_on() {
    let t = Scenario::new();
    let _lull = t.lull().start();
    let apps = [deployment("a"), deployment("b"), stateful_set("c")].map(|app| {
        let db = t.create(secret(text(&app.0["metadata"]["name"]), &[("password", "one")]));
        let (turned_ready, ready) = std::sync::mpsc::channel();
        let (kind, name) = (Kind::of(&app.0), db.name.clone());
        // Polling would be tens of milliseconds late.
        let _watch = t.watch(kind, move |_, seen| {
            if seen["metadata"]["name"] == name && seen["status"]["readyReplicas"] == 1 {
                let _ = turned_ready.send(());
            }
        });
        let app = t.create(app.auto().env_from(&db));
        ready.recv_timeout(wait::patience()).expect("it turns ready");
        t.set(&db, "password", "two");
        app
    });
    for app in &apps {
        t.wait_fresh(app);
        t.assert_restarts(app, 1);
    }
}
