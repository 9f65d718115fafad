//! Runs one of lull's fixed commands in a container. The chart's admission policy lists the same commands.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use crate::cluster::api::Api;

const DEADLINE: Duration = Duration::from_secs(10);
/// Of each stream. A command that prints more runs into the deadline.
const MOST_BYTES: u64 = 256 * 1024;

/// It has no `Debug`: a container can print anything.
pub(super) enum Ran {
    /// A command that the image lacks has ended too.
    Ended {
        succeeded: bool,
        stdout: String,
        stderr: String,
    },
    /// By RBAC or by admission.
    Forbidden,
    Unreachable,
}

pub(super) async fn run(api: &Api, namespace: &str, pod: &str, container: &str, command: &[&str]) -> Ran {
    let pods = kube::Api::<Pod>::namespaced(api.client(), namespace);
    let ran = async {
        let started =
            pods.exec(pod, command.iter().copied(), &AttachParams::default().container(container)).await;
        let code = match &started {
            Err(kube::Error::Api(status)) => Some(status.code),
            other => other.is_ok().then_some(101),
        };
        api.count("GET", code);
        let mut process = match started {
            Ok(process) => process,
            Err(_) if matches!(code, Some(403 | 422)) => return Some(Ran::Forbidden),
            Err(_) => return None,
        };
        let (stdout, stderr) = futures::join!(text(process.stdout()), text(process.stderr()));
        let succeeded = process.take_status()?.await?.status.as_deref() == Some("Success");
        Some(Ran::Ended { succeeded, stdout: stdout?, stderr: stderr? })
    };
    timeout(DEADLINE, ran).await.ok().flatten().unwrap_or(Ran::Unreachable)
}

async fn text(stream: Option<impl AsyncRead + Unpin>) -> Option<String> {
    let mut bytes = Vec::new();
    stream?.take(MOST_BYTES).read_to_end(&mut bytes).await.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
