//! `wait` and its exit codes.

use lull_e2e::{process::Process, *};

use super::cli::{assert_shown, command, run};

#[test]
fn wait_ends_only_when_the_pods_are_ready_on_an_edit_made_just_before() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    t.create(deployment("plain").replicas(0));
    let mut lull = t.lull().start();
    assert_shown(&t, &web, "fresh", None);
    run(&t, "wait").expect(2, &["--all"]);
    run(&t, "wait deployment").expect(2, &["--all"]);
    run(&t, "approve deployment").expect(2, &["--all"]);
    run(&t, "wait deployment/absent").expect(1, &["there is no Deployment absent"]);
    run(&t, "wait deployment/plain").expect(1, &["does not watch", "opts it in"]);
    run(&t, "wait -l team=none").expect(1, &["found no workload"]);

    // The ledger and the pods both look fine, and only the watermark says that they prove nothing.
    lull.stop();
    t.set(&db, "password", "two");
    run(&t, "wait deployment/web --timeout=4s").expect(3, &["timed out after 4s"]);

    let gate = t.gate(&web, Stage::Ready);
    let mut wait = Process::spawn(&mut command(&t, "wait deployment/web")).unwrap();
    lull.start();
    eventually("wait shows the rollout", || wait.output().contains("deployment/web is restarting"));
    assert!(wait.exited().is_none());
    drop(gate);
    assert!(
        wait.wait().success() && wait.output().ends_with("deployment/web is fresh and ready\n"),
        "{}",
        wait.output()
    );

    t.set(&db, "password", "three");
    run(&t, "wait --all").expect(0, &["deployment/web is fresh and ready"]);
    let pods = t.pods(&web);
    assert!(matches!(&pods[..], [pod] if pod.value("password") == Some("three")), "{pods:#?}");
}

#[test]
fn wait_tells_a_pipeline_that_new_config_did_not_come_up() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(
        deployment("web").auto().env_from(&db).merge(json!({"spec": {"progressDeadlineSeconds": 2}})),
    );
    let _lull = t.lull().start();
    assert_shown(&t, &web, "fresh", None);

    t.set(&db, "password", "bad");
    run(&t, "wait deployment/web").expect(4, &["deployment/web did not come up on Secret db (key password"]);
    assert_shown(&t, &web, "stuck", Some("rollout"));

    t.patch(&web, json!({"spec": {"progressDeadlineSeconds": 600}}));
    t.set(&db, "password", "two");
    run(&t, "wait deployment/web").expect(0, &[]);
    assert!(t.stale_pods(&web).is_empty());
}
