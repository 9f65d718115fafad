//! Installs the chart as far as a cluster without containers allows: all but the Deployment, which is run by hand.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    Api, CONFIG_MAP, CONFIG_STATUS, CRD, Kind, Object, SECRET, api::Verb, eventually, items, kubelet::data,
    text,
};

const APPLIED: [&str; 10] = [
    CRD.name,
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "Secret",
    "ConfigMap",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

/// One release of the chart.
pub struct Install {
    /// All that the chart rendered.
    pub objects: Vec<Value>,
    /// The chart's fullname, which also names the state objects.
    pub name: String,
    /// The ServiceAccount's name in the audit log.
    pub user: String,
    account: String,
    container: Value,
    api: Api,
}

impl Install {
    /// Applies the account, its rights and its config in `api`'s namespace, and waits until the rights are in force.
    pub(super) fn apply(api: Api, objects: Vec<Value>) -> Self {
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").expect("a Deployment");
        let pod = &deployment["spec"]["template"]["spec"];
        let account = text(&pod["serviceAccountName"]).to_owned();
        let install = Self {
            name: text(&deployment["metadata"]["name"]).to_owned(),
            user: format!("system:serviceaccount:{}:{account}", api.namespace),
            container: pod["containers"][0].clone(),
            account,
            objects,
            api,
        };
        let applied = install.objects.iter().filter(|object| APPLIED.contains(&text(&object["kind"])));
        let applied: Vec<_> = applied.map(|object| (install.api.apply(object.clone()), object)).collect();
        for (binding, manifest) in applied.iter().filter(|(object, _)| object.kind.name.ends_with("Binding"))
        {
            let is_bound = |role: &Object| {
                manifest["roleRef"]["name"] == role.name
                    && manifest["roleRef"]["kind"] == role.kind.name
                    && (role.namespace.is_empty() || role.namespace == binding.namespace)
            };
            let is_ours =
                items(&manifest["subjects"]).iter().any(|subject| subject["name"] == install.account);
            if let Some((_, role)) = applied.iter().find(|(role, _)| is_ours && is_bound(role)) {
                install.wait_for_right(&binding.namespace, &role["rules"][0]);
            }
        }
        if applied.iter().any(|(object, _)| object.kind == CRD) {
            let discovery = format!("/apis/{}", CONFIG_STATUS.api_version);
            eventually("the cluster has ConfigStatus", || {
                install.api.try_request(Verb::Get, &discovery, &Value::Null)
            });
        }
        install
    }

    /// The authorizer works from a cache, and a 403 while that catches up would fail the test.
    fn wait_for_right(&self, namespace: &str, rule: &Value) {
        let review = json!({"spec": {"user": self.user, "resourceAttributes": {
            "namespace": namespace,
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "name": rule["resourceNames"][0],
            "verb": rule["verbs"][0],
        }}});
        let path = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview").path("");
        eventually("the chart's rights are in force", || {
            self.api.request(Verb::Post, &path, &review)["status"]["allowed"] == true
        });
    }

    /// A new token of the ServiceAccount.
    pub fn token(&self) -> String {
        let account = self.api.object(Kind::new("v1", "ServiceAccount"), &self.account);
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        text(&self.api.request(Verb::Post, &format!("{}/token", account.path()), &request)["status"]["token"])
            .to_owned()
    }

    /// The container's variables, as a kubelet would set them for a pod of this name.
    pub(super) fn env(&self, pod_name: &str) -> BTreeMap<String, String> {
        let source = |kind, reference: &Value| {
            let found =
                reference["name"].as_str().and_then(|name| self.api.find(&self.api.object(kind, name)));
            data(kind, &found.unwrap_or_default())
        };
        let mut env = BTreeMap::new();
        for all in items(&self.container["envFrom"]) {
            env.extend(source(SECRET, &all["secretRef"]));
            env.extend(source(CONFIG_MAP, &all["configMapRef"]));
        }
        for variable in items(&self.container["env"]) {
            let from = &variable["valueFrom"];
            let key = |kind, field: &str| source(kind, &from[field]).remove(text(&from[field]["key"]));
            let value = match text(&from["fieldRef"]["fieldPath"]) {
                "metadata.name" => Some(pod_name.to_owned()),
                "metadata.namespace" => Some(self.api.namespace.clone()),
                _ if from.is_null() => Some(text(&variable["value"]).to_owned()),
                _ => key(SECRET, "secretKeyRef").or_else(|| key(CONFIG_MAP, "configMapKeyRef")),
            };
            env.extend(value.map(|value| (text(&variable["name"]).to_owned(), value)));
        }
        env
    }

    /// The container's arguments, with each `$(VARIABLE)` filled in.
    pub(super) fn args(&self, env: &BTreeMap<String, String>) -> Vec<String> {
        let fill = |arg: &Value| {
            env.iter()
                .fold(text(arg).to_owned(), |arg, (name, value)| arg.replace(&format!("$({name})"), value))
        };
        items(&self.container["args"]).iter().map(fill).collect()
    }
}
