//! OpenTofu.
