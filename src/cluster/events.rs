//! Writes Events from a bounded queue, so that they never delay a restart. They are created directly: kube's
//! recorder would fold two different messages with one reason into one.

use std::time::Duration;

use futures::StreamExt;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::FIELD_MANAGER;
use super::api::{Api, JSON};
use super::outage::backoff;
use super::resources::{self, Path};
use crate::model::{Notice, Time};
use crate::protocol::{Failure, Resource};

/// Room for one change that every workload of a large cluster reads.
pub const QUEUE: usize = 10_000;
const AT_ONCE: usize = 2;
const ATTEMPTS: usize = 5;
const MESSAGE_BYTES: usize = 1024;

/// Runs until the queue is closed and empty.
pub async fn publish(api: Api, mut queue: mpsc::Receiver<(Notice, Time)>) {
    let notices = futures::stream::poll_fn(|context| queue.poll_recv(context));
    notices.for_each_concurrent(AT_ONCE, |(notice, at)| write(&api, notice, at)).await;
}

async fn write(api: &Api, notice: Notice, at: Time) {
    let (path, event) =
        (Path::collection("v1", "events", Some(&notice.workload.namespace)), event(&notice, at));
    for delay in backoff(Duration::from_secs(1), Duration::from_secs(10)).take(ATTEMPTS) {
        match api.write(Method::POST, &path, JSON, &event).await.map_err(Failure::from) {
            Err(Failure::Unavailable { retry_after, .. }) => {
                tokio::time::sleep(retry_after.unwrap_or_default().max(delay)).await
            }
            Err(Failure::Refused(error)) => {
                return tracing::warn!(workload = %notice.workload, %error, "an Event was refused");
            }
            // A conflict is the same Event, from an attempt whose answer was lost.
            _ => return,
        }
    }
    tracing::warn!(workload = %notice.workload, reason = %notice.reason, "an Event could not be written");
}

fn event(notice: &Notice, at: Time) -> Value {
    let Notice { workload, uid, reason, message, .. } = notice;
    let stem: String = workload.name.chars().take(200).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": { "name": format!("{}.{:x}{:06x}", stem.trim_end_matches(['.', '-']), at.0, fastrand::u32(..1 << 24)) },
        "involvedObject": {
            "apiVersion": resources::api_version(Resource::Workload(workload.kind)),
            "kind": workload.kind.api_kind(),
            "namespace": workload.namespace,
            "name": workload.name,
            "uid": uid,
        },
        "type": if reason.is_warning() { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message.get(..message.floor_char_boundary(MESSAGE_BYTES)),
        "source": { "component": FIELD_MANAGER },
        "reportingComponent": FIELD_MANAGER,
        "firstTimestamp": at.to_string(),
        "lastTimestamp": at.to_string(),
        "count": 1,
    })
}
