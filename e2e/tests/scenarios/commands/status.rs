//! `status` and `explain`: kubectl's habits, and the user's own rights.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use lull_e2e::{
    api::Verb,
    process::{Process, scratch_dir},
    *,
};

use super::cli::{Ran, assert_shown, command, run};

#[test]
fn the_commands_have_kubectl_s_habits_and_work_as_its_plugin() {
    let t = Scenario::new();
    let other = t.add_namespace("other");
    let db = t.create(
        secret("db", &[("password", "one"), ("unread", "one")]).annotate("lull.dev/ignore-keys", "a\x1b[2Jb"),
    );
    let web = t.deploy(
        deployment("web").auto().replicas(2).env(&db, "password").annotate("lull.dev/mode", "notify"),
    );
    t.create(deployment("plain").replicas(0).annotate("reloader.stakater.com/atuo", "true"));
    t.create(cron_job("report").auto().label("team", "books"));
    other.create(stateful_set("cache").auto().replicas(0));
    run(&t, "status").expect(1, &["no ledger", "--state-namespace"]);
    let _lull = t.lull().start();
    assert_shown(&t, &web, "fresh", None);

    let watch = Process::spawn(&mut command(&t, "status --watch deploy web")).unwrap();
    eventually("the watch has begun", || watch.output().contains("fresh"));
    t.as_manager("vault").patch(&db, json!({"stringData": {"password": "two", "unread": "two"}}));
    let report = assert_shown(&t, &web, "stale", Some("notify"));
    assert_eq!(
        (&report["changes"][0]["keys"], &report["changes"][0]["writer"]),
        (&json!(["password"]), &json!("vault"))
    );
    eventually("the watch shows the change", || watch.output().contains("notify"));
    assert_eq!(watch.output().matches("NAME").count(), 1);

    let explained =
        run(&t, "explain web").expect(0, &["changed password, by vault", "template, since", "Next:", "[2Jb"]);
    let all =
        run(&t, "status -A -o wide").expect(0, &["NAMESPACE", "STRATEGY", "cronjob/report", "secret/db"]);
    assert_eq!(all.row(&other.namespace)[1..3], ["statefulset/cache", "fresh"]);
    assert!(!all.out.contains("plain") && all.err.is_empty(), "{all:#?}");
    assert!(
        !(explained.out + &all.out).contains('\x1b'),
        "no colour in a pipe, and no escape from the cluster"
    );
    assert_eq!(run(&t, "status -l team=books --no-headers").out.lines().count(), 1);
    let yaml = parse_yaml(&run(&t, "status -o yaml").out);
    assert_eq!(yaml, [serde_json::from_str::<Value>(&run(&t, "status -o json").out).unwrap()]);
    assert_eq!(yaml[0]["items"][0]["counts"], json!({"desired": 2, "ready": 2, "stale": 2, "total": 2}));

    run(&t, "explain deployment/plain").expect(0, &["ignored", "no annotation opts it in", "did you mean"]);
    run(&t, "explain deployment/absent").expect(1, &["there is no Deployment absent"]);
    run(&t, "explain pod/web").expect(2, &["not a kind"]);
    run(&t, "status --context absent").expect(1, &["absent", "--context"]);
    run(&t, "completions bash").expect(0, &["explain", "--all-namespaces"]);
    for line in ["status --watch", "explain web", "completions zsh"] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&t, line).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }

    // As a plugin, and left to find the ledger among those of all other tests.
    let plugins = scratch_dir("plugins");
    std::os::unix::fs::symlink(lull::binary(), plugins.join("kubectl-lull")).unwrap();
    let kubectl =
        |args: &[&str]| Ran::of(t.cluster.command(tools::KUBECTL.path()).env("PATH", &plugins).args(args));
    assert_eq!(
        kubectl(&["lull", "status", "-n", &t.namespace]).expect(0, &[]).row("deployment/web")[1],
        "stale"
    );
    kubectl(&["lull"]).expect(2, &["Usage: kubectl lull"]);
}

/// A kubeconfig for a user with the rights that `docs/cli.md` lists for reading. Its namespace is lull's.
pub(super) fn viewer(t: &Scenario) -> std::path::PathBuf {
    let account = t.create(manifest(Kind::new("v1", "ServiceAccount"), "viewer"));
    let rule = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let workloads = json!([
        rule(
            "apps",
            &["deployments", "statefulsets", "daemonsets", "replicasets", "controllerrevisions"],
            &["get", "list"]
        ),
        rule("batch", &["jobs", "cronjobs"], &["get", "list"]),
        rule("", &["pods"], &["list"]),
    ]);
    let state =
        json!([rule("", &["configmaps"], &["list"]), rule("coordination.k8s.io", &["leases"], &["get"])]);
    let rbac = |kind| manifest(Kind::new("rbac.authorization.k8s.io/v1", kind), "viewer");
    for (namespace, rules) in [(&t.namespace, workloads), (&t.state_namespace, state)] {
        t.create(rbac("Role").in_namespace(namespace).merge(json!({"rules": rules})));
        t.create(rbac("RoleBinding").in_namespace(namespace).merge(json!({
            "roleRef": {"kind": "Role", "name": "viewer"},
            "subjects": [{"kind": "ServiceAccount", "name": "viewer", "namespace": t.namespace}],
        })));
    }
    let token = t.request(Verb::Post, &format!("{}/token", account.path()), &json!({}));
    t.cluster.kubeconfig_for(&t.cluster.url(), text(&token["status"]["token"]), &t.state_namespace)
}

#[test]
fn a_user_who_cannot_read_secrets_sees_what_is_stale_but_no_value_and_cannot_approve() {
    let t = Scenario::new();
    let kubeconfig = viewer(&t);
    let values = ["first-value-0451", "second-value-0451"];
    let db = t.create(secret("db", &[("password", values[0])]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate("lull.dev/mode", "approve"));
    let _lull = t.lull().start();
    t.set(&db, "password", values[1]);
    assert_shown(&t, &web, "stale", Some("approval"));

    let as_viewer =
        |line| Ran::of(command(&t, line).env_remove("LULL_STATE_NAMESPACE").env("KUBECONFIG", &kubeconfig));
    let ran = [
        as_viewer("status -o wide").expect(0, &["stale", "approval", "secret/db"]),
        as_viewer("explain deployment/web").expect(0, &["password"]),
        as_viewer("explain deployment/web -o json").expect(0, &["password"]),
        as_viewer("doctor").expect(0, &["you have all that status, explain and wait need"]),
        as_viewer("approve deployment/web").expect(1, &["cannot approve deployment/web", "forbidden"]),
    ];
    assert_eq!(ran[0].err, "");
    let printed = format!("{ran:?}");
    assert!(
        values
            .iter()
            .all(|value| !printed.contains(value) && !printed.contains(&BASE64_STANDARD.encode(value)))
    );
    let user = format!("system:serviceaccount:{}:viewer", t.namespace);
    let requests = t.cluster.audit.requests(|request| request.user == user);
    assert!(
        !requests.is_empty() && requests.iter().all(|request| request.resource != "secrets"),
        "{requests:#?}"
    );
    assert_eq!(t.rollouts(&web), 0);
}
