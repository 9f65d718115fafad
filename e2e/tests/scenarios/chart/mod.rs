//! The Helm chart and the plain manifests.

mod in_place;
mod installing;
mod kinds;
mod reloader_values;
mod render;
mod rights;
mod subchart;
mod values;

/// Values that turn on every object that the chart can make.
const EVERYTHING: &str = include_str!("everything.yaml");
