//! The chart's admission policy, tried with the token of lull's account on a pod of the check's own.

use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use lull_e2e::*;

use super::setup::granted;
use super::tenant::{self, manifest};

const ADMITTED: [&[&str]; 7] = [
    &["sha256sum", "/volume-0/value", "/volume-0/other"],
    &["kill", "-HUP", "1"],
    &["kill", "-USR1", "1"],
    &["kill", "-USR2", "1"],
    &["sh", "-c", "kill -HUP 1"],
    &["sh", "-c", "kill -USR1 1"],
    &["sh", "-c", "kill -USR2 1"],
];
const REFUSED: [&[&str]; 10] = [
    &["busybox", "true"],
    &["/bin/busybox", "/bin/true"],
    &["sh"],
    &["sh", "-c", "kill -HUP 1; true"],
    &["sh", "-c", "kill -HUP 1", "more"],
    &["kill", "-CONT", "1"],
    &["kill", "-HUP", "99999"],
    &["sha256sum"],
    &["sha256sum", "-c", "/volume-0/value"],
    &["sha256sum", "/volume-0/value", "sha256sum"],
];

pub fn the_policy_holds_lulls_account_to_its_fixed_commands(t: &Scenario) {
    let (_, [app]) = tenant::deploy(t, [manifest("web", "off")]);
    let pod = text(&app.pods()[0]["metadata"]["name"]).to_owned();
    let lull = granted(t).expect_forbidden().install();
    let as_lull = block_on(async {
        let file = Kubeconfig::read_from(&lull.kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        anyhow::Ok(kube::Client::try_from(config)?)
    });
    let as_lull = as_lull.expect("make a client");
    let exec = |client: &kube::Client, command: &[&str], params: &AttachParams| {
        let pods = kube::Api::<Pod>::namespaced(client.clone(), &t.namespace);
        block_on(pods.exec(&pod, command.to_vec(), params)).map(drop).map_err(ApiError::from)
    };
    let is_refused = |command: &[&str], params: &AttachParams| {
        exec(&as_lull, command, params).is_err_and(|it| it.code == 403 && it.message.contains("lull may"))
    };
    let plain = AttachParams::default();

    eventually("the policy is in force", || is_refused(REFUSED[0], &plain));
    for command in REFUSED {
        assert!(is_refused(command, &plain), "{command:?} is not refused");
    }
    for params in [AttachParams::default().stdin(true), AttachParams::default().tty(true).stderr(false)] {
        assert!(is_refused(ADMITTED[0], &params), "{params:?} is not refused");
    }
    for command in ADMITTED {
        exec(&as_lull, command, &plain).unwrap_or_else(|error| panic!("{command:?}: {error}"));
    }
    exec(&t.client, REFUSED[0], &plain).expect("the policy leaves other users alone");
}
