//! A bad value makes real containers fail. lull must report each by what a real kubelet says of it, long before the
//! progress deadline, and quote nothing that the container printed.

use std::collections::HashMap;

use anyhow::Result;
use lull_e2e::process::progress;
use lull_e2e::*;

use crate::image;
use crate::node::Node;

const BAD: &str = "/hunter2";

pub fn run() -> Result<()> {
    let node = Node::start(&[&image::busybox()?])?;
    let t = Scenario::named(node.cluster.clone(), "shop");
    let db = t.create(secret("db", &[("password", "good")]));
    let exiting_after = |name, seconds: u32| {
        let fail = format!("/busybox sleep {seconds}; echo $VALUE_0; exit 1");
        app(name, &db, &format!("[ $VALUE_0 = good ] || {{ {fail}; }}"))
    };
    let probed = container(
        exiting_after("probed", 0),
        json!({"readinessProbe": {"exec": {"command": ["/busybox", "true"]}, "initialDelaySeconds": 2}}),
    );
    let mut unusable = app("unusable", &db, "true").mount(json!({"emptyDir": {}}));
    unusable.template()["spec"]["containers"][0]["volumeMounts"][0]["subPathExpr"] = json!("$(VALUE_0)");
    let cases = [
        (probed, "CrashLoopBackOff"),
        (exiting_after("unprobed", 2), "CrashLoopBackOff"),
        (unusable, "CreateContainerConfigError"),
    ]
    .map(|(app, reason)| (t.create(app), reason));
    let wait_up = || {
        for (app, _) in &cases {
            t.kubectl(&["rollout", "status", &app.to_string(), "--timeout=120s"]);
        }
    };
    wait_up();
    let lull = t.lull().cluster_wide().start();

    let _watch = print_states(&t);
    t.set(&db, "password", BAD);
    for (app, reason) in &cases {
        let event = t.wait_event(app, "RolloutStuck");
        progress(&event.message);
        assert!(event.message.contains(reason) && !event.message.contains(BAD));
    }
    assert!(json!(t.list(POD, "")).to_string().contains(BAD) && !lull.log().contains(BAD));

    t.set(&db, "password", "good");
    for (app, _) in &cases {
        t.wait_event(app, "Recovered");
    }
    wait_up();
    Ok(())
}

/// A Deployment whose container runs this check on its password, and then sleeps.
fn app(name: &str, db: &Object, check: &str) -> Manifest {
    let app = image::printing(deployment(name).auto().env(db, "password"), &format!("started; {check}"));
    container(app, json!({"terminationMessagePolicy": "FallbackToLogsOnError"}))
}

fn container(mut app: Manifest, more: Value) -> Manifest {
    let container = &mut app.template()["spec"]["containers"][0];
    *container = Manifest(container.take()).merge(more).0;
    app
}

/// Prints each state that the kubelet reports for a container, which is what the stand-in for it has to match.
fn print_states(t: &Scenario) -> api::Task {
    let (start, mut latest) = (Timestamp::now(), HashMap::new());
    t.watch(POD, move |_, pod| {
        let (name, status) = (text(&pod["metadata"]["name"]), &pod["status"]["containerStatuses"][0]);
        let Some((state, detail)) = status["state"].as_object().and_then(|it| it.iter().next()) else {
            return;
        };
        let line = format!(
            "{state} {}, ready {}, {} restarts",
            text(&detail["reason"]),
            status["ready"],
            status["restartCount"]
        );
        if latest.insert(name.to_owned(), line.clone()).as_ref() != Some(&line) {
            progress(&format!(
                "{:5.1}s {name}: {line}",
                Timestamp::now().duration_since(start).as_secs_f64()
            ));
        }
    })
}
