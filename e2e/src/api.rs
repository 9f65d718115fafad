//! A Kubernetes client for tests: JSON in, JSON out, under a field manager of the test's choice.

use std::{collections::HashMap, fmt, time::Duration};

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::{Kind, Object, block_on, items, manifest::encoded, runtime, text};

/// A failed request. `code` is 0 if there was no answer.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for ApiError {}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self { code: 0, message: other.to_string() },
        }
    }
}

/// How a request treats its path.
#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Get,
    Post,
    Put,
    Delete,
    MergePatch,
    JsonPatch,
    /// A forced server-side apply.
    Apply,
}

/// What a watch saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Applied,
    Deleted,
}

/// A background task, such as a watch or a server, that ends when this is dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime().spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A client with a default namespace and a field manager. Only [`Api::send`] may be used inside a task.
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    /// For manifests that name none. Empty means all namespaces, for lists and watches.
    pub namespace: String,
    manager: String,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self { client, namespace: String::new(), manager: "e2e".to_owned() }
    }

    /// The same client, writing as another field manager.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.to_owned(), ..self.clone() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Names an object in this client's namespace.
    pub fn object(&self, kind: Kind, name: &str) -> Object {
        Object::new(kind, &self.namespace, name)
    }

    /// Makes any request. `body` is `Value::Null` for none. An answer that is not JSON comes back as a string.
    pub async fn send(&self, verb: Verb, path: &str, body: &Value) -> Result<Value, ApiError> {
        let (method, content_type) = match verb {
            Verb::Get => ("GET", "json"),
            Verb::Post => ("POST", "json"),
            Verb::Put => ("PUT", "json"),
            Verb::Delete => ("DELETE", "json"),
            Verb::MergePatch => ("PATCH", "merge-patch+json"),
            Verb::JsonPatch => ("PATCH", "json-patch+json"),
            Verb::Apply => ("PATCH", "apply-patch+yaml"),
        };
        let separator = if path.contains('?') { '&' } else { '?' };
        let uri = match verb {
            Verb::Get | Verb::Delete => path.to_owned(),
            Verb::Apply => format!("{path}{separator}fieldManager={}&force=true", self.manager),
            _ => format!("{path}{separator}fieldManager={}", self.manager),
        };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let attempt = async || {
            let request = http::Request::builder().method(method).uri(&uri);
            let request = request.header("content-type", format!("application/{content_type}"));
            let answer = self.client.request_text(request.body(bytes.clone()).expect("a valid path")).await;
            answer.map_err(ApiError::from)
        };
        let answer = match attempt().await {
            // The server may close an idle connection just as it is used again, and a read is safe to repeat.
            Err(ApiError { code: 0, .. }) if matches!(verb, Verb::Get) => attempt().await?,
            other => other?,
        };
        Ok(serde_json::from_str(&answer).unwrap_or(Value::String(answer)))
    }

    /// [`Api::send`] for blocking code.
    pub fn try_request(&self, verb: Verb, path: &str, body: &Value) -> Result<Value, ApiError> {
        block_on(self.send(verb, path, body))
    }

    /// A request that must succeed.
    #[track_caller]
    pub fn request(&self, verb: Verb, path: &str, body: &Value) -> Value {
        match self.try_request(verb, path, body) {
            Ok(answer) => answer,
            Err(error) => panic!("{verb:?} {path}: {error}"),
        }
    }

    #[track_caller]
    pub fn get(&self, object: &Object) -> Value {
        self.request(Verb::Get, &object.path(), &Value::Null)
    }

    /// The object, or `None` if there is none.
    #[track_caller]
    pub fn find(&self, object: &Object) -> Option<Value> {
        match self.try_request(Verb::Get, &object.path(), &Value::Null) {
            Ok(found) => Some(found),
            Err(ApiError { code: 404, .. }) => None,
            Err(error) => panic!("get {object}: {error}"),
        }
    }

    /// The objects in this client's namespace that match a label selector, which may be empty.
    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={selector}", kind.path(&self.namespace));
        typed_items(kind, self.request(Verb::Get, &path, &Value::Null))
    }

    #[track_caller]
    pub fn create(&self, manifest: impl Into<Value>) -> Object {
        let (object, manifest) = self.placed(manifest.into());
        let created = self.request(Verb::Post, &object.kind.path(&object.namespace), &manifest);
        Object { name: text(&created["metadata"]["name"]).to_owned(), ..object }
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, manifest: impl Into<Value>) -> Object {
        let (object, manifest) = self.placed(manifest.into());
        self.request(Verb::Apply, &object.path(), &manifest);
        object
    }

    /// Replaces the whole object, as `kubectl replace` does.
    #[track_caller]
    pub fn replace(&self, manifest: impl Into<Value>) -> Object {
        let (object, manifest) = self.placed(manifest.into());
        self.request(Verb::Put, &object.path(), &manifest);
        object
    }

    /// A JSON merge patch. Returns the object as written.
    #[track_caller]
    pub fn patch(&self, object: &Object, patch: Value) -> Value {
        self.request(Verb::MergePatch, &object.path(), &patch)
    }

    #[track_caller]
    pub fn delete(&self, object: &Object) {
        self.request(Verb::Delete, &object.path(), &json!({"propagationPolicy": "Background"}));
    }

    /// Sets one key of a ConfigMap or Secret.
    #[track_caller]
    pub fn set(&self, source: &Object, key: &str, value: &str) {
        self.patch(source, json!({"data": {key: encoded(source.kind, value)}}));
    }

    #[track_caller]
    pub fn remove_key(&self, source: &Object, key: &str) {
        self.patch(source, json!({"data": {key: null}}));
    }

    #[track_caller]
    pub fn annotate(&self, object: &Object, key: &str, value: &str) {
        self.patch(object, json!({"metadata": {"annotations": {key: value}}}));
    }

    #[track_caller]
    pub fn label(&self, object: &Object, key: &str, value: &str) {
        self.patch(object, json!({"metadata": {"labels": {key: value}}}));
    }

    #[track_caller]
    pub fn scale(&self, workload: &Object, replicas: u32) {
        self.patch(workload, json!({"spec": {"replicas": replicas}}));
    }

    /// Gives the first container another image: a deploy, at its smallest.
    #[track_caller]
    pub fn set_image(&self, workload: &Object, image: &str) {
        let patch =
            json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
        self.request(Verb::JsonPatch, &workload.path(), &patch);
    }

    /// Calls `handle`, which must not block, for each object of a kind and each later change. Survives outages.
    pub fn watch(&self, kind: Kind, mut handle: impl FnMut(Change, &Value) + Send + 'static) -> Task {
        let api = self.clone();
        Task::spawn(async move {
            let mut known = HashMap::new();
            loop {
                // Whatever ended the watch, a new list puts it right.
                let _ = api.list_and_watch(kind, &mut known, &mut handle).await;
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        })
    }

    async fn list_and_watch(
        &self,
        kind: Kind,
        known: &mut HashMap<String, Value>,
        handle: &mut (dyn FnMut(Change, &Value) + Send),
    ) -> anyhow::Result<()> {
        let uid = |object: &Value| text(&object["metadata"]["uid"]).to_owned();
        let path = kind.path(&self.namespace);
        let list = self.send(Verb::Get, &path, &Value::Null).await?;
        let uri = format!("{path}?watch=true&resourceVersion={}", text(&list["metadata"]["resourceVersion"]));
        let mut vanished = std::mem::take(known);
        for object in typed_items(kind, list) {
            handle(Change::Applied, &object);
            vanished.remove(&uid(&object));
            known.insert(uid(&object), object);
        }
        vanished.values().for_each(|object| handle(Change::Deleted, object));

        let stream = self.client.request_stream(http::Request::get(uri).body(Vec::new())?).await?;
        let mut lines = std::pin::pin!(stream.lines());
        while let Some(line) = lines.try_next().await? {
            let mut event: Value = serde_json::from_str(&line)?;
            let object = event["object"].take();
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => {
                    handle(Change::Applied, &object);
                    known.insert(uid(&object), object);
                }
                "DELETED" => {
                    handle(Change::Deleted, &object);
                    known.remove(&uid(&object));
                }
                _ => break,
            }
        }
        Ok(())
    }

    fn placed(&self, mut manifest: Value) -> (Object, Value) {
        if Kind::of(&manifest).is_namespaced() && manifest["metadata"]["namespace"].is_null() {
            manifest["metadata"]["namespace"] = json!(self.namespace);
        }
        (Object::of(&manifest), manifest)
    }
}

/// A list's items, each with the `apiVersion` and `kind` that the server leaves out.
fn typed_items(kind: Kind, list: Value) -> Vec<Value> {
    let mut objects = items(&list["items"]).to_vec();
    for object in &mut objects {
        object["apiVersion"] = json!(kind.api_version);
        object["kind"] = json!(kind.name);
    }
    objects
}
