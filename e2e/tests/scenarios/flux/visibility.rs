//! Owners that lull cannot see, or can see only for a time.

use super::*;

#[test]
fn an_owner_out_of_sight_is_given_time_to_settle() {
    let (f, _) = kustomizations::with_secret_in_git();
    let _lull = f.scoped_lull.clone().flag("--settle=5s").start();
    next_second();
    let before = Timestamp::now();
    f.push(&[("app", &[f.db("two"), f.deployment("app:1")])]);
    let waited = f.t.wait_write(&f.web, 1).received.duration_since(before);
    assert!(waited.as_secs() >= 5, "lull waited {waited:?}");
    f.assert_one_rollout(1);
}

/// No controller runs here: a Kustomization that none has seen is one that is about to be applied.
#[test]
fn a_crd_that_is_installed_forbidden_and_removed_is_followed_without_a_restart_or_a_flood() {
    let t = Scenario::private();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = deployment("web").auto().env_from(&db).label("kustomize.toolkit.fluxcd.io/name", "app");
    let web = t.deploy(web.label("kustomize.toolkit.fluxcd.io/namespace", &t.namespace));
    let lull = t.lull().flag("--loop-limit=0").expect_forbidden().start();
    let reads = || lull.requests().iter().filter(|it| it.uri.contains("fluxcd.io")).count();
    let change_is_held = |password, restarts| {
        t.set(&db, "password", password);
        lull.wait_metric("lull_held_workloads", &[("hold", "flux")], 1.0);
        t.barrier();
        t.assert_restarts(&web, restarts);
    };
    let start = Timestamp::now();

    t.set(&db, "password", "absent");
    t.wait_fresh(&web);
    assert!(t.events_with_reason(&web, "OwnerForbidden").is_empty());

    install_crds(&t, |kind| kind == KUSTOMIZATION.name);
    let source = json!({"kind": "GitRepository", "name": "source"});
    t.create(
        manifest(KUSTOMIZATION, "app")
            .merge(json!({"spec": {"interval": "1h", "prune": false, "sourceRef": source}})),
    );
    change_is_held("installed", 1);

    let is_role_here = |it: &&Value| it["kind"] == "Role" && it["metadata"]["namespace"] == t.namespace;
    let role = lull.install.objects.iter().find(is_role_here).expect("the chart has a Role");
    let others: Vec<_> =
        items(&role["rules"]).iter().filter(|rule| rule["resources"][0] != "kustomizations").collect();
    t.patch(&Object::of(role), json!({"rules": others}));
    let warning = t.wait_event(&web, "OwnerForbidden");
    assert!(warning.severity == "Warning" && warning.message.contains("kustomizations"), "{warning:?}");
    t.wait_fresh(&web);

    t.apply(role.clone());
    let review =
        ["auth", "can-i", "get", "kustomizations.kustomize.toolkit.fluxcd.io", "--as", &lull.install.user];
    eventually("the right is back", || {
        process::run(
            t.cluster.command(tools::KUBECTL.path()).args(["--namespace", &t.namespace]).args(review),
        )
    });
    change_is_held("allowed", 2);

    t.delete(&Object::new(CRD, "", "kustomizations.kustomize.toolkit.fluxcd.io"));
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 3);

    let (total, seconds) = (reads(), Timestamp::now().duration_since(start).as_secs() as usize);
    assert!(total <= 2 * seconds + 10, "{total} reads in {seconds} s");
    t.barrier();
    assert_eq!(reads(), total, "with nothing to restart, lull has no reason to ask");
}

/// Flux 2.3 to 2.5 serve OCIRepositories as `v1beta2`, beside GitRepositories as `v1`. No controller runs here.
#[test]
fn a_source_is_read_in_the_version_that_is_served_before_and_after_an_upgrade_of_flux() {
    const BETA: Kind = Kind::new("source.toolkit.fluxcd.io/v1beta2", "OCIRepository");
    let t = Scenario::private();
    install_crds(&t, |kind| [KUSTOMIZATION.name, GIT_REPOSITORY.name].contains(&kind));
    let serve = |kind: Kind, other: Kind| {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = [(kind, true), (other, false)].map(|(it, on)| {
            json!({"name": it.api_version.rsplit('/').next(), "served": on, "storage": on, "schema": schema})
        });
        t.apply(manifest(CRD, "ocirepositories.source.toolkit.fluxcd.io").merge(json!({"spec": {
            "group": "source.toolkit.fluxcd.io",
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": "ocirepositories"},
            "versions": versions,
        }})));
        let is_listed = |kind: Kind| {
            let listed = t.try_request(Verb::Get, &format!("/apis/{}", kind.api_version), &Value::Null);
            listed.is_ok_and(|it| items(&it["resources"]).iter().any(|it| it["kind"] == kind.name))
        };
        eventually("only that version is served", || is_listed(kind) && !is_listed(other));
    };
    serve(BETA, OCI_REPOSITORY);
    let source = json!({"kind": "OCIRepository", "name": "source"});
    let spec = json!({"spec": {"interval": "1h", "prune": false, "sourceRef": source}});
    let app = t.create(manifest(KUSTOMIZATION, "app").merge(spec));
    let attempt = |revision: &str| {
        let status = json!({"status": {"observedGeneration": 1, "lastAttemptedRevision": revision}});
        t.request(Verb::MergePatch, &format!("{}/status", app.path()), &status);
    };
    attempt("one");
    let db = t.create(secret("db", &[("password", "one")]));
    let web = deployment("web").auto().env_from(&db).label("kustomize.toolkit.fluxcd.io/name", "app");
    let web = t.deploy(web.label("kustomize.toolkit.fluxcd.io/namespace", &t.namespace));
    let lull = t.lull().start();

    for (restarts, revision, kind, other) in
        [(0, "two", BETA, OCI_REPOSITORY), (1, "three", OCI_REPOSITORY, BETA)]
    {
        serve(kind, other);
        t.apply(manifest(kind, "source").merge(json!({"status": {"artifact": {"revision": revision}}})));
        t.set(&db, "password", revision);
        lull.wait_metric("lull_held_workloads", &[("hold", "flux")], 1.0);
        t.barrier();
        t.assert_restarts(&web, restarts);
        attempt(revision);
        t.wait_fresh(&web);
    }
}
