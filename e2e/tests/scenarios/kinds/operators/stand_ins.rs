//! What each operator does about its pods, and about a request for a restart. None runs a database or knows its health.

use super::*;

pub const OWNER_KEY: &str = "example.com/restarted-at";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const TRIGGER: &str = "eck.k8s.elastic.co/restart-trigger";

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn note<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

fn delete(api: &Api, pod: &Value) -> Result<(), ApiError> {
    let options = json!({"preconditions": {"uid": pod["metadata"]["uid"]}});
    api.try_request(Verb::Delete, &Object::of(pod).path(), &options).map(drop)
}

/// Creates those of `count` numbered pods that are missing. Returns the ones that were there, by name.
fn keep(api: &Api, owner: &Value, count: u64, template: &Value) -> Result<Vec<Value>, ApiError> {
    let mut pods = owned(api, POD, owner);
    pods.sort_by_key(|pod| name(pod).to_owned());
    for wanted in (0..count).map(|index| format!("{}-{index}", name(owner))) {
        if pods.iter().all(|pod| name(pod) != wanted) {
            create_owned(api, owner, manifest(POD, &wanted).merge(template.clone()))?;
        }
    }
    Ok(pods)
}

/// Removes the last pod that is `due`, if all the others are there and ready. Says whether any is due.
fn roll(api: &Api, pods: &[Value], count: u64, due: impl Fn(&Value) -> bool) -> Result<bool, ApiError> {
    let others_are_up =
        |own: &Value| pods.iter().filter(|it| *it != own && is_ready(it)).count() as u64 + 1 >= count;
    pods.iter().rfind(|pod| due(pod) && others_are_up(pod)).map_or(Ok(()), |pod| delete(api, pod))?;
    Ok(pods.iter().any(due))
}

fn with_note(template: &Value, key: &str, value: &Value) -> Value {
    let mut template = template.clone();
    if !value.is_null() {
        template["metadata"]["annotations"][key] = value.clone();
    }
    template
}

/// A made-up operator. Its objects have no `replicas` and no status, and it removes a marked pod with no thought for
/// the others.
pub fn made_up(api: &Api, owner: &Value) -> Result<(), ApiError> {
    let (size, asked) = (number(&owner["spec"]["size"]), note(owner, OWNER_KEY));
    let pods = keep(api, owner, size, &with_note(&owner["spec"]["pod"], OWNER_KEY, asked))?;
    let is_marked = |pod: &&Value| {
        note(pod, "example.com/replace") == "now" || pod["metadata"]["labels"]["example.com/replace"] == "yes"
    };
    pods.iter().filter(is_marked).try_for_each(|pod| delete(api, pod))?;
    roll(api, &pods, size, |pod| note(pod, OWNER_KEY) != asked).map(drop)
}

