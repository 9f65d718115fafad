//! What Helm, kustomize and the API server make of the chart.

use std::fs;

use lull_e2e::{
    api::Verb,
    process::{run, scratch_dir},
    *,
};

use super::{EVERYTHING, render::*};

#[test]
fn helm_3_and_4_lint_each_example_and_render_it_alike() {
    let chart = path("deploy/chart");
    let examples = fs::read_dir(path("deploy/examples")).unwrap();
    let examples = examples.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    for yaml in examples.chain([EVERYTHING.to_owned()]) {
        let [three, four] = HELMS.map(|version| {
            helm(version).run(&["lint", "--strict", &chart, &values(&yaml)]);
            Rendered::by(version, &chart, &yaml).unwrap()
        });
        assert_eq!(three, four);
        assert_eq!(four.container()["image"], concat!("lull:", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_plain_manifests_are_the_charts_and_kustomize_builds_them() {
    let t = Scenario::new();
    let mut script = t.cluster.command(path("deploy/render-manifests"));
    let rendered = run(script.env("HELM", tools::HELM_4.path())).unwrap();
    let committed = fs::read_to_string(path("deploy/manifests/lull.yaml")).unwrap();
    assert!(rendered == committed, "run: deploy/render-manifests > deploy/manifests/lull.yaml");

    let built = parse_yaml(&t.kubectl(&["kustomize", &path("deploy/manifests")]));
    for object in parse_yaml(&rendered) {
        assert!(built.contains(&object), "kustomize lost or changed {object}");
    }
    assert_eq!(Rendered(built).one("Namespace")["metadata"]["name"], "lull");
}

#[test]
fn the_api_server_knows_every_field_and_admits_the_pod_as_restricted() {
    let t = Scenario::new();
    t.label(&t.object(NAMESPACE, &t.namespace), "pod-security.kubernetes.io/enforce", "restricted");
    let try_create = |object: &Value| {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", Kind::of(object).path(&t.namespace));
        t.try_request(Verb::Post, &path, object)
    };
    let pod_of = |rendered: &Rendered| manifest(POD, "lull").merge(rendered.pod().clone()).0;

    // The control comes first: admission works from a cache, which has to have seen the label.
    let lax = pod_of(&render(
        "reloader: {deployment: {containerSecurityContext: {allowPrivilegeEscalation: true}}}",
    ));
    eventually("a lax pod is refused", || {
        try_create(&lax).is_err_and(|error| error.message.contains("PodSecurity"))
    });
    try_create(&pod_of(&render(""))).unwrap();

    let everything = render(&format!("namespace: {}\n{EVERYTHING}", t.namespace));
    try_create(&pod_of(&everything)).unwrap();
    let built_in =
        ["ServiceAccount", "Role", "RoleBinding", "Secret", "Service", "Deployment", "PodDisruptionBudget"];
    for object in built_in.iter().flat_map(|kind| everything.all(kind)) {
        try_create(object).unwrap();
    }
    let policies = format!("/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies", t.namespace);
    t.request(
        Verb::Post,
        &format!("{policies}?dryRun=All&fieldValidation=Strict"),
        everything.one("NetworkPolicy"),
    );
}

#[test]
fn a_release_can_gain_and_lose_leader_election_on_a_cluster_without_optional_apis() {
    for version in HELMS {
        let t = Scenario::new();
        let lull = t.object(DEPLOYMENT, "lull");
        for replicas in [1, 2, 1] {
            let replicas_value = format!("--set=reloader.deployment.replicas={replicas}");
            let args =
                ["upgrade", "--install", "lull", &path("deploy/chart"), &values(EVERYTHING), &replicas_value];
            let notes = t.helm(version).run(&args);
            assert!(notes.contains("the cluster lacks monitoring.coreos.com/v1"), "{notes}");
            let strategy = if replicas == 1 { "Recreate" } else { "RollingUpdate" };
            assert_eq!(t.get(&lull)["spec"]["strategy"]["type"], strategy);
        }
    }
}

#[test]
fn a_release_with_reloaders_selector_is_upgraded_in_place() {
    let labels = json!({"app": "reloader", "release": "prod"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let old = scratch_dir("old-chart");
    fs::create_dir(old.join("templates")).unwrap();
    fs::write(old.join("Chart.yaml"), "{apiVersion: v2, name: reloader, version: 1.0.0}").unwrap();
    fs::write(
        old.join("templates/all.yaml"),
        deployment("reloader").merge(json!({"spec": spec})).0.to_string(),
    )
    .unwrap();

    for version in HELMS {
        let t = Scenario::new();
        t.helm(version).run(&["install", "prod", &old.display().to_string()]);
        let own = values("{fullnameOverride: reloader, reloader: {watchGlobally: false}}");
        for strategy in ["RollingUpdate", "Recreate"] {
            t.helm(version).run(&["upgrade", "prod", &path("deploy/chart"), &own]);
            let spec = t.get(&t.object(DEPLOYMENT, "reloader"))["spec"].take();
            assert_eq!(spec["strategy"]["type"], strategy);
            let containers = items(&spec["template"]["spec"]["containers"]);
            assert_eq!(containers.iter().map(|it| text(&it["name"])).collect::<Vec<_>>(), ["lull"]);
        }
    }
}

#[test]
fn a_blank_switch_makes_no_roles_or_account_and_an_upgrade_keeps_those_that_were_made() {
    let chart = path("deploy/chart");
    let blank =
        values("reloader: {watchGlobally: false, rbac: {enabled: null}, serviceAccount: {create: ''}}");
    for version in HELMS {
        let t = Scenario::new();
        let made = || {
            let role = t.object(Kind::new("rbac.authorization.k8s.io/v1", "Role"), "lull-state");
            [role, t.object(Kind::new("v1", "ServiceAccount"), "lull")].map(|it| t.find(&it).is_some())
        };
        let upgrade = |values: &str| t.helm(version).run(&["upgrade", "--install", "lull", &chart, values]);
        for _ in 0..2 {
            assert!(upgrade(&blank).contains("rbac.enabled is blank. It is taken as false"));
            assert_eq!(made(), [false, false]);
        }
        // What the first release of the chart made of the blanks.
        upgrade(&values("reloader: {watchGlobally: false}"));
        assert!(upgrade(&blank).contains("serviceAccount.create is blank. It is taken as true"));
        assert_eq!(made(), [true, true]);
    }
}
