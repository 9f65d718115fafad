//! One file for each deploy tool: its marks on an object lead to an owner, and the owner's objects say whether it is
//! writing. Reads go through [`Lookup`], so nothing here speaks to a cluster itself.

mod argocd;
mod flux;
mod helm;
mod helm_hooks;
mod reader;

use self::reader::Reader;
pub use self::reader::{Found, Labelled, Lookup, Query};
use crate::model::{DeployOwner, Reading, Scope, Time};
use crate::protocol::Failure;

/// The owners that an object's labels and annotations lead to. `identity` is `<Kind>:<namespace>/<name>`.
pub fn owners(object: &impl Labelled, identity: &str) -> Box<[DeployOwner]> {
    let release = helm::link(object);
    let by_helm = flux::release_link(object, release.clone()).or(release.map(DeployOwner::Helm));
    let links = [flux::kustomization_link(object), by_helm, argocd::link(object, identity)];
    links.into_iter().flatten().collect()
}

/// Reads what an owner is doing now.
pub async fn read(
    owner: &DeployOwner,
    lookup: &dyn Lookup,
    scope: &Scope,
    now: Time,
) -> Result<Reading, Failure> {
    let reader = Reader { lookup, scope, now, forbidden: Default::default() };
    let activity = match owner {
        DeployOwner::Helm(release) => helm::read(&reader, release, &release.namespace).await?,
        DeployOwner::Kustomization(at) => flux::read_kustomization(&reader, at).await?,
        DeployOwner::HelmRelease { at, release } => flux::read_release(&reader, at, release.as_ref()).await?,
        DeployOwner::Application { namespace, name } => {
            argocd::read(&reader, namespace.as_deref(), name).await?
        }
    };
    Ok(Reading { activity, forbidden: reader.forbidden.into_inner() })
}
