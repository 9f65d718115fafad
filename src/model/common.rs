//! What most of the model's types are made of.

/// A name from the cluster. Shared, since one name sits in several indexes.
pub type Name = std::sync::Arc<str>;

/// Lets serde leave defaults out of the ledger.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
