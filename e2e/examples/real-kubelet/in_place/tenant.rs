//! A tenant's app, which answers a call in any way that its path asks for. `tenant.sh` has the paths.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lull_e2e::lull::http_get;
use lull_e2e::*;

use super::app::{App, of_image};
use super::rootfs::Rootfs;

const IMAGE: &str = "docker.io/library/tenant:local";
/// It has no `sha256sum`, `kill` or `sh` to be found.
pub const DISTROLESS: &str = "docker.io/library/tenant:distroless";
pub const ENDLESS_SHA256SUM: &str = "docker.io/library/tenant:endless-sha256sum";

pub fn image() -> Result<PathBuf> {
    rootfs(&["sh", "sha256sum", "kill"])?.build(IMAGE)
}

/// [`image`] and its two variants.
pub fn images() -> Result<[PathBuf; 3]> {
    let endless = rootfs(&["sh"])?.file("/bin/sha256sum", "#!/bin/sh\nexec busybox yes")?;
    Ok([image()?, rootfs(&[])?.build(DISTROLESS)?, endless.build(ENDLESS_SHA256SUM)?])
}

fn rootfs(commands: &[&str]) -> Result<Rootfs> {
    let script = include_str!("tenant.sh").replacen("/bin/sh", "/bin/busybox sh", 1);
    Rootfs::with_commands(commands)?.file("/www/cgi-bin/app", &script)
}

/// The value of `lull.dev/in-place` for one of its paths.
pub fn post(path: &str) -> String {
    format!("POST :8080/cgi-bin/app/{path}")
}

/// It has no volume yet.
pub fn manifest(name: &str, how: &str) -> Manifest {
    let command = ["busybox", "sh", "-c", "PATH_INFO=/start exec /www/cgi-bin/app"];
    of_image(name, IMAGE, how, json!({"command": command, "ports": [{"name": "web", "containerPort": 8080}]}))
}

/// A Secret whose `value` is `first`, and these apps, which have loaded it.
#[track_caller]
pub fn deploy<const N: usize>(t: &Scenario, apps: [Manifest; N]) -> (Object, [App; N]) {
    let config = t.create(secret("config", &[("value", "first")]));
    let workloads = apps.map(|app| t.create(app.volume(&config, &[])));
    (config, workloads.map(|workload| App::adopt(t, workload, loaded, "first")))
}

/// What its files held at its start, or at its latest reload.
pub fn loaded(address: &str) -> Result<String> {
    get(address, "loaded")
}

/// What its files hold now.
pub fn files(address: &str) -> Result<String> {
    get(address, "files")
}

fn get(address: &str, path: &str) -> Result<String> {
    let (code, body) = http_get(&format!("{address}:8080"), &format!("/cgi-bin/app/{path}"))?;
    ensure!(code == 200, "the app answered {code}");
    Ok(body)
}
