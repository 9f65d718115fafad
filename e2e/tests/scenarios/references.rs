//! Each way in which a pod can read a source, and each way of opting in.

use lull_e2e::*;

fn every_style_of_reference_is_followed(scope: Scope, kind: Kind) {
    let t = Scenario::in_scope(scope);
    let config = t.create(source(kind, "config", &[("first", "one"), ("second", "one")]));
    let app = |name| deployment(name).auto();
    let read_all = [
        app("env-from").env_from(&config),
        app("volume").volume(&config, &[]),
        app("projected").projected(&config, &[]),
        app("init-env-from").env_from(&config).in_init_container(),
    ];
    let read_second = [
        app("env").env(&config, "second"),
        app("optional-env").optional_env(&config, "second"),
        app("volume-item").volume(&config, &["second"]),
        app("projected-item").projected(&config, &["second"]),
        app("init-env").env(&config, "second").in_init_container(),
        app("init-volume").volume(&config, &["second"]).in_init_container(),
    ];
    let (read_all, read_second) = (read_all.map(|app| t.deploy(app)), read_second.map(|app| t.deploy(app)));
    let _lull = t.lull().start();

    t.set(&config, "first", "two");
    read_all.iter().for_each(|app| drop(t.wait_fresh(app)));
    t.barrier();
    read_second.iter().for_each(|app| t.assert_restarts(app, 0));

    t.set(&config, "second", "two");
    read_all.iter().chain(&read_second).for_each(|app| drop(t.wait_fresh(app)));
    read_all.iter().for_each(|app| t.assert_restarts(app, 2));
    read_second.iter().for_each(|app| t.assert_restarts(app, 1));
}

fn every_style_of_reference_to_a_secret_is_followed_by_key(scope: Scope) {
    every_style_of_reference_is_followed(scope, SECRET);
}

fn every_style_of_reference_to_a_config_map_is_followed_by_key(scope: Scope) {
    every_style_of_reference_is_followed(scope, CONFIG_MAP);
}

fn a_named_list_means_the_whole_of_those_sources_and_no_others(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let [db, settings] = [SECRET, CONFIG_MAP].map(|kind| t.create(source(kind, "app", &[("read", "one")])));
    let app = |name| deployment(name).env(&db, "read").env(&settings, "read");
    let by_secret = t.deploy(app("by-secret").annotate("secret.reloader.stakater.com/reload", "other,app"));
    let by_config_map =
        t.deploy(app("by-config-map").annotate("configmap.reloader.stakater.com/reload", "app"));
    let not_opted_in = t.deploy(app("not-opted-in"));
    let _lull = t.lull().start();

    t.set(&db, "read", "two");
    t.wait_fresh(&by_secret);
    t.barrier();
    t.assert_restarts(&by_config_map, 0);

    t.set(&settings, "unread", "one");
    t.wait_fresh(&by_config_map);
    t.barrier();
    t.assert_restarts(&by_secret, 1);
    t.assert_restarts(&by_config_map, 1);
    t.assert_restarts(&not_opted_in, 0);
}

fn a_source_of_the_same_name_in_another_namespace_is_another_source(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let other = t.add_namespace("other");
    let [here, there] = [&*t, &other].map(|namespace| namespace.create(secret("db", &[("password", "one")])));
    let [web_here, web_there] =
        [&here, &there].map(|db| t.deploy(deployment("web").in_namespace(&db.namespace).auto().env_from(db)));
    let _lull = t.lull().start();

    t.set(&there, "password", "two");
    t.wait_fresh(&web_there);
    t.barrier();
    t.assert_restarts(&web_there, 1);
    t.assert_restarts(&web_here, 0);
}

in_both_scopes! {
    every_style_of_reference_to_a_secret_is_followed_by_key,
    every_style_of_reference_to_a_config_map_is_followed_by_key,
    a_named_list_means_the_whole_of_those_sources_and_no_others,
    a_source_of_the_same_name_in_another_namespace_is_another_source,
}
