//! The Helm chart and the plain manifests.

mod installing;
mod render;
mod values;

/// Values that turn on every object that the chart can make.
const EVERYTHING: &str = include_str!("everything.yaml");
