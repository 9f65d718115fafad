//! Where a reload cannot serve, the workload restarts once, and lull says why.

use lull::model::Visited;
use lull::protocol::Failure;
use serde_json::Value;

use super::*;

#[track_caller]
fn restarts_with_warning(mut kit: Kit, rules: Ref, app: Ref, why: &str) {
    kit.set(rules, "file", "two");
    kit.pass_until_write();
    kit.allow_event(app, "ReloadedInPlace");
    assert!(kit.expect_event(app, "CannotReloadInPlace").says(&[why]).warning);
    kit.expect_restart(app).says(&["No reload in place", why]);
    kit.finish(app);
    assert!(kit.runs_on(app, rules, "file", "two"));
    assert_eq!(calls(&mut kit), 0);
    kit.expect_fresh(app);
}

#[test]
fn a_key_that_is_also_read_at_the_start_takes_one_restart_for_all_changes() {
    type Edit = fn(Manifest, Ref) -> Manifest;
    let cases: [(Edit, &str); 3] = [
        (|app, rules| app.env(rules, "level"), "it is read through env"),
        (
            |app, _| {
                let mount = json!({"name": "rules", "mountPath": "/level", "subPath": "level"});
                app.pod(|spec| spec["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount))
            },
            "it is mounted with subPath",
        ),
        (
            |app, _| {
                let init =
                    json!([{"name": "init", "volumeMounts": [{"name": "rules", "mountPath": "/etc"}]}]);
                app.pod(|spec| spec["initContainers"] = init)
            },
            "an init container reads it",
        ),
    ];
    for (edit, why) in cases {
        let (mut kit, rules, app) = mounted(all_rights(), POST, edit);
        kit.set(rules, "file", "two");
        kit.set(rules, "level", "debug");
        kit.pass(5);
        kit.expect_restart(app).says(&[why]);
        kit.finish(app);
        kit.pass(HOUR);
        assert_eq!(kit.visits().touches, 0, "{why}");
        kit.expect_fresh(app);
    }
}

#[test]
fn a_variable_that_changes_during_a_reload_turns_it_into_a_restart() {
    let (mut kit, rules, app) = mounted(all_rights(), POST, |app, rules| app.env(rules, "level"));
    begin(&mut kit, rules, app, "two");
    kit.set(rules, "level", "debug");
    kit.pass(5);
    kit.expect_restart(app);
    kit.finish(app);
    assert_eq!(calls(&mut kit), 1);
    kit.expect_fresh(app);
}

#[test]
fn only_the_named_volumes_are_reloaded() {
    let mut kit = Kit::new();
    let [rules, tls] = ["rules", "tls"].map(|name| kit.create(secret(name, &[("file", "one")])));
    let app = deployment("app").annotate(IN_PLACE, "watch").annotate("lull.dev/in-place-volumes", " rules, ");
    let app = kit.deploy(app.volume(rules).volume(tls));
    kit.settings = all_rights();
    kit.start();
    begin(&mut kit, rules, app, "two");
    ends_on(&mut kit, rules, app, "two");
    kit.set(tls, "file", "two");
    kit.pass(5);
    kit.expect_restart(app).says(&["its volume is not in lull.dev/in-place-volumes"]);
}

#[test]
fn a_right_that_was_not_granted() {
    for (how, right) in [(POST, "inPlace.http"), ("SIGHUP", "inPlace.exec")] {
        let (kit, rules, app) = mounted(Settings::default(), how, |app, _| app);
        restarts_with_warning(kit, rules, app, right);
    }
}

#[test]
fn a_pod_that_a_tenant_must_not_reach_through_lull_is_never_touched() {
    type Edit = fn(&mut Value);
    let cases: [(&str, Edit, &str); 8] = [
        (POST, |spec| spec["hostNetwork"] = true.into(), "hostNetwork or hostPID"),
        (POST, |spec| spec["hostPID"] = true.into(), "hostNetwork or hostPID"),
        ("SIGHUP", |spec| spec["hostNetwork"] = true.into(), "hostNetwork or hostPID"),
        ("SIGHUP", |spec| spec["hostPID"] = true.into(), "hostNetwork or hostPID"),
        ("SIGHUP", |spec| spec["shareProcessNamespace"] = true.into(), "process 1 is not the app"),
        ("POST :9091/-/reload", |_| (), "declares no TCP port 9091"),
        ("POST :admin/-/reload", |_| (), "declares no TCP port admin"),
        (
            POST,
            |spec| spec["containers"][0]["ports"][0]["protocol"] = "UDP".into(),
            "declares no TCP port 9090",
        ),
    ];
    for (how, edit, why) in cases {
        let (mut kit, rules, app) = mounted(all_rights(), how, |app, _| app.pod(edit));
        // A touch would show in the Event's reason.
        kit.visits().touch_failure = Some(Failure::Refused("touched".into()));
        restarts_with_warning(kit, rules, app, why);
    }
}

#[test]
fn a_container_that_the_pod_lacks() {
    let (kit, rules, app) =
        mounted(all_rights(), "SIGHUP", |app, _| app.annotate("lull.dev/in-place-container", "nginx"));
    restarts_with_warning(kit, rules, app, "has no container");
}

#[test]
fn a_pod_that_cannot_be_reached_or_has_no_reload() {
    let cases = [
        (POST, Visited::Unreachable, "cannot be reached"),
        (POST, Visited::Barred(Some(404)), "got HTTP 404"),
        ("SIGHUP", Visited::Barred(Some(403)), "may not use pods/exec"),
        ("SIGHUP", Visited::Barred(None), "could not run kill"),
    ];
    for (how, obstacle, why) in cases {
        let (mut kit, rules, app) = plain(how);
        kit.visits().obstacle = Some(obstacle);
        restarts_with_warning(kit, rules, app, why);
    }
}

#[test]
fn a_pod_that_never_gets_the_files() {
    let (mut kit, rules, app) = plain(POST);
    kit.visits().withheld = true;
    restarts_with_warning(kit, rules, app, "does not get the new files");
}

#[test]
fn a_pod_whose_annotation_admission_refuses() {
    let (mut kit, rules, app) = plain("watch");
    kit.visits().touch_failure = Some(Failure::Refused("denied by a policy".into()));
    restarts_with_warning(kit, rules, app, "refuses lull's annotation");
}

#[test]
fn a_setting_that_is_refused_is_reported_and_the_workload_restarts_as_without_it() {
    let long = format!("GET :9090/{}", "a".repeat(300));
    let cases = [
        ("POST :9090/../../secrets", "is refused"),
        ("POST :9090/%2e%2e/exec", "is refused"),
        ("POST :9090//other", "is refused"),
        ("POST :9090/./reload", "is refused"),
        ("POST :9090/reload?command=id", "is refused"),
        ("POST :9090/reload#part", "is refused"),
        ("POST :9090/a\\b", "is refused"),
        ("POST http://localhost:9090/-/reload", "leave out any scheme and host"),
        ("POST other@pod:9090/reload", "leave out any scheme and host"),
        ("POST /-/reload", "does not begin with a port"),
        ("POST :0/reload", "does not begin with a port"),
        ("POST :70000/reload", "does not begin with a port"),
        ("DELETE :9090/data", "is not known"),
        ("SIGKILL", "is not known"),
        ("nginx -s reload", "is not known"),
        ("SIGHUP; id", "is not known"),
        ("true", "write watch"),
        (&long, "more than 256 bytes"),
    ];
    for (how, why) in cases {
        let (mut kit, rules, app) = plain(how);
        kit.expect_event(app, "BadAnnotation").says(&[IN_PLACE, why]);
        kit.set(rules, "file", "two");
        kit.pass(5);
        kit.expect_restart(app);
        assert_eq!(kit.visits().touches, 0, "{how}");
    }
}

#[test]
fn a_volume_that_the_template_lacks_and_a_setting_that_stands_alone_are_reported() {
    for (how, why) in [("watch", "no container mounts a whole volume"), ("", "")] {
        let (mut kit, _, app) =
            mounted(all_rights(), how, |app, _| app.annotate("lull.dev/in-place-volumes", "rule"));
        if how.is_empty() {
            kit.annotate(app, IN_PLACE, None);
            kit.expect_event(app, "BadAnnotation").says(&["does nothing without"]);
        } else {
            kit.expect_event(app, "BadAnnotation").says(&[why]);
        }
    }
}

#[test]
fn a_volume_of_a_container_that_is_not_called_takes_a_restart_unless_it_is_named() {
    for (how, named) in [(POST, ""), ("SIGHUP", ""), ("SIGHUP", "rules"), ("watch", "")] {
        let sidecar = json!({"name": "proxy", "volumeMounts": [{"name": "rules", "mountPath": "/etc"}]});
        let (mut kit, rules, app) = mounted(all_rights(), how, |app, _| {
            app.annotate("lull.dev/in-place-volumes", named)
                .pod(|spec| spec["containers"].as_array_mut().unwrap().push(sidecar))
        });
        kit.set(rules, "file", "two");
        kit.pass(5);
        if how == "watch" || named == "rules" {
            kit.expect_event(app, "ReloadedInPlace");
        } else {
            kit.expect_restart(app).says(&["a container that lull does not call mounts it"]);
        }
    }
}

#[test]
fn a_canary_that_waits_beside_stale_stable_pods_is_not_reloaded() {
    let mut kit = Kit::new();
    kit.settings = all_rights();
    kit.settings.scope.workloads.extend(lull::model::WorkloadKind::parse("Rollout"));
    let rules = kit.create(secret("rules", &[("file", "one")]));
    let app = kit.deploy(workload("Rollout", "app").replicas(2).annotate(IN_PLACE, "watch").volume(rules));
    kit.start();
    kit.set_image(app, "app:2");
    kit.set_ready(app, true);
    kit.set(rules, "file", "two");
    kit.pass(5);
    kit.expect_begin(app).says(&["pods of an older revision are stale too"]);
}
