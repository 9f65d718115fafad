//! Pure decisions. Time is an argument, and nothing here knows more of lull than [`crate::model`].

pub mod deploys;
pub mod duration;
pub mod eviction;
pub mod interest;
pub mod method;
pub mod near_miss;
pub mod overrides;
pub mod pacing;
pub mod patterns;
pub mod selector;
pub mod staleness;
pub mod subscription;
pub mod window;
