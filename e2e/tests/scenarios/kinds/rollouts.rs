//! Argo Rollouts. The controller is a stand-in, or the real one if `LULL_E2E_ROLLOUTS` names its folder.

use std::any::Any;

use super::real::{Real, named_by};
use super::*;
use crate::drop_in::stand_ins::{ROLLOUT, define};

const ENABLED: &str = "reloader.isArgoRollouts=true";

/// A scenario, the controller that runs until it is dropped, and the Secret `db`.
fn scenario() -> (Scenario, Box<dyn Any>, Object) {
    let t = Scenario::new();
    let controller: Box<dyn Any> = match named_by("LULL_E2E_ROLLOUTS") {
        Some(folder) => Box::new(Real::rollouts(&t, &folder)),
        None => {
            define(&t, &[ROLLOUT]);
            Box::new(StandIn::start(&t, ROLLOUT, argo::reconcile))
        }
    };
    let db = t.create(secret("db", &[("password", "one")]));
    (t, controller, db)
}

/// One pod, and no steps.
fn rollout(name: &str, db: &Object) -> Manifest {
    workload(ROLLOUT, name).auto().env_from(db).merge(json!({"spec": {"strategy": {"canary": {}}}}))
}

/// Two pods, of which a canary replaces one and then waits for a person.
fn canary(rollout: Manifest) -> Manifest {
    let steps = json!([{"setWeight": 50}, {"pause": {}}]);
    rollout.replicas(2).merge(json!({"spec": {"strategy": {"canary": {"steps": steps}}}}))
}

fn in_place(rollout: Manifest) -> Manifest {
    rollout.annotate("reloader.stakater.com/rollout-strategy", "restart")
}

/// Moves a Rollout's template to an object of its own.
fn lent_by(t: &Scenario, kind: Kind, mut rollout: Manifest) -> Manifest {
    let name = text(&rollout.0["metadata"]["name"]).to_owned();
    let spec = rollout.0["spec"].as_object_mut().unwrap();
    let template = spec.remove("template");
    t.create(manifest(kind, &name).merge(match kind.name {
        "PodTemplate" => json!({"template": template}),
        _ => json!({"spec": {"replicas": 0, "selector": spec.remove("selector"), "template": template}}),
    }));
    rollout.merge(
        json!({"spec": {"workloadRef": {"apiVersion": kind.api_version, "kind": kind.name, "name": name}}}),
    )
}

#[track_caller]
fn wait_phase(t: &Scenario, rollout: &Object, phase: &str) {
    eventually(&format!("{rollout} is {phase}"), || {
        let status = t.get(rollout)["status"].take();
        (status["phase"] == phase).then_some(()).ok_or(status.to_string())
    });
}

/// Does what `kubectl argo rollouts promote` or `abort` does, until no status write of the controller's has undone it.
#[track_caller]
fn steer(t: &Scenario, rollout: &Object, status: &Value, until: &str) {
    eventually(&format!("{rollout} is {until}"), || {
        let object = t.get(rollout);
        let is_there = object["status"]["phase"] == until;
        if !is_there {
            t.request(Verb::MergePatch, &format!("{}/status", rollout.path()), &json!({"status": status}));
            // The real controller can overwrite its cache with its own older write, and then sees nothing until the next.
            t.annotate(rollout, "example.com/second", &Timestamp::now().as_second().to_string());
        }
        is_there.then_some(()).ok_or(object["status"].to_string())
    });
}

fn promote(t: &Scenario, rollout: &Object) {
    steer(t, rollout, &json!({"pauseConditions": null}), "Healthy");
}

/// Aborts the canary that has the value `bad`, and waits until it has gone.
#[track_caller]
fn abort_bad_canary(t: &Scenario, rollout: &Object) {
    let has_bad_pod = || t.pods(rollout).iter().any(|pod| pod.value("password") == Some("bad"));
    eventually("the canary runs", has_bad_pod);
    steer(t, rollout, &json!({"abort": true}), "Degraded");
    eventually("the canary has gone", || !has_bad_pod());
}

