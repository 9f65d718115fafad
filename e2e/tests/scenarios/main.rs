//! lull on a real control plane, one module for each feature. It is one binary so that tests share a cluster.

mod absences;
mod argocd;
mod chart;
mod commands;
mod debounce;
mod demo;
mod drop_in;
mod eviction;
mod faults;
mod fleet;
mod flux;
mod harness;
mod helm;
mod interference;
mod lifecycle;
mod monitoring;
mod never_stale;
mod references;
mod reporting;
mod restarts;
mod secrecy;
mod staleness;
mod terraform;
mod toolbox;
mod traps;
mod upgrade;
