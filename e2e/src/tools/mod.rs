//! Provides each program on first use: from the user's folder, else conda-forge, else its makers' releases.

mod catalog;
pub mod crds;
mod download;

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
pub use catalog::*;
pub use download::download;

use crate::process::{progress, run, scratch_dir};

/// Where programs are looked for and kept.
pub struct Toolbox {
    /// A folder of programs under their [`Tool::name`]s. It need not have them all.
    pub folder: Option<PathBuf>,
    /// micromamba, mamba or conda.
    pub conda: Option<PathBuf>,
    pub cache: PathBuf,
}

impl Toolbox {
    pub fn from_env() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = variable("LULL_E2E_CACHE").or_else(|| Some(user_cache()?.join("lull-e2e")));
        let cache = cache.context("there is no home folder: set LULL_E2E_CACHE to a folder for the tools")?;
        let folder = variable("LULL_E2E_TOOLS").map(std::path::absolute).transpose()?;
        if let Some(folder) = &folder {
            ensure!(folder.is_dir(), "LULL_E2E_TOOLS names {}, which is not a folder", folder.display());
        }
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
        Ok(Self { folder, conda, cache: std::path::absolute(cache)? })
    }

    /// The path of the program, which is installed first if need be.
    pub fn provide(&self, tool: &Tool) -> Result<PathBuf> {
        if let Some(own) =
            self.folder.as_ref().map(|folder| folder.join(tool.name)).filter(|own| own.is_file())
        {
            return Ok(own);
        }
        // A program that can be neither installed nor downloaded may have come with the system.
        if let Some(own) = on_path(tool.name).filter(|_| self.conda.is_none() && tool.release.is_none()) {
            return Ok(own);
        }
        let package = format!("{}-{}", tool.package, tool.version());
        let prefix = self.cache.join(&package);
        let program = prefix.join(tool.fill(tool.path));
        // An interrupted install can leave the program without its libraries, so only this marker counts.
        let complete = prefix.join(".complete");
        let installed = || complete.exists() && program.exists();
        if installed() {
            return Ok(program);
        }

        fs::create_dir_all(&self.cache)?;
        let lock = File::create(self.cache.join(format!("{package}.lock")))?;
        lock.lock()?;
        if !installed() {
            self.install(tool, &prefix, &program).with_context(|| {
                format!(
                    "cannot provide {0}: put a program named {0} in a folder, and name it in LULL_E2E_TOOLS",
                    tool.name
                )
            })?;
            File::create(&complete)?;
            progress(&format!("{} is in {}", tool.name, prefix.display()));
        }
        Ok(program)
    }

    fn install(&self, tool: &Tool, prefix: &Path, program: &Path) -> Result<()> {
        if let Some(conda) = &self.conda {
            let spec = format!("{}={}", tool.package, tool.version());
            progress(&format!("installing {spec} from conda-forge (first use only)"));
            if prefix.exists() {
                fs::remove_dir_all(prefix)?;
            }
            let mut create = Command::new(conda);
            create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
            run(create.arg("--prefix").arg(prefix).arg(&spec))?;
            ensure!(program.exists(), "{spec} has no {}", program.display());
            return Ok(());
        }
        let release = tool
            .release
            .context("its makers publish no binary, and there is no micromamba, mamba or conda")?;
        let (url, checksums) = (tool.fill(release.url), tool.fill(release.checksums));
        let member = release.member.map(|member| tool.fill(member));
        progress(&format!("downloading {url} (first use only)"));
        download(Release { url: &url, checksums: &checksums, member: member.as_deref() }, program)
    }
}

impl Tool {
    /// The path of the program, which is installed first if need be.
    pub fn path(&self) -> PathBuf {
        Toolbox::from_env().and_then(|tools| tools.provide(self)).unwrap_or_else(|error| panic!("{error:#}"))
    }

    fn fill(&self, text: &str) -> String {
        let os = env::consts::OS.replace("macos", "darwin");
        let arch = env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        text.replace("{version}", &self.version()).replace("{os}", &os).replace("{arch}", &arch)
    }
}

/// A folder for OpenTofu's `filesystem_mirror` that holds `registry.terraform.io/hashicorp/kubernetes`.
pub fn provider_mirror() -> PathBuf {
    let root = scratch_dir("providers");
    let link = root.join(KUBERNETES_PROVIDER.fill(KUBERNETES_PROVIDER.path));
    fs::create_dir_all(link.parent().expect("a folder")).expect("make the mirror");
    std::os::unix::fs::symlink(KUBERNETES_PROVIDER.path(), link).expect("link the provider");
    root.join("plugins")
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}
