//! The API server is away for 15 seconds, and a deploy follows. Each of the kubelet's watches comes back in its own
//! time, so new pods start on values that it has kept from before. lull must replace them.
//!
//! A reload in place goes through the same outage, with a lull of its own.

use std::time::Duration;

use anyhow::{Result, ensure};
use lull_e2e::process::progress;
use lull_e2e::wait::patience;
use lull_e2e::*;

use crate::node::Node;
use crate::{image, in_place};

const OUTAGE: Duration = Duration::from_secs(15);
/// The default of `--outage-grace`.
const GRACE: Duration = Duration::from_secs(90);
/// A new pod gets an old value if that source's watch comes back after the watch on pods. Of this many, one nearly
/// always does.
const SOURCES: usize = 12;

pub fn run() -> Result<()> {
    let node = Node::start(&[&image::busybox()?, &in_place::prometheus::image()?])?;
    let reload = in_place::outage::Reload::prepare(&node);
    let t = Scenario::named(node.cluster.clone(), "shop");
    let sources: Vec<_> =
        (0..SOURCES).map(|n| t.create(secret(&format!("db-{n}"), &[("password", "old")]))).collect();
    // The kubelet keeps its copy of a source only while a pod on the node uses it.
    t.create(reader("neighbour", &sources));
    let web = t.create(reader("web", &sources).auto());
    let values = |deploy: &str| -> Vec<Vec<String>> {
        let pods = t.list(POD, "app=web").into_iter();
        let pods =
            pods.filter(|pod| pod["metadata"]["annotations"]["deploy"].as_str().unwrap_or("1") == deploy);
        pods.map(|pod| printed_values(&node.printed_by(&pod))).collect()
    };
    eventually("the app runs", || values("1") == [["old"; SOURCES]]);
    eventually("its neighbour runs", || {
        t.list(POD, "app=neighbour").iter().any(|pod| pod["status"]["phase"] == "Running")
    });
    let mut lull = t
        .lull()
        .cluster_wide()
        .set(&format!("reloader.ignoreNamespaces={}", in_place::outage::NAMESPACE))
        .default_outage_grace()
        .start();

    t.cluster.stop_api_server();
    std::thread::sleep(OUTAGE);
    let back = Timestamp::now();
    t.cluster.start_api_server(&[]);
    // A real one ends when it cannot renew its Lease, so it too comes back without a backoff.
    let _controller_manager = t.cluster.restart_controller_manager();
    reload.change();
    lull.wait_ready();
    progress("the API server is back");

    sources.iter().for_each(|source| t.set(source, "password", "new"));
    next_second();
    t.patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"deploy": "2"}}}}}));
    let first = eventually("the deploy's pod runs", || values("2").into_iter().find(|read| !read.is_empty()));
    let old = first.iter().filter(|value| *value == "old").count();
    progress(&format!("a pod made after the change has started on {old} old values of {SOURCES}"));

    reload.check();

    // lull cannot know which values that pod got, so it must replace it even in a run in which all were new.
    let write = eventually_within(GRACE + patience(), "lull restarts the app", || t.writes_to(&web).pop());
    let waited = write.received.duration_since(back).unsigned_abs();
    ensure!(waited >= GRACE, "lull restarted the app {waited:?} after the outage, within the grace");
    eventually("the app's only container has every new value", || {
        let all = [values("1"), values("2")].concat();
        if all == [["new"; SOURCES]] { Ok(()) } else { Err(format!("the containers have {all:?}")) }
    });
    let writes = t.writes_to(&web);
    ensure!(writes.len() == 1, "one restart should be enough: {writes:#?}");
    progress(&format!("the app has every new value, after a restart {waited:.0?} after the outage"));
    Ok(())
}

/// A Deployment whose container prints each source's password, on one line.
fn reader(name: &str, sources: &[Object]) -> Manifest {
    let mut app = sources.iter().fold(deployment(name), |app, source| app.env(source, "password"));
    let variables: Vec<_> = (0..sources.len()).map(|n| format!("$VALUE_{n}")).collect();
    app = image::printing(app, &variables.join(" "));
    // The scheduler's watches would be one more thing to wait for.
    app.template()["spec"]["nodeName"] = json!(Node::NAME);
    app
}

/// containerd puts a time, a stream and a flag before each line.
fn printed_values(log: &str) -> Vec<String> {
    log.split_whitespace().skip(3).map(str::to_owned).collect()
}
