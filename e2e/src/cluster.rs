//! A control plane on loopback: etcd, kube-apiserver and kube-controller-manager, with nothing else running.

mod backup;
mod pool;
mod server;
mod turns;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::Value;

pub(crate) use self::pool::Loan;
pub(crate) use self::server::Server;
use self::turns::{Turn, Turns};
use crate::api::Verb;
use crate::audit::Audit;
use crate::kubelet::Kubelet;
use crate::port::Port;
use crate::process::{Process, scratch_dir};
use crate::tools::{API_SERVER, CONTROLLER_MANAGER, ETCD};
use crate::{Api, Timestamp, block_on, eventually};

/// Starting a control plane is the dearest thing that a test can do, so only this many private ones run at once.
static PRIVATE_CLUSTERS: Turns = Turns::new(3);
static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(|| Cluster::start(ClusterOptions::default(), None));

const CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,disruption,garbagecollector,namespace,clusterrole-aggregation";

/// Kinds that neither lull nor the tests watch. A cache of each would take in a report from etcd every second.
const UNCACHED: [(&str, &str); 11] = [
    ("", "endpoints limitranges persistentvolumes persistentvolumeclaims resourcequotas services"),
    (".admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
    (".autoscaling", "horizontalpodautoscalers"),
    (".certificates.k8s.io", "certificatesigningrequests"),
    (".discovery.k8s.io", "endpointslices"),
    (".flowcontrol.apiserver.k8s.io", "flowschemas prioritylevelconfigurations"),
    (".networking.k8s.io", "ingressclasses ingresses ipaddresses networkpolicies servicecidrs"),
    (".node.k8s.io", "runtimeclasses"),
    (".resource.k8s.io", "deviceclasses resourceclaims resourceclaimtemplates resourceslices"),
    (".scheduling.k8s.io", "priorityclasses"),
    (
        ".storage.k8s.io",
        "csidrivers csinodes csistoragecapacities storageclasses volumeattachments volumeattributesclasses",
    ),
];

/// What a private cluster does differently. A repeated flag's last value wins.
#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    pub api_server_flags: Vec<String>,
    pub controller_manager_flags: Vec<String>,
    /// Leaves pods to a real kubelet: no stand-in, no Nodes, and ServiceAccounts are mounted as usual.
    pub real_kubelet: bool,
}

pub struct Cluster {
    /// Acts as `admin`, in all namespaces.
    pub api: Api,
    pub audit: Audit,
    pub kubelet: Kubelet,
    /// A kubeconfig with all rights, for deploy tools. They show in the audit log as `deployer`.
    pub kubeconfig: PathBuf,
    controller_manager: Process,
    api_server: Mutex<Option<Process>>,
    /// From each later start of the API server until it was ready.
    starts: Mutex<Vec<Range<Timestamp>>>,
    etcd: Process,
    setup: Setup,
    _turn: Option<Turn>,
}

/// All that it takes to start the API server, also for a second time.
struct Setup {
    dir: PathBuf,
    options: ClusterOptions,
    port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    secret: String,
}

impl Cluster {
    /// The cluster that all tests of this process share.
    pub fn shared() -> Arc<Self> {
        SHARED.clone()
    }

    pub fn is_shared(self: &Arc<Self>) -> bool {
        LazyLock::get(&SHARED).is_some_and(|shared| Arc::ptr_eq(shared, self))
    }

    /// A cluster for one test, which may break it. Waits while too many others are running.
    pub fn private(options: ClusterOptions) -> Arc<Self> {
        Self::start(options, Some(PRIVATE_CLUSTERS.wait()))
    }

