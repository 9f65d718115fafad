//! `cargo test-kubelet [BINARY]`: the image, the chart, a bad value and an outage, on a real kubelet and containerd.
//!
//! The program gathers what needs the network, and cleans up afterwards. For each case it runs itself again, inside new
//! network, mount and process namespaces, with a node of its own.

mod chart;
mod crash;
mod image;
mod network;
mod node;
mod outage;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use lull_e2e::process::{Process, progress, scratch_dir};
use lull_e2e::tools::{API_SERVER, CONTROLLER_MANAGER, ETCD, HELM_3, HELM_4, KUBELET, SCHEDULER, Toolbox};
use lull_e2e::{block_on, eventually, repository};
use tokio::signal::unix::{SignalKind, signal};

/// Tests lull on a real kubelet. Needs root.
#[derive(Parser)]
#[command(name = "cargo test-kubelet", bin_name = "cargo test-kubelet")]
struct Args {
    /// A static lull binary. Without one, deploy/build-static makes it.
    binary: Option<PathBuf>,
    /// Runs only this case.
    #[arg(long)]
    case: Option<Case>,
    #[arg(long, hide = true, requires_all = ["binary", "case"])]
    inside: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Case {
    /// Builds the image, installs the chart, and changes a Secret.
    Chart,
    /// Sets a value on which containers fail. lull runs beside the node, so it need not be static.
    Crash,
    /// Deploys just after an outage of the API server. lull runs beside the node, so it need not be static.
    Outage,
}

/// What must come from the system, and its Debian package.
const SYSTEM: [(&str, &str); 6] = [
    ("/usr/bin/buildah", "buildah"),
    (image::BUSYBOX, "busybox-static"),
    ("/usr/bin/containerd", "containerd"),
    ("/usr/lib/cni/bridge", "containernetworking-plugins"),
    ("/bin/ip", "iproute2"),
    ("/usr/bin/unshare", "util-linux"),
];

fn main() -> Result<()> {
    match Args::parse() {
        Args { binary: Some(binary), case: Some(Case::Chart), inside: true } => chart::run(&binary),
        Args { case: Some(Case::Crash), inside: true, .. } => crash::run(),
        Args { case: Some(Case::Outage), inside: true, .. } => outage::run(),
        Args { binary, case, .. } => outside(binary, case),
    }
}

fn outside(binary: Option<PathBuf>, only: Option<Case>) -> Result<()> {
    let is_root = fs::metadata("/proc/self").is_ok_and(|this| this.uid() == 0);
    ensure!(is_root, "a kubelet needs root, on Linux: run this as root");
    let missing: Vec<_> =
        SYSTEM.iter().filter(|(file, _)| !Path::new(file).exists()).map(|(_, package)| *package).collect();
    ensure!(missing.is_empty(), "programs are missing: apt-get install {}", missing.join(" "));
    let toolbox = Toolbox::from_env()?;
    for tool in [ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER, KUBELET, HELM_3, HELM_4] {
        toolbox.provide(&tool)?;
    }
    let binary = match binary {
        // Cargo runs this from e2e/, which is not where the user typed the path.
        Some(path) => repository().join(path),
        None => build_static()?,
    };
    ensure!(binary.is_file(), "{} is no file: give a path from the repository's root", binary.display());

    for case in only.as_ref().map_or(Case::value_variants(), std::slice::from_ref) {
        isolated(&binary, &format!("{case:?}").to_lowercase())?;
    }
    Ok(())
}

fn isolated(binary: &Path, case: &str) -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    unshare.args(["sh", "-c", include_str!("isolate.sh"), "isolate"]);
    unshare.arg(std::env::current_exe()?).args(["--inside", "--case", case]).arg(binary);
    unshare.env("LULL_E2E_BINARY", binary);
    // Nothing inside outlives the namespaces, so its files are removed from out here.
    unshare.env("TMPDIR", scratch_dir("node"));

    let before = container_cgroups();
    let passed = block_on(run_until_interrupted(&mut unshare));
    // Control groups have no namespace that ends with the rest. One that is in use cannot be removed.
    let ours: Vec<_> = container_cgroups().difference(&before).cloned().collect();
    for group in ours.iter().rev() {
        eventually("a container's control group is gone", || {
            fs::remove_dir(group).is_ok() || !group.exists()
        });
    }
    ensure!(passed?, "the case {case} failed on a real kubelet");
    println!("test result: ok. The case {case} passed on a real kubelet");
    Ok(())
}

fn build_static() -> Result<PathBuf> {
    progress("building a static release binary, which takes some minutes");
    let mut build = Command::new(repository().join("deploy/build-static"));
    let built = build.stderr(std::process::Stdio::inherit()).output().context("run deploy/build-static")?;
    ensure!(built.status.success(), "deploy/build-static failed");
    Ok(String::from_utf8(built.stdout)?.trim().into())
}

/// Whether the command succeeded. Ctrl-C ends the command, but not this program, which has yet to clean up.
async fn run_until_interrupted(command: &mut Command) -> Result<bool> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut process = Process::spawn_as_is(command)?;
    loop {
        tokio::select! {
            _ = interrupt.recv() => return Ok(false),
            _ = terminate.recv() => return Ok(false),
            () = tokio::time::sleep(Duration::from_millis(100)) => {}
        }
        if let Some(status) = process.exited() {
            return Ok(status.success());
        }
    }
}

/// containerd's `k8s.io` groups and their children, under cgroup v1 or v2, parents first.
fn container_cgroups() -> BTreeSet<PathBuf> {
    let folders = |parent: &Path| -> Vec<PathBuf> {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()))
            .map(|entry| entry.path())
            .collect()
    };
    let root = PathBuf::from("/sys/fs/cgroup");
    let parents = folders(&root).into_iter().chain([root]).map(|hierarchy| hierarchy.join("k8s.io"));
    parents
        .filter(|parent| parent.exists())
        .flat_map(|parent| folders(&parent).into_iter().chain([parent]))
        .collect()
}
