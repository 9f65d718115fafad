//! The released lull and its chart, taken from this repository's history, for the scenario that upgrades from it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use super::binary::{build_with, cargo};
use crate::process::{progress, run, scratch_dir, scratch_path};
use crate::tools::Toolbox;
use crate::{repository, text};

/// Version 0.1.0, whose ledger has format 1.
const COMMIT: &str = "2ab25e72e4991d14b3058d47d3d676ce810e293b";

pub struct Released {
    /// `LULL_E2E_RELEASED`, or else a debug build, which is kept beside the tools.
    pub binary: PathBuf,
    pub chart: PathBuf,
}

pub fn released() -> &'static Released {
    static RELEASED: LazyLock<Result<Released>> = LazyLock::new(|| {
        let sources = unpack()?;
        let binary = match env::var_os("LULL_E2E_RELEASED") {
            Some(path) => Path::new(&path).canonicalize().context("LULL_E2E_RELEASED names no file")?,
            None => provide(&sources)?,
        };
        Ok(Released { binary, chart: sources.join("deploy/chart") })
    });
    RELEASED.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

fn unpack() -> Result<PathBuf> {
    let (archive, sources) = (scratch_path("released.tar"), scratch_dir("released"));
    run(Command::new("git").current_dir(repository()).args(["archive", COMMIT, "--output"]).arg(&archive))
        .context("cannot read the released commit: in a shallow clone, run `git fetch --unshallow`")?;
    // With the commit's own times, Cargo would take the build of another release for this one's.
    run(Command::new("tar").current_dir(&sources).args(["--extract", "--touch", "--file"]).arg(archive))?;
    Ok(sources)
}

fn provide(sources: &Path) -> Result<PathBuf> {
    let folder = Toolbox::from_env()?.cache.join(format!("lull-{COMMIT}"));
    let binary = folder.join("lull");
    if !binary.exists() {
        let built = build(sources)?;
        fs::create_dir_all(&folder)?;
        // An interrupted copy must not pass for the binary.
        let partial = tempfile::NamedTempFile::new_in(&folder)?.into_temp_path();
        fs::copy(built, &partial)?;
        partial.persist(&binary)?;
    }
    Ok(binary)
}

/// Uses the workspace's compiled dependencies, and leaves its own `lull` alone.
fn build(sources: &Path) -> Result<PathBuf> {
    progress("building the released lull (first use only)");
    let metadata = run(cargo(repository()).args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut cargo = cargo(sources);
    cargo.env("CARGO_BUILD_BUILD_DIR", text(&metadata["build_directory"]));
    cargo.env("CARGO_TARGET_DIR", scratch_dir("released-target"));
    let profile = repository().join(".cargo/config.toml");
    // Both packages have one name and version. Only another profile gives their compiled files different names.
    let own = "profile.dev.package.lull.codegen-units=17";
    build_with(cargo, &["--locked", "--config", &profile.to_string_lossy(), "--config", own])
}
