//! Where lull must not or cannot reload, it restarts, and a Warning says why.

use lull_e2e::lull::commands::run;
use lull_e2e::*;

use super::app::{App, with_container, with_pod};
use super::setup::{self, granted};
use super::tenant::{self, manifest, post};

pub fn a_pod_that_lull_must_not_or_cannot_call_is_restarted(t: &Scenario) {
    // Two pods could not both have the node's port.
    let recreated =
        manifest("network", &post("reload")).merge(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let (config, [undeclared, network, processes, shared, climbing, redirected, closed, distroless]) =
        tenant::deploy(
            t,
            [
                with_container(
                    manifest("undeclared", &post("reload")),
                    json!({"ports": [{"containerPort": 8081}]}),
                ),
                with_pod(recreated, json!({"hostNetwork": true})),
                with_pod(manifest("processes", "SIGHUP"), json!({"hostPID": true})),
                with_pod(manifest("shared", "SIGHUP"), json!({"shareProcessNamespace": true})),
                manifest("climbing", "POST :8080/../proxy/cgi-bin/app/reload"),
                manifest("redirected", &post("redirect")),
                with_container(
                    manifest("closed", "POST :8081/"),
                    json!({"ports": [{"containerPort": 8081}]}),
                ),
                manifest("distroless", "SIGHUP").image(tenant::DISTROLESS),
            ],
        );
    let _lull = setup::start(granted(t));
    t.set(&config, "value", "second");

    for (app, reason, why) in [
        (&undeclared, "CannotReloadInPlace", "declares no TCP port 8080"),
        (&network, "CannotReloadInPlace", "has hostNetwork or hostPID"),
        (&processes, "CannotReloadInPlace", "has hostNetwork or hostPID"),
        (&shared, "CannotReloadInPlace", "has shareProcessNamespace"),
        (&climbing, "BadAnnotation", "is refused"),
    ] {
        assert_restarted(t, app, reason, why);
        assert_unvisited(app);
    }

    assert_restarted(t, &redirected, "CannotReloadInPlace", "got HTTP 307");
    let calls = redirected.calls();
    assert!(matches!(&calls[..], [only] if only.uri.ends_with("/redirect")), "{calls:#?}");
    assert_restarted(t, &closed, "CannotReloadInPlace", "cannot be reached");
    assert_eq!(closed.calls().len(), 5, "{:#?}", closed.calls());
    assert_restarted(t, &distroless, "CannotReloadInPlace", "could not run kill");
}

pub fn a_mode_that_the_chart_has_not_granted_is_a_restart(t: &Scenario) {
    let (config, apps) =
        tenant::deploy(t, [manifest("called", &post("reload")), manifest("signalled", "SIGHUP")]);
    let _lull = setup::start(t.lull());
    t.set(&config, "value", "second");

    for (app, why) in apps.iter().zip(["without inPlace.http", "without inPlace.exec"]) {
        assert_restarted(t, app, "CannotReloadInPlace", why);
        assert_unvisited(app);
        run(t, &format!("explain {}", app.workload)).expect(0, &["but it restarts", why]);
    }
}

/// The flags are on, as with roles that someone else makes.
pub fn a_right_that_the_roles_lack_is_a_restart(t: &Scenario) {
    let (config, apps) =
        tenant::deploy(t, [manifest("called", &post("reload")), manifest("signalled", "SIGHUP")]);
    let _lull = setup::start(t.lull().flag("--in-place-http").flag("--in-place-exec").expect_forbidden());
    t.set(&config, "value", "second");

    for (app, why) in apps.iter().zip(["may use pods/proxy", "may not use pods/exec"]) {
        assert_restarted(t, app, "CannotReloadInPlace", why);
        let tries = [app.execs(), app.calls()].concat();
        assert!(!tries.is_empty() && tries.iter().all(|it| it.code == 403), "{tries:#?}");
    }
}

/// Waits until the app serves `second` after one restart, and has a Warning with these words.
#[track_caller]
pub fn assert_restarted(t: &Scenario, app: &App, reason: &str, why: &str) {
    let event = t.wait_event(&app.workload, reason);
    assert!(event.severity == "Warning" && event.message.contains(why), "{event:#?}");
    app.wait_serves("second");
    run(t, &format!("wait {}", app.workload)).expect(0, &["is fresh and ready"]);
    app.assert_restarted_once();
}

#[track_caller]
fn assert_unvisited(app: &App) {
    let visits = [app.execs(), app.calls()].concat();
    assert!(visits.is_empty(), "{visits:#?}");
}
