//! When a ConfigStatus is written, and what the heartbeat says until it is.

use lull::model::{Lag, SourceKind, Stage, WorkloadKind};
use lull::protocol::Resource;

use crate::kit::*;

/// lull runs, and has written each workload's first status.
fn at_rest<const N: usize>(settings: Settings, readers: [Manifest; N]) -> (Kit, Ref, [Ref; N]) {
    let mut kit = Kit::new();
    (kit.settings, kit.statuses.is_served) = (settings, true);
    let db = kit.create(secret("db", &[("password", "one")]));
    let readers = readers.map(|reader| kit.deploy(reader.env_from(db)));
    kit.start();
    kit.pass(3);
    assert_eq!(kit.published(), ["fresh"; N]);
    (kit, db, readers)
}

#[test]
fn a_restart_costs_two_writes_of_which_none_comes_before_it() {
    for (app, soak) in [0, 20].into_iter().flat_map(|soak| each_way().map(move |app| (app, soak))) {
        let (mut kit, db, [app]) = at_rest(Settings { soak: seconds(soak), ..Settings::default() }, [app]);
        kit.set(db, "password", "two");
        assert_eq!(kit.lag(app), Some(Lag::Changing));
        kit.pass(4);
        assert_eq!((kit.published().len(), kit.lag(app)), (0, Some(Lag::Changing)));
        kit.pass(1);
        kit.expect_begin(app);
        kit.pass(1);
        kit.finish(app);
        kit.pass(MINUTE);
        assert_eq!(kit.published(), ["restarting", "fresh"]);
        assert_eq!(kit.lag(app), None);
    }
}

#[test]
fn nothing_is_written_for_an_unread_key_or_after_a_restart_of_lull() {
    let mut kit = Kit::new();
    kit.statuses.is_served = true;
    let db = kit.create(secret("db", &[("password", "one"), ("user", "one"), ("unread", "one")]));
    let [web, api] =
        [("web", "password"), ("api", "user")].map(|(name, key)| kit.deploy(deployment(name).env(db, key)));
    kit.start();
    // More changes than the ledger keeps, so that the history of the first comes back shorter.
    for (workload, key, value) in
        [(web, "password", "two")].into_iter().chain(["a", "b", "c", "d"].map(|it| (api, "user", it)))
    {
        kit.pass(10 * MINUTE);
        kit.set(db, key, value);
        kit.pass(5);
        kit.expect_restart(workload);
        kit.finish(workload);
    }
    kit.published();
    kit.set(db, "unread", "two");
    kit.annotate(db, "team", "shop");
    assert_eq!([kit.lag(web), kit.lag(api)], [None; 2]);
    kit.pass(2 * MINUTE);
    kit.restart();
    kit.pass(2 * MINUTE);
    assert_eq!(kit.published(), [""; 0]);
}

#[test]
fn a_hold_is_written_if_it_lasts_and_without_a_token_or_a_deploys_name() {
    let (mut kit, db, [web]) =
        at_rest(Settings::default(), [deployment("web").annotate("lull.dev/mode", "approve")]);
    kit.set(db, "password", "two");
    kit.pass(6);
    let asked = kit.expect_event(web, "ApprovalNeeded").message;
    assert_eq!(kit.published(), ["stale"]);
    let object = &kit.statuses.objects[&web];
    assert_eq!(object["status"]["hold"]["name"], "approval");
    assert!(!object.to_string().contains(asked.rsplit(' ').next().unwrap()), "{object}");

    let (mut kit, db, [web]) = at_rest(Settings::default(), [deployment("web").released()]);
    kit.upgrade(Stage::Writing);
    kit.set(db, "password", "two");
    kit.pass(8);
    assert_eq!(kit.published(), [""; 0]);
    kit.pass(4);
    assert_eq!(kit.published(), ["stale"]);
    let object = &kit.statuses.objects[&web];
    assert!(object["status"]["hold"]["name"] == "helm" && !object.to_string().contains(RELEASE), "{object}");
}

