//! What Namespaces say, as an instance would read it.

use futures::{StreamExt, TryStreamExt, stream};

use super::freezable::{Freezable, Frozen};
use super::instance::Instance;
use super::session::{Error, PARALLEL};
use crate::cluster::api::{self, Api, allowed, found};
use crate::cluster::resources::Path;
use crate::model::{Name, Time};
use crate::policy::overrides::NamespacePolicy;
use crate::protocol::{Object, Resource};

#[derive(Default)]
pub struct Namespaces {
    pub read: Vec<(Name, NamespacePolicy)>,
    /// The user may not read them all.
    pub incomplete: bool,
}

impl Namespaces {
    /// One namespace, or all in the instance's scope.
    pub async fn of(api: &Api, instance: &Instance, only: Option<&str>) -> Result<Self, Error> {
        let (scope, failed) = (&instance.settings.scope, Error::during("read Namespaces"));
        if only.is_none() && scope.is_global() {
            let path = Path::of(Resource::Namespaces, None);
            let listed = allowed(api.list(&path, true, |json| decode(instance, json, api.now())).await);
            let Some(mut read) = listed.map_err(failed)? else {
                return Ok(Self { read: Vec::new(), incomplete: true });
            };
            read.retain(|(name, _)| instance.covers(name));
            return Ok(Self { read, incomplete: false });
        }
        let names = only.map_or_else(|| scope.namespaces.iter().map(String::as_str).collect(), |it| vec![it]);
        let reads = stream::iter(names).map(async |name| allowed(get(api, instance, name).await));
        let reads: Vec<_> = reads.buffered(PARALLEL).try_collect().await.map_err(failed)?;
        let incomplete = reads.iter().any(Option::is_none);
        Ok(Self { read: reads.into_iter().flatten().flatten().collect(), incomplete })
    }

    pub fn frozen(&self, now: Time) -> impl Iterator<Item = Frozen> {
        self.read
            .iter()
            .filter_map(move |(name, it)| Freezable::Namespace(name.clone()).frozen(&it.freeze, now))
    }
}

pub async fn get(
    api: &Api,
    instance: &Instance,
    name: &str,
) -> Result<Option<(Name, NamespacePolicy)>, api::Error> {
    let json = found(api.get(&Path::of(Resource::Namespaces, None).join(name)).await)?;
    json.map_or(Ok(None), |json| decode(instance, &json, api.now()))
}

fn decode(instance: &Instance, json: &str, now: Time) -> Result<Option<(Name, NamespacePolicy)>, api::Error> {
    let Some(Object::Namespace(name, annotations)) =
        instance.decoder().object(Resource::Namespaces, json, now)?
    else {
        return Ok(None);
    };
    let policy = NamespacePolicy::parse(&name, &annotations, &instance.settings.keys);
    Ok(Some((name, policy)))
}
