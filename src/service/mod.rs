//! The running controller: joins the cluster, the [`Controller`](crate::controller::Controller) and the reports.

mod context;
mod dispatch;
mod ledger_writer;
mod permits;
mod session;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use self::context::{Context, Reporter};
use crate::cluster::api::Api;
use crate::cluster::location::StateLocation;
use crate::cluster::{connect, events};
use crate::model::Settings;
use crate::report::alerts::{AlertSender, Alerts, Target};
use crate::report::http;
use crate::report::metrics::Metrics;

/// How long queued Events and alerts may delay a stop.
const DRAIN: Duration = Duration::from_secs(3);

/// All that the flags say. It has no `Debug`, since it holds webhook URLs.
pub struct Config {
    pub settings: Settings,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The first of these that can be bound is used.
    pub listen: Vec<SocketAddr>,
    pub state_namespace: Option<String>,
    pub instance: String,
    /// This replica's name in the election, if there is one.
    pub identity: Option<String>,
    pub metrics_by_namespace: bool,
    pub alerts: Option<Alerts>,
    pub webhook: Option<Target>,
}

/// What can stop lull from starting. Once it runs, nothing that the cluster does stops it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connect(#[from] connect::Error),
    #[error("cannot listen on {address}: {source}; choose another address with --listen")]
    Listen { address: String, source: std::io::Error },
    #[error("cannot start: {0}")]
    System(#[from] std::io::Error),
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(config: Config) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (stop, stopping) = watch::channel(false);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        stop.send_replace(true);
    });

    let metrics = Arc::new(Metrics::new(config.metrics_by_namespace));
    let (cluster, counter) = (connect::config(config.kubeconfig, config.context).await?, metrics.clone());
    let api = Api::new(cluster, move |method, code| counter.count_request(method, code))?;
    let address = config.listen.last().map(ToString::to_string).unwrap_or_default();
    let listener =
        TcpListener::bind(&config.listen[..]).await.map_err(|source| Error::Listen { address, source })?;
    let location = StateLocation {
        namespace: config.state_namespace.unwrap_or_else(|| api.default_namespace().into()),
        instance: config.instance,
    };
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?,
        instance = %location.instance, state_namespace = %location.namespace, "starting"
    );
    let (asker, mut questions) = mpsc::channel(16);
    tokio::spawn(http::serve(listener, metrics.clone(), asker));

    let (event_queue, queued_events) = mpsc::channel(events::QUEUE);
    let publisher = tokio::spawn(events::publish(api.clone(), queued_events));
    let start = |target: &Target| AlertSender::start(target.clone(), metrics.clone());
    let alerts =
        config.alerts.map(|alerts| start(&alerts.target).map(|sender| (sender, alerts))).transpose()?;
    let webhook = config.webhook.as_ref().map(start).transpose()?;
    let reporter = Reporter { metrics, events: event_queue, alerts, webhook };

    let settings = Arc::new(config.settings);
    let context = Context { reporter, api, location, identity: config.identity, settings, stopping };
    while !*context.stopping.borrow() {
        session::run(&context, &mut questions).await;
    }
    let _ = timeout(DRAIN, futures::future::join(context.reporter.finish(), publisher)).await;
    tracing::info!("stopped");
    Ok(())
}
