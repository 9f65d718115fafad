//! The evict strategy.
