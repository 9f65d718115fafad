//! Reloads in place: what a workload asks for, which changes that can serve, and when it has to give way to a restart.
//! `remedy::in_place` picks the pods to visit.

pub(crate) mod files;
pub(crate) mod outlook;
pub mod setting;
