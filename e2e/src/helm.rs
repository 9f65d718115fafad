//! The real Helm client, and what its release records went through.

use std::{process::Command, sync::Arc};

use crate::{
    Cluster, Timestamp,
    process::{Process, run},
    text,
    tools::{HELM_3, HELM_4},
};

/// The path of the chart `e2e/charts/app`: a Deployment, its Secret, and a hook if asked for.
pub const APP_CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/app");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HelmVersion {
    V3,
    V4,
}

/// Helm, set to one cluster and namespace.
#[derive(Clone)]
pub struct Helm {
    pub version: HelmVersion,
    pub namespace: String,
    /// Where releases are stored: `secret` or `configmap`.
    pub driver: &'static str,
    cluster: Arc<Cluster>,
}

/// One write to a release record, from the audit log.
#[derive(Clone, Debug)]
pub struct RecordWrite {
    pub revision: u32,
    pub status: String,
    pub received: Timestamp,
    pub answered: Timestamp,
}

impl Helm {
    pub fn new(cluster: &Arc<Cluster>, version: HelmVersion, namespace: &str) -> Self {
        Self { version, namespace: namespace.to_owned(), driver: "secret", cluster: cluster.clone() }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let tool = if self.version == HelmVersion::V3 { HELM_3 } else { HELM_4 };
        let mut command = self.cluster.command(tool.path());
        command.env("HELM_NAMESPACE", &self.namespace).env("HELM_DRIVER", self.driver).args(args);
        if matches!(args.first(), Some(&("install" | "upgrade"))) {
            // Fetching and parsing the schema is most of what a small release costs.
            command.arg("--disable-openapi-validation");
        }
        command
    }

    /// Runs a command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        match run(&mut self.command(args)) {
            Ok(output) => output,
            Err(error) => panic!("{error:#}"),
        }
    }

    /// Starts a command in the background.
    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut self.command(args)).expect("start Helm")
    }

    /// Every write to the release's records, in order.
    pub fn records(&self, release: &str) -> Vec<RecordWrite> {
        let writes = self.cluster.audit.requests(|request| {
            let labels = &request.body["metadata"]["labels"];
            request.namespace == self.namespace
                && request.succeeded()
                && labels["owner"] == "helm"
                && labels["name"] == release
        });
        let records = writes.iter().map(|write| {
            let labels = &write.body["metadata"]["labels"];
            RecordWrite {
                revision: text(&labels["version"]).parse().expect("a revision number"),
                status: text(&labels["status"]).to_owned(),
                received: write.received,
                answered: write.answered,
            }
        });
        records.collect()
    }

    /// The latest revision's status as it stood at `time`. A write that was under way does not count.
    pub fn status_at(&self, release: &str, time: Timestamp) -> Option<String> {
        let records = self.records(release).into_iter();
        let written = records.filter(|write| {
            // The write lands somewhere between the two times. Only what is certain is called pending.
            if write.status.starts_with("pending") { write.answered <= time } else { write.received <= time }
        });
        written.max_by_key(|write| write.revision).map(|write| write.status)
    }
}
