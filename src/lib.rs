//! lull restarts a workload when the ConfigMaps and Secrets that it reads have changed, in the lull between deploys.
//!
//! ```text
//! cli -> service -+-> cluster -> deployers      the API server's JSON in, requests out
//!                 +-> controller -> policy      inputs in, outputs out; no I/O, no clock
//!                 +-> report                    logs, metrics, alerts, HTTP
//!                     all -> protocol -> model  plain types
//! ```
//!
//! Imports point one way, and no two files import each other. `tests/layers.rs` has the exact order, and holds it.
//!
//! The library exists for the binary and its tests. Users' interfaces are the flags, annotations, metrics and chart.

// Nothing from a cluster or a user may panic.
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod cli;
pub mod cluster;
pub mod controller;
pub mod deployers;
pub mod model;
pub mod policy;
pub mod protocol;
pub mod report;
mod service;