    fn start(options: ClusterOptions, turn: Option<Turn>) -> Arc<Self> {
        let setup = Setup::new(options);
        let etcd = setup.etcd();
        let api_server = setup.api_server(&[]);
        let api = Api::new(setup.client(Some("admin")));
        let kubelet = if setup.options.real_kubelet {
            Kubelet::absent(api.clone(), setup.server())
        } else {
            Kubelet::start(Api::new(setup.client(Some("kubelet"))), setup.server())
        };
        Arc::new(Self {
            audit: Audit::new(setup.dir.join("audit.log"), api.clone()),
            kubeconfig: setup.kubeconfig(&setup.url(), Some(&setup.token("deployer")), "default"),
            controller_manager: setup.controller_manager(),
            api_server: Mutex::new(Some(api_server)),
            starts: Mutex::default(),
            api,
            kubelet,
            etcd,
            setup,
            _turn: turn,
        })
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.setup.url()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn etcd_url(&self) -> String {
        format!("http://{}", self.setup.etcd_port)
    }

    /// The file with the certificates that the API server is trusted by.
    pub fn certificate_authority(&self) -> PathBuf {
        self.setup.certificate_authority()
    }

    /// Writes a kubeconfig for a bearer token, with this cluster's or a proxy's URL.
    pub fn kubeconfig_for(&self, server: &str, token: &str, namespace: &str) -> PathBuf {
        self.setup.kubeconfig(server, Some(token), namespace)
    }

    /// A client that adds no credentials, for passing on requests that have their own.
    pub fn anonymous_client(&self) -> kube::Client {
        self.setup.client(None)
    }

    /// A command that sees this cluster, as `deployer`, and nothing of the user's settings.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.setup.command(program.as_ref());
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Kills the API server. Only for private clusters.
    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Starts the API server again, on the same port and with these further flags, and waits until it is ready.
    pub fn start_api_server(&self, flags: &[&str]) {
        self.stop_api_server();
        let began = Timestamp::now();
        let process = self.setup.api_server(flags);
        *self.api_server.lock().unwrap() = Some(process);
        self.starts.lock().unwrap().push(began..Timestamp::now());
    }

    /// Whether the API server was not ready yet. Until it has read the Roles, it refuses what they allow.
    pub fn was_starting_at(&self, time: Timestamp) -> bool {
        self.starts.lock().unwrap().iter().any(|start| start.contains(&time))
    }

    /// Replaces the controller manager with one that runs until it is dropped. Only for private clusters.
    #[must_use]
    pub fn restart_controller_manager(&self) -> Process {
        self.controller_manager.signal("KILL");
        self.setup.controller_manager()
    }

    pub fn etcd(&self) -> &Process {
        &self.etcd
    }

    pub fn controller_manager(&self) -> &Process {
        &self.controller_manager
    }
}

impl Setup {
    fn new(options: ClusterOptions) -> Self {
        let setup = Self {
            dir: scratch_dir("cluster"),
            options,
            port: Port::reserve(),
            etcd_port: Port::reserve(),
            etcd_peer_port: Port::reserve(),
            secret: hex::encode(random_bytes()),
        };
        let users = ["admin", "deployer", "kubelet", "controller-manager"];
        let tokens = users.map(|user| format!("{},{user},{user},system:masters\n", setup.token(user)));
        for (name, content) in [
            ("tokens.csv", tokens.concat().as_str()),
            ("accounts.key", &signing_key()),
            ("audit-policy.yaml", include_str!("audit-policy.yaml")),
        ] {
            fs::write(setup.dir.join(name), content).expect("write the cluster's files");
        }
        setup
    }

    fn url(&self) -> String {
        format!("https://{}", self.port)
    }

    fn token(&self, user: &str) -> String {
        format!("{user}-{}", self.secret)
    }

    fn certificate_authority(&self) -> PathBuf {
        self.dir.join("certificates/apiserver.crt")
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let inherited = ["PATH", "GOMAXPROCS"].map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(inherited.into_iter().flatten());
        // Go's collector is a large part of what these programs spend. Memory is cheaper.
        command.env("HOME", &self.dir).env("GOGC", "300");
        command
    }

