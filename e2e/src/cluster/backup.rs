//! What an administrator does to etcd: compacting, backing up and restoring. Only for private clusters.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::Cluster;
use crate::{
    block_on, eventually,
    process::{Process, run, scratch_path},
    text,
};

impl Cluster {
    /// Drops all of etcd's history, so that no watch can resume from an earlier version.
    pub fn compact(&self) {
        let config = kube::Config::new(self.etcd_url().parse().expect("a URL"));
        let etcd = block_on(async { kube::Client::try_from(config) }).expect("make a client");
        let call = |path: &str, body: Value| {
            let request =
                http::Request::post(path).body(body.to_string().into_bytes()).expect("a valid path");
            block_on(etcd.request::<Value>(request)).expect("ask etcd")
        };
        let status = call("/v3/maintenance/status", json!({}));
        call("/v3/kv/compaction", json!({"revision": text(&status["header"]["revision"])}));
    }

    /// Copies etcd's files as they stand, as a snapshot of its disk would.
    pub fn back_up(&self) -> PathBuf {
        let backup = scratch_path("backup");
        self.etcd.signal("STOP");
        copy(&self.setup.dir.join("etcd"), &backup);
        self.etcd.signal("CONT");
        backup
    }

    /// Starts the whole control plane again from a backup, so resourceVersions go back. It runs until the returned
    /// processes are dropped.
    #[must_use]
    pub fn restore(&self, backup: &Path) -> [Process; 2] {
        self.stop_api_server();
        self.controller_manager.signal("KILL");
        self.etcd.signal("KILL");
        eventually("etcd has ended", || {
            [&self.setup.etcd_port, &self.setup.etcd_peer_port]
                .iter()
                .all(|port| std::net::TcpStream::connect(port.to_string()).is_err())
        });
        let data = self.setup.dir.join("etcd");
        fs::remove_dir_all(&data).expect("remove etcd's files");
        copy(backup, &data);
        let etcd = self.setup.etcd();
        self.start_api_server(&[]);
        [etcd, self.setup.controller_manager()]
    }
}

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-Rp").args([from, to])).expect("copy etcd's files");
}
