//! All that speaks to Kubernetes: watches, decoding, reads, writes, the ledger and the Lease.

pub mod api;
pub mod clock;
pub mod connect;
pub mod decode;
pub mod events;
pub mod inspect;
pub mod lease;
pub mod ledger;
pub mod location;
mod outage;
mod paging;
pub mod resources;
pub mod scope;
pub mod shared_pod_list;
mod watch;
pub mod write;

pub use self::outage::backoff;

/// The name under which lull writes.
pub const FIELD_MANAGER: &str = "lull";
