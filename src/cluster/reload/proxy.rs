//! Calls an app through the API server's `pods/proxy`.
//!
//! The answer is a tenant's, so it bypasses [`Api::send`]: its `Date` must not set lull's clock, and its 503 is no outage.
//! The client follows no redirect.

use std::time::Duration;

use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout;

use crate::cluster::api::Api;
use crate::cluster::resources::Path;
use crate::model::{Method, Visited};

/// An app answers when it has loaded its config, which can take a large Prometheus many seconds.
const DEADLINE: Duration = Duration::from_secs(30);
/// The API server sends a `Status` together with its headers.
const BODY_DEADLINE: Duration = Duration::from_secs(2);
/// Enough for a `Status` of the API server's. Nothing else in an answer is of use.
const MOST_BYTES: usize = 16 * 1024;

pub(super) async fn call(
    api: &Api,
    namespace: &str,
    pod: &str,
    method: Method,
    port: u16,
    path: &str,
) -> Result<(), Visited> {
    let pod = Path::collection("v1", "pods", Some(namespace)).join(pod);
    let (method, uri) = (method.to_string(), format!("{}:{port}/proxy{path}", pod.as_str()));
    let answer = async {
        let request = Request::builder().method(method.as_str()).uri(uri).body(Body::empty()).ok()?;
        let (head, body) = timeout(DEADLINE, api.client().send(request)).await.ok()?.ok()?.into_parts();
        // The body is read even after a success, since the API server logs a call that is cut short as a failure.
        Some((head.status, is_status(body).await))
    };
    let answer = answer.await;
    // An app's own status would let a tenant add series to lull's metrics, and trip its alerts.
    api.count(
        &method,
        answer.map(|(status, is_servers)| if is_servers && status == 403 { 403 } else { 200 }),
    );
    answer.map_or(Err(Visited::Unreachable), |(status, is_servers)| judge(status, is_servers))
}

/// Whether a body is a `Status`, as the API server's own answers are. One that is long or slow is the app's.
async fn is_status(body: Body) -> bool {
    let Ok(Ok(body)) = timeout(BODY_DEADLINE, Limited::new(body, MOST_BYTES).collect()).await else {
        return false;
    };
    serde_json::from_slice::<Value>(&body.to_bytes()).is_ok_and(|body| body["kind"] == "Status")
}

fn judge(status: StatusCode, is_servers: bool) -> Result<(), Visited> {
    match status.as_u16() {
        200..=299 => Ok(()),
        403 => Err(Visited::Barred(Some(403))),
        _ if is_servers => Err(Visited::Unreachable),
        // The app is starting or busy, or a proxy in front of it has no answer.
        408 | 429 | 502..=504 => Err(Visited::Unreachable),
        // It has not looked at the config.
        code @ (..=399 | 401 | 404 | 405 | 411 | 415 | 501) => Err(Visited::Barred(Some(code))),
        code => Err(Visited::Refused(code)),
    }
}
