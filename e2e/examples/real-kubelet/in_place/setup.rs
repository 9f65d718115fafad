//! What a check starts with: a namespace, a lull, and a place for its alerts.

use std::sync::{Arc, Mutex, PoisonError};

use lull_e2e::*;

use crate::node::Node;

pub fn scenario(node: &Node, namespace: &str) -> Scenario {
    let t = Scenario::named(node.cluster.clone(), namespace);
    // A ReplicaSet that comes before the account would back off.
    eventually("the namespace has its account", || {
        t.find(&t.object(Kind::new("v1", "ServiceAccount"), "default"))
    });
    t
}

/// A lull with both rights for reloads in place, and so with the admission policy.
pub fn granted(t: &Scenario) -> LullBuilder {
    t.lull().set("inPlace.http=true,inPlace.exec=true")
}

/// Starts one lull at a time, since each install applies the same CRD.
#[track_caller]
pub fn start(lull: LullBuilder) -> Lull {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut lull = lull.publishing().install();
    drop(turn);
    lull.start();
    lull
}

/// Takes alerts as Slack would.
pub struct Alerts {
    posts: Arc<Mutex<Vec<String>>>,
    server: Proxy,
}

impl Alerts {
    pub fn start() -> Self {
        let posts = Arc::<Mutex<Vec<String>>>::default();
        let record = posts.clone();
        let take = move |body: String| {
            record.lock().unwrap().push(body);
            std::future::ready(())
        };
        Self { posts, server: Proxy::serve(axum::Router::new().fallback(take)) }
    }

    pub fn of(&self, lull: LullBuilder) -> LullBuilder {
        let variables =
            json!({"ALERT_ON_RELOAD": "true", "ALERT_SINK": "slack", "ALERT_WEBHOOK_URL": self.server.url});
        lull.values(json!({"reloader": {"deployment": {"env": {"secret": variables}}}}))
    }

    pub fn posts(&self) -> Vec<String> {
        self.posts.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_red(&self) -> String {
        eventually("a red alert arrives", || {
            self.posts().into_iter().find(|it| it.contains(r#""color":"danger""#))
        })
    }
}
