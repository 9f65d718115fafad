//! A Git repository for GitOps tools to deploy from.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use axum::{
    body::Bytes,
    routing::{get, post},
};
use http::header::CONTENT_TYPE;
use tokio::io::AsyncWriteExt;

use crate::{
    Proxy,
    process::{run, scratch_dir},
};

/// It has one branch, `main`.
pub struct Repository {
    pub dir: PathBuf,
}

impl Repository {
    pub fn init() -> Self {
        let repository = Self { dir: scratch_dir("git") };
        repository.git(&["init", "--initial-branch=main"]);
        repository
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().expect("a folder")).expect("make a folder");
        fs::write(path, content).expect("write a file");
    }

    /// Commits every file, and returns the commit's hash.
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["-c", "user.name=e2e", "-c", "user.email=e2e@example.com", "commit", "--message=Deploy"]);
        self.git(&["rev-parse", "HEAD"]).trim().to_owned()
    }

    /// Serves it read-only on loopback, by Git's smart HTTP protocol, at the path `/repository`.
    pub fn serve(&self) -> Proxy {
        let [listed, packed] = [self.dir.clone(), self.dir.clone()];
        let references = async move || {
            let list = upload_pack(&listed, &["--advertise-refs"], &[]).await;
            let body = [b"001e# service=git-upload-pack\n0000", &list[..]].concat();
            ([(CONTENT_TYPE, "application/x-git-upload-pack-advertisement")], body)
        };
        let pack = async move |wanted: Bytes| {
            (
                [(CONTENT_TYPE, "application/x-git-upload-pack-result")],
                upload_pack(&packed, &[], &wanted).await,
            )
        };
        let routes = axum::Router::new().route("/repository/info/refs", get(references));
        Proxy::serve(routes.route("/repository/git-upload-pack", post(pack)))
    }

    fn git(&self, args: &[&str]) -> String {
        run(git(&self.dir).args(args)).expect("git")
    }
}

/// Git, without the user's settings.
fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    git.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(dir);
    git
}

async fn upload_pack(dir: &Path, options: &[&str], input: &[u8]) -> Vec<u8> {
    let mut command = tokio::process::Command::from(git(dir));
    command.args(["upload-pack", "--stateless-rpc"]).args(options).arg(".");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start git");
    child.stdin.take().expect("a pipe").write_all(input).await.expect("write to git");
    child.wait_with_output().await.expect("wait for git").stdout
}