    fn etcd(&self) -> Process {
        let (client, peer) =
            (format!("http://{}", self.etcd_port), format!("http://{}", self.etcd_peer_port));
        let mut etcd = self.command(&ETCD.path());
        etcd.current_dir(&self.dir).env("ETCD_UNSUPPORTED_ARCH", "arm64");
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        etcd.arg(format!("--initial-cluster=default={peer}"));
        etcd.args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error"]);
        // Without progress reports, the API server's cache of a quiet kind never learns that it is current.
        etcd.arg("--experimental-watch-progress-notify-interval=1s");
        Process::spawn(&mut etcd).expect("start etcd")
    }

    fn api_server(&self, flags: &[&str]) -> Process {
        let mut command = self.command(&API_SERVER.path());
        command.current_dir(&self.dir).args([
            &format!("--etcd-servers=http://{}", self.etcd_port),
            &format!("--secure-port={}", self.port.number),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/16",
            "--cert-dir=certificates",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--audit-policy-file=audit-policy.yaml",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=100000",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            "--disable-admission-plugins=LimitRanger,ResourceQuota,DefaultTolerationSeconds,TaintNodesByCondition",
        ]);
        for (group, kinds) in UNCACHED {
            command.args(kinds.split(' ').map(|kind| format!("--watch-cache-sizes={kind}{group}#0")));
        }
        if !self.options.real_kubelet {
            command.arg("--disable-admission-plugins=ServiceAccount");
        }
        let mut process = Process::spawn(command.args(&self.options.api_server_flags).args(flags))
            .expect("start the API server");

        let mut api = None;
        eventually("the API server is ready", || {
            assert!(process.exited().is_none(), "the API server ended:\n{}", process.output());
            // The server writes its certificate before it listens.
            std::net::TcpStream::connect(self.port.to_string())?;
            let api = api.get_or_insert_with(|| Api::new(self.client(Some("admin"))));
            anyhow::Ok(api.try_request(Verb::Get, "/readyz", &Value::Null)?)
        });
        process
    }

    fn controller_manager(&self) -> Process {
        let mut command = self.command(&CONTROLLER_MANAGER.path());
        command.arg("--kubeconfig").arg(self.kubeconfig(
            &self.url(),
            Some(&self.token("controller-manager")),
            "",
        ));
        command.args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        command.arg(format!("--controllers={CONTROLLERS}"));
        if self.options.real_kubelet {
            command.arg("--controllers=serviceaccount,root-ca-cert-publisher");
            command.arg("--root-ca-file").arg(self.certificate_authority());
        }
        Process::spawn(command.args(&self.options.controller_manager_flags))
            .expect("start the controller manager")
    }

    fn kubeconfig(&self, server: &str, token: Option<&str>, namespace: &str) -> PathBuf {
        Server { url: server.to_owned(), ..self.server() }.kubeconfig(token, namespace)
    }

    fn server(&self) -> Server {
        Server { url: self.url(), certificate_authority: self.certificate_authority() }
    }

    fn client(&self, user: Option<&str>) -> kube::Client {
        let path = self.kubeconfig(&self.url(), user.map(|user| self.token(user)).as_deref(), "default");
        block_on(async {
            let file = Kubeconfig::read_from(path)?;
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            config.default_retry = false;
            anyhow::Ok(kube::Client::try_from(config)?)
        })
        .expect("make a client")
    }
}

fn random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("random bytes");
    bytes
}

/// A new P-256 key for ServiceAccount tokens. Such a key is just a random number, so this needs no OpenSSL.
fn signing_key() -> String {
    const SEC1_HEADER: &[u8] = b"\x30\x31\x02\x01\x01\x04\x20";
    const CURVE_P256: &[u8] = b"\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
    let mut number = random_bytes();
    // It must be below the order of the curve.
    number[0] &= 0x7f;
    let der = BASE64_STANDARD.encode([SEC1_HEADER, &number, CURVE_P256].concat());
    format!("-----BEGIN EC PRIVATE KEY-----\n{der}\n-----END EC PRIVATE KEY-----\n")
}
