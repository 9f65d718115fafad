//! A controller under measurement, as the kernel and the audit log see it.

use std::{path::PathBuf, process::Command, sync::Arc};

use lull_e2e::{api::Verb, process::Process, *};

#[derive(Clone, Copy, Debug)]
pub enum Program {
    Lull,
    /// With its debounce.
    LullAsShipped,
    Reloader,
    Wave,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lull | Self::LullAsShipped => "lull",
            Self::Reloader => "Reloader",
            Self::Wave => "Wave",
        }
    }

    /// Each runs with its defaults, except for what would make it wait on purpose.
    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Lull => &["--debounce=0s", "--listen=127.0.0.1:0"],
            Self::LullAsShipped => &["--listen=127.0.0.1:0"],
            Self::Reloader => &[],
            Self::Wave => &["--update-rate=100000", "--update-burst=100000"],
        }
    }
}

pub struct Contender {
    pub program: Program,
    cluster: Arc<Cluster>,
    user: String,
    command: Command,
    process: Option<Process>,
}

impl Contender {
    /// Gives it a namespace and an account of its own, with all rights.
    pub fn install(cluster: &Arc<Cluster>, program: Program, binary: PathBuf) -> Self {
        let (api, name) = (&cluster.api, program.name().to_lowercase());
        api.create(manifest(NAMESPACE, &name));
        let account = api.create(manifest(Kind::new("v1", "ServiceAccount"), &name).in_namespace(&name));
        api.create(manifest(Kind::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"), &name).merge(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": name}],
        })));
        let token = api.request(
            Verb::Post,
            &format!("{}/token", account.path()),
            &json!({"spec": {"expirationSeconds": 86_400}}),
        );
        let mut command = Command::new(binary);
        command.args(program.flags()).env_clear();
        command.env(
            "KUBECONFIG",
            cluster.kubeconfig_for(&cluster.url(), text(&token["status"]["token"]), &name),
        );
        Self {
            program,
            cluster: cluster.clone(),
            user: format!("system:serviceaccount:{name}:{name}"),
            command,
            process: None,
        }
    }

    pub fn start(&mut self) {
        self.process = Some(Process::spawn(&mut self.command).expect("start the controller"));
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("it has been started")
    }

    /// Its requests so far, without watches, discovery and Leases.
    pub fn requests(&self) -> Vec<Arc<audit::Request>> {
        let counts = |request: &audit::Request| {
            request.verb != "watch" && !["", "leases"].contains(&request.resource.as_str())
        };
        self.cluster.audit.requests(|request| request.user == self.user && counts(request))
    }
}
