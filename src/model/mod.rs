//! Plain types that the rest of lull shares. Nothing here performs I/O or knows the Kubernetes client.

pub mod digest;
pub mod history;
pub mod hold;
pub mod id;
pub mod kind;
pub mod ledger;
pub mod limits;
pub mod notice;
pub mod owner;
pub mod pod;
pub mod settings;
pub mod source;
pub mod time;
pub mod workload;

/// A name from the cluster. Shared, since one name sits in several indexes.
pub type Name = std::sync::Arc<str>;

/// Lets serde leave defaults out of the ledger.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
