//! Plain types that the rest of lull shares. Nothing here performs I/O or knows the Kubernetes client.

mod common;
mod custom;
mod digest;
mod health;
mod history;
mod hold;
mod id;
mod kind;
mod ledger;
pub mod limits;
mod notice;
mod operated;
mod owner;
mod pod;
mod settings;
mod source;
mod time;
mod workload;

pub use self::common::*;
pub use self::custom::*;
pub use self::digest::*;
pub use self::health::*;
pub use self::history::*;
pub use self::hold::*;
pub use self::id::*;
pub use self::kind::*;
pub use self::ledger::*;
pub use self::notice::*;
pub use self::operated::*;
pub use self::owner::*;
pub use self::pod::*;
pub use self::settings::*;
pub use self::source::*;
pub use self::time::*;
pub use self::workload::*;
