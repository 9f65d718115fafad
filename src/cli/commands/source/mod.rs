//! The view by source: `status`, `explain` and `wait` on a ConfigMap or Secret. It starts from the pods, so it finds every
//! reader, whether or not lull follows it.
//!
//! ```text
//! wanted --> survey (reports, metadata, pods, owners) --> assemble, with judge and effect (pure) --> view --> show, wait
//! ```

mod assemble;
mod effect;
mod judge;
mod owners;
mod show;
mod survey;
#[cfg(test)]
mod tests;
mod view;
mod wait;
mod wanted;

pub use self::show::{explain, status};
pub use self::wait::wait;
pub use self::wanted::{Narrowing, Wanted};
