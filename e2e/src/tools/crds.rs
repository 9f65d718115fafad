//! Operators' real CRDs, from their makers' packages. `go` and `mvn` fetch and keep those, and nothing is built.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{JAVA, Toolbox};
use crate::process::{run, scratch_dir};

/// A Go module, with its checksum as in `go.sum`.
pub struct Module(&'static str, &'static str);

pub const CLOUDNATIVE_PG: Module = Module(
    "github.com/cloudnative-pg/cloudnative-pg@v1.30.0",
    "h1:fnhVq44xXx97MNiuvJsPrX1vSjYbgdyBK5MSGfdHdp0=",
);
pub const ECK: Module =
    Module("github.com/elastic/cloud-on-k8s/v3@v3.5.0", "h1:sR4oj+gNnwI9hgsKhBwjUlx+5F2T/kND40hrzaogtek=");
pub const KRUISE: Module =
    Module("github.com/openkruise/kruise@v1.9.0", "h1:7MWDURrU7VlkapL1qaFLQehJG0OdTN338RSvzuzR3kU=");

const STRIMZI: &str = "1.2.0";
/// Strimzi's artifacts on Maven Central, with their SHA-256.
const JARS: [(&str, &str); 2] = [
    ("api", "566961ae5e5646a001ae91312beda5cba3a5d467e740e205e1b761754335fe4e"),
    ("crd-generator", "76bb2430e702a1e6a24c071d26c865d5e9572cbc630d176d3b912033ae23ed00"),
];

impl Module {
    /// The folder that holds its files.
    pub fn folder(&self) -> Result<PathBuf> {
        let Self(module, expected) = self;
        let mut go = Command::new("go");
        go.args(["mod", "download", "-json", module])
            .env("GOTOOLCHAIN", "local")
            .current_dir(scratch_dir("go"));
        let found: Value = serde_json::from_str(&run(&mut go).context("this test needs `go` on PATH")?)?;
        ensure!(found["Sum"] == *expected, "{module} has the checksum {}, not {expected}", found["Sum"]);
        Ok(found["Dir"].as_str().context("go named no folder")?.into())
    }
}

/// The file with the CRD of StrimziPodSet. Strimzi's own generator writes it from its API's classes, as for a release.
pub fn strimzi() -> Result<PathBuf> {
    let toolbox = Toolbox::from_env()?;
    let (folder, mut jars) = (toolbox.cache.join(format!("strimzi-{STRIMZI}")), Vec::new());
    for (name, expected) in JARS {
        let jar = folder.join(format!("{name}-{STRIMZI}.jar"));
        let is_right = || fs::read(&jar).is_ok_and(|bytes| hex::encode(Sha256::digest(bytes)) == expected);
        if !is_right() {
            let mut mvn = Command::new("mvn");
            mvn.args(["--batch-mode", "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy"]);
            mvn.args([&format!("-Dartifact=io.strimzi:{name}:{STRIMZI}"), "-Dmdep.overWriteReleases"]);
            mvn.arg(format!("-DoutputDirectory={}", folder.display())).current_dir(scratch_dir("maven"));
            run(&mut mvn).context("this test needs `mvn` on PATH")?;
            ensure!(is_right(), "{} does not have the checksum {expected}", jar.display());
        }
        jars.push(jar);
    }
    let crd = scratch_dir("strimzi").join("crd.yaml");
    let mut java = Command::new(toolbox.provide(&JAVA)?);
    java.arg("-cp").arg(std::env::join_paths(jars)?).arg("io.strimzi.crdgenerator.CrdGenerator");
    java.args(
        "--target-kube 1.16+ --crd-api-version v1 --api-versions v1 --storage-version v1 --yaml".split(' '),
    );
    run(java.arg(format!("io.strimzi.api.kafka.model.podset.StrimziPodSet={}", crd.display())))?;
    Ok(crd)
}
