//! A cluster of one real node: containerd, a kubelet and a scheduler beside the harness's control plane.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use lull_e2e::api::Task;
use lull_e2e::process::{Process, run, scratch_dir};
use lull_e2e::tools::{KUBELET, SCHEDULER};
use lull_e2e::{Cluster, ClusterOptions, Manifest, NODE, Value, eventually, items, json, text};

use crate::{image, network};

/// If the test has failed, dropping it prints what the node's programs and containers logged.
pub struct Node {
    pub cluster: Arc<Cluster>,
    programs: Vec<(&'static str, Process)>,
    _stand_ins: [Task; 2],
}

impl Node {
    pub const NAME: &str = "node";

    /// Starts the node with these image archives loaded, and waits until it is ready.
    pub fn start(images: &[&Path]) -> Result<Self> {
        Self::start_with(images, json!({}))
    }

    /// [`Node::start`], with further settings for the kubelet.
    pub fn start_with(images: &[&Path], settings: Value) -> Result<Self> {
        let folder = scratch_dir("node");
        fs::write(folder.join("pods.conflist"), network::set_up()?.to_string())?;
        fs::write(folder.join("containerd.toml"), containerd_config(&folder))?;
        fs::write(
            folder.join("kubelet.yaml"),
            Manifest(kubelet_config(&folder)).merge(settings).0.to_string(),
        )?;

        let cluster = Cluster::private(ClusterOptions {
            api_server_flags: vec![
                format!("--service-cluster-ip-range={}", network::SERVICE_RANGE),
                "--kubelet-preferred-address-types=InternalIP".to_owned(),
            ],
            real_kubelet: true,
            ..ClusterOptions::default()
        });
        let stand_ins =
            [network::forward((network::API_SERVICE, 443), &cluster.url())?, network::serve_dns()?];
        let mut node = Self { cluster, programs: Vec::new(), _stand_ins: stand_ins };
        let kubeconfig = format!("--kubeconfig={}", node.cluster.kubeconfig.display());
        let mut spawn = |name, program: &Path, flags: &[&str]| {
            let process = Process::spawn(node.cluster.command(program).args(flags).current_dir(&folder))?;
            node.programs.push((name, process));
            anyhow::Ok(())
        };

        spawn("containerd", Path::new("containerd"), &["--config=containerd.toml"])?;
        eventually("containerd answers", || run(Command::new("ctr").arg("version")));
        for archive in images {
            run(Command::new("ctr").args(["--namespace=k8s.io", "images", "import"]).arg(archive))?;
        }
        spawn("the scheduler", &SCHEDULER.path(), &[&kubeconfig, "--leader-elect=false", "--secure-port=0"])?;
        let address = format!("--node-ip={}", network::NODE);
        spawn(
            "the kubelet",
            &KUBELET.path(),
            &[&kubeconfig, "--config=kubelet.yaml", &format!("--hostname-override={}", Self::NAME), &address],
        )?;

        eventually("the node is ready", || {
            let nodes = node.cluster.api.list(NODE, "");
            let mut conditions = nodes.iter().flat_map(|node| items(&node["status"]["conditions"]));
            conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        });
        Ok(node)
    }

    /// What the first container of a pod has printed, as containerd recorded it.
    pub fn printed_by(&self, pod: &Value) -> String {
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|field| text(&pod["metadata"][field]));
        let container = text(&pod["spec"]["containers"][0]["name"]);
        fs::read_to_string(format!("/var/log/pods/{namespace}_{name}_{uid}/{container}/0.log"))
            .unwrap_or_default()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for (name, process) in &self.programs {
            let output = process.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!(
                "--- the end of the log of {name}\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
        for log in fs::read_dir("/var/log/containers").into_iter().flatten().flatten() {
            eprintln!("--- {}\n{}", log.path().display(), fs::read_to_string(log.path()).unwrap_or_default());
        }
    }
}

fn containerd_config(folder: &Path) -> String {
    format!(
        r#"
        version = 2
        root = "{folder}/containerd"
        # It would write to /opt.
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{sandbox}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}" }}
        "#,
        folder = folder.display(),
        sandbox = image::BUSYBOX_IMAGE,
    )
}

fn kubelet_config(folder: &Path) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        // For an exec, the API server calls it without a certificate. The address exists only in the node's own network.
        "address": network::NODE,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "clusterDNS": [network::NODE],
        "clusterDomain": "cluster.local",
        // The rest keeps it from managing the machine, or minding how full the machine's disk is.
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "failSwapOn": false,
        "featureGates": {"KubeletInUserNamespace": true},
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        "volumePluginDir": folder.join("volume-plugins"),
    })
}