#[test]
fn each_edit_costs_one_restart_by_the_template_by_restart_at_or_through_a_workload_ref() {
    let (t, _controller, db) = scenario();
    let all = [
        rollout("by-template", &db),
        rollout("by-variable", &db).annotate("lull.dev/strategy", "env-vars"),
        lent_by(&t, DEPLOYMENT, rollout("of-deployment", &db)),
        in_place(rollout("by-time", &db)),
        in_place(lent_by(&t, DEPLOYMENT, rollout("of-deployment-by-time", &db))),
        lent_by(&t, Kind::new("v1", "PodTemplate"), rollout("of-template", &db)),
        lent_by(&t, REPLICA_SET, rollout("of-set", &db)),
    ]
    .map(|rollout| t.create(rollout));
    settle(&t, &all);
    let mut lull = t.lull().set(ENABLED).start();
    t.barrier();
    t.set(&db, "password", "two");
    settle(&t, &all);
    lull.wait_metric("lull_restart_outcomes_total", &[("outcome", "succeeded")], 8.0);
    lull.stop();
    next_second();
    t.set(&db, "password", "three");
    lull.start();
    settle(&t, &all);
    t.barrier();

    let [by_template, by_variable, borrows, by_time @ ..] = &all;
    t.assert_restarts(by_template, 2);
    t.assert_restarts(by_variable, 2);
    let container = &t.get(by_variable)["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (text(&container["image"]), text(&container["env"][0]["name"])),
        ("app:1", "STAKATER_DB_SECRET")
    );
    let writes_to_lender = |rollout: &Object| t.writes_to(&t.object(DEPLOYMENT, &rollout.name)).len();
    assert_eq!((t.writes_to(borrows).len(), writes_to_lender(borrows), t.rollouts(borrows)), (0, 2, 2));
    for rollout in by_time {
        let counts = (t.writes_to(rollout).len(), writes_to_lender(rollout), t.rollouts(rollout));
        assert_eq!((counts, t.all_pods(rollout).len()), ((2, 0, 0), 3), "{rollout}");
    }
}

#[test]
fn a_healthy_rollout_waits_for_its_promotion_past_its_deadline() {
    let (t, _controller, db) = scenario();
    let service = json!({"spec": {"selector": {"app": "blue-green"}, "ports": [{"port": 80}]}});
    t.create(manifest(Kind::new("v1", "Service"), "active").merge(service));
    let mut blue_green = rollout("blue-green", &db);
    blue_green.0["spec"]["strategy"] = json!({"blueGreen": {"activeService": "active", "autoPromotionEnabled": false, "scaleDownDelaySeconds": 1}});
    let other = t.create(secret("other", &[("password", "one")]));
    let all = [canary(rollout("canary", &db)), blue_green, canary(rollout("deployed", &other))]
        .map(|it| t.create(it));
    settle(&t, &all);
    let [own @ .., deployed] = &all;
    let lull = t.lull().set(ENABLED).start();

    // lull begins two of the rollouts. The third is a deploy that brings its own config.
    t.annotate(deployed, "lull.dev/mode", "notify");
    t.set(&other, "password", "two");
    t.set(&db, "password", "two");
    lull.wait_hold(deployed, "notify");
    t.set_image(deployed, "app:2");
    t.annotate(deployed, "lull.dev/mode", "auto");
    let deadline = |seconds: u32| json!({"spec": {"progressDeadlineSeconds": seconds}});
    for rollout in &all {
        wait_phase(&t, rollout, "Paused");
        lull.wait_hold(rollout, "promotion");
        t.patch(rollout, deadline(1));
    }
    next_second();
    next_second();
    t.barrier();

    for rollout in &all {
        t.patch(rollout, deadline(600));
        promote(&t, rollout);
    }
    settle(&t, &all);
    t.barrier();
    own.iter().for_each(|rollout| assert_eq!(t.writes_to(rollout).len(), 1));
    assert_eq!(t.writes_to(deployed).len(), 0);
    all.iter().for_each(|rollout| assert_eq!(t.events_with_reason(rollout, "RolloutStuck").len(), 0));
}

