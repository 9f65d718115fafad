//! A local control plane, and what it takes to judge lull on it.
//!
//! ```text
//! Scenario   one test: its namespaces, and questions about pods, Events and the audit log
//!   Cluster  etcd, kube-apiserver and kube-controller-manager; shared, lent or private
//!     Kubelet  a stand-in that records what each pod reads: the judge of "stale"
//!     Audit    who asked the API server for what: the judge of "lull wrote nothing"
//!   Lull     the real binary, under the chart's ServiceAccount
//!   Helm     the real client, version 3 or 4
//! ```
//!
//! Tests are plain blocking `#[test]` functions, and every call panics with the cause when it fails. Clients,
//! watches and stand-ins live on one [`runtime`] that outlives each test.
//!
//! ```ignore
//! let t = Scenario::new();
//! let db = t.create(secret("db", &[("password", "one")]));
//! let web = t.deploy(deployment("web").auto().env_from(&db));
//! let lull = t.lull().start();
//!
//! t.set(&db, "password", "two");
//! t.wait_fresh(&web);
//! t.barrier();
//! t.assert_restarts(&web, 1);
//! ```

pub mod api;
pub mod audit;
pub mod chaos;
pub mod cluster;
pub mod demo;
pub mod fault_proxy;
pub mod git;
pub mod helm;
pub mod kubelet;
pub mod lull;
pub mod manifest;
pub mod object;
pub mod port;
pub mod process;
pub mod proxy;
pub mod scenario;
pub mod scope;
pub mod synthetic;
pub mod tools;
pub mod wait;
pub mod webhook;

pub use api::{Api, ApiError, Change};
pub use cluster::{Cluster, ClusterOptions};
pub use helm::{Helm, HelmVersion};
pub use k8s_openapi::jiff::{SignedDuration, Timestamp};
pub use kubelet::{Pod, Stage};
pub use lull::{Lull, LullBuilder};
pub use manifest::*;
pub use object::*;
pub use proxy::Proxy;
pub use scenario::{Event, Scenario};
pub use scope::Scope;
pub use serde_json::{Value, json};
pub use wait::{block_on, eventually, eventually_within, next_second, runtime};

/// The root of the repository.
pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("e2e is inside the repository")
}
