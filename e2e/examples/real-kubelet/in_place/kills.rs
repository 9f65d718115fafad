//! lull is killed at each step of a visit, once before the API server has the request and once before lull has the answer.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use lull_e2e::lull::commands::run;
use lull_e2e::proxy::Upstream;
use lull_e2e::*;
use tokio::sync::watch;

use super::prometheus::{self, RULES, rule};
use super::setup::{self, granted};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Touch,
    Proof,
    Call,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trap {
    Off,
    /// The next request for this step is not passed on.
    Before(Step),
    /// It is carried out, and gets no answer.
    After(Step),
    Sprung,
}

pub fn a_reload_ends_without_a_restart_wherever_lull_is_killed(t: &Scenario) {
    let (rules, app) = prometheus::deploy(t, 2);
    let trap = Arc::new(watch::Sender::new(Trap::Off));
    let shared = trap.clone();
    let proxy = Proxy::start(&t.cluster, move |request, upstream| pass(shared.clone(), request, upstream));
    let mut lull = setup::start(granted(t).set("loopLimit=0").server(&proxy.url));

    // A proof changes nothing, so its lost answer is the same as a kill before the call. The last falls between two pods.
    let traps = [
        Trap::Before(Step::Touch),
        Trap::After(Step::Touch),
        Trap::Before(Step::Proof),
        Trap::Before(Step::Call),
        Trap::After(Step::Call),
        Trap::Before(Step::Note),
        Trap::After(Step::Note),
    ];
    for (round, place) in traps.into_iter().enumerate() {
        let (name, earlier) = (format!("round_{round}"), app.calls().len());
        trap.send_replace(place);
        t.set(&rules, RULES, &rule(&name));
        eventually(&format!("lull has got to {place:?}"), || *trap.borrow() == Trap::Sprung);
        // A change that the ledger lacks would be a write that lull did not watch, for which it repeats its calls.
        eventually("the ledger has the change", || {
            matches!(run(t, "status").row("deployment/prometheus").get(1), Some(&("stale" | "reloading")))
        });
        lull.kill();
        lull.start();

        run(t, "wait deployment/prometheus").expect(0, &["is fresh and ready"]);
        app.serves(&name).unwrap_or_else(|error| panic!("after a kill at {place:?}: {error}"));
        // A call that no note records is made again.
        let is_repeated = matches!(place, Trap::After(Step::Call) | Trap::Before(Step::Note));
        assert_eq!(
            app.calls().len() - earlier,
            2 + usize::from(is_repeated),
            "the calls for a kill at {place:?}"
        );
        app.assert_never_restarted();
    }
}

async fn pass(trap: Arc<watch::Sender<Trap>>, request: Request, upstream: Upstream) -> Response {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let step = step_of(head.uri.path(), &String::from_utf8_lossy(&body));
    let (request, place) = (Request::from_parts(head, Body::from(body)), *trap.borrow());
    match place {
        Trap::Before(wanted) if step == Some(wanted) => {}
        Trap::After(wanted) if step == Some(wanted) => drop(upstream.forward(request).await),
        _ => return upstream.forward(request).await,
    }
    trap.send_replace(Trap::Sprung);
    std::future::pending().await
}

fn step_of(path: &str, body: &str) -> Option<Step> {
    match path.split_once("/pods/")?.1.split('/').nth(1) {
        Some("exec") => Some(Step::Proof),
        Some("proxy") => Some(Step::Call),
        None if body.contains("touched") => Some(Step::Touch),
        None if body.contains("proven") => Some(Step::Note),
        _ => None,
    }
}
