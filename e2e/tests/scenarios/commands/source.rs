//! The view by source: `explain`, `status` and `wait` on a Secret or ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use lull_e2e::{kubelet::STOP_AFTER, process::Process, *};

use super::cli::{assert_shown, command, run, times_out};

fn explain(t: &Scenario, line: &str) -> Value {
    serde_json::from_str(&run(t, &format!("explain {line} -o json")).expect(0, &[]).out).unwrap()
}

fn pods(view: &Value) -> impl Iterator<Item = &Value> {
    items(&view["owners"]).iter().flat_map(|owner| items(&owner["pods"]))
}

/// The pods that `explain` does not call fresh.
fn doubted(view: &Value) -> BTreeSet<String> {
    pods(view).filter(|pod| pod["state"] != "fresh").map(|pod| text(&pod["name"]).to_owned()).collect()
}

/// The pods that have not gone, and that have read this password by the kubelet's records.
fn holders(t: &Scenario, password: &str) -> BTreeSet<String> {
    let all = t.cluster.kubelet.pods(&t.namespace).into_iter();
    all.filter(|pod| !pod.gone && pod.value("password") == Some(password))
        .map(|pod| pod.object.name)
        .collect()
}

fn bare(name: &str, mut workload: Manifest) -> Manifest {
    manifest(POD, name).merge(json!({"spec": workload.template()["spec"]}))
}

/// Runs the command that lull names for a pod, in a shell.
fn follow_advice(t: &Scenario, advice: &str) {
    let line = advice.replace("kubectl ", &format!("{} ", tools::KUBECTL.path().display()));
    super::cli::Ran::of(t.cluster.command("sh").args(["-ec", &line])).expect(0, &[]);
}

#[test]
fn after_a_leak_every_pod_is_named_and_wait_ends_with_the_last_old_one() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "leaked-value")]));
    let web = t.deploy(deployment("web").auto().replicas(2).env(&db, "password"));
    t.deploy(deployment("opted-out").replicas(2).volume(&db, &[]));
    t.create(bare("debug", deployment("debug").env_from(&db)));
    let operator = t.create(config_map("queue", &[]));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "queue", "controller": true,
        "uid": t.get(&operator)["metadata"]["uid"]});
    t.create(
        bare("queue-0", deployment("queue").env_from(&db))
            .merge(json!({"metadata": {"ownerReferences": [owner]}})),
    );
    let export = Object::new(JOB, &t.namespace, "export");
    let _running = t.gate(&export, Stage::Ready);
    t.create(job("export").env(&db, "password"));
    let slow = t.deploy(deployment("slow").replicas(2).env(&db, "password").annotate_pods(STOP_AFTER, "1h"));
    eventually("nine pods hold the value", || holders(&t, "leaked-value").len() == 9);
    let _lull = t.lull().start();
    assert_shown(&t, &web, "fresh", None);
    run(&t, "wait secret/db").expect(0, &["secret/db: 9 pods, none with an older value"]);

    t.patch(&slow, json!({"spec": {"replicas": 0}}));
    eventually("two pods are terminating", || t.pods(&slow).is_empty());
    t.set(&db, "password", "rotated-value");
    run(&t, "wait --all").expect(0, &[]);
    let old = eventually("seven are left", || Some(holders(&t, "leaked-value")).filter(|old| old.len() == 7));
    let view = explain(&t, "secret/db");
    assert_eq!((pods(&view).count(), doubted(&view)), (9, old.clone()), "{view:#}");
    let owners = items(&view["owners"]).iter();
    let owners: BTreeMap<_, _> = owners
        .map(|it| {
            (
                format!("{}/{}", text(&it["kind"]), text(&it["name"])),
                (items(&it["pods"]).len(), text(&it["onChange"]["action"])),
            )
        })
        .collect();
    let expected = [
        ("ConfigMap/queue", (1, "nothing")),
        ("Deployment/opted-out", (2, "nothing")),
        ("Deployment/slow", (2, "nothing")),
        ("Deployment/web", (2, "restart")),
        ("Job/export", (1, "nothing")),
        ("Pod/debug", (1, "nothing")),
    ];
    assert_eq!(owners, expected.map(|(name, rest)| (name.to_owned(), rest)).into());

    let names: Vec<_> = old.iter().map(String::as_str).collect();
    let shown =
        run(&t, "explain secret/db").expect(0, &names).expect(0, &["volume: every key", "env: password"]);
    let status = run(&t, "status secret/db").expect(0, &[]);
    assert_eq!(status.row("deployment/opted-out")[1..], ["secret/db", "stale", "2", "2", "0", "nothing"]);
    let waited = times_out(&t, "wait secret/db", &names).expect(3, &["7 of 9 pods", "terminating"]);
    assert!([shown, status, waited].iter().all(|ran| !format!("{ran:?}").contains("-value")));

    let mut wait = Process::spawn(&mut command(&t, "wait secret/db")).unwrap();
    let advice: BTreeSet<_> = pods(&view).filter_map(|pod| pod["replace"].as_str()).collect();
    assert_eq!(advice.len(), 4, "{advice:?}");
    advice.into_iter().for_each(|advice| follow_advice(&t, advice));
    let last = eventually("only the terminating pods are left", || {
        Some(holders(&t, "leaked-value")).filter(|left| left.iter().all(|name| name.starts_with("slow-")))
    });
    for (name, left) in last.iter().zip(["2 of ", "1 of "]) {
        eventually(&format!("wait says {left}"), || wait.output().contains(&format!("secret/db: {left}")));
        assert!(wait.exited().is_none(), "{}", wait.output());
        t.kubectl(&["delete", "pod", name, "--force", "--grace-period=0"]);
    }
    assert!(wait.wait().success(), "{}", wait.output());
    eventually("the kubelet agrees", || holders(&t, "leaked-value").is_empty());
}

