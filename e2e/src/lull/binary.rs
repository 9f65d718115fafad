//! Builds the `lull` binary, so that a test or the demo needs no step before it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{progress, run};

/// The path of `lull`: `LULL_E2E_BINARY`, or else a debug build of this checkout, made once for each process.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<Result<PathBuf>> = LazyLock::new(|| match env::var_os("LULL_E2E_BINARY") {
        Some(path) => Path::new(&path).canonicalize().context("LULL_E2E_BINARY names no file"),
        None => build(&[]),
    });
    BINARY.as_deref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// Builds `lull` with further arguments for Cargo, such as `--release`.
pub fn build(args: &[&str]) -> Result<PathBuf> {
    progress("building lull");
    build_with(cargo(crate::repository()), args)
}

pub(super) fn build_with(mut cargo: Command, args: &[&str]) -> Result<PathBuf> {
    // `--workspace` gives the dependencies the features that they were already built with.
    cargo.args(["build", "--workspace", "--bin", "lull", "--message-format=json-render-diagnostics"]);
    let messages = run(cargo.args(args))?;
    let executable =
        |line| Some(PathBuf::from(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?));
    messages.lines().rev().find_map(executable).context("Cargo built no executable")
}

pub(super) fn cargo(workspace: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace);
    // The outer Cargo describes this package in variables, and some build scripts run again when those change.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}
