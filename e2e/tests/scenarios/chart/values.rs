//! What each value does to the rendered objects.

use std::fs;

use lull_e2e::{kubelet::data, *};

use super::{EVERYTHING, render::*};

#[test]
fn a_bad_value_is_refused_with_its_name_and_what_is_wanted() {
    for (yaml, name, wanted) in [
        ("debounce: 5", "debounce", "90s"),
        ("maxHold: 1d", "maxHold", "unit"),
        ("maxConcurrent: -1", "maxConcurrent", "want 0"),
        ("reloader: {reloadStrategy: rolling}", "reloadStrategy", "env-vars"),
        ("settle: 90", "settle", "unit"),
        ("image: {repository: own.test/lull, tag: 1.10}", "image.tag", "in quotes"),
        ("dryRun: maybe", "dryRun", "true, false"),
        ("reloader: {watchGlobally: flase}", "watchGlobally", "true, false"),
        ("reloader: {deployment: {replicas: two}}", "replicas", "pattern"),
        ("reloader: {deployment: {tolerations: any}}", "tolerations", "want array"),
        ("reloader: {namespaceSelector: {team: shop}}", "namespaceSelector", "string"),
        ("reloader: {podMonitor: {enabled: true, namespace: CHANGE_ME}}", "namespace", "pattern"),
        ("reloader: {namespaces: shop billing}", "namespaces", "pattern"),
        (
            "reloader: {ignoreSecrets: true, ignoreConfigMaps: true}",
            "ignoreSecrets",
            "set one of them to false",
        ),
    ] {
        for version in HELMS {
            let error = Rendered::by(version, &path("deploy/chart"), yaml).expect_err(yaml).to_string();
            assert!(error.contains(name) && error.contains(wanted), "{yaml}: {error}");
        }
    }
}

#[test]
fn empty_sections_and_quoted_switches_mean_what_they_say() {
    let default = render("");
    for yaml in [
        "reloader: {rbac: null, serviceAccount: null, custom_annotations: [], netpol: null, service: null}",
        "reloader: {deployment: {env: {open: null, existing: null}, nodeSelector: null, tolerations: {}}}",
        "reloader: {watchGlobally: 'true', ignoreSecrets: 'false', enableHA: 'False', reloadStrategy: default}",
    ] {
        assert_eq!(render(yaml), default, "{yaml}");
    }
    assert_eq!(render("reloader: null").args(), default.args());
}

#[test]
fn a_duration_is_passed_only_when_it_is_set() {
    assert_eq!(render("").args(), ["--deployment-configs=false"]);
    let set = render("{maxHold: 2m, settle: 0}");
    assert_eq!(set.args(), ["--deployment-configs=false", "--max-hold=2m", "--settle=0"]);
    assert!(!notes("maxHold: 2m").contains("Unknown"));
}

