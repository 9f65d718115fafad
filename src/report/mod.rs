//! How lull shows what it does: logs, metrics, alerts and its HTTP port. Events are written in `cluster::events`.

pub mod alerts;
pub(crate) mod http;
mod listener;
pub mod logging;
pub mod metrics;
