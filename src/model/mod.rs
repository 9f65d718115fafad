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

/// Declares an enum whose variants each have one stable name, used alike in flags, logs, metrics and the ledger.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            /// Every variant, in the order declared.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The stable name.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }

            /// The variant with exactly this name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;
