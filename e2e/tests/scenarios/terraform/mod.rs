//! OpenTofu with the real Kubernetes provider, and no `ignore_changes`.

use std::{fs, path::PathBuf};

use lull_e2e::{
    process::{run, scratch_dir},
    tools::{OPENTOFU, provider_mirror},
    *,
};

use crate::eviction::assert_replaced_once;

/// A root module of `common.tf` and one workload, with its state.
pub struct Module<'a> {
    t: &'a Scenario,
    dir: PathBuf,
}

impl<'a> Module<'a> {
    pub fn new(t: &'a Scenario, workload: &str) -> Self {
        let dir = scratch_dir("tofu");
        let mirror = provider_mirror();
        let settings =
            format!("provider_installation {{\n filesystem_mirror {{\n path = {mirror:?}\n }}\n}}\n");
        for (name, content) in
            [("tofurc", &*settings), ("common.tf", include_str!("common.tf")), ("web.tf", workload)]
        {
            fs::write(dir.join(name), content).unwrap();
        }
        let module = Self { t, dir };
        module.tofu(&["init"]);
        module
    }

    #[track_caller]
    fn tofu(&self, args: &[&str]) {
        let mut tofu = self.t.cluster.command(OPENTOFU.path());
        tofu.current_dir(&self.dir).env("TF_CLI_CONFIG_FILE", self.dir.join("tofurc"));
        tofu.env("KUBE_CONFIG_PATH", &self.t.cluster.kubeconfig).env("TF_VAR_namespace", &self.t.namespace);
        if let Err(error) = run(tofu.args(args).args(["-no-color", "-input=false"])) {
            panic!("{error:#}");
        }
    }

    #[track_caller]
    pub fn apply(&self, password: &str, image: &str) {
        let variables = json!({"password": password, "image": image});
        fs::write(self.dir.join("terraform.tfvars.json"), variables.to_string()).unwrap();
        self.tofu(&["apply", "-auto-approve"]);
    }

    #[track_caller]
    pub fn assert_no_drift(&self) {
        self.tofu(&["plan", "-detailed-exitcode"]);
    }
}

fn each_change_costs_one_rollout_and_leaves_no_drift(workload: &str) {
    let t = Scenario::new();
    let lull = t.lull().start();
    let (module, web) = (Module::new(&t, workload), t.object(DEPLOYMENT, "web"));
    module.apply("one", "app:1");
    t.wait_ready(&web);

    module.apply("two", "app:1");
    assert_replaced_once(&t, &web);
    module.assert_no_drift();

    let evictions = t.writes().len();
    module.apply("three", "app:2");
    let pods = t.wait_fresh(&web);
    assert_eq!((pods[0].value("password"), &*pods[0].image), (Some("three"), "app:2"));
    module.assert_no_drift();
    // A wrong verdict would be acted on only when the settle period is over.
    lull.wait_metric("lull_stale_workloads", &[], 0.0);
    t.barrier();
    assert_eq!((t.all_pods(&web).len(), t.writes().len()), (3, evictions));
    assert!(t.writes_to(&web).is_empty());
}

#[test]
fn kubernetes_deployment_v1_is_restarted_without_drift() {
    each_change_costs_one_rollout_and_leaves_no_drift(include_str!("deployment.tf"));
}

#[test]
fn kubernetes_manifest_is_restarted_without_drift() {
    each_change_costs_one_rollout_and_leaves_no_drift(include_str!("manifest.tf"));
}
