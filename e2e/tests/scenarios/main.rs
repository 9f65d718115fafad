//! lull on a real control plane, one module for each feature. It is one binary so that tests share a cluster.

mod chart;
mod harness;
mod monitoring;
