//! Argo Rollouts and DeploymentConfigs, against stand-ins for their controllers.

use lull_e2e::*;

use super::stand_ins::*;

/// Creates the workloads, and starts lull once they run. Then each of two edits of `db` must bring fresh pods.
fn follow_two_edits<const N: usize>(
    t: &Scenario,
    db: &Object,
    value: &str,
    workloads: [Manifest; N],
) -> [Object; N] {
    let workloads = workloads.map(|workload| t.create(workload));
    let run = || workloads.iter().for_each(|workload| run_until_fresh(t, workload));
    run();
    let _lull = t.lull().set(value).start();
    for password in ["two", "three"] {
        t.set(db, "password", password);
        run();
    }
    t.barrier();
    workloads
}

#[test]
fn a_rollout_is_restarted_by_its_template_by_restart_at_or_through_its_workload_ref() {
    let t = Scenario::new();
    define(&t, &[ROLLOUT]);
    let db = t.create(secret("db", &[("password", "one")]));
    let rollout = |name| workload(ROLLOUT, name).auto().env_from(&db);
    let in_place = |rollout: Manifest| rollout.annotate("reloader.stakater.com/rollout-strategy", "restart");
    let borrowing = |name| {
        t.create(deployment(name).replicas(0).env_from(&db));
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        manifest(ROLLOUT, name).auto().merge(json!({"spec": {"replicas": 1, "workloadRef": reference}}))
    };
    let [by_template, by_variable, by_time, borrows, borrows_by_time] = follow_two_edits(
        &t,
        &db,
        "reloader.isArgoRollouts=true",
        [
            rollout("by-template"),
            rollout("by-variable").annotate("lull.dev/strategy", "env-vars"),
            in_place(rollout("by-time")),
            borrowing("borrows"),
            in_place(borrowing("borrows-by-time")),
        ],
    );

    t.assert_restarts(&by_template, 2);
    t.assert_restarts(&by_variable, 2);
    let container = &t.get(&by_variable)["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (text(&container["image"]), text(&container["env"][0]["name"])),
        ("app:1", "STAKATER_DB_SECRET")
    );
    for rollout in [&by_time, &borrows_by_time] {
        assert_eq!((t.writes_to(rollout).len(), t.rollouts(rollout), t.all_pods(rollout).len()), (2, 0, 3));
    }
    let writes_to_lender = |rollout: &Object| t.writes_to(&t.object(DEPLOYMENT, &rollout.name)).len();
    assert_eq!((t.writes_to(&borrows).len(), writes_to_lender(&borrows), t.rollouts(&borrows)), (0, 2, 2));
    assert_eq!(writes_to_lender(&borrows_by_time), 0);
}

#[test]
fn each_edit_costs_a_deployment_config_one_rollout() {
    let t = Scenario::new();
    define(&t, &[DEPLOYMENT_CONFIG]);
    let db = t.create(secret("db", &[("password", "one")]));
    let [web] = follow_two_edits(
        &t,
        &db,
        "reloader.isOpenshift=true",
        [deployment_config("web").auto().env_from(&db)],
    );
    t.assert_restarts(&web, 2);
}
