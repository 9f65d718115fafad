//! Runs the one image that the stand-in has a program for: lull's, in a Job or hook.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::Run;
use crate::api::Verb;
use crate::process::Process;
use crate::{Kind, Object, items, lull, text};

impl Run {
    pub(super) fn is_lull(&self) -> bool {
        let image = text(&self.pod["spec"]["containers"][0]["image"]);
        image.rsplit('/').next().is_some_and(|name| name.starts_with("lull:"))
    }

    /// Runs the container's command as the pod's own ServiceAccount, and returns its exit code.
    pub(super) async fn run_lull(&self) -> Option<i64> {
        let (spec, namespace) = (&self.pod["spec"], text(&self.pod["metadata"]["namespace"]));
        let account = spec["serviceAccountName"].as_str().unwrap_or("default");
        let path =
            format!("{}/token", Object::new(Kind::new("v1", "ServiceAccount"), namespace, account).path());
        // A pod whose token cannot be mounted does not start.
        let token = loop {
            match self.node.api.send(Verb::Post, &path, &json!({"spec": {}})).await {
                Ok(answer) => break text(&answer["status"]["token"]).to_owned(),
                Err(_) => self.nap(Duration::from_millis(300)).await?,
            }
        };
        let kubeconfig = self.node.server.kubeconfig(Some(&token), namespace);

        let container = &spec["containers"][0];
        let mut command = Command::new(tokio::task::spawn_blocking(lull::binary).await.ok()?);
        command.env_clear().env("KUBECONFIG", kubeconfig).args(items(&container["args"]).iter().map(text));
        command.envs(items(&container["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"]))));
        // Dropping it ends the program, as the pod's deletion would.
        let mut process = Process::spawn(&mut command).expect("start lull");
        loop {
            let status = process.exited();
            self.with_pod(|pod| pod.output = process.output())?;
            if let Some(status) = status {
                return Some(status.code().unwrap_or(137).into());
            }
            self.nap(Duration::from_millis(100)).await?;
        }
    }
}
