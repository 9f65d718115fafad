//! The rules that the notes ask for when the user makes the roles, judged by the API server's authorizer.

use std::collections::BTreeSet;

use lull_e2e::{api::Verb, *};

use super::render::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// What Reloader's chart grants where it watches: first always, then by each value that adds to it.
const RELOADER: [(&str, &str, &str, &str); 10] = [
    ("", "", "configmaps", "get list watch"),
    ("", "", "events", "create patch"),
    ("", "apps", "deployments daemonsets statefulsets", "get list update patch"),
    ("", "batch", "cronjobs", "get list"),
    ("secrets", "", "secrets", "get list watch"),
    ("jobs", "batch", "jobs", "get list create delete"),
    ("ha", "coordination.k8s.io", "leases", "get create update"),
    ("selector", "", "namespaces", "get list watch"),
    ("rollouts", "argoproj.io", "rollouts", "get list update patch"),
    (
        "csi",
        "secrets-store.csi.x-k8s.io",
        "secretproviderclasses secretproviderclasspodstatuses",
        "get list watch",
    ),
];

/// One verb on one resource. An empty namespace means all of them, and an empty name means any.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    namespace: String,
    group: String,
    resource: String,
    name: String,
    verb: String,
}

fn rule(group: &str, resources: &str, verbs: &str) -> Value {
    let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
    json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})
}

fn rights(namespace: &str, rule: &Value) -> Vec<Right> {
    let names = rule.get("resourceNames").cloned().unwrap_or(json!([""]));
    let mut rights = Vec::new();
    for resource in items(&rule["resources"]) {
        for verb in items(&rule["verbs"]) {
            // A Role that names another Namespace object grants nothing on it.
            let is_in_reach = |name: &&Value| resource != "namespaces" || text(name) == namespace;
            rights.extend(items(&names).iter().filter(is_in_reach).map(|name| Right {
                namespace: namespace.into(),
                group: text(&rule["apiGroups"][0]).into(),
                resource: text(resource).into(),
                name: text(name).into(),
                verb: text(verb).into(),
            }));
        }
    }
    rights
}

/// Each rule in the notes, with its namespace.
fn noted_rules(notes: &str) -> Vec<(&str, Value)> {
    let mut rules = Vec::new();
    for section in notes.split("\nIn a ").skip(1) {
        let (heading, list) = section.split_once(":\n").unwrap();
        let namespaces = heading.trim_start_matches("ClusterRole").trim_start_matches("Role in ");
        let list = parse_yaml(&format!("rules:\n{list}")).remove(0);
        for namespace in namespaces.split(", in ") {
            rules.extend(items(&list["rules"]).iter().map(|rule| (namespace, rule.clone())));
        }
    }
    rules
}

/// Grants the rules to a user of this name, and returns once they are in force.
fn grant(t: &Scenario, user: &str, namespace: &str, rules: Vec<Value>) {
    let kinds =
        if namespace.is_empty() { ["ClusterRole", "ClusterRoleBinding"] } else { ["Role", "RoleBinding"] };
    let (api, last) = (t.in_namespace(namespace), rights(namespace, rules.last().unwrap()).remove(0));
    api.create(manifest(Kind::new(RBAC, kinds[0]), user).merge(json!({"rules": rules})));
    api.create(manifest(Kind::new(RBAC, kinds[1]), user).merge(json!({
        "roleRef": {"kind": kinds[0], "name": user},
        "subjects": [{"kind": "User", "name": user}],
    })));
    eventually("the rules are in force", || is_allowed(t, user, &last));
}

fn is_allowed(t: &Scenario, user: &str, right: &Right) -> bool {
    let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
    let review = json!({"spec": {"user": user, "resourceAttributes": {
        "namespace": right.namespace,
        "group": right.group,
        "resource": resource,
        "subresource": subresource,
        "name": right.name,
        "verb": right.verb,
    }}});
    let path = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview").path("");
    t.request(Verb::Post, &path, &review)["status"]["allowed"] == true
}

#[test]
fn the_notes_list_exactly_the_rights_that_reloaders_roles_lack() {
    let t = Scenario::named(Cluster::shared(), "rights");
    let [shop, argocd] = ["shop", "argocd"].map(|suffix| t.add_namespace(suffix).namespace);
    let scoped =
        json!({"watchGlobally": false, "namespaces": [shop], "ignoreJobs": true, "ignoreSecrets": true});
    let wide = json!({
        "enableHA": true,
        "namespaceSelector": "reload",
        "isArgoRollouts": true,
        "enableCSIIntegration": true,
    });
    for (user, values, watched, granted) in [
        ("default", json!({}), vec![""], "secrets jobs"),
        ("no-jobs", json!({"ignoreJobs": true}), vec![""], "secrets"),
        ("wide", wide, vec![""], "secrets jobs ha selector rollouts csi"),
        ("scoped", scoped, vec![shop.as_str(), "rights"], "jobs"),
    ] {
        let user = format!("reloader-{user}");
        let theirs = RELOADER.iter().filter(|(needs, ..)| granted.contains(needs));
        let theirs: Vec<_> =
            theirs.map(|(_, group, resources, verbs)| rule(group, resources, verbs)).collect();
        let mut own = if watched.contains(&"rights") { theirs.clone() } else { Vec::new() };
        own.push(rule("", "configmaps", "create update get list watch"));
        grant(&t, &user, "rights", own);
        for namespace in watched.iter().filter(|namespace| **namespace != "rights") {
            grant(&t, &user, namespace, theirs.clone());
        }

        let mut values =
            json!({"namespace": "rights", "ownerNamespaces": [argocd, shop], "reloader": values});
        let mut lacking = BTreeSet::new();
        // The other two roles are for tenants.
        let is_lulls = |role: &Value| {
            !["-view", "-heartbeat"].iter().any(|end| text(&role["metadata"]["name"]).ends_with(end))
        };
        for role in render(&values.to_string()).0.into_iter().filter(is_lulls) {
            let namespace = text(&role["metadata"]["namespace"]);
            lacking.extend(items(&role["rules"]).iter().flat_map(|rule| rights(namespace, rule)));
        }
        lacking.retain(|right| !is_allowed(&t, &user, right));

        values["reloader"]["rbac"]["enabled"] = false.into();
        let notes = notes(&values.to_string());
        let noted = noted_rules(&notes).into_iter().flat_map(|(namespace, rule)| rights(namespace, &rule));
        assert_eq!(noted.collect::<BTreeSet<_>>(), lacking, "{user}: {notes}");
        assert!(!lacking.is_empty() && notes.contains("ServiceAccount rights/prod-lull"), "{notes}");
    }
    assert_eq!(noted_rules(&notes("")), []);
}
