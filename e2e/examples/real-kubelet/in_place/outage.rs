//! A change comes just after an outage of the API server, while the kubelet still has the old files. lull is given no
//! grace, so only the proof keeps it from calling too early.

use lull_e2e::lull::OUTAGE_GRACE;
use lull_e2e::lull::commands::run;
use lull_e2e::process::progress;
use lull_e2e::*;

use super::app::App;
use super::prometheus::{self, rule};
use super::setup::{self, granted};
use crate::node::Node;

pub const NAMESPACE: &str = "in-place";
/// The kubelet's watch on each source comes back in its own time. Of this many, one nearly always comes after lull's.
const SOURCES: usize = 12;

pub struct Reload {
    _lull: Lull,
    app: App,
    sources: Vec<Object>,
    t: Scenario,
}

impl Reload {
    /// For the time before the outage.
    pub fn prepare(node: &Node) -> Self {
        let t = setup::scenario(node, NAMESPACE);
        let source =
            |n| t.create(config_map(&format!("rules-{n}"), &[(&format!("rules-{n}.yml"), &rule("old"))]));
        let sources: Vec<_> = (0..SOURCES).map(source).collect();
        let projections: Value = sources.iter().map(|it| json!({"configMap": {"name": it.name}})).collect();
        let manifest = prometheus::manifest().mount(json!({"projected": {"sources": projections}}));
        let app = App::deploy(&t, manifest, prometheus::rule_names, &["old"; SOURCES].join(" "));
        Self { _lull: setup::start(granted(&t).env(OUTAGE_GRACE, "0s")), app, sources, t }
    }

    /// For the moment at which the API server is back.
    pub fn change(&self) {
        for source in &self.sources {
            self.t.set(source, &format!("{}.yml", source.name), &rule("new"));
        }
    }

    /// Prometheus reads its files only when it is called. So if one call gives it every new rule, that came after them all.
    pub fn check(self) {
        let Self { t, app, .. } = &self;
        eventually("Prometheus has answered a call", || !app.calls().is_empty());
        app.serves(&["new"; SOURCES].join(" ")).expect("the first call comes after the last file");
        run(t, "wait deployment/prometheus").expect(0, &["is fresh and ready"]);
        assert_eq!(app.calls().len(), 1, "{:#?}", app.calls());
        app.assert_never_restarted();
        let early = app.pod_writes().iter().filter(|it| it.body.to_string().contains("touched")).count() - 1;
        progress(&format!("Prometheus was reloaded in place, after {early} visits that came too early"));
    }
}
