//! The values under `inPlace`. What they allow in a real pod is tried by `cargo test-kubelet`.

use lull_e2e::lull::released;
use lull_e2e::*;

use super::render::*;

const POLICY: &str = "ValidatingAdmissionPolicy";
const BINDING: &str = "ValidatingAdmissionPolicyBinding";

/// The flags, rights and policy that a release has for reloads in place, with its roles in this namespace.
fn granted(release: &Rendered, namespace: Option<&str>) -> Vec<String> {
    let flags = release.args().into_iter().filter(|arg| arg.starts_with("--in-place")).map(String::from);
    let rights = ["pods/exec", "pods/proxy"].into_iter().filter_map(|resource| {
        let mut verbs = release.verbs(namespace, resource);
        verbs.sort_unstable();
        (!verbs.is_empty()).then(|| format!("{resource}: {}", verbs.join(" ")))
    });
    let policy = [POLICY, BINDING].into_iter().filter(|kind| !release.all(kind).is_empty()).map(String::from);
    flags.chain(rights).chain(policy).collect()
}

const HTTP: [&str; 2] = ["--in-place-http=true", "pods/proxy: create get update"];
const EXEC: [&str; 4] = ["--in-place-exec=true", "pods/exec: create get", POLICY, BINDING];

#[test]
fn each_right_is_granted_only_when_it_is_asked_for() {
    for (values, expected) in [
        ("", &[][..]),
        ("inPlace: null", &[]),
        ("inPlace: {http: 'false', exec: 'false'}", &[]),
        ("inPlace: {http: true}", &HTTP),
        ("inPlace: {exec: true}", &EXEC),
        ("inPlace: {exec: true, admissionPolicy: null}", &EXEC),
        ("inPlace: {exec: true, admissionPolicy: false}", &EXEC[..2]),
    ] {
        assert_eq!(granted(&render(values), None), expected, "{values}");
    }
}

#[test]
fn a_lull_for_some_namespaces_has_the_rights_only_there() {
    let release = render("{inPlace: {http: true}, reloader: {watchGlobally: false, namespaces: [shop]}}");
    assert_eq!(granted(&release, Some("shop")), HTTP);
    assert_eq!(granted(&release, None), HTTP[..1]);
}

#[test]
fn a_dry_run_gets_neither_right() {
    let release = render("{dryRun: true, inPlace: {http: true, exec: true}}");
    assert_eq!(granted(&release, None), [EXEC[0], HTTP[0]]);
}

#[test]
fn the_policy_names_the_account_that_lull_runs_as() {
    let release =
        render("{inPlace: {exec: true}, namespace: tools, reloader: {serviceAccount: {name: own}}}");
    assert_eq!(release.pod()["spec"]["serviceAccountName"], "own");
    let condition = &release.one(POLICY)["spec"]["matchConditions"][0]["expression"];
    assert_eq!(condition, r#"request.userInfo.username == "system:serviceaccount:tools:own""#);
    assert_eq!(release.one(BINDING)["spec"]["policyName"], release.one(POLICY)["metadata"]["name"]);
}

/// With `--reuse-values`, Helm takes the defaults from the released chart too, which has no `inPlace`.
#[test]
fn an_upgrade_that_reuses_the_released_values_gains_no_right_and_exec_brings_its_policy() {
    for version in HELMS {
        let t = Scenario::new();
        let (helm, chart) = (t.helm(version), path("deploy/chart"));
        helm.run(&[
            "install",
            "lull",
            &released().chart.display().to_string(),
            "--set=reloader.watchGlobally=false",
        ]);
        let upgrade = |more: &[&str]| {
            helm.run(&[&["upgrade", "lull", &chart, "--reuse-values"], more].concat());
            granted(&Rendered(parse_yaml(&helm.run(&["get", "manifest", "lull"]))), Some(&t.namespace))
        };
        assert_eq!(upgrade(&[]), [""; 0]);
        assert_eq!(upgrade(&["--set=inPlace.exec=true"]), EXEC);
        assert_eq!(upgrade(&["--set=inPlace.exec=false,inPlace.http=true"]), HTTP);
    }
}
