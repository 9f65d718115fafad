//! `cargo test-kubelet [BINARY]`: the image, the chart, a bad value, an outage and reloads in place, on a real kubelet
//! and containerd.
//!
//! The program gathers what needs the network, and cleans up afterwards. For each case it runs itself again, inside new
//! network, mount and process namespaces, with a node of its own. The cases mostly wait, so they run side by side.

mod chart;
mod crash;
mod image;
mod in_place;
mod network;
mod node;
mod outage;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures::future::join_all;
use lull_e2e::process::{Process, progress, scratch_dir};
use lull_e2e::tools::{
    API_SERVER, CONTROLLER_MANAGER, ETCD, HELM_3, HELM_4, KUBECTL, KUBELET, NGINX, PROMETHEUS, SCHEDULER,
    Toolbox,
};
use lull_e2e::{block_on, eventually, repository};
use tokio::signal::unix::{SignalKind, signal};

/// Tests lull on a real kubelet. Needs root.
#[derive(Parser)]
#[command(name = "cargo test-kubelet", bin_name = "cargo test-kubelet")]
struct Args {
    /// A lull binary, which has to be static for the case chart. Without one, deploy/build-static makes it.
    binary: Option<PathBuf>,
    /// Runs only this case. It may be repeated.
    #[arg(long)]
    case: Vec<Case>,
    /// Of the case in-place, runs only the checks whose names contain this.
    #[arg(long, value_name = "TEXT", default_value = "")]
    check: String,
    #[arg(long, hide = true, requires_all = ["binary", "case"])]
    inside: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// Builds the image, installs the chart, and changes a Secret.
    Chart,
    /// Sets a value on which containers fail.
    Crash,
    /// Deploys just after an outage of the API server.
    Outage,
    /// Reloads Prometheus, nginx and tenants' apps in place.
    InPlace,
    /// Measures how long a reload in place takes. It runs only if it is named.
    ReloadTime,
}

impl Case {
    const TESTS: [Self; 4] = [Self::Chart, Self::Crash, Self::Outage, Self::InPlace];

    fn name(self) -> String {
        self.to_possible_value().expect("no case is hidden").get_name().to_owned()
    }
}

/// What must come from the system, and its Debian package.
const SYSTEM: [(&str, &str); 7] = [
    ("/usr/bin/buildah", "buildah"),
    (image::BUSYBOX, "busybox-static"),
    ("/usr/bin/containerd", "containerd"),
    ("/usr/lib/cni/bridge", "containernetworking-plugins"),
    ("/bin/ip", "iproute2"),
    ("/usr/bin/openssl", "openssl"),
    ("/usr/bin/unshare", "util-linux"),
];

fn main() -> Result<()> {
    let Args { binary, case, check, inside } = Args::parse();
    match (inside, binary, &case[..]) {
        (true, Some(binary), [Case::Chart]) => chart::run(&binary),
        (true, _, [Case::Crash]) => crash::run(),
        (true, _, [Case::Outage]) => outage::run(),
        (true, _, [Case::InPlace]) => in_place::run(&check),
        (true, _, [Case::ReloadTime]) => in_place::benchmark::run(),
        (_, binary, []) => outside(binary, &Case::TESTS, &check),
        (_, binary, cases) => outside(binary, cases, &check),
    }
}

fn outside(binary: Option<PathBuf>, cases: &[Case], check: &str) -> Result<()> {
    let is_root = fs::metadata("/proc/self").is_ok_and(|this| this.uid() == 0);
    ensure!(is_root, "a kubelet needs root, on Linux: run this as root");
    let missing: Vec<_> =
        SYSTEM.iter().filter(|(file, _)| !Path::new(file).exists()).map(|(_, package)| *package).collect();
    ensure!(missing.is_empty(), "programs are missing: apt-get install {}", missing.join(" "));
    let toolbox = Toolbox::from_env()?;
    for tool in
        [ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER, KUBELET, KUBECTL, HELM_3, HELM_4, PROMETHEUS, NGINX]
    {
        toolbox.provide(&tool)?;
    }
    let binary = match binary {
        // Cargo runs this from e2e/, which is not where the user typed the path.
        Some(path) => repository().join(path),
        None => build_static()?,
    };
    ensure!(binary.is_file(), "{} is no file: give a path from the repository's root", binary.display());

    let before = container_cgroups();
    let results = block_on(join_all(cases.iter().map(|case| isolated(&binary, case.name(), check))));
    // Control groups have no namespace that ends with the rest. One that is in use cannot be removed.
    let ours: Vec<_> = container_cgroups().difference(&before).cloned().collect();
    for group in ours.iter().rev() {
        eventually("a container's control group is gone", || {
            fs::remove_dir(group).is_ok() || !group.exists()
        });
    }
    let failures: Vec<_> =
        results.iter().filter_map(|it| Some(format!("{:#}", it.as_ref().err()?))).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

async fn isolated(binary: &Path, case: String, check: &str) -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    unshare.args(["sh", "-c", include_str!("isolate.sh"), "isolate"]);
    unshare.arg(std::env::current_exe()?).args(["--inside", "--case", &case, "--check", check]).arg(binary);
    unshare.env("LULL_E2E_BINARY", binary);
    // Nothing inside outlives the namespaces, so its files are removed from out here.
    unshare.env("TMPDIR", scratch_dir("node"));

    let start = Instant::now();
    ensure!(run_until_interrupted(&mut unshare).await?, "the case {case} failed on a real kubelet");
    println!("test result: ok. The case {case} passed on a real kubelet in {} s", start.elapsed().as_secs());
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
