//! Pure decisions. Time is an argument, and nothing here performs I/O.

pub mod annotation;
pub(crate) mod assess;
pub mod cycles;
pub(crate) mod deploys;
pub mod duration;
pub(crate) mod flagger;
pub mod freeze;
pub(crate) mod health;
pub mod in_place;
pub mod interest;
pub mod intervals;
pub mod near_miss;
pub mod outline;
pub mod overrides;
pub mod pacing;
pub mod patterns;
pub(crate) mod progress;
pub(crate) mod reads;
pub mod recording;
pub mod remedy;
pub(crate) mod reverts;
pub mod selector;
pub mod staleness;
pub mod subscription;
pub mod window;
