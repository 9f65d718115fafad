//! Builds images with buildah, from local files alone, as archives that containerd can load.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use lull_e2e::process::{run, scratch_dir, scratch_path};
use lull_e2e::{Manifest, json, repository};

pub const BUSYBOX: &str = "/bin/busybox";
/// Serves as the pods' sandbox and as the app.
pub const BUSYBOX_IMAGE: &str = "docker.io/library/busybox:local";

/// lull's image, from the project's own Dockerfile, under the name that the chart uses by default.
pub fn lull(binary: &Path) -> Result<PathBuf> {
    let context = scratch_dir("lull-image");
    let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    fs::create_dir(context.join("dist"))?;
    fs::copy(binary, context.join(format!("dist/lull-{arch}")))?;
    for file in ["Dockerfile", ".dockerignore"] {
        fs::copy(repository().join(file), context.join(file))?;
    }
    build(
        &context,
        concat!("docker.io/library/lull:", env!("CARGO_PKG_VERSION")),
        &["--build-arg=BINARY=prebuilt"],
    )
}

pub fn busybox() -> Result<PathBuf> {
    let context = scratch_dir("busybox-image");
    fs::copy(BUSYBOX, context.join("busybox"))?;
    let recipe = ["FROM scratch", "COPY busybox /", r#"ENTRYPOINT ["/busybox", "sleep", "inf"]"#];
    fs::write(context.join("Dockerfile"), recipe.join("\n"))?;
    build(&context, BUSYBOX_IMAGE, &[])
}

/// Makes a workload's container print these words, in which a shell fills in variables, and then sleep.
pub fn printing(app: Manifest, words: &str) -> Manifest {
    let mut app = app.image(BUSYBOX_IMAGE);
    let pod = &mut app.template()["spec"];
    let script = format!("echo {words}; exec /busybox sleep inf");
    pod["containers"][0]["command"] = json!(["/busybox", "sh", "-c", script]);
    pod["terminationGracePeriodSeconds"] = json!(1);
    app
}

pub fn build(context: &Path, name: &str, flags: &[&str]) -> Result<PathBuf> {
    let buildah = |verb| {
        let mut command = Command::new("buildah");
        command.args(["--storage-driver=vfs", verb]);
        command
    };
    run(buildah("build").args(["--pull-never", "--tag", name]).args(flags).arg(context))?;
    let archive = scratch_path("image.tar");
    run(buildah("push").arg(name).arg(format!("docker-archive:{}:{name}", archive.display())))?;
    Ok(archive)
}
