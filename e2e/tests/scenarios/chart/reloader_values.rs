//! Values that Reloader's chart installs, which this one must install too.

use lull_e2e::{api::Verb, *};

use super::render::*;

/// The values that Reloader's chart takes as "not set" when they are empty, in any of the forms in [`EMPTY`].
const OPTIONAL: [(&str, &str); 12] = [
    ("", "nameOverride fullnameOverride namespace"),
    ("global", "imageRegistry imagePullSecrets"),
    ("image", "name digest"),
    (
        "reloader",
        "namespaces ignoreNamespaces namespaceSelector resourceLabelSelector ignoreSecrets ignoreConfigMaps \
         ignoreJobs ignoreCronJobs isOpenshift enableCSIIntegration enableHA enableMetricsByNamespace \
         logFormat logLevel matchLabels webhookUrl service",
    ),
    ("reloader.custom_annotations", "auto configmap secret search match ignore pausePeriod"),
    (
        "reloader.deployment",
        "affinity annotations dnsConfig labels nodeSelector priorityClassName runtimeClassName schedulerName \
         tolerations topologySpreadConstraints volumeMounts volumes",
    ),
    ("reloader.deployment.env", "open secret field existing"),
    ("reloader.deployment.livenessProbe", "timeoutSeconds failureThreshold periodSeconds"),
    ("reloader.serviceAccount", "name labels annotations"),
    (
        "reloader.podMonitor",
        "namespace labels annotations interval timeout scheme tlsConfig bearerTokenSecret relabelings \
         metricRelabelings podTargetLabels",
    ),
    ("reloader.podDisruptionBudget", "minAvailable maxUnavailable"),
    ("reloader.netpol", "from to"),
];

const EMPTY: [&str; 6] = ["null", "false", "0", "''", "[]", "{}"];

/// What the API server says to each object, without storing it. It lacks the kinds of other operators.
fn refusals(t: &Scenario, objects: &[Value]) -> Vec<String> {
    let is_served = |object: &&Value| {
        !["monitoring.coreos.com/v1", "autoscaling.k8s.io/v1"].contains(&text(&object["apiVersion"]))
    };
    let refusal = |object: &Value| {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", Object::of(object).path());
        t.try_request(Verb::Apply, &path, object).err().map(|error| error.message)
    };
    objects.iter().filter(is_served).filter_map(refusal).collect()
}

/// The value at a key of a case's `expect`.
fn find<'a>(rendered: &'a Rendered, key: &str) -> &'a Value {
    let (root, path) = key.split_at(key.find('/').unwrap_or(key.len()));
    let root = match root {
        "pod" => Some(&rendered.pod()["spec"]),
        "container" => Some(rendered.container()),
        kind if path.is_empty() => rendered.all(kind).first().copied(),
        kind => Some(rendered.one(kind)),
    };
    root.and_then(|root| root.pointer(path)).unwrap_or(&Value::Null)
}

#[test]
fn each_file_gives_the_objects_that_it_asks_for_and_the_api_server_accepts_them() {
    // Only with this flag does the API server get as far as comparing `privileged` with other fields.
    let options =
        ClusterOptions { api_server_flags: vec!["--allow-privileged".into()], ..Default::default() };
    let t = Scenario::named(Cluster::private(options), "switch");
    let (mut faults, mut asked) = (Vec::new(), Vec::new());
    for case in parse_yaml(include_str!("reloader_values.yaml")) {
        for version in HELMS {
            let mut fault = |what: String| faults.push(format!("{} ({version:?}): {what}", case["case"]));
            let rendered =
                match Rendered::with(&t.helm(version), &path("deploy/chart"), text(&case["values"])) {
                    Ok(rendered) => rendered,
                    Err(error) => {
                        fault(error.to_string());
                        continue;
                    }
                };
            // Most objects are the same in every case.
            let new: Vec<_> = rendered.0.iter().filter(|object| !asked.contains(*object)).cloned().collect();
            refusals(&t, &new).into_iter().for_each(&mut fault);
            asked.extend(new);
            for (key, expected) in case["expect"].as_object().into_iter().flatten() {
                if find(&rendered, key) != expected {
                    fault(format!("{key} is {}, not {expected}", find(&rendered, key)));
                }
            }
            if !json!(rendered.0).to_string().contains(text(&case["mentions"])) {
                fault(format!("no object mentions {}", case["mentions"]));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn an_empty_value_in_any_form_is_one_that_was_left_out() {
    let t = Scenario::new();
    let on = json!({"enabled": true});
    let base = json!({"reloader": {"podMonitor": on, "podDisruptionBudget": on, "netpol": on}});
    for version in HELMS {
        let render = |values: &Value| {
            Rendered::with(&t.helm(version), &path("deploy/chart"), &values.to_string()).unwrap()
        };
        let left_out = render(&base);
        assert_eq!(refusals(&t, &left_out.0), [""; 0]);
        for form in EMPTY {
            let empty = parse_yaml(&format!("value: {form}"))[0]["value"].take();
            let mut values = base.clone();
            for (section, keys) in OPTIONAL {
                let section = section.split_terminator('.').fold(&mut values, |map, key| &mut map[key]);
                keys.split(' ').for_each(|key| section[key] = empty.clone());
            }
            assert_eq!(render(&values), left_out, "{form}, {version:?}");
        }
    }
}

#[test]
fn the_notes_name_each_value_that_may_not_do_what_it_seems_to() {
    let notes = notes(
        "reloader: {enableHA: maybe, ignoreJobs: 'yes', ignoreNamespaces: {shop: true}, \
         deployment: {hostUsers: 'false', env: {open: [TZ], existing: {alerts: [ALERT_SINK]}}}}",
    );
    for expected in [
        r#"Taken as true, as Reloader's chart takes it: enableHA: "maybe"."#,
        "Ignored: reloader.deployment.env.open, which must be a map",
        "Ignored: reloader.deployment.env.existing.alerts, which must be a map",
        "Ignored: reloader.ignoreNamespaces, which must be names",
        "Ignored: reloader.deployment.hostUsers, which must be true or false",
    ] {
        assert!(notes.contains(expected), "{notes}");
    }
    assert!(!notes.contains("ignoreJobs") && !notes.contains("Unknown"), "{notes}");
}
