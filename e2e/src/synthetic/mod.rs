//! An API server for loads that a real control plane cannot hold on one machine. It shows what lull costs, and is no
//! judge of what lull decides.
//!
//! It has paged lists as of a resourceVersion, watches, selectors and conditional writes, over plain HTTP on loopback.
//! It has no rights, admission, validation or compaction. An apply is a merge patch, and a rollout takes no time.

mod objects;
mod store;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::store::{APP_MARK, NAMESPACE_MARK};
use self::store::{Key, Selection, Stencil, Store, Term, Version};
use crate::process::scratch_path;
use crate::{Api, Kind, Proxy, SignedDuration, Timestamp, block_on, text};

/// The field manager of the objects that are there from the start.
pub const KUBECTL: &str = "kubectl-client-side-apply";

#[derive(Default)]
struct Shared {
    store: Mutex<Store>,
    written: watch::Sender<()>,
}

/// Serves until it is dropped.
pub struct Synthetic {
    pub api: Api,
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _server: Proxy,
}

impl Synthetic {
    /// Its kubeconfig has `namespace` as the default.
    pub fn start(namespace: &str) -> Self {
        let shared = Arc::<Shared>::default();
        let server = Proxy::serve(
            Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(shared.clone()),
        );
        let (kubeconfig, config) = (
            scratch_path("kubeconfig"),
            json!({
                "current-context": "synthetic",
                "contexts": [{"name": "synthetic", "context": {"cluster": "synthetic", "namespace": namespace}}],
                "clusters": [{"name": "synthetic", "cluster": {"server": server.url}}],
            }),
        );
        std::fs::write(&kubeconfig, config.to_string()).expect("write a kubeconfig");
        let config = kube::Config::new(server.url.parse().expect("a URL"));
        let api = Api::new(block_on(async { kube::Client::try_from(config) }).expect("make a client"));
        Self { api, kubeconfig, shared, _server: server }
    }

    /// Before lull starts: adds a copy of a manifest for each namespace and app, as created a day ago. Their names take
    /// the place of [`NAMESPACE_MARK`] and [`APP_MARK`].
    pub fn seed(&self, manifest: &Value, places: &[(Arc<str>, Arc<str>)]) {
        let yesterday = Timestamp::now() - SignedDuration::from_hours(24);
        let mut object = objects::created(manifest, KUBECTL, yesterday);
        let pods = if object["kind"] == "Deployment" {
            objects::roll_out(&mut object, yesterday)
        } else {
            Vec::new()
        };
        let mut store = self.shared.store.lock().unwrap();
        for object in pods.iter().chain([&object]) {
            let (collection, stencil) = (Kind::of(object).plural(), Stencil::new(object));
            for (namespace, app) in places {
                let name = text(&object["metadata"]["name"]).replace(APP_MARK, app);
                store.seed(&collection, (namespace.clone(), name.into()), Some(stencil.clone()), app.clone());
            }
        }
    }
}

fn refuse(code: StatusCode) -> Response {
    let status =
        json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": code.to_string()});
    (code, Json(status)).into_response()
}

async fn answer(State(shared): State<Arc<Shared>>, method: Method, uri: Uri, body: Bytes) -> Response {
    let pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query: BTreeMap<_, _> =
        pairs.map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy())).collect();
    let asked = |name: &str| query.get(name).map_or("", |value| value);
    let path: Vec<_> = uri.path().split('/').skip(1).collect();
    let (namespace, collection, name) = match path[..] {
        ["apis", "lull.dev", _] => {
            return Json(json!({"resources": [{"name": "configstatuses"}]})).into_response();
        }
        ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] => match *rest {
            ["namespaces", namespace, collection] => (namespace, collection, None),
            ["namespaces", namespace, collection, name] => (namespace, collection, Some(name)),
            [collection] => ("", collection, None),
            [collection, name] => ("", collection, Some(name)),
            _ => return refuse(StatusCode::NOT_FOUND),
        },
        _ => return refuse(StatusCode::NOT_FOUND),
    };
    if method == Method::GET && name.is_none() {
        let [labels, fields] = ["labelSelector", "fieldSelector"].map(|name| Term::all(asked(name)));
        let selection =
            Selection { collection: collection.into(), namespace: namespace.into(), labels, fields };
        let number = |name| asked(name).parse::<u64>().ok();
        return match asked("watch") {
            "" => list(&shared, &selection, asked("continue"), number("resourceVersion"), number("limit")),
            _ => follow(shared, selection, number("resourceVersion"), number("timeoutSeconds")),
        };
    }
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let key = (namespace.into(), name.unwrap_or(text(&body["metadata"]["name"])).into());
    let writer = (asked("fieldManager"), if asked("force").is_empty() { "Update" } else { "Apply" });
    let result = perform(&mut shared.store.lock().unwrap(), &method, collection, &key, &body, writer);
    shared.written.send_replace(());
    result.map_or_else(refuse, |object| Json(object).into_response())
}

