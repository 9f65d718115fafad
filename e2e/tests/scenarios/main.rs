//! lull on a real control plane, one module for each feature. It is one binary so that tests share a cluster.

mod chart;
mod debounce;
mod demo;
mod harness;
mod helm;
mod interference;
mod lifecycle;
mod monitoring;
mod references;
mod reporting;
mod restarts;
mod secrecy;
mod staleness;
mod toolbox;
mod traps;
