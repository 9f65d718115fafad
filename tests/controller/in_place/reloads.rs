//! The good day: each pod is called once, in turn, and that is remembered.

use super::*;

#[test]
fn each_way_reloads_every_pod_once_for_each_change() {
    for how in ["watch", POST, "PUT :web/config", "SIGHUP", " hup ", "post 9090/-/reload"] {
        let (mut kit, rules, app) = plain(how);
        for (value, total) in [("two", 3), ("three", 6), ("one", 9)] {
            begin(&mut kit, rules, app, value);
            ends_on(&mut kit, rules, app, value);
            assert_eq!(calls(&mut kit), total, "{how}");
        }
        assert_eq!(kit.tallies[..2], ["restart in-place", "ended succeeded"]);
    }
}

#[test]
fn it_works_for_each_kind_under_each_strategy() {
    for app in each_way()
        .chain([workload("StatefulSet", "app").spec(json!({"updateStrategy": {"type": "OnDelete"}}))])
    {
        let mut kit = Kit::new();
        kit.settings = all_rights();
        let rules = kit.create(secret("rules", &[("file", "one")]));
        let app = kit.deploy(app.annotate_template(IN_PLACE, "SIGHUP").volume(rules));
        kit.start();
        begin(&mut kit, rules, app, "two");
        ends_on(&mut kit, rules, app, "two");
    }
}

#[test]
fn the_first_pod_has_to_outlast_its_probe_and_the_rest_go_within_max_unavailable() {
    let probe = json!({"periodSeconds": 5, "failureThreshold": 3, "timeoutSeconds": 1});
    let (mut kit, rules, app) = mounted(all_rights(), POST, |app, _| {
        app.replicas(8).pod(|spec| spec["containers"][0]["readinessProbe"] = probe)
    });
    begin(&mut kit, rules, app, "two");
    let first = kit.now();
    ends_on(&mut kit, rules, app, "two");
    let after: Vec<_> = kit.visits().calls.iter().map(|(at, _)| at.since(first).as_secs()).collect();
    assert_eq!(after, [0, 16, 16, 18, 18, 20, 20, 22]);
}

#[test]
fn a_new_process_carries_on_from_any_second() {
    for second in 0..8 {
        let (mut kit, rules, app) = plain(POST);
        begin(&mut kit, rules, app, "two");
        kit.pass(second);
        kit.kill();
        kit.start();
        kit.pass(10);
        kit.allow_event(app, "ReloadedInPlace");
        ends_on(&mut kit, rules, app, "two");
        assert_eq!(calls(&mut kit), 3, "killed after {second} s");
    }
}

#[test]
fn a_call_whose_outcome_was_not_noted_is_made_again() {
    let (mut kit, rules, app) = plain(POST);
    kit.visits().cut_short = true;
    kit.set(rules, "file", "two");
    kit.pass(10);
    kit.expect_event(app, "ReloadFail");
    kit.expect_event(app, "ReloadedInPlace");
    ends_on(&mut kit, rules, app, "two");
    assert_eq!(calls(&mut kit), 4);
}

#[test]
fn no_app_is_called_before_its_files_have_arrived() {
    let (mut kit, rules, app) = plain(POST);
    kit.visits().withheld = true;
    begin(&mut kit, rules, app, "two");
    kit.pass(60);
    assert_eq!((calls(&mut kit), kit.visits().touches), (0, 8));
    kit.expect_hold(app, "reload");
    kit.visits().withheld = false;
    ends_on(&mut kit, rules, app, "two");
    assert_eq!(calls(&mut kit), 3);
}

#[test]
fn without_proof_it_repeats_the_call_for_three_minutes_and_so_catches_late_files() {
    for (in_place_exec, how) in [(false, POST), (false, "watch"), (true, "SIGHUP")] {
        let (mut kit, rules, app) = mounted(Settings { in_place_exec, ..all_rights() }, how, |app, _| app);
        (kit.visits().distroless, kit.visits().withheld) = (true, true);
        begin(&mut kit, rules, app, "two");
        kit.pass(175);
        kit.expect_hold(app, "reload");
        kit.visits().withheld = false;
        ends_on(&mut kit, rules, app, "two");
        kit.pass(HOUR);
        assert_eq!(calls(&mut kit), 15, "{how}");
    }
}

#[test]
fn a_pod_that_is_replaced_meanwhile_needs_no_call() {
    let (mut kit, rules, app) = plain(POST);
    begin(&mut kit, rules, app, "two");
    kit.pass(1);
    kit.set_image(app, "app:2");
    kit.roll_out(app);
    ends_on(&mut kit, rules, app, "two");
    assert_eq!(calls(&mut kit), 1);
}

