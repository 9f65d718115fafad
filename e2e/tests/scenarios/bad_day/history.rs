//! lull's revisions in `kubectl rollout history`.

use super::*;
use crate::argocd::server::{HOME, SERVER};
use crate::argocd::{App, lull_that_sees};

/// Waits until the workload has a revision for each of `causes`, oldest first, whose cause holds those words.
#[track_caller]
fn assert_history(t: &Scenario, workload: &Object, causes: &[&str]) {
    eventually(&format!("the history of {workload} has the causes {causes:?}"), || {
        let history = t.kubectl(&["rollout", "history", &workload.to_string()]);
        let rows: Vec<_> =
            history.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit())).collect();
        let agrees =
            rows.len() == causes.len() && rows.iter().zip(causes).all(|(row, cause)| row.contains(cause));
        if agrees { Ok(()) } else { Err(history.clone()) }
    });
}

const NONE: &str = "<none>";

#[test]
fn a_restart_shows_its_cause_and_a_later_deploy_does_not_inherit_it() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one"), ("user", "one")]));
    let kinds = [deployment("web"), stateful_set("store"), daemon_set("agent")];
    let all = deploy_all(&t, kinds.map(|workload| workload.auto().env_from(&db)));
    let own =
        t.deploy(deployment("own").auto().env_from(&db).annotate("kubernetes.io/change-cause", "release 7"));
    let _lull = t.lull().start();
    let (first, second) = ("Secret db (key password", "Secret db (key user");

    t.set(&db, "password", "two");
    all.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    t.set(&db, "user", "two");
    for workload in &all {
        t.wait_fresh(workload);
        assert_history(&t, workload, &[NONE, first, second]);
        t.set_image(workload, "app:2");
        t.wait_fresh(workload);
    }
    t.wait_fresh(&own);
    t.barrier();
    for workload in &all {
        assert_history(&t, workload, &[NONE, first, second, NONE]);
        assert_eq!(t.writes_to(workload).len(), 2);
    }
    assert_eq!(t.all_writes().iter().filter(|write| write.is_revision_cause()).count(), 2 * all.len());
    assert!(
        t.list(REPLICA_SET, "app=own")
            .iter()
            .all(|set| set["metadata"]["annotations"]["kubernetes.io/change-cause"] == "release 7")
    );

    // An undo copies a ReplicaSet's annotations to its Deployment, from which every later revision would get them.
    let web = &all[0];
    t.kubectl(&["rollout", "undo", "deployment/web"]);
    t.wait_fresh(web);
    t.barrier();
    t.set_image(web, "app:3");
    t.wait_fresh(web);
    assert_history(&t, web, &[NONE, first, NONE, second, NONE]);
}

#[test]
fn the_cause_is_no_drift_for_argo_cd_or_kubectl_diff() {
    SERVER.tracking_by_annotation(|| {
        let t = Scenario::new();
        let db = t.create(secret("db", &[("password", "one")]));
        let reader = |name| deployment(name).auto().env_from(&db);
        let app = App::create(&t, HOME, Value::Null, &[reader("synced")]);
        let file = scratch_path("applied.json");
        std::fs::write(&file, reader("applied").0.to_string()).unwrap();
        t.kubectl(&["apply", "--validate=false", "-f", file.to_str().unwrap()]);
        let all = ["synced", "applied"].map(|name| t.object(DEPLOYMENT, name));
        all.iter().for_each(|workload| drop(t.wait_ready(workload)));
        let _lull = lull_that_sees(&t, HOME).start();

        t.set(&db, "password", "two");
        all.iter().for_each(|workload| assert_history(&t, workload, &[NONE, "Secret db (key password"]));
        all.iter().for_each(|workload| drop(t.wait_fresh(workload)));
        assert_eq!(app.refreshed()["sync"]["status"], "Synced");
        t.kubectl(&["diff", "-f", file.to_str().unwrap()]);
    });
}
