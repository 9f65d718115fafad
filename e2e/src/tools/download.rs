//! Fetches a program from its makers' releases, and keeps it only if its checksum is right.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::Release;
use crate::process::{Process, run};

/// Leaves the verified program at `destination`, or nothing there at all.
pub fn download(release: Release<'_>, destination: &Path) -> Result<()> {
    let folder = destination.parent().context("a destination inside a folder")?;
    fs::create_dir_all(folder)?;
    let work = tempfile::tempdir_in(folder)?;
    let name = release.url.rsplit('/').next().unwrap_or_default();
    let file = work.path().join(name);

    let checksums = run(curl(release.checksums).args(["--silent", "--show-error"]))?;
    let expected = checksum_of(name, &checksums)
        .with_context(|| format!("{} has no checksum for {name}", release.checksums))?;
    let status =
        Process::spawn_as_is(curl(release.url).args(["--progress-bar", "--output"]).arg(&file))?.join();
    ensure!(status.success(), "cannot download {}", release.url);
    let actual = hex::encode(Sha256::digest(fs::read(&file)?));
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "{} has the checksum {actual}, but its makers publish {expected}; the download was discarded",
        release.url
    );

    let program = match release.member {
        None => file,
        Some(member) => {
            if name.ends_with(".zip") {
                run(Command::new("unzip").arg(&file).arg(member).current_dir(&work))?;
            } else {
                run(Command::new("tar").arg("-xzf").arg(&file).arg(member).current_dir(&work))?;
            }
            work.path().join(member)
        }
    };
    File::open(&program)?.set_permissions(fs::Permissions::from_mode(0o755))?;
    Ok(fs::rename(program, destination)?)
}

fn curl(url: &str) -> Command {
    let mut command = Command::new("curl");
    command.args(["--fail", "--location", "--proto-redir", "=https", "--retry", "3", url]);
    command
}

fn checksum_of<'a>(name: &str, checksums: &'a str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words.next().is_none_or(|file| file.trim_start_matches(['*', '.', '/']) == name).then_some(checksum)
    })
}
