//! The chart in Reloader's place among a parent chart's dependencies.

use std::{fs, path::Path};

use lull_e2e::{process::scratch_dir, *};

use super::render::*;

/// Writes a chart with one template, and fetches its dependencies.
fn chart(name: &str, dependencies: Value, template: &str) -> String {
    let dir = scratch_dir(name);
    let chart = json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies});
    fs::write(dir.join("Chart.yaml"), chart.to_string()).unwrap();
    fs::create_dir(dir.join("templates")).unwrap();
    fs::write(dir.join("templates/all.yaml"), template).unwrap();
    let dir = dir.display().to_string();
    helm(HelmVersion::V4).run(&["dependency", "update", "--skip-refresh", &dir]);
    dir
}

/// The entry that the manual gives, pointed at this repository's chart.
fn lull_dependency() -> Value {
    let manual = fs::read_to_string(path("docs/migrating-from-reloader.md")).unwrap();
    let block = manual.split("```").find(|block| block.contains("alias: reloader\n")).expect("the example");
    let mut dependency = parse_yaml(block.trim_start_matches("yaml"))[0]["dependencies"][0].take();
    dependency["repository"] = format!("file://{}", path("deploy/chart")).into();
    dependency
}

/// A subchart with the names and the selector that Reloader's chart gives its Deployment and ServiceAccount.
fn reloader_dependency() -> Value {
    let name = "{{ .Release.Name }}-{{ .Chart.Name }}";
    let labels = json!({"app": name, "release": "{{ .Release.Name }}"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let account = manifest(Kind::new("v1", "ServiceAccount"), name);
    let objects = format!("{}\n---\n{}", deployment(name).merge(json!({"spec": spec})).0, account.0);
    let repository = format!("file://{}", chart("reloader", json!([]), &objects));
    json!({"name": "reloader", "version": "1.0.0", "repository": repository})
}

#[test]
fn a_parents_release_goes_from_reloader_to_lull_and_back_under_the_same_names() {
    let [before, after] = [reloader_dependency(), lull_dependency()].map(|it| chart("shop", json!([it]), ""));
    let parents_values = "
        global: {team: checkout}
        reloader:
          enabled: true
          image: {repository: ghcr.io/stakater/reloader, tag: v1.4.21}
          reloader:
            watchGlobally: false
            deployment: {securityContext: false, labels: {team: '{{ .Values.global.team }}'}}";
    for chart in [&before, &after] {
        fs::write(Path::new(chart).join("values.yaml"), parents_values).unwrap();
    }

    for version in HELMS {
        let t = Scenario::new();
        let (helm, deployment) = (t.helm(version), t.object(DEPLOYMENT, "prod-reloader"));
        helm.run(&["install", "prod", &before]);
        let old = t.get(&deployment);

        let image = "--set=reloader.image.repository=own.test/lull:1";
        let notes = helm.run(&["upgrade", "prod", &after, image, "--render-subchart-notes"]);
        assert!(notes.contains("deployment/prod-reloader") && !notes.contains("Unknown"), "{notes}");
        let new = t.get(&deployment);
        assert_eq!(new["metadata"]["uid"], old["metadata"]["uid"]);
        let pod = &new["spec"]["template"];
        for (label, value) in [
            ("app", "prod-reloader"),
            ("release", "prod"),
            ("app.kubernetes.io/name", "reloader"),
            ("app.kubernetes.io/instance", "prod"),
            ("team", "checkout"),
        ] {
            assert_eq!(pod["metadata"]["labels"][label], value, "{label}");
        }
        assert_eq!(pod["spec"]["serviceAccountName"], "prod-reloader");
        let images: Vec<_> = items(&pod["spec"]["containers"]).iter().map(|it| text(&it["image"])).collect();
        assert_eq!(images, ["own.test/lull:1"]);

        helm.run(&["rollback", "prod"]);
        let containers = |object: &Value| object["spec"]["template"]["spec"]["containers"].clone();
        assert_eq!(containers(&t.get(&deployment)), containers(&old));
    }
}

#[test]
fn it_takes_its_parents_globals_nulls_and_condition() {
    let parent = chart("shop", json!([lull_dependency()]), "");
    let yaml = "
        global: {imageRegistry: mirror.test, imagePullSecrets: [plain, {name: object}], domain: example.com}
        reloader:
          enabled: true
          reloader:
            ignoreJobs: true
            rbac: {enabled: null}
            deployment: {securityContext: {runAsUser: null}}";
    for version in HELMS {
        let rendered = Rendered::by(version, &parent, yaml).unwrap();
        assert_eq!(rendered.container()["image"], concat!("mirror.test/lull:", env!("CARGO_PKG_VERSION")));
        let pod = &rendered.pod()["spec"];
        assert_eq!(pod["imagePullSecrets"], json!([{"name": "plain"}, {"name": "object"}]));
        assert_eq!(pod["securityContext"].get("runAsUser"), None);
        assert!(rendered.args().contains(&"--ignored-workload-types=jobs"));
        assert!(rendered.all("ClusterRole").is_empty());

        assert_eq!(Rendered::by(version, &parent, "reloader: {enabled: false}").unwrap(), Rendered(vec![]));
    }
}