#[test]
fn the_notes_name_each_value_that_is_ignored_and_no_other() {
    let misplaced = notes("resources: {}\nreloader: {enableHa: true, ignoreNamespaces: 'openshift-*'}");
    assert!(misplaced.contains("Unknown, so ignored: resources, reloader.enableHa."), "{misplaced}");
    assert!(
        misplaced.contains(r#""openshift-*" in reloader.ignoreNamespaces matches nothing"#),
        "{misplaced}"
    );
    let pinned = notes(&fs::read_to_string(path("deploy/examples/default.yaml")).unwrap());
    assert!(pinned.contains("Reloader's image: image.repository, image.tag."), "{pinned}");
    let everything = notes(EVERYTHING);
    assert!(everything.contains("restarts NOTHING") && !everything.contains("Unknown"), "{everything}");
}

#[test]
fn reloaders_image_is_never_run_and_its_tag_and_digest_never_reach_lulls() {
    let version = env!("CARGO_PKG_VERSION");
    for (yaml, image) in [
        (
            "image: {repository: mirror.test/stakater/reloader, tag: latest, digest: 'sha256:aa'}",
            "lull:VERSION",
        ),
        ("image: {tag: v1.2.0}", "lull:VERSION"),
        ("image: {digest: 'sha256:aa'}", "lull:VERSION"),
        ("reloader: {deployment: {image: {name: stakater/reloader, tag: v0.0.129}}}", "lull:VERSION"),
        (
            "{global: {imageRegistry: m.test}, image: {name: stakater/reloader, tag: v1.4.21}}",
            "m.test/lull:VERSION",
        ),
        ("image: {repository: own.test/lull, tag: v1.4.21, digest: 'sha256:aa'}", "own.test/lull:VERSION"),
        ("image: {repository: 'own.test/lull:v1.0.0', tag: v1.4.21}", "own.test/lull:v1.0.0"),
        (
            "image: {repository: 'own.test:5000/reloader/lull', tag: 20270101}",
            "own.test:5000/reloader/lull:20270101",
        ),
        ("image: {repository: own.test/lull, digest: 'sha256:bb'}", "own.test/lull@sha256:bb"),
        (
            "{global: {imageRegistry: m.test}, image: {repository: own.test/ops/lull}}",
            "m.test/ops/lull:VERSION",
        ),
    ] {
        assert_eq!(render(yaml).container()["image"], image.replace("VERSION", version), "{yaml}");
    }
}

#[test]
fn the_roles_follow_the_scope_and_the_kinds() {
    let no_jobs = render("reloader: {ignoreSecrets: true, ignoreJobs: true}");
    assert_eq!(no_jobs.verbs(None, "secrets"), [""; 0]);
    assert_eq!(no_jobs.verbs(None, "rollouts"), [""; 0]);
    assert_eq!(no_jobs.verbs(None, "jobs"), ["create"], "CronJobs must still be able to fire");

    let scoped = render("{ownerNamespaces: argocd, reloader: {namespaces: 'shop, billing,'}}");
    assert!(scoped.all("ClusterRole").is_empty());
    assert!(scoped.args().contains(&"--namespaces=billing,ops,shop"));
    assert_eq!(scoped.verbs(Some("shop"), "deployments"), ["get", "list", "watch", "patch"]);
    assert_eq!(scoped.verbs(Some("shop"), "deployments/status"), ["patch"]);
    assert_eq!(scoped.verbs(Some("argocd"), "deployments"), [""; 0]);
    assert_eq!(scoped.verbs(Some("argocd"), "applications"), ["get", "list"]);

    let trial = render("{dryRun: true, reloader: {isArgoRollouts: true, isOpenshift: true}}");
    for rule in
        items(&trial.one("ClusterRole")["rules"]).iter().filter(|rule| rule["resources"] != json!(["events"]))
    {
        assert!(
            items(&rule["verbs"]).iter().all(|verb| ["get", "list", "watch"].contains(&text(verb))),
            "{rule}"
        );
    }
}

#[test]
fn values_stay_text_and_urls_stay_in_the_secret() {
    let info = "zone: \"東京\" # 1\n{{ not a template }}";
    let env = json!({
        "open": {"ALERT_WEBHOOK_URL": "http://alerts.test:8065/hunter2", "BIG": 10_000_000, "OFF": false},
        "secret": {"ALERT_ON_RELOAD": true, "ALERT_ADDITIONAL_INFO": info},
    });
    let rendered = render(
        &json!({"fullnameOverride": "1e3", "loopLimit": 0, "reloader": {
            "webhookUrl": "https://hook.test/hunter2",
            "namespaceSelector": "stage in (a,b),!legacy",
            "netpol": {"enabled": true},
            "deployment": {"env": env, "labels": {"cost-center": 1_234_567}},
        }})
        .to_string(),
    );
    assert_eq!(rendered.one("Deployment")["metadata"]["name"], "1e3");
    assert_eq!(rendered.pod()["metadata"]["labels"]["cost-center"], "1234567");
    for arg in ["--loop-limit=0", "--namespace-selector=stage in (a,b),!legacy"] {
        assert!(rendered.args().contains(&arg), "{:?}", rendered.args());
    }
    for (name, value) in [("BIG", "10000000"), ("OFF", "false")] {
        assert!(items(&rendered.container()["env"]).contains(&json!({"name": name, "value": value})));
    }

    assert!(!format!("{rendered:?}").contains("hunter2"));
    let secret = data(SECRET, rendered.one("Secret"));
    assert_eq!(secret["ALERT_ADDITIONAL_INFO"], info);
    assert_eq!(secret["ALERT_ON_RELOAD"], "true");
    assert_eq!(secret["ALERT_WEBHOOK_URL"], "http://alerts.test:8065/hunter2");
    assert_eq!(secret["LULL_WEBHOOK_URL"], "https://hook.test/hunter2");
    let egress = items(&rendered.one("NetworkPolicy")["spec"]["egress"]);
    assert_eq!(egress.last().unwrap()["ports"], json!([{"port": 8065}, {"port": 443}]));
}

#[test]
fn the_optional_objects_find_this_installation() {
    let rendered = render(EVERYTHING);
    let selector = &rendered.one("Deployment")["spec"]["selector"]["matchLabels"];
    assert_eq!(*selector, json!({"app": "prod-lull", "release": "prod", "tier": "1"}));
    for kind in ["PodMonitor", "ServiceMonitor", "PodDisruptionBudget"] {
        assert_eq!(rendered.one(kind)["spec"]["selector"]["matchLabels"], *selector, "{kind}");
    }
    assert_eq!(rendered.one("Service")["metadata"]["labels"]["release"], "prod");
    assert_eq!(rendered.one("PodMonitor")["metadata"]["labels"]["release"], "prometheus");
    assert_eq!(rendered.one("VerticalPodAutoscaler")["spec"]["updatePolicy"]["updateMode"], "Off");
    assert_eq!(rendered.container()["readinessProbe"]["httpGet"]["path"], "/readyz");
    assert!(rendered.args().contains(&"--enable-ha=true"), "two replicas need an election");

    let rules = fs::read_to_string(path("deploy/chart/files/alerts.yaml")).unwrap();
    let narrowed = parse_yaml(&rules.replace(r#"job=~".+""#, r#"job="ops/prod-lull""#)).remove(0);
    assert_eq!(rendered.one("PrometheusRule")["spec"], narrowed);
}
