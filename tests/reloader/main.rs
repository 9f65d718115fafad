//! What lull accepts from a Reloader installation, tested without a cluster.
#![cfg(test)]

mod alerts;
mod binary;
mod flags;
mod near_misses;
mod parsing;
mod properties;
mod rules;
mod support;
