//! The HTTP port: metrics and probes. It accepts no command.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::listener;
use super::metrics::Metrics;
use crate::model::span;
use crate::protocol::StatusSnapshot;

/// The controller answers between two batches of work, so silence for this long means that it hangs.
const PATIENCE: Duration = Duration::from_secs(30);

/// A request for the controller's state. It answers `None` until it has read the ledger and, as the leader, stored it.
pub type Question = oneshot::Sender<Option<StatusSnapshot>>;

#[derive(Clone)]
struct Shared {
    metrics: Arc<Metrics>,
    controller: mpsc::Sender<Question>,
}

impl Shared {
    /// `Err` if the controller does not answer.
    async fn status(&self) -> Result<Option<StatusSnapshot>, ()> {
        let (question, answer) = oneshot::channel();
        let asked = async { self.controller.send(question).await.ok().zip(answer.await.ok()) };
        tokio::time::timeout(PATIENCE, asked).await.ok().flatten().map(|(_, status)| status).ok_or(())
    }
}

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, controller: mpsc::Sender<Question>) {
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(|state| live(state, "ok\n")))
        .route("/live", get(|state| live(state, "alive")))
        .route("/readyz", get(ready));
    listener::serve(listener, routes.with_state(Shared { metrics, controller })).await;
}

async fn scrape(State(shared): State<Shared>) -> impl IntoResponse {
    let status = shared.status().await.ok().flatten().unwrap_or_default();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], shared.metrics.render(&status))
}

/// Says nothing about the cluster: restarting lull would not bring an API server back.
async fn live(State(shared): State<Shared>, body: &'static str) -> impl IntoResponse {
    match shared.status().await {
        Ok(_) => (StatusCode::OK, body),
        Err(()) => (StatusCode::INTERNAL_SERVER_ERROR, "the controller does not answer\n"),
    }
}

async fn ready(State(shared): State<Shared>) -> impl IntoResponse {
    const UNREAD: &str = "the ledger has not been read and stored yet; the log says why\n";
    let watches = shared.status().await.ok().flatten().unwrap_or_default().watches;
    let line =
        |(id, lag): &(_, Option<_>)| Some(format!("the watch on {id} is behind by {}\n", span((*lag)?)));
    match watches.iter().filter_map(line).collect::<String>() {
        _ if watches.is_empty() => (StatusCode::SERVICE_UNAVAILABLE, UNREAD.into()),
        none if none.is_empty() => (StatusCode::OK, "ok\n".into()),
        behind => (StatusCode::SERVICE_UNAVAILABLE, behind),
    }
}