#[test]
fn a_value_that_is_put_back_midway_is_taken_out_of_the_pods_that_got_it() {
    for how in [POST, "watch"] {
        let (mut kit, rules, app) = plain(how);
        begin(&mut kit, rules, app, "two");
        kit.pass(1);
        begin(&mut kit, rules, app, "one");
        ends_on(&mut kit, rules, app, "one");
    }
}

#[test]
fn a_pod_that_was_reloaded_on_a_reverted_value_is_stale_even_after_the_setting_is_removed() {
    let (mut kit, rules, app) = plain(POST);
    begin(&mut kit, rules, app, "two");
    kit.set(rules, "file", "one");
    kit.annotate(app, IN_PLACE, None);
    kit.pass(5);
    kit.expect_restart(app);
}

#[test]
fn a_key_that_is_only_a_file_is_reloaded_beside_one_that_is_also_a_variable() {
    let (mut kit, rules, app) = mounted(all_rights(), POST, |app, rules| app.env(rules, "level"));
    begin(&mut kit, rules, app, "two");
    ends_on(&mut kit, rules, app, "two");
}

#[test]
fn a_pod_that_is_starting_is_given_time_to_listen_and_gets_its_signal_again() {
    for (how, obstacle) in [(POST, Some(lull::model::Visited::Unreachable)), ("SIGHUP", None)] {
        let (mut kit, rules, app) = mounted(all_rights(), how, |app, _| app.replicas(1));
        kit.restart_container(app);
        kit.set_ready(app, false);
        kit.visits().obstacle = obstacle;
        kit.visits().is_starting = true;
        begin(&mut kit, rules, app, "two");
        kit.pass(MINUTE);
        kit.expect_hold(app, "reload");
        (kit.visits().obstacle, kit.visits().is_starting) = (None, false);
        kit.set_ready(app, true);
        kit.pass(MINUTE);
        ends_on(&mut kit, rules, app, "two");
    }
}

#[test]
fn of_two_projected_sources_with_one_key_the_later_is_the_file_to_prove() {
    for order in [["a", "b"], ["b", "a"]] {
        let mut kit = Kit::new();
        kit.settings = all_rights();
        let sources = order.map(|name| kit.create(config_map(name, &[("file", "one")])));
        let app = kit.deploy(deployment("app").annotate(IN_PLACE, "watch").pod(|spec| {
            let sources = order.map(
                |name| json!({"configMap": {"name": name, "items": [{"key": "file", "path": "conf.d/app"}]}}),
            );
            spec["volumes"] = json!([{"name": "all", "projected": {"sources": sources}}]);
            spec["containers"][0]["volumeMounts"] = json!([{"name": "all", "mountPath": "/etc/"}]);
        }));
        kit.start();
        begin(&mut kit, sources[1], app, "two");
        let files = kit.visits().last.take().unwrap().proof.unwrap();
        let files: Vec<_> = files.iter().map(|file| (&*file.source.name, &*file.path)).collect();
        assert_eq!(files, [(order[1], "/etc/conf.d/app")]);
    }
}

#[test]
fn the_file_of_a_key_that_came_and_went_while_lull_was_down_is_not_left_loaded() {
    let (mut kit, rules, app) = plain("watch");
    kit.stop();
    kit.set(rules, "extra", "passing");
    // Its new container has the file, and its kubelet is slow to take that away.
    kit.restart_container(app);
    kit.visits().withheld = true;
    kit.pass(1);
    kit.patch(rules, json!({"data": {"extra": null}}));
    kit.start();
    kit.pass(90);
    kit.expect_event(app, "ReloadedInPlace");
    kit.expect_hold(app, "reload");
    kit.visits().withheld = false;
    kit.pass(30);
    ends_on(&mut kit, rules, app, "one");
    assert!(kit.visits().last.as_ref().unwrap().is_conclusive);
    assert_eq!(calls(&mut kit), 12);
}

#[test]
fn after_an_edit_while_lull_was_down_no_app_is_called_early_and_listed_items_need_one_call() {
    for (items, expected) in [(json!(null), 12), (json!([{"key": "file", "path": "file"}]), 3)] {
        let list = |spec: &mut serde_json::Value| spec["volumes"][0]["configMap"]["items"] = items;
        let (mut kit, rules, app) = mounted(all_rights(), POST, |app, _| app.pod(list));
        kit.stop();
        kit.set(rules, "file", "two");
        kit.visits().withheld = true;
        kit.start();
        kit.pass(30);
        kit.expect_event(app, "ReloadedInPlace");
        assert_eq!(calls(&mut kit), 0);
        kit.visits().withheld = false;
        kit.pass(120);
        ends_on(&mut kit, rules, app, "two");
        assert_eq!(calls(&mut kit), expected);
    }
}
