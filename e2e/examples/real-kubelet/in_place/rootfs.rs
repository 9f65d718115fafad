//! Puts an app's image together from programs of this machine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use lull_e2e::process::{output, scratch_dir};

use crate::image;

pub struct Rootfs {
    context: PathBuf,
}

impl Rootfs {
    /// It has these of busybox's commands in `/bin`, and a `/tmp` for any user.
    pub fn with_commands(commands: &[&str]) -> Result<Self> {
        let rootfs = Self { context: scratch_dir("image") };
        fs::copy(image::BUSYBOX, rootfs.place("/bin/busybox")?)?;
        for command in commands {
            symlink("busybox", rootfs.place(&format!("/bin/{command}"))?)?;
        }
        let tmp = rootfs.place("/tmp")?;
        fs::create_dir(&tmp)?;
        fs::set_permissions(tmp, fs::Permissions::from_mode(0o1777))?;
        Ok(rootfs)
    }

    /// Adds a program to `/bin`, and the libraries that it needs to `/lib`.
    pub fn program(self, name: &str, program: &Path) -> Result<Self> {
        fs::copy(program, self.place(&format!("/bin/{name}"))?)?;
        // For a static program, ldd fails and lists nothing.
        for line in output(Command::new("ldd").arg(program))?.stdout.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [library, "=>", path, _] => fs::copy(path, self.place(&format!("/lib/{library}"))?),
                [loader, _] if loader.starts_with('/') => fs::copy(loader, self.place(loader)?),
                _ => continue,
            }
            .with_context(|| format!("copy a library of {name}: {line}"))?;
        }
        Ok(self)
    }

    /// Adds a file that anyone may read and run.
    pub fn file(self, path: &str, content: &str) -> Result<Self> {
        let path = self.place(path)?;
        fs::write(&path, content)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
        Ok(self)
    }

    /// Returns the image's archive. Its containers do not run as root.
    pub fn build(self, name: &str) -> Result<PathBuf> {
        let recipe = ["FROM scratch", "COPY root /", "ENV PATH=/bin LD_LIBRARY_PATH=/lib", "USER 65534"];
        fs::write(self.context.join("Dockerfile"), recipe.join("\n"))?;
        image::build(&self.context, name, &[])
    }

    fn place(&self, path: &str) -> Result<PathBuf> {
        let path = self.context.join("root").join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().context("a path has a folder")?)?;
        Ok(path)
    }
}
