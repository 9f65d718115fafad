//! The real Argo CD, one for all tests of this process.
//!
//! Its controller serves metrics on every address and has no option against that, so all of it runs in a network
//! namespace that has only loopback.

use std::sync::{LazyLock, RwLock};

use lull_e2e::{
    api::{Task, Verb},
    process::{Process, scratch_dir},
    tools::{ARGOCD, REDIS, SOCAT},
    *,
};
use tokio::net::{TcpStream, UnixListener};

pub const HOME: &str = "argocd";
pub const APPLICATION: Kind = Kind::new("argoproj.io/v1alpha1", "Application");
const PROJECT: Kind = Kind::new("argoproj.io/v1alpha1", "AppProject");

/// Watching every kind of a busy cluster would cost more than the tests do.
const WATCHED: &str = "[{apiGroups: ['', apps, batch, rbac.authorization.k8s.io], clusters: ['*'], kinds: \
    [Secret, ConfigMap, Deployment, StatefulSet, DaemonSet, Job, ServiceAccount, Role, RoleBinding]}]";

pub struct Server {
    pub process: Process,
    api: Api,
    /// The tracking method is one setting for all apps, so a test that changes it runs alone.
    tracking: RwLock<()>,
    _relay: Task,
}

pub static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

impl Server {
    fn start() -> Self {
        let cluster = Cluster::shared();
        let api = cluster.api.in_namespace(HOME);
        configure(&api);

        let dir = scratch_dir("argocd");
        // The controller's file name becomes its field manager under `Replace=true`, as in Argo CD's image.
        let programs = [
            (ARGOCD, "argocd-application-controller"),
            (ARGOCD, "argocd-repo-server"),
            (REDIS, REDIS.name),
            (SOCAT, SOCAT.name),
        ];
        for (tool, name) in programs {
            std::os::unix::fs::symlink(tool.path(), dir.join(name)).unwrap();
        }
        let address = cluster.url().replace("https://", "");
        let mut command = cluster.command("unshare");
        command.args(["--user", "--map-root-user", "--net", "sh", "-c", include_str!("run.sh"), "argocd"]);
        command.arg(address.rsplit(':').next().unwrap()).current_dir(&dir);
        command
            .envs([("ARGOCD_GPG_ENABLED", "false"), ("ARGOCD_FAKE_IN_CLUSTER", "true")])
            .env("TMPDIR", &dir);
        let relay = relay(block_on(async { UnixListener::bind(dir.join("api.sock")) }).unwrap(), address);
        let mut process = Process::spawn(&mut command).expect("start unshare");
        eventually("Argo CD's controller has started", || {
            let output = process.output();
            assert!(process.exited().is_none(), "Argo CD ended. It needs user namespaces:\n{output}");
            output.contains("Application Controller is starting").then_some(()).ok_or(output)
        });
        Self { process, api, tracking: RwLock::default(), _relay: relay }
    }

    pub fn tracking_by_annotation(&self, test: impl FnOnce()) {
        let _shared = self.tracking.read().unwrap_or_else(|poisoned| poisoned.into_inner());
        self.track_by("annotation");
        test();
    }

    pub fn tracking_by_label(&self, test: impl FnOnce()) {
        let _alone = self.tracking.write().unwrap_or_else(|poisoned| poisoned.into_inner());
        self.track_by("label");
        test();
    }

    fn track_by(&self, method: &str) {
        self.api.set(&self.api.object(CONFIG_MAP, "argocd-cm"), "application.resourceTrackingMethod", method);
    }
}

/// Installs a schemaless CRD for one of Argo's kinds.
pub fn define(api: &Api, kind: Kind, subresources: &Value) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    api.apply(manifest(CRD, &format!("{}.argoproj.io", kind.plural())).merge(json!({"spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural()},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": subresources}],
        }})));
    eventually("the CRD is served", || api.try_request(Verb::Get, &kind.path(""), &Value::Null));
}

fn configure(api: &Api) {
    for kind in [APPLICATION, PROJECT] {
        define(api, kind, &json!({}));
    }
    api.create(manifest(NAMESPACE, HOME));
    let settings = config_map("argocd-cm", &[("resource.inclusions", WATCHED)]);
    for object in [settings, secret("argocd-secret", &[("server.secretkey", "unused")])] {
        api.create(object.label("app.kubernetes.io/part-of", "argocd"));
    }
    api.create(manifest(PROJECT, "default").merge(json!({"spec": {
        "sourceRepos": ["*"],
        "sourceNamespaces": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
    }})));
}

/// Passes each connection on to the API server.
pub fn relay(listener: UnixListener, address: String) -> Task {
    Task::spawn(async move {
        while let Ok((mut inside, _)) = listener.accept().await {
            let address = address.clone();
            tokio::spawn(async move {
                let mut outside = TcpStream::connect(address).await?;
                outside.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut inside, &mut outside).await
            });
        }
    })
}
