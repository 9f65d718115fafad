//! All that speaks to Kubernetes: watches, decoding, reads, writes, the ledger and the Lease.

pub(crate) mod api;
mod clock;
pub(crate) mod connect;
pub mod decode;
pub(crate) mod events;
pub(crate) mod heartbeat;
pub(crate) mod inspect;
pub(crate) mod lease;
pub mod ledger;
pub(crate) mod lineage;
pub(crate) mod location;
mod lookup;
mod members;
pub(crate) mod outage;
mod paging;
pub(crate) mod pod_feed;
mod reload;
pub(crate) mod resources;
pub(crate) mod scope;
pub(crate) mod shared_pod_list;
mod shared_watch;
mod splitter;
pub(crate) mod statuses;
mod watch;
pub(crate) mod write;

/// The name under which lull writes.
const FIELD_MANAGER: &str = "lull";
