//! Provides promtool, without root. conda-forge does not have it, so the harness's usual order does not serve.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use anyhow::{Context, Result, bail};
use lull_e2e::{
    process::{progress, run},
    tools::{PROMTOOL, Toolbox},
};

/// promtool: from the user's folder, else unpacked from the system's package, else from its makers' releases.
pub fn promtool() -> Command {
    static PATH: LazyLock<Result<PathBuf>> = LazyLock::new(|| {
        let toolbox = Toolbox { conda: None, ..Toolbox::from_env()? };
        let is_in_folder = toolbox.folder.as_ref().is_some_and(|folder| folder.join(PROMTOOL.name).is_file());
        if is_in_folder || !Path::new("/usr/bin/apt-get").exists() {
            return toolbox.provide(&PROMTOOL);
        }
        from_apt(&toolbox.cache)
            .context("cannot provide promtool: put it in a folder, and name that in LULL_E2E_TOOLS")
    });
    Command::new(PATH.as_ref().unwrap_or_else(|error| panic!("{error:#}")))
}

fn from_apt(cache: &Path) -> Result<PathBuf> {
    let program = cache.join("promtool-from-apt");
    if program.exists() {
        return Ok(program);
    }
    progress("unpacking promtool from the system's packages (first use only)");
    fs::create_dir_all(cache)?;
    let work = tempfile::tempdir_in(cache)?;
    // With package lists of its own, apt needs no root and changes nothing on the machine.
    fs::create_dir_all(work.path().join("lists/partial"))?;
    let apt = |args: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.arg(format!("--option=Dir::State::Lists={}/lists", work.path().display()));
        apt.arg(format!("--option=Dir::Cache={}", work.path().display()));
        run(apt.args(args).current_dir(&work))
    };
    apt(&["update"])?;
    // Before Debian 13 it was part of the server's package.
    apt(&["download", "promtool"]).or_else(|_| apt(&["download", "prometheus"]))?;
    for file in fs::read_dir(&work)? {
        let file = file?.path();
        if file.extension().is_some_and(|extension| extension == "deb") {
            run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(work.path().join("files")))?;
            fs::rename(work.path().join("files").join(PROMTOOL.path), &program)?;
            return Ok(program);
        }
    }
    bail!("apt-get downloaded no package")
}
