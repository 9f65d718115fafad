//! Where lull's marker would last, as told by a workload's annotations and field managers.
#![cfg(test)]

use std::sync::Arc;

use lull::cluster::decode::Decoder;
use lull::model::{Fragility, Key, Time, Workload, WorkloadKind};
use serde_json::{Value, json};

const MARKER: &str = "lull.dev/config-hash";

fn decode(kind: WorkloadKind, annotations: &Value, managers: &[Value], spec: &Value) -> Workload {
    let object = json!({"metadata": {"annotations": annotations, "managedFields": managers}, "spec": spec});
    let decoder = Decoder { key: Key::new(&[1; 32]), settings: Arc::default() };
    decoder.workload(kind, &object.to_string(), Time::default()).unwrap()
}

/// `label`, `annotation` or `evict`.
fn choice(annotations: &Value, managers: &[Value], selector: &Value) -> &'static str {
    let workload = decode(WorkloadKind::DEPLOYMENT, annotations, managers, &json!({"selector": selector}));
    match (workload.fragility, workload.template.needs_label) {
        (None, true) => "label",
        (None, false) => "annotation",
        (Some(_), needs_label) => {
            assert!(!needs_label, "a template strategy that is asked for by name keeps its annotation");
            "evict"
        }
    }
}

fn manager(name: &str, operation: &str, template: Value) -> Value {
    json!({"manager": name, "operation": operation, "fieldsV1": {"f:spec": {"f:template": template}}})
}

fn annotating(name: &str, operation: &str, annotations: Value) -> Value {
    manager(name, operation, json!({"f:metadata": {"f:annotations": annotations}}))
}

fn helm(name: &str, operation: &str, annotations: Value) -> Value {
    let mut helm = annotating(name, operation, annotations);
    helm["fieldsV1"]["f:metadata"] = json!({"f:annotations": {"f:meta.helm.sh/release-name": {}}});
    helm
}

fn released() -> Value {
    json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"})
}

fn applied(metadata: Value) -> Value {
    let manifest = json!({"spec": {"template": {"metadata": metadata}}});
    json!({"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()})
}

#[test]
fn a_client_side_release_gets_a_label_unless_its_chart_annotates_the_template() {
    let own = || json!({".": {}, "f:team": {}});
    let bare = || helm("helm", "Update", Value::Null);
    for (managers, expected) in [
        (vec![bare()], "label"),
        (vec![helm("helm-controller", "Update", Value::Null)], "label"),
        (vec![helm("terraform-provider-helm_v3.1.2_x5", "Update", Value::Null)], "label"),
        (vec![helm("some-installer", "Update", Value::Null)], "label"),
        // The chart's last annotation has gone, and Helm still owns the map.
        (vec![helm("helm", "Update", json!({}))], "label"),
        (vec![bare(), annotating("kubectl-rollout", "Update", own())], "label"),
        (vec![bare(), annotating("lull", "Apply", json!({"f:lull.dev/config-hash": {}}))], "label"),
        (vec![], "label"),
        (vec![helm("helm", "Update", own())], "annotation"),
        (vec![helm("helm", "Apply", Value::Null)], "annotation"),
        (vec![bare(), manager("HashiCorp", "Update", json!({}))], "evict"),
    ] {
        assert_eq!(choice(&released(), &managers, &Value::Null), expected, "{managers:?}");
    }
}

#[test]
fn a_client_side_apply_gets_a_label_if_its_manifest_s_annotations_are_null_or_empty() {
    let by = |name, operation| [manager(name, operation, json!({}))];
    for (metadata, client_side) in [
        (json!({"annotations": null}), "label"),
        (json!({"annotations": {}}), "label"),
        (json!({"annotations": {"team": "shop"}}), "annotation"),
        (json!({}), "annotation"),
    ] {
        let choice = |managers: [Value; 1]| choice(&applied(metadata.clone()), &managers, &Value::Null);
        assert_eq!(choice(by("kubectl-client-side-apply", "Update")), client_side, "{metadata}");
        assert_eq!(choice(by("argocd-controller", "Update")), client_side, "{metadata}");
        assert_eq!(choice(by("argocd-controller", "Apply")), "annotation", "{metadata}");
        assert_eq!(choice(by("Terraform", "Apply")), "evict", "{metadata}");
    }
}

#[test]
fn a_selector_that_names_the_marker_leaves_only_evictions() {
    for selector in [
        json!({"matchLabels": {MARKER: "copied"}}),
        json!({"matchExpressions": [{"key": MARKER, "operator": "DoesNotExist"}]}),
        json!({MARKER: "copied"}),
    ] {
        let workload = decode(WorkloadKind::DEPLOYMENT, &released(), &[], &json!({"selector": selector}));
        assert_eq!(workload.fragility, Some(Fragility::EmptyAnnotations), "{selector}");
    }
    assert_eq!(choice(&released(), &[], &json!({"matchLabels": {"app": "web"}})), "label");
}

#[test]
fn a_job_s_immutable_template_gets_no_label() {
    assert!(!decode(WorkloadKind::JOB, &released(), &[], &json!({})).template.needs_label);
}

#[test]
fn the_label_is_a_marker_and_no_misplaced_annotation() {
    let template = |labels| {
        let spec = json!({"template": {"metadata": {"labels": labels}}});
        decode(WorkloadKind::DEPLOYMENT, &Value::Null, &[], &spec).template
    };
    let (plain, marked) = (template(json!({"app": "web"})), template(json!({"app": "web", MARKER: "h"})));
    assert_eq!((marked.base, marked.markers), (plain.base, vec!["h".into()]));
    assert!(marked.digest != plain.digest && marked.annotations.is_empty());
}

#[test]
fn only_a_claim_that_can_fail_a_deploy_is_to_be_given_up() {
    let owning = |name, operation, containers| {
        manager(name, operation, json!({"f:spec": {"f:containers": containers}}))
    };
    let container = || json!({r#"k:{"name":"app"}"#: {".": {}, "f:name": {}, "f:env": {}}});
    let variable = || json!({r#"k:{"name":"app"}"#: {"f:env": {".": {}}}});
    let deployer = |operation| manager("helm", operation, json!({}));
    for (managers, expected) in [
        (vec![owning("lull", "Apply", container())], true),
        (vec![owning("helm", "Apply", container()), owning("lull", "Apply", variable())], false),
        (vec![deployer("Apply"), owning("lull", "Update", variable())], false),
        (vec![deployer("Apply"), owning("lull", "Update", json!({}))], true),
        (vec![deployer("Update"), owning("lull", "Update", json!({}))], false),
        // A Job that lull has created.
        (vec![owning("lull", "Update", container())], false),
    ] {
        let template = decode(WorkloadKind::DEPLOYMENT, &Value::Null, &managers, &json!({})).template;
        assert_eq!(template.claimed, expected, "{managers:?}");
    }
}