#[test]
fn a_source_is_judged_by_its_last_write_with_no_lull_at_all() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one"), ("user", "shop")]));
    let web = t.deploy(deployment("web").env(&db, "password"));
    t.deploy(deployment("audit").env(&db, "user"));
    run(&t, "wait secret/db").expect(0, &["found no ledger", "2 pods, none with an older value"]);
    run(&t, "wait secret/bd").expect(1, &["found no Secret bd"]);
    run(&t, "wait secret/db --key passwrod").expect(1, &["found no key", "password, user"]);
    run(&t, "wait deployment/web --key password").expect(2, &["--key needs a source"]);

    next_second();
    // kubectl is not the field manager that wrote the other key.
    let rotate = |value: &str| {
        t.kubectl(&["patch", "secret", "db", "-p", &json!({"stringData": {"password": value}}).to_string()])
    };
    rotate("two");
    let view = explain(&t, "secret/db");
    assert_eq!((doubted(&view), text(&view["state"])), (holders(&t, "one"), "unknown"), "{view:#}");
    assert_eq!(pods(&explain(&t, "secret/db --key user")).count(), 1);
    run(&t, "wait secret/db --key user").expect(0, &[]);
    times_out(&t, "wait secret/db", &["kubectl rollout restart deployment/web"]);

    // A pod that is made just after a write, as by a deploy that changes both, shares its second.
    next_second();
    rotate("three");
    t.patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"checksum": "three"}}}}}));
    run(&t, "wait secret/db --timeout=2m").expect(0, &[]);
    assert!(holders(&t, "one").is_empty());

    t.delete(&db);
    times_out(&t, "wait secret/db", &["2 of 2 pods may hold an older value"]);
}

#[test]
fn explain_says_what_a_change_would_do_to_each_reader_and_wait_fails_on_a_bad_value() {
    let t = Scenario::new();
    let flags = t.create(
        config_map("flags", &[("mode", "one"), ("noise", "1")]).annotate("lull.dev/ignore-keys", "noise"),
    );
    let reader = |name| deployment(name).auto().env_from(&flags);
    let web = t.deploy(reader("web"));
    t.deploy(reader("careful").annotate("lull.dev/mode", "approve"));
    t.deploy(reader("told").annotate("lull.dev/mode", "notify"));
    t.deploy(reader("excluded").annotate("configmaps.exclude.reloader.stakater.com/reload", "flags"));
    t.deploy(deployment("named").annotate("configmap.reloader.stakater.com/reload", "flags"));
    let _lull = t.lull().start();
    assert_shown(&t, &web, "fresh", None);

    let effect = |line: &str, name: &str| {
        let view = explain(&t, line);
        let owner = items(&view["owners"]).iter().find(|owner| owner["name"] == name);
        owner
            .map(|it| format!("{}: {}", text(&it["onChange"]["action"]), text(&it["onChange"]["detail"])))
            .unwrap_or_default()
    };
    let assert_effect = |line: &str, name: &str, action: &str, words: &str| {
        let said = effect(line, name);
        assert!(said.starts_with(action) && said.contains(words), "{name}: {said}");
    };
    assert_effect("cm/flags", "web", "restart", "by template");
    assert_effect("cm/flags", "named", "restart", "by template");
    assert_effect("cm/flags", "careful", "wait", "approval");
    assert_effect("cm/flags", "told", "nothing", "notify mode");
    assert_effect("cm/flags", "excluded", "nothing", "annotations leave it out");
    assert_effect("cm/flags --key noise", "web", "nothing", "ignore noise");
    run(&t, "freeze").expect(0, &[]);
    assert_effect("cm/flags", "web", "wait", "freeze");
    run(&t, "unfreeze").expect(0, &[]);

    t.set(&flags, "mode", kubelet::faults::CRASH);
    run(&t, "wait configmap/flags").expect(4, &["deployment/web did not come up", "CrashLoopBackOff"]);
}

#[test]
fn a_name_is_taken_in_every_namespace() {
    let t = Scenario::new();
    let (other, name) = (t.add_namespace("other"), &format!("{}-db", t.namespace));
    let near = t.create(secret(name, &[("password", "one")]));
    let far = other.create(secret(name, &[("password", "one")]));
    t.deploy(deployment("web").env_from(&near));
    let api = other.create(deployment("api").env_from(&far));
    t.wait_ready(&api);
    run(&t, &format!("wait secret/{name} -A")).expect(0, &[&far.namespace, &t.namespace]);

    next_second();
    other.set(&far, "password", "two");
    let status = run(&t, &format!("status secret/{name} -A")).expect(0, &[]);
    assert_eq!([status.row(&t.namespace)[3], status.row(&far.namespace)[3]], ["fresh", "unknown"]);
    let advice = format!("kubectl rollout restart deployment/api -n {}", far.namespace);
    times_out(&t, &format!("wait secret/{name} -A"), &[&advice]);
    run(&t, &format!("wait secret/{name}")).expect(0, &[]);
}
