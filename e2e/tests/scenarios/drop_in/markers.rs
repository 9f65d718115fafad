//! Reloader's two markers: written when asked for by name, and harmless when Reloader has left them.

use lull_e2e::{api::Verb, *};

use super::deploy_all;
use super::stand_ins::{ROLLOUT, define, run_until_fresh};

pub const LAST_RELOADED_FROM: &str = "reloader.stakater.com/last-reloaded-from";
const VARIABLE: &str = "STAKATER_MY_APP_CONF_CONFIGMAP";

#[test]
fn reloaders_markers_are_written_under_its_names_and_its_leftovers_cause_no_rollout() {
    let t = Scenario::new();
    let config = t.create(config_map("my-app.conf", &[("value", "one")]));
    let app = |name| {
        let mut app = deployment(name).auto().env_from(&config);
        let containers = app.template()["spec"]["containers"].as_array_mut().unwrap();
        containers.insert(0, json!({"name": "proxy", "image": "proxy:1"}));
        app
    };
    let apps = deploy_all(
        &t,
        [
            app("by-variable"),
            app("by-annotation").annotate("lull.dev/strategy", "annotations"),
            app("by-lull").annotate("lull.dev/strategy", "auto"),
        ],
    );
    let old_hash = "0".repeat(40);
    let old_variable = json!([{"name": VARIABLE, "value": old_hash}]);
    let leftovers = json!([
        {"op": "add", "path": "/spec/template/spec/containers/1/env", "value": old_variable},
        {"op": "add", "path": "/spec/template/metadata/annotations", "value": {LAST_RELOADED_FROM: "{}"}},
    ]);
    apps.iter()
        .for_each(|app| drop(t.as_manager("Reloader").request(Verb::JsonPatch, &app.path(), &leftovers)));
    apps.iter().for_each(|app| drop(t.wait_ready(app)));
    let _lull = t.lull().set("reloader.reloadStrategy=env-vars").start();
    t.barrier();
    t.assert_no_writes();

    t.set(&config, "value", "two");
    apps.iter().for_each(|app| drop(t.wait_fresh(app)));
    t.barrier();
    apps.iter().for_each(|app| assert_eq!((t.writes_to(app).len(), t.rollouts(app)), (1, 2), "{app}"));
    let [by_variable, by_annotation, by_lull] = apps.map(|app| t.get(&app)["spec"]["template"].take());

    let containers = &by_variable["spec"]["containers"];
    let variable = &containers[1]["env"][0];
    assert!(containers[0]["env"].is_null() && items(&containers[1]["env"]).len() == 1, "{containers}");
    assert!(variable["name"] == VARIABLE && variable["value"] != old_hash, "{variable}");

    let marker = text(&by_annotation["metadata"]["annotations"][LAST_RELOADED_FROM]);
    let form = format!(
        r#"^\{{"type":"CONFIGMAP","name":"my-app.conf","namespace":"{}","hash":"[0-9a-f]+","containerRefs":\["app"\],"observedAt":\d{{10}}\}}$"#,
        t.namespace
    );
    assert!(regex::Regex::new(&form).unwrap().is_match(marker), "{marker}");

    assert_eq!(by_lull["spec"]["containers"][1]["env"], old_variable);
    assert_eq!(by_lull["metadata"]["annotations"][LAST_RELOADED_FROM], "{}");
}

/// A custom resource's list of containers is atomic, so whoever changes it takes all of it from the deploy tool.
#[test]
fn a_variable_in_a_custom_resource_makes_no_conflict_for_a_server_side_apply() {
    let t = Scenario::new();
    define(&t, &[ROLLOUT]);
    let db = t.create(secret("db", &[("password", "one")]));
    let apply = |image| {
        let web = workload(ROLLOUT, "web").auto().annotate("lull.dev/strategy", "env-vars").env_from(&db);
        let file = process::scratch_path("web.json");
        std::fs::write(&file, web.image(image).0.to_string()).unwrap();
        t.kubectl(&["apply", "--server-side", "--validate=false", "-f", file.to_str().unwrap()]);
    };
    let web = t.object(ROLLOUT, "web");
    apply("app:1");
    run_until_fresh(&t, &web);
    let _lull = t.lull().set("reloader.isArgoRollouts=true").start();

    t.set(&db, "password", "two");
    run_until_fresh(&t, &web);
    eventually("lull has given the list up", || {
        !t.get(&web)["metadata"].to_string().contains("f:containers")
    });
    apply("app:2");
    run_until_fresh(&t, &web);
    assert_eq!((&*t.pods(&web)[0].image, t.rollouts(&web)), ("app:2", 2));
}
