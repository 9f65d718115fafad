//! What a user would do: install the chart with Helm, change a Secret, and see the app print the new value.

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use anyhow::{Result, ensure};
use lull_e2e::process::progress;
use lull_e2e::wait::patience;
use lull_e2e::*;

use crate::in_place::{in_cluster, tenant};
use crate::node::Node;
use crate::{image, network};

const IMAGE_LIMIT: u64 = 15_000_000;

pub fn run(binary: &Path) -> Result<()> {
    let archive = image::lull(binary)?;
    let size = fs::metadata(&archive)?.len();
    progress(&format!("the image is {:.1} MB, uncompressed", size as f64 / 1e6));
    let is_as_released = std::env::var_os("LULL_E2E_UNOPTIMISED").is_none();
    ensure!(
        size < IMAGE_LIMIT || !is_as_released,
        "the image has {size} bytes, and must stay under {IMAGE_LIMIT}"
    );

    let node = Node::start(&[&archive, &image::busybox()?, &tenant::image()?])?;
    progress("the node is ready");
    let t = Scenario::named(node.cluster.clone(), "shop");

    // An alert to a host name shows that the static binary can resolve names in an image with no other file.
    let (alerted, alerts) = mpsc::channel();
    let sink = Proxy::serve(
        axum::Router::new().fallback(move |body: String| async move { drop(alerted.send(body)) }),
    );
    let _route = network::forward((network::NODE, 8080), &sink.url)?;
    install_chart(&t, "http://alerts.test:8080/");
    progress("lull is ready, under the restricted Pod Security Standard");

    let db = t.create(secret("db", &[("password", "first-value")]));
    let web = t.create(image::printing(deployment("web").auto().env_from(&db), "$password"));
    let wait_printed = |value: &str| {
        eventually(&format!("the app's only container prints {value}"), || {
            let printed: Vec<_> = t.list(POD, "app=web").iter().map(|pod| node.printed_by(pod)).collect();
            if matches!(&printed[..], [only] if only.contains(value)) {
                Ok(())
            } else {
                Err(format!("{printed:?}"))
            }
        });
        progress(&format!("the app printed {value}"));
    };
    wait_printed("first-value");
    t.set(&db, "password", "second-value");
    wait_printed("second-value");

    t.wait_event(&web, "Reloaded");
    assert_eq!(t.writes_to(&web).len(), 1, "lull's writes to the app");
    let alert = alerts.recv_timeout(patience()).expect("an alert arrives");
    assert!(alert.contains("web"), "the alert names the app: {alert}");
    in_cluster::an_app_is_reloaded_with_proof(&t);
    let refused = t.cluster.audit.requests(|request| request.is_by_lull() && request.code == 403);
    assert!(refused.is_empty(), "the chart's RBAC refused lull: {refused:#?}");
    let lull = t.in_namespace(&t.state_namespace).list(POD, "app=lull").remove(0);
    assert_eq!(lull["status"]["containerStatuses"][0]["restartCount"], 0, "restarts of lull's container");
    Ok(())
}

fn install_chart(t: &Scenario, alert_url: &str) {
    t.label(&t.object(NAMESPACE, &t.state_namespace), "pod-security.kubernetes.io/enforce", "restricted");
    Helm::new(&t.cluster, HelmVersion::V4, &t.state_namespace).run(&[
        "install",
        "lull",
        &repository().join("deploy/chart").display().to_string(),
        "--set=reloader.deployment.env.secret.ALERT_ON_RELOAD=true",
        &format!("--set=reloader.deployment.env.secret.ALERT_WEBHOOK_URL={alert_url}"),
        in_cluster::VALUES,
        "--wait",
        &format!("--timeout={}s", patience().as_secs()),
    ]);
}
