//! The load of the largest cluster. Each app is a Deployment, the two sources that it reads, seven that nothing reads,
//! and a ConfigStatus. All are as `kubectl apply` leaves them.

use std::sync::Arc;

use lull_e2e::synthetic::{APP_MARK, KUBECTL, NAMESPACE_MARK, Synthetic};
use lull_e2e::{api::Verb, *};

use crate::load::{filler, install_config_status, send_all};

pub const APPS_IN_A_NAMESPACE: usize = 10;
pub const SOURCES_OF_AN_APP: usize = 2 + UNREAD.len();
const UNREAD: [(Kind, &str); 7] = [
    (SECRET, "tls"),
    (SECRET, "registry"),
    (SECRET, "backup"),
    (CONFIG_MAP, "dashboards"),
    (CONFIG_MAP, "alerts"),
    (CONFIG_MAP, "scripts"),
    (CONFIG_MAP, "migrations"),
];
/// The key that gets edited.
pub const KEY: &str = "password";
/// Every namespace of the load has this label.
pub const LABEL: &str = "fleet";

/// A namespace and a name.
pub type App = (Arc<str>, Arc<str>);

pub struct Fleet {
    namespaces: Vec<Arc<str>>,
    pub apps: Vec<App>,
    manifests: Vec<Value>,
}

pub fn credentials((namespace, app): &App) -> Object {
    Object::new(SECRET, namespace, &format!("{app}-credentials"))
}

fn applied(manifest: Manifest) -> Manifest {
    let manifest = manifest.in_namespace(NAMESPACE_MARK).label("app.kubernetes.io/name", APP_MARK);
    let copy = format!("{}\n", manifest.0);
    manifest.annotate("kubectl.kubernetes.io/last-applied-configuration", &copy)
}

/// Two of its four keys have a name that no other source's has.
fn source_of_app(kind: Kind, role: &str, bytes: usize) -> Value {
    let (name, value) = (format!("{APP_MARK}-{role}"), filler(bytes / 4));
    let keys = [KEY, "username", &format!("{name}.yaml"), &format!("{name}.pem")];
    let manifest = applied(source(kind, &name, &keys.map(|key| (key, value.as_str()))));
    if kind == SECRET { manifest.merge(json!({"type": "Opaque"})).0 } else { manifest.0 }
}

fn deployment_of_app(pods: u32) -> Value {
    let settings = Object::new(CONFIG_MAP, "", &format!("{APP_MARK}-settings"));
    let credentials = credentials(&("".into(), APP_MARK.into()));
    let mut manifest =
        deployment(APP_MARK).auto().replicas(pods).env_from(&credentials).volume(&settings, &[]);
    let container = |manifest: &mut Manifest, fields: Value| {
        let own = &mut manifest.template()["spec"]["containers"][0];
        *own = Manifest(own.take()).merge(fields).0;
    };
    let variables = ["LOG_LEVEL", "REGION", "HTTP_PORT", "TRACING_ENDPOINT", "FEATURE_FLAGS"];
    container(
        &mut manifest,
        json!({
            "env": variables.map(|name| json!({"name": name, "value": filler(16)})),
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": "http", "scheme": "HTTP"}, "periodSeconds": 10},
        }),
    );
    // The rest is what the API server would fill in.
    let mut manifest = applied(manifest);
    container(
        &mut manifest,
        json!({
            "imagePullPolicy": "IfNotPresent", "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
            "readinessProbe": {"timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3},
        }),
    );
    let defaults = json!({"spec": {
        "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
        "template": {"spec": {
            "restartPolicy": "Always", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
            "securityContext": {}, "schedulerName": "default-scheduler",
        }},
    }});
    manifest.merge(defaults).0
}

/// lull writes 20 new statuses a second, so it would take 40 minutes to have them all in memory. These are there from
/// the start. None is what lull would write, so it also has every one of them on its list of work.
fn status_of_app() -> Value {
    let condition = |name, status| {
        json!({"type": name, "status": status, "reason": "Fresh", "message": "no pod is on old config",
            "lastTransitionTime": "2026-01-01T00:00:00Z"})
    };
    let conditions =
        [condition("Ready", "True"), condition("Reconciling", "False"), condition("Stalled", "False")];
    let spec = json!({"kind": "Deployment", "name": APP_MARK, "uid": "00000000-0000-4000-8000-000000000000"});
    let status = manifest(CONFIG_STATUS, &format!("deployment-{APP_MARK}")).in_namespace(NAMESPACE_MARK);
    let status = status.label("lull.dev/instance", "lull").label("lull.dev/instance-namespace", "lull");
    status.merge(json!({"spec": spec, "status": {"state": "fresh", "conditions": conditions}})).0
}

impl Fleet {
    pub fn new(namespaces: usize, source_bytes: usize, pods: u32) -> Self {
        let namespaces: Vec<Arc<str>> =
            (0..namespaces).map(|number| format!("team-{number:04}").into()).collect();
        let app = |number: usize| {
            (namespaces[number / APPS_IN_A_NAMESPACE].clone(), format!("service-{number:05}").into())
        };
        let apps = (0..namespaces.len() * APPS_IN_A_NAMESPACE).map(app).collect();
        let sources = [(SECRET, "credentials"), (CONFIG_MAP, "settings")].into_iter().chain(UNREAD);
        let sources = sources.map(|(kind, role)| source_of_app(kind, role, source_bytes));
        Self {
            namespaces,
            apps,
            manifests: sources.chain([deployment_of_app(pods), status_of_app()]).collect(),
        }
    }

    fn namespace() -> Value {
        manifest(NAMESPACE, APP_MARK).label(LABEL, "true").0
    }

    pub fn seed(&self, server: &Synthetic) {
        server.seed(
            &Self::namespace(),
            &Vec::from_iter(self.namespaces.iter().map(|name| ("".into(), name.clone()))),
        );
        self.manifests.iter().for_each(|manifest| server.seed(manifest, &self.apps));
    }

    pub fn create(&self, api: &Api) {
        install_config_status(api);
        let (api, request) = (api.as_manager(KUBECTL), |json: &str, namespace: &str, app: &str| {
            let body = serde_json::from_str(&json.replace(NAMESPACE_MARK, namespace).replace(APP_MARK, app))
                .expect("JSON");
            (Verb::Post, Kind::of(&body).path(namespace), body)
        });
        let namespace = Self::namespace().to_string();
        send_all(&api, self.namespaces.iter().map(|name| request(&namespace, "", name)));
        for json in self.manifests.iter().map(Value::to_string) {
            send_all(&api, self.apps.iter().map(|(namespace, app)| request(&json, namespace, app)));
        }
    }
}
