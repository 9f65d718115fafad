//! The holds that pace a fleet.
