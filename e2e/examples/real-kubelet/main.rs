//! `cargo test-kubelet [BINARY]`: the image and the chart, on a real kubelet and containerd.
//!
//! The program runs twice. Outside, it gathers what needs the network and cleans up afterwards. Inside new network,
//! mount and process namespaces, it runs the node and the scenario.

mod image;
mod network;
mod node;
mod scenario;

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lull_e2e::{
    block_on, eventually,
    process::{Process, progress, scratch_dir},
    repository,
    tools::{API_SERVER, CONTROLLER_MANAGER, ETCD, HELM_4, KUBELET, SCHEDULER, Toolbox},
};
use tokio::signal::unix::{SignalKind, signal};

/// Builds lull's image, installs its chart on a real kubelet, and changes a Secret. Needs root.
#[derive(Parser)]
#[command(name = "cargo test-kubelet", bin_name = "cargo test-kubelet")]
struct Args {
    /// A static lull binary. Without one, deploy/build-static makes it.
    binary: Option<PathBuf>,
    #[arg(long, hide = true, requires = "binary")]
    inside: bool,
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
        Args { binary: Some(binary), inside: true } => scenario::run(&binary),
        Args { binary, .. } => outside(binary),
    }
}

fn outside(binary: Option<PathBuf>) -> Result<()> {
    let is_root = fs::metadata("/proc/self").is_ok_and(|this| this.uid() == 0);
    ensure!(is_root, "a kubelet needs root, on Linux: run this as root");
    let missing: Vec<_> =
        SYSTEM.iter().filter(|(file, _)| !Path::new(file).exists()).map(|(_, package)| *package).collect();
    ensure!(missing.is_empty(), "programs are missing: apt-get install {}", missing.join(" "));
    let toolbox = Toolbox::from_env()?;
    for tool in [ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER, KUBELET, HELM_4] {
        toolbox.provide(&tool)?;
    }
    let binary = match binary {
        // Cargo runs this from e2e/, which is not where the user typed the path.
        Some(path) => repository().join(path),
        None => build_static()?,
    };
    ensure!(binary.is_file(), "{} is no file: give a path from the repository's root", binary.display());

    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    unshare.args(["sh", "-c", include_str!("isolate.sh"), "isolate"]);
    unshare.arg(std::env::current_exe()?).arg("--inside").arg(binary);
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
    ensure!(passed?, "the test on a real kubelet failed");
    println!("test result: ok. lull restarted a real container");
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
