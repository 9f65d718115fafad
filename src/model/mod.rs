//! Plain types that the rest of lull shares. Nothing here performs I/O or knows the Kubernetes client.

mod digest;
mod history;
mod hold;
mod id;
mod kind;
mod ledger;
pub mod limits;
mod notice;
mod owner;
mod pod;
mod settings;
mod source;
mod time;
mod workload;

pub use self::digest::*;
pub use self::history::*;
pub use self::hold::*;
pub use self::id::*;
pub use self::kind::*;
pub use self::ledger::*;
pub use self::notice::*;
pub use self::owner::*;
pub use self::pod::*;
pub use self::settings::*;
pub use self::source::*;
pub use self::time::*;
pub use self::workload::*;

/// A name from the cluster. Shared, since one name sits in several indexes.
pub type Name = std::sync::Arc<str>;

/// Lets serde leave defaults out of the ledger.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
