//! Kinds from `operators` and `customKinds`.

mod built_in;
mod custom;
mod stand_ins;

use super::*;

/// Waits until an owner has this many pods, all ready and on this password.
#[track_caller]
fn wait_on(t: &Scenario, owner: &Object, pods: usize, password: &str) {
    eventually(&format!("{owner} has {pods} ready pods on {password}"), || {
        let all = t.pods(owner);
        let is_there =
            all.len() == pods && all.iter().all(|it| it.ready && it.value("password") == Some(password));
        is_there.then_some(()).ok_or_else(|| format!("{all:#?}"))
    });
}

/// The resource of each of lull's successful writes to an owner or to its pods, whose names begin like the owner's.
fn writes(lull: &Lull, owner: &Object) -> Vec<String> {
    let all = lull.requests().into_iter().filter(|it| {
        it.is_write() && it.succeeded() && !["events", "configstatuses"].contains(&&*it.resource)
    });
    all.filter(|it| it.name.starts_with(&owner.name))
        .map(|it| format!("{}/{}", it.resource, it.subresource).trim_end_matches('/').into())
        .collect()
}

/// A pod that reads the Secret.
fn pod_template(name: &str, db: &Object) -> Value {
    deployment(name).env_from(db).template().take()
}