#[test]
fn an_aborted_canary_is_not_tried_again_and_is_healthy_once_its_value_is_put_back() {
    let (t, _controller, db) = scenario();
    let all = [
        canary(rollout("by-template", &db)),
        canary(rollout("by-variable", &db)).annotate("lull.dev/strategy", "env-vars"),
        lent_by(&t, DEPLOYMENT, canary(rollout("borrows", &db))),
    ]
    .map(|rollout| t.create(rollout));
    let writes = |it: &Object| t.writes_to(it).len() + t.writes_to(&t.object(DEPLOYMENT, &it.name)).len();
    settle(&t, &all);
    let _lull = t.lull().set(ENABLED).start();

    // The stable revision gets a marker of its own, to which the template has to return.
    t.set(&db, "password", "two");
    for rollout in &all {
        wait_phase(&t, rollout, "Paused");
        promote(&t, rollout);
    }
    settle(&t, &all);
    let stable = all.each_ref().map(|rollout| uids(&t, rollout));
    // Each sync by a deploy tool brings back the manifest's spelling, which Argo changes at the next revision.
    let spelling = json!([{"op": "remove", "path": "/spec/template/spec/containers/0/resources"}]);
    all[..2].iter().for_each(|rollout| drop(t.request(Verb::JsonPatch, &rollout.path(), &spelling)));

    t.set(&db, "password", "bad");
    for rollout in &all {
        abort_bad_canary(&t, rollout);
        assert!(t.wait_event(rollout, "RolloutStuck").message.contains("aborted"));
    }
    t.barrier();
    assert_eq!(t.get(&all[0])["spec"]["template"]["spec"]["containers"][0]["resources"], json!({}));
    assert_eq!(all.each_ref().map(writes), [2; 3]);

    t.set(&db, "password", "two");
    settle(&t, &all);
    all.iter().for_each(|rollout| drop(t.wait_event(rollout, "Recovered")));
    t.barrier();
    assert_eq!(
        (all.each_ref().map(writes), all.each_ref().map(|rollout| uids(&t, rollout))),
        ([3; 3], stable)
    );
}

#[test]
fn a_corrected_value_starts_an_aborted_canary_again() {
    let (t, _controller, db) = scenario();
    let web = t.create(rollout("web", &db));
    settle(&t, [&web]);
    let _lull = t.lull().set(ENABLED).start();
    t.set(&db, "password", "bad");
    abort_bad_canary(&t, &web);
    t.set(&db, "password", "two");
    settle(&t, [&web]);
    t.barrier();
    t.assert_restarts(&web, 2);
}

#[test]
fn restart_at_makes_every_pod_fresh_while_someone_s_canary_stays_paused() {
    let (t, _controller, db) = scenario();
    // This canary has no pod yet when it pauses, so no stale pod is of the current revision.
    let at_once = json!({"spec": {"strategy": {"canary": {"steps": [{"pause": {}}]}}}});
    let all =
        [canary(rollout("half", &db)), rollout("none", &db).merge(at_once), canary(rollout("by-hand", &db))]
            .map(|rollout| t.create(in_place(rollout)));
    settle(&t, &all);
    let _lull = t.lull().set(ENABLED).start();
    for rollout in &all {
        t.set_image(rollout, "app:2");
        wait_phase(&t, rollout, "Paused");
    }
    t.patch(&all[2], json!({"spec": {"paused": true}}));
    let images = |rollout: &Object| {
        let mut images: Vec<_> =
            t.pods(rollout).into_iter().filter(|pod| pod.ready).map(|pod| pod.image).collect();
        images.sort();
        images
    };
    let before = all.each_ref().map(images);

    t.set(&db, "password", "two");
    for (rollout, before) in all.iter().zip(before) {
        eventually(&format!("{rollout} is fresh"), || {
            images(rollout) == before && t.stale_pods(rollout).is_empty()
        });
    }
    t.barrier();
    for rollout in &all {
        assert_eq!((t.writes_to(rollout).len(), text(&t.get(rollout)["status"]["phase"])), (1, "Paused"));
    }
}
