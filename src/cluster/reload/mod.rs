//! Carries out visits: touch, prove, call, and note how that went. Nothing that a pod answers is kept or quoted.

mod exec;
mod proof;
mod proxy;

use std::time::Duration;

use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::exec::Ran;
use self::proof::{Expected, Files};
use super::api::{Api, Error, MERGE_PATCH};
use super::decode::Decoder;
use super::resources::Path;
use crate::model::{Call, Note, RELOAD_NOTE, Signal, Visit, Visited, WorkloadId};
use crate::protocol::{Done, Failure};

/// The pauses before each look at a pod's files. After a touch a kubelet usually takes 0.2 s, and seldom more than 0.8 s.
const LOOKS_MS: [u64; 4] = [150, 250, 500, 1000];
/// How long the kubelet is given where lull cannot look.
const UNSEEN: Duration = Duration::from_secs(1);

/// It fails only if no pod's visit got to its end.
pub async fn perform(
    api: &Api,
    decoder: &Decoder,
    id: &WorkloadId,
    visits: &[Visit],
) -> Result<Done, Failure> {
    let expected =
        Expected::read(api, decoder, visits.iter().flat_map(|it| it.proof.iter().flatten())).await?;
    let results = join_all(visits.iter().map(|it| visit(api, id, it, &expected))).await;
    results.into_iter().reduce(Result::or).transpose()?;
    Ok(Done::Other)
}

async fn visit(api: &Api, id: &WorkloadId, visit: &Visit, expected: &Expected) -> Result<(), Error> {
    let Visit { pod, version, note, .. } = visit;
    write(api, id, visit, *note, *version).await?;
    let Some(call) = &visit.call else { return Ok(()) };
    let visited = match delivery(api, id, visit, expected).await {
        Files::Other => Visited::Undelivered,
        files => {
            let taken = match call {
                Call::Nothing => Ok(()),
                Call::Http { method, port, path } => {
                    proxy::call(api, &id.namespace, pod, *method, *port, path).await
                }
                Call::Signal { container, signal } => send(api, id, pod, container, *signal).await,
            };
            Visited::of_call(taken, files == Files::Right && visit.is_conclusive)
        }
    };
    tracing::info!(workload = %id, %pod, outcome = ?visited, "visited a pod to reload it in place");
    write(api, id, visit, note.after(visited, api.now()), None).await
}

/// Any new value of an annotation makes the kubelet sync the pod's volumes.
async fn write(
    api: &Api,
    id: &WorkloadId,
    visit: &Visit,
    note: Note,
    version: Option<u64>,
) -> Result<(), Error> {
    let mut metadata =
        json!({ "uid": visit.uid, "annotations": { RELOAD_NOTE: serde_json::to_string(&note)? } });
    if let Some(version) = version {
        metadata["resourceVersion"] = version.to_string().into();
    }
    let path = Path::collection("v1", "pods", Some(&id.namespace)).join(&visit.pod);
    match api.write(Method::PATCH, &path, MERGE_PATCH, &json!({ "metadata": metadata })).await {
        // A new pod has taken its name. The API server calls a patch with another UID invalid.
        Err(Error::Status { code: 422, message, retry_after }) if message.contains("metadata.uid") => {
            Err(Error::Status { code: 404, message, retry_after })
        }
        // Without its note the pod would be called again and again.
        Ok(pod) if serde_json::from_str::<Value>(&pod)?["metadata"]["annotations"][RELOAD_NOTE].is_null() => {
            Err(Error::Status {
                code: 403,
                message: format!("admission has removed {RELOAD_NOTE}"),
                retry_after: None,
            })
        }
        other => other.map(drop),
    }
}

async fn delivery(api: &Api, id: &WorkloadId, visit: &Visit, expected: &Expected) -> Files {
    if let Some(files) = &visit.proof {
        let mut found = Files::Other;
        for pause in LOOKS_MS {
            if found == Files::Other {
                sleep(Duration::from_millis(pause)).await;
                found = expected.compare(api, &id.namespace, &visit.pod, files).await;
            }
        }
        if found != Files::Unseen {
            return found;
        }
    }
    sleep(UNSEEN).await;
    Files::Unseen
}

/// Many images have `kill` only as a part of their shell.
async fn send(api: &Api, id: &WorkloadId, pod: &str, container: &str, signal: Signal) -> Result<(), Visited> {
    let (flag, script) = (format!("-{signal}"), format!("kill -{signal} 1"));
    for command in [["kill", &flag, "1"], ["sh", "-c", &script]] {
        match exec::run(api, &id.namespace, pod, container, &command).await {
            Ran::Ended { succeeded: true, .. } => return Ok(()),
            Ran::Ended { .. } => {}
            Ran::Forbidden => return Err(Visited::Barred(Some(403))),
            Ran::Unreachable => return Err(Visited::Unreachable),
        }
    }
    Err(Visited::Barred(None))
}
