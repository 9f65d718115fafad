//! How the harness provides its programs, tried against a local server in the makers' place.

use std::{fs, path::Path, process::Command};

use axum::routing::get;
use lull_e2e::{
    process::{run, scratch_dir},
    tools::{HELM_3, Release, Tool, Toolbox},
    *,
};
use sha2::{Digest, Sha256};

const SCRIPT: &str = "#!/bin/sh\necho it runs\n";

/// Serves one file, and a list of checksums in which its own is that of `signed`.
fn makers(name: &str, content: Vec<u8>, signed: &[u8], member: Option<&'static str>) -> (Proxy, Tool) {
    let sums = format!("{}  another-file\n{}  {name}\n", "0".repeat(64), hex::encode(Sha256::digest(signed)));
    let routes = axum::Router::new()
        .route(&format!("/3.19.0/{name}"), get(async move || content))
        .route("/SHA256SUMS", get(async move || sums));
    let server = Proxy::serve(routes);
    let url = format!("{}/{{version}}/{name}", server.url).leak();
    let checksums = format!("{}/SHA256SUMS", server.url).leak();
    (server, Tool { release: Some(Release { url, checksums, member }), ..HELM_3 })
}

fn without_conda() -> Toolbox {
    Toolbox { folder: None, conda: None, cache: scratch_dir("cache") }
}

fn assert_runs(program: &Path) {
    assert_eq!(run(Command::new("sh").args(["-c", "\"$0\""]).arg(program)).unwrap(), "it runs\n");
}

#[test]
fn a_program_is_downloaded_once_and_then_taken_from_the_cache() {
    let (server, tool) = makers("helm", SCRIPT.into(), SCRIPT.as_bytes(), None);
    let toolbox = without_conda();
    let program = toolbox.provide(&tool).unwrap();
    assert_runs(&program);
    drop(server);
    assert_eq!(toolbox.provide(&tool).unwrap(), program);
}

#[test]
fn a_program_is_taken_out_of_its_archive() {
    let folder = scratch_dir("archive");
    fs::create_dir(folder.join("dist")).unwrap();
    fs::write(folder.join("dist/helm"), SCRIPT).unwrap();
    run(Command::new("tar").args(["-czf", "helm.tar.gz", "dist"]).current_dir(&folder)).unwrap();
    let archive = fs::read(folder.join("helm.tar.gz")).unwrap();

    let (_server, tool) = makers("helm.tar.gz", archive.clone(), &archive, Some("dist/helm"));
    assert_runs(&without_conda().provide(&tool).unwrap());
}

#[test]
fn a_download_with_the_wrong_checksum_is_refused_and_not_kept() {
    let (_server, tool) = makers("helm", SCRIPT.into(), b"something else", None);
    let toolbox = without_conda();
    let error = format!("{:#}", toolbox.provide(&tool).unwrap_err());
    assert!(error.contains("checksum") && error.contains("LULL_E2E_TOOLS"), "{error}");
    assert_eq!(fs::read_dir(toolbox.cache.join("kubernetes-helm-3.19.0/bin")).unwrap().count(), 0);
}

#[test]
fn the_users_folder_comes_first_and_need_not_be_complete() {
    let (_server, tool) = makers("helm", SCRIPT.into(), SCRIPT.as_bytes(), None);
    let folder = scratch_dir("own-tools");
    let toolbox = Toolbox { folder: Some(folder.clone()), ..without_conda() };
    assert!(toolbox.provide(&tool).unwrap().starts_with(&toolbox.cache));

    fs::write(folder.join("helm3"), SCRIPT).unwrap();
    assert_eq!(toolbox.provide(&tool).unwrap(), folder.join("helm3"));
}