/// CloudNativePG 1.30, `rolloutRequiredInstances`: a ready instance whose annotation differs from the Cluster's is
/// replaced, the primary last.
pub fn cloudnative_pg(api: &Api, cluster: &Value) -> Result<(), ApiError> {
    let (count, asked) = (number(&cluster["spec"]["instances"]), note(cluster, RESTARTED_AT));
    let container =
        json!({"name": "postgres", "image": "postgres:18", "envFrom": cluster["spec"]["envFrom"]});
    let labels = json!({"cnpg.io/cluster": name(cluster), "cnpg.io/podRole": "instance"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let pods = keep(api, cluster, count, &with_note(&template, RESTARTED_AT, asked))?;
    let is_due = |pod: &Value| !asked.is_null() && note(pod, RESTARTED_AT) != asked && is_ready(pod);
    let phase =
        if roll(api, &pods, count, is_due)? { "Upgrading cluster" } else { "Cluster in healthy state" };
    let ready = pods.iter().filter(|pod| is_ready(pod)).count();
    write_status(api, cluster, json!({"instances": pods.len(), "readyInstances": ready, "phase": phase}))
}

/// Strimzi 1.2: `StrimziPodSetController` makes the pods of the spec, and `KafkaRoller` replaces annotated ones in turn.
pub fn strimzi(api: &Api, set: &Value) -> Result<(), ApiError> {
    let (wanted, pods) = (items(&set["spec"]["pods"]), owned(api, POD, set));
    for pod in wanted.iter().filter(|pod| pods.iter().all(|it| name(it) != name(pod))) {
        create_owned(api, set, Manifest(pod.clone()))?;
    }
    roll(api, &pods, wanted.len() as u64, |pod| note(pod, "strimzi.io/manual-rolling-update") == "true")?;
    let (generation, ready) =
        (&set["metadata"]["generation"], pods.iter().filter(|pod| is_ready(pod)).count());
    let status = json!({"observedGeneration": generation, "pods": wanted.len(), "readyPods": ready, "currentPods": pods.len()});
    write_status(api, set, status)
}

/// ECK 3.5: a StatefulSet under `OnDelete` for each node set, with the trigger in its template. It deletes outdated pods
/// in turn, and keeps a ConfigMap of the nodes' addresses, which every pod mounts.
pub fn eck(api: &Api, cluster: &Value) -> Result<(), ApiError> {
    const CLUSTER: &str = "elasticsearch.k8s.elastic.co/cluster-name";
    let pods = api.list(POD, &format!("{CLUSTER}={}", name(cluster)));
    let addresses = Vec::from_iter(pods.iter().map(|pod| text(&pod["metadata"]["uid"]))).join("\n");
    let hosts = format!("{}-es-unicast-hosts", name(cluster));
    api.apply(config_map(&hosts, &[("unicast_hosts.txt", &addresses)]));

    let (sets, asked, mut count) = (owned(api, STATEFUL_SET, cluster), note(cluster, TRIGGER), 0);
    for nodes in items(&cluster["spec"]["nodeSets"]) {
        count += number(&nodes["count"]);
        let own = format!("{}-es-{}", name(cluster), text(&nodes["name"]));
        let mut template = with_note(&nodes["podTemplate"], TRIGGER, asked);
        let volume = "elastic-internal-unicast-hosts";
        template["metadata"]["labels"] = json!({"app": own, CLUSTER: name(cluster)});
        template["spec"]["volumes"] = json!([{"name": volume, "configMap": {"name": hosts}}]);
        template["spec"]["containers"][0]["volumeMounts"] =
            json!([{"name": volume, "mountPath": "/mnt/elastic-internal/unicast-hosts"}]);
        let spec = json!({"spec": {
            "replicas": nodes["count"],
            "template": template,
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
        }});
        match sets.iter().find(|set| name(set) == own) {
            None => drop(create_owned(api, cluster, stateful_set(&own).merge(spec))?),
            Some(set) if note(&set["spec"]["template"], TRIGGER) != asked => {
                return api.try_request(Verb::MergePatch, &Object::of(set).path(), &spec).map(drop);
            }
            Some(set) if set["status"]["observedGeneration"] != set["metadata"]["generation"] => {
                return Ok(());
            }
            Some(_) => {}
        }
    }
    let is_changing = roll(api, &pods, count, |pod| note(pod, TRIGGER) != asked)?;
    let status = json!({
        "observedGeneration": cluster["metadata"]["generation"],
        "availableNodes": pods.iter().filter(|pod| is_ready(pod)).count(),
        "phase": if is_changing { "ApplyingChanges" } else { "Ready" },
    });
    write_status(api, cluster, status)
}

/// OpenKruise 1.9, for both kinds: a pod with the label is deleted within `maxUnavailable`, which here is one. An
/// `OrderedReady` StatefulSet does not get that far while a pod is unready.
pub fn kruise(api: &Api, set: &Value) -> Result<(), ApiError> {
    let count = number(&set["spec"]["replicas"]);
    let pods = keep(api, set, count, &set["spec"]["template"])?;
    if set["spec"]["podManagementPolicy"] == "OrderedReady" && !pods.iter().all(is_ready) {
        return Ok(());
    }
    roll(api, &pods, count, |pod| pod["metadata"]["labels"]["apps.kruise.io/specified-delete"].is_string())
        .map(drop)
}
