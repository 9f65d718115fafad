//! Flux's real controllers, one set for all tests of this process.

use std::{fs, path::Path, sync::OnceLock, time::Duration};

use lull_e2e::{
    git::Repository,
    helm::APP_CHART,
    port::Port,
    process::{Process, run, scratch_dir},
};

use super::*;

/// The controllers, and the proxy that gives valves a hold on their writes.
struct Running {
    controllers: Vec<Process>,
    _proxy: Proxy,
    _storage: Port,
}

impl Running {
    fn start(folder: &Path) -> Self {
        let cluster = Cluster::shared();
        // Go's client sends no token over plain HTTP, so the proxy adds the one for deploy tools.
        let kubeconfig: Value = serde_json::from_slice(&fs::read(&cluster.kubeconfig).unwrap()).unwrap();
        let bearer = format!("Bearer {}", text(&kubeconfig["users"][0]["user"]["token"]));
        let proxy = Proxy::start(&cluster, move |mut request, upstream| {
            request.headers_mut().insert("authorization", bearer.parse().unwrap());
            let (is_patch, uri) = (request.method() == "PATCH", request.uri().clone());
            async move {
                while is_patch
                    && !valve::lets_pass(uri.path(), uri.query().is_some_and(|it| it.contains("dryRun")))
                {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                upstream.forward(request).await
            }
        });
        let storage = Port::reserve();
        let requeue = format!("--requeue-dependency={REQUEUE_SECONDS}s");
        let serving = vec![
            format!("--storage-path={}", scratch_dir("artifacts").display()),
            format!("--storage-addr={storage}"),
            format!("--storage-adv-addr={storage}"),
        ];
        let start = |(name, flags): (&str, Vec<String>)| {
            let mut command = cluster.command(folder.join(name));
            command.env("KUBECONFIG", cluster.kubeconfig_for(&proxy.url, "", "default"));
            command.args(["--health-addr=127.0.0.1:0", "--metrics-addr=0", "--concurrent=16", &requeue]);
            Process::spawn(command.args(flags).env("TMPDIR", scratch_dir(name)))
                .expect("LULL_E2E_FLUX has the controller")
        };
        let all =
            [("source-controller", serving), ("kustomize-controller", vec![]), ("helm-controller", vec![])];
        Self { controllers: all.map(start).into(), _proxy: proxy, _storage: storage }
    }
}

pub struct Real {
    running: &'static Running,
    repository: Repository,
    server: Proxy,
}

impl Real {
    pub fn start(folder: &Path) -> Self {
        static RUNNING: OnceLock<Running> = OnceLock::new();
        let repository = Repository::init();
        run(std::process::Command::new("cp").args(["-RL", APP_CHART]).arg(repository.dir.join("chart")))
            .unwrap();
        repository.commit();
        Self {
            running: RUNNING.get_or_init(|| Running::start(folder)),
            server: repository.serve(),
            repository,
        }
    }
}

impl Controllers for Real {
    fn url(&self) -> String {
        format!("{}/repository", self.server.url)
    }

    fn push(&self, source: &Object, tree: Tree<'_>) -> String {
        for (folder, manifests) in tree {
            let documents: Vec<_> =
                manifests.iter().map(|manifest| format!("---\n{}\n", manifest.0)).collect();
            self.repository.write(&format!("{folder}/all.yaml"), documents.concat());
        }
        let (revision, api) = (format!("main@sha1:{}", self.repository.commit()), &Cluster::shared().api);
        api.annotate(source, REQUESTED_AT, &revision);
        eventually("the source has the commit", || {
            api.get(source)["status"]["artifact"]["revision"] == revision
        });
        revision
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        for controller in self.running.controllers.iter().filter(|_| std::thread::panicking()) {
            let log = controller.output();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- a Flux controller's log\n{}", lines[lines.len().saturating_sub(10)..].join("\n"));
        }
    }
}