#[test]
fn a_stuck_status_is_not_vouched_for_once_a_correction_is_on_its_way() {
    let (mut kit, db, [web]) = at_rest(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restart(web);
    kit.pass(1);
    crash(&mut kit, web);
    kit.pass(1);
    assert_eq!((kit.published(), kit.lag(web)), (vec!["restarting".into(), "stuck".into()], None));
    kit.set(db, "password", "two");
    assert_eq!(kit.lag(web), Some(Lag::Changing));
}

#[test]
fn a_refused_write_is_tried_ever_more_rarely_and_costs_no_other_workload_its_heartbeat() {
    let (mut kit, db, [web, api]) = at_rest(Settings::default(), [deployment("web"), deployment("api")]);
    kit.statuses.refused.push(web);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restarts(2);
    kit.finish(web);
    kit.finish(api);
    kit.pass(10 * MINUTE);
    assert_eq!([kit.lag(web), kit.lag(api)], [Some(Lag::Behind), None]);
    assert_eq!(kit.published().iter().filter(|what| *what == "refused").count(), 10);
    kit.statuses.refused.clear();
    kit.pass(5 * MINUTE);
    assert_eq!((kit.published(), kit.lag(web)), (vec!["fresh".into()], None));
}

#[test]
fn a_status_whose_watch_is_down_is_left_as_it_is_and_not_vouched_for() {
    for resource in [Resource::Source(SourceKind::Secret), Resource::Workload(WorkloadKind::DEPLOYMENT)] {
        for from_the_start in [false, true] {
            let (mut kit, _, [web]) = at_rest(Settings::default(), [deployment("web")]);
            if from_the_start {
                kit.stop();
                kit.start_without(&[resource]);
            }
            kit.fail_watch(resource);
            kit.pass(10 * MINUTE);
            assert_eq!(kit.lag(web), Some(Lag::Behind));
            kit.list(resource);
            kit.pass(MINUTE);
            assert_eq!((kit.published().len(), kit.lag(web)), (0, None));
        }
    }
}

#[test]
fn an_opt_out_deletes_the_status_also_if_lull_was_down() {
    let (mut kit, _, [web, api]) = at_rest(Settings::default(), [deployment("web"), deployment("api")]);
    kit.annotate(web, "reloader.stakater.com/auto", "false");
    kit.pass(10);
    kit.stop();
    kit.annotate(api, "reloader.stakater.com/auto", "false");
    kit.start();
    kit.pass(10);
    assert_eq!(kit.published(), ["deleted"; 2]);
}

#[test]
fn first_statuses_are_paced_and_no_restart_waits_for_them() {
    let mut kit = Kit::new();
    kit.statuses.is_served = true;
    let db = kit.create(secret("db", &[("password", "one")]));
    (0..200).for_each(|number| _ = kit.create(deployment(format!("app-{number}").leak()).replicas(0)));
    let web = kit.deploy(deployment("web").env_from(db));
    kit.start();
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
    assert!(kit.statuses.objects.len() < 100);
    kit.finish(web);
    assert_eq!(kit.statuses.objects.len(), 201);
    for second in kit.statuses.writes.chunk_by(|a, b| a.0.floor() == b.0.floor()) {
        assert!(second.len() <= 20, "{second:?}");
    }
}

#[test]
fn a_workload_that_was_rolled_back_with_its_config_is_not_stuck_while_its_kubelets_may_report() {
    let (mut kit, db, [web]) = at_rest(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restart(web);
    // The rollout stalls with no pod to blame, as under a quota.
    kit.set_ready(web, true);
    kit.pass(HOUR);
    kit.expect_event(web, "RolloutStuck").says(&["no progress"]);
    assert_eq!(kit.published(), ["restarting", "stuck"]);
    kit.set(db, "password", "one");
    kit.revert(web);
    kit.take_writes();
    kit.roll_out(web);
    kit.pass(14);
    kit.expect_hold(web, "kubelet");
    let ready = &kit.statuses.objects[&web]["status"]["conditions"][0];
    assert!(ready["message"].as_str().unwrap().starts_with("A restart may be due"), "{ready}");
    kit.pass(MINUTE);
    kit.expect_event(web, "Recovered");
    assert_eq!(kit.published(), ["stale", "fresh"]);
}
