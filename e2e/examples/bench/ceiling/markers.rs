//! Counts restarts by a watch that begins with no list, which at this size would be too much to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::{AsyncBufReadExt, TryStreamExt};
use lull_e2e::api::{Task, Verb};
use lull_e2e::*;

/// The markers that each Deployment's template has had since the watch began.
pub struct Markers {
    seen: Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>,
    _watch: Task,
}

impl Markers {
    pub fn watch(api: &Api) -> Self {
        let path = DEPLOYMENT.path("");
        let version =
            api.request(Verb::Get, &format!("{path}?limit=1"), &Value::Null)["metadata"]["resourceVersion"]
                .take();
        let request = http::Request::get(format!("{path}?watch=true&resourceVersion={}", text(&version)));
        let (seen, client) = (Arc::<Mutex<BTreeMap<_, BTreeSet<_>>>>::default(), api.client.clone());
        let own = seen.clone();
        let watch = Task::spawn(async move {
            let stream =
                client.request_stream(request.body(Vec::new()).expect("a request")).await.expect("a watch");
            let mut lines = std::pin::pin!(stream.lines());
            while let Ok(Some(line)) = lines.try_next().await {
                let deployment = &serde_json::from_str::<Value>(&line).expect("an event")["object"];
                let annotations = &deployment["spec"]["template"]["metadata"]["annotations"];
                if let Some(marker) = annotations["lull.dev/config-hash"].as_str() {
                    let name = text(&deployment["metadata"]["name"]).to_owned();
                    own.lock().unwrap().entry(name).or_default().insert(marker.to_owned());
                }
            }
        });
        Self { seen, _watch: watch }
    }

    pub fn has(&self, name: &str) -> bool {
        self.seen.lock().unwrap().contains_key(name)
    }

    pub fn restarts(&self) -> usize {
        self.seen.lock().unwrap().values().map(BTreeSet::len).sum()
    }
}
