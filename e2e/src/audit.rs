//! The API server's audit log: the honest record of who asked for what, and when.
//!
//! It has every request of a ServiceAccount (so: of lull), and the writes of tests and of deploy tools.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::{Api, Object, Timestamp, api::Verb, eventually, text};

/// One request. A watch, an exec or a call through `pods/proxy` appears once, when its answer starts.
#[derive(Clone)]
pub struct Request {
    /// `admin` for tests, `deployer` for tools, and `system:serviceaccount:NAMESPACE:NAME` for lull.
    pub user: String,
    pub user_agent: String,
    /// Tells apart the replicas of one ServiceAccount: see [`Lull::requests`](crate::Lull::requests).
    pub credential: String,
    pub verb: String,
    pub uri: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
    pub received: Timestamp,
    pub answered: Timestamp,
    /// What was sent: only for lull's writes to workloads and pods, and for tools' writes to sources.
    pub body: Value,
}

const WORKLOADS_AND_PODS: [&str; 10] = [
    "deployments",
    "statefulsets",
    "daemonsets",
    "replicasets",
    "controllerrevisions",
    "jobs",
    "cronjobs",
    "rollouts",
    "deploymentconfigs",
    "pods",
];

impl Request {
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn is_by_lull(&self) -> bool {
        self.user.starts_with("system:serviceaccount:")
    }

    /// A write to a workload or a pod, whether it succeeded or not.
    pub fn is_workload_write(&self) -> bool {
        self.is_write() && WORKLOADS_AND_PODS.contains(&self.resource.as_str())
    }

    /// A patch that gives a ReplicaSet or ControllerRevision its cause for `kubectl rollout history`, and does no more.
    pub fn is_revision_cause(&self) -> bool {
        const KEY: &str = "kubernetes.io/change-cause";
        let metadata = &self.body["metadata"];
        let mut only = json!({"metadata": {"annotations": {KEY: metadata["annotations"][KEY]}}});
        metadata.get("uid").into_iter().for_each(|uid| only["metadata"]["uid"] = uid.clone());
        matches!(&*self.resource, "replicasets" | "controllerrevisions")
            && self.verb == "patch"
            && self.body == only
    }

    pub fn is_about(&self, object: &Object) -> bool {
        self.name == object.name
            && self.namespace == object.namespace
            && self.resource == object.kind.plural()
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut event: Value = serde_json::from_slice(line).ok()?;
        let is_stream =
            event["verb"] == "watch" || matches!(text(&event["objectRef"]["subresource"]), "exec" | "proxy");
        let stage = if is_stream { "ResponseStarted" } else { "ResponseComplete" };
        if event["stage"] != stage {
            return None;
        }
        let body = event["requestObject"].take();
        let field = |pointer| event.pointer(pointer).map(text).unwrap_or_default().to_owned();
        Some(Self {
            user: field("/user/username"),
            user_agent: field("/userAgent"),
            credential: field("/user/extra/authentication.kubernetes.io~1credential-id/0"),
            verb: field("/verb"),
            uri: field("/requestURI"),
            resource: field("/objectRef/resource"),
            subresource: field("/objectRef/subresource"),
            namespace: field("/objectRef/namespace"),
            name: field("/objectRef/name"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default().try_into().ok()?,
            received: field("/requestReceivedTimestamp").parse().ok()?,
            answered: field("/stageTimestamp").parse().ok()?,
            body,
        })
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} {} {} {} -> {}", self.received, self.user, self.verb, self.uri, self.code)
    }
}

/// Follows the log file as it grows.
pub struct Audit {
    path: PathBuf,
    admin: Api,
    read: Mutex<(u64, Vec<Arc<Request>>)>,
}

impl Audit {
    pub(crate) fn new(path: PathBuf, admin: Api) -> Self {
        Self { path, admin, read: Mutex::default() }
    }

    /// The requests so far that `wanted` accepts, in the order in which they were answered.
    pub fn requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Arc<Request>> {
        // A request is logged just after its answer is sent, so a client can be ahead of the file.
        let marker = format!("/livez/ping?marker={}", fastrand::u64(..));
        if self.admin.try_request(Verb::Get, &marker, &Value::Null).is_ok() {
            eventually("the audit log has caught up", || {
                !self.read(|request| request.uri == marker).is_empty()
            });
        }
        self.read(|request| !request.uri.starts_with("/livez/ping") && wanted(request))
    }

    fn read(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Arc<Request>> {
        let (offset, requests) = &mut *self.read.lock().unwrap();
        let mut new = Vec::new();
        if let Ok(mut file) = File::open(&self.path) {
            file.seek(SeekFrom::Start(*offset))
                .and_then(|_| file.read_to_end(&mut new))
                .expect("read the log");
        }
        for line in new.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            *offset += line.len() as u64;
            requests.extend(Request::parse(line).map(Arc::new));
        }
        requests.iter().filter(|request| wanted(request)).cloned().collect()
    }
}