/// A request about one object. Returns that object.
fn perform(
    store: &mut Store,
    method: &Method,
    collection: &str,
    key: &Key,
    body: &Value,
    (manager, operation): (&str, &str),
) -> Result<Value, StatusCode> {
    let (standing, now) = (store.get(collection, key), Timestamp::now());
    let expected = &body["metadata"]["resourceVersion"];
    let mut object = match (method.as_str(), standing) {
        ("POST", None) => objects::created(body, manager, now),
        ("POST", Some(_)) => return Err(StatusCode::CONFLICT),
        (_, None) => return Err(StatusCode::NOT_FOUND),
        ("GET", Some(old)) => return Ok(old),
        (_, Some(old)) if !expected.is_null() && *expected != old["metadata"]["resourceVersion"] => {
            return Err(StatusCode::CONFLICT);
        }
        ("DELETE", Some(old)) => {
            store.put(collection, key, None);
            return Ok(old);
        }
        ("PUT", Some(_)) => objects::created(body, manager, now),
        ("PATCH", Some(old)) if body.is_object() => {
            let mut new = old.clone();
            objects::merge_patch(&mut new, body);
            objects::manage(&mut new, manager, operation, body, now);
            if new["spec"] != old["spec"] {
                new["metadata"]["generation"] =
                    json!(old["metadata"]["generation"].as_u64().map(|it| it + 1));
            }
            new
        }
        _ => return Err(StatusCode::METHOD_NOT_ALLOWED),
    };
    if !key.0.is_empty() {
        object["metadata"]["namespace"] = json!(key.0);
    }
    store.put(collection, key, Some(object.clone()));
    let written = store.get(collection, key).ok_or(StatusCode::INTERNAL_SERVER_ERROR);
    if collection == "deployments"
        && object["status"]["observedGeneration"] != object["metadata"]["generation"]
    {
        replace_pods(store, key, object, now);
    }
    written
}

fn replace_pods(store: &mut Store, key: &Key, mut deployment: Value, now: Timestamp) {
    let labels = deployment["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.flat_map(|(key, value)| Term::all(&format!("{key}={}", text(value)))).collect();
    let own =
        Selection { collection: "pods".into(), namespace: key.0.to_string(), labels, fields: Vec::new() };
    let old: Vec<_> = store.list(&own, None, u64::MAX).map(|(key, _)| key.clone()).collect();
    for pod in objects::roll_out(&mut deployment, now) {
        store.put("pods", &(key.0.clone(), text(&pod["metadata"]["name"]).into()), Some(pod));
    }
    old.iter().for_each(|key| store.put("pods", key, None));
    store.put("deployments", key, Some(deployment));
}

/// One page. `cursor` is the list's resourceVersion, and the namespace and name that the page before ended with.
fn list(
    shared: &Shared,
    selection: &Selection,
    cursor: &str,
    exact: Option<u64>,
    limit: Option<u64>,
) -> Response {
    let store = shared.store.lock().unwrap();
    let (as_of, after) = match cursor.split('/').collect::<Vec<_>>()[..] {
        [version, namespace, name] => (version.parse().ok(), Some((namespace.into(), name.into()))),
        _ => (exact, None),
    };
    let as_of = as_of.unwrap_or(store.version);
    let mut all = store.list(selection, after, as_of).map(|(key, latest)| (key.clone(), latest.clone()));
    let page: Vec<_> = all.by_ref().take(limit.map_or(usize::MAX, |limit| limit as usize)).collect();
    let next =
        all.next().and(page.last()).map(|((namespace, name), _)| format!("{as_of}/{namespace}/{name}"));
    let head = format!(
        r#"{{"metadata":{},"items":["#,
        json!({"resourceVersion": as_of.to_string(), "continue": next})
    );
    let chunks = stream::iter(page.into_iter().enumerate()).chunks(16).map(move |chunk| {
        let mut json = String::new();
        for (place, (key, latest)) in chunk {
            json.extend((place > 0).then_some(','));
            latest.as_of(as_of).into_iter().for_each(|version| version.write(&key, &mut json));
        }
        json
    });
    let parts = stream::iter([head]).chain(chunks).chain(stream::iter(["]}".to_owned()]));
    Body::from_stream(parts.map(Ok::<_, Infallible>)).into_response()
}

fn follow(shared: Arc<Shared>, selection: Selection, from: Option<u64>, seconds: Option<u64>) -> Response {
    let (written, from) = (shared.written.subscribe(), from.unwrap_or(shared.store.lock().unwrap().version));
    let events = stream::unfold(
        (shared, selection, written, from),
        async |(shared, selection, mut written, mut from)| {
            loop {
                let mut lines = String::new();
                {
                    let store = shared.store.lock().unwrap();
                    let news =
                        &store.log[store.log.partition_point(|(.., version)| version.number <= from)..];
                    for (_, key, version) in
                        news.iter().filter(|(collection, ..)| *collection == selection.collection)
                    {
                        lines.extend(event(&selection, key, version));
                    }
                    from = store.version;
                }
                if !lines.is_empty() {
                    return Some((Ok::<_, Infallible>(lines), (shared, selection, written, from)));
                }
                written.changed().await.ok()?;
            }
        },
    );
    let end = tokio::time::sleep(seconds.map_or(Duration::MAX, Duration::from_secs));
    Body::from_stream(events.take_until(end)).into_response()
}

fn event(selection: &Selection, key: &Key, version: &Version) -> Option<String> {
    let before = version.previous.as_deref().filter(|before| selection.admits(key, before));
    let (sort, shown) = match (before, selection.admits(key, version)) {
        (None, true) => ("ADDED", version),
        (Some(_), true) => ("MODIFIED", version),
        (before, false) => ("DELETED", before?),
    };
    let mut object = shown.object(key)?;
    object["metadata"]["resourceVersion"] = version.number.to_string().into();
    Some(format!("{}\n", json!({"type": sort, "object": object})))
}
