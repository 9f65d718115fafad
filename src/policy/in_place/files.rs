//! Which keys a pod has as files that its app can read again, and which it takes only at its start.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::setting::InPlace;
use crate::model::{
    Call, Digest, File, Key, Layout, Name, Pod, Route, SourceId, SourceKind, Via, Workload, quote,
};
use crate::policy::annotation::{IN_PLACE, IN_PLACE_VOLUMES};
use crate::policy::interest::Interest;
use crate::policy::intervals::{StaleInterval, Taken};
use crate::policy::subscription::Subscription;

/// A workload's setting, joined to its template.
#[derive(Clone, Debug)]
pub struct Files {
    pub setting: Arc<InPlace>,
    layout: Arc<Layout>,
    /// The template's container that takes the call. `None` if the app watches its files, or the template has no such port.
    pub called: Option<Name>,
}

impl Files {
    /// `None` if the workload asks for no reloads. An error is a sentence with its fix.
    pub(crate) fn of(interest: &Interest, workload: &Workload) -> Option<Result<Self, String>> {
        interest.overrides.in_place.clone().map(|setting| Self::new(setting, workload))
    }

    /// What is wrong with a workload's setting, given its template.
    pub(crate) fn problem(interest: &Interest, workload: &Workload) -> Option<String> {
        Self::of(interest, workload)?.map_or_else(Some, |files| files.stray_volume())
    }

    fn new(setting: Arc<InPlace>, Workload { id, template, .. }: &Workload) -> Result<Self, String> {
        if id.kind.pods.is_none() || template.from_pods {
            return Err(format!(
                "{IN_PLACE} needs a pod template and pods that keep running; remove it from this {}",
                id.kind
            ));
        }
        let layout = template.layout.clone().ok_or_else(|| {
            format!("{IN_PLACE} has to be on the pod template that this {} borrows", id.kind)
        })?;
        Ok(Self { called: setting.container_in(&layout.reach).cloned(), setting, layout })
    }

    /// The call for one pod. An error is a phrase that says why lull makes none.
    pub(crate) fn call(&self, pod: &Pod) -> Result<Call, String> {
        self.setting.call(pod, self.called.as_ref())
    }

    /// A volume that the setting names in vain, as a sentence.
    fn stray_volume(&self) -> Option<String> {
        let is_mounted = |wanted: &&Name| {
            self.layout
                .routes
                .iter()
                .any(|route| matches!(&route.via, Via::Volume { name, .. } if name == *wanted))
        };
        let stray = self.setting.volumes.iter().flatten().find(|name| !is_mounted(name))?;
        Some(format!(
            "{IN_PLACE_VOLUMES}: no container mounts a whole volume {} with a ConfigMap or Secret; write names from the pod's volumes",
            quote(stray)
        ))
    }

    fn routes<'a>(&'a self, source: &'a SourceId, key: Option<&'a Name>) -> impl Iterator<Item = &'a Route> {
        let of_source =
            self.layout.routes.iter().filter(|it| (it.kind, &it.source) == (source.kind, &source.name));
        of_source.filter(move |route| key.is_none_or(|key| route.takes(key)))
    }

    /// Why a change along this route takes a restart.
    fn fixes(&self, route: &Route) -> Option<&'static str> {
        match &route.via {
            Via::Env => Some("it is read through env"),
            Via::SubPath => Some("it is mounted with subPath"),
            Via::InitContainer => Some("an init container reads it"),
            Via::Volume { .. } if route.kind == SourceKind::SecretProviderClass => Some("it is a CSI volume"),
            Via::Volume { name, container, .. } => match &self.setting.volumes {
                Some(volumes) => {
                    (!volumes.contains(name)).then_some("its volume is not in lull.dev/in-place-volumes")
                }
                None => (self.called.as_ref().is_some_and(|called| called != container))
                    .then_some("a container that lull does not call mounts it"),
            },
        }
    }

    /// Whether the app can read a key again, or with `None` some key.
    pub(crate) fn reloads(&self, source: &SourceId, key: Option<&Name>) -> bool {
        self.routes(source, key).any(|route| self.fixes(route).is_none())
    }

    /// Why a change of a key takes a restart, or with `None` why that of some key may.
    pub(crate) fn why_restart(
        &self,
        subscription: &Subscription<'_>,
        key: Option<&Name>,
    ) -> Option<&'static str> {
        let routes = || self.routes(&subscription.id, key);
        // A source that the workload names is followed in every key, mounted or not.
        let is_mounted = match key {
            Some(_) => routes().next().is_some(),
            None => routes().any(|it| it.items.is_empty()) || subscription.uses.iter().all(|it| !it.all),
        };
        let immutable = subscription.history.immutable.then_some("the source is immutable");
        routes()
            .find_map(|route| self.fixes(route))
            .or(immutable)
            .or((!is_mounted).then_some("no volume has it"))
    }

    /// How pods take the keys in which an interval differs from today.
    pub(crate) fn taken(&self, subscription: &Subscription<'_>, interval: &StaleInterval) -> Taken {
        let keys = || interval.keys.iter().map(Some).chain(interval.keys.is_empty().then_some(None));
        let at_start = keys().find_map(|key| self.why_restart(subscription, key));
        Taken {
            at_start: at_start.or(interval.immutable.then_some("the source was immutable")),
            by_reload: keys().any(|key| self.reloads(&subscription.id, key)),
        }
    }

    /// Stands for today's content of every file that can be reloaded. It is made of keyed digests, and so needs no key.
    pub(crate) fn digest(&self, subscriptions: &[Subscription<'_>]) -> Digest {
        let mut hasher = Key::new(&[0; Key::LENGTH]).hasher("files");
        for subscription in subscriptions {
            for (key, digest) in
                subscription.config().filter(|(key, _)| self.reloads(&subscription.id, Some(key)))
            {
                hasher = hasher.part(&**key).part(digest.0.to_be_bytes());
            }
        }
        hasher.finish()
    }

    /// Whether a volume may still hold a file from this interval whose name lull does not know, and so cannot look for.
    pub(crate) fn may_hold_unknown(&self, interval: &StaleInterval) -> bool {
        interval.is_blind
            && self.routes(&interval.source, None).any(|it| it.items.is_empty() && self.fixes(it).is_none())
    }

    /// The files that show a pod to have today's config. Each volume is looked at once, in the called container if that mounts it.
    pub(crate) fn to_prove<'a>(
        &self,
        subscriptions: impl Iterator<Item = &'a Subscription<'a>>,
        intervals: &[StaleInterval],
    ) -> Vec<File> {
        let mut files = BTreeMap::new();
        for subscription @ Subscription { id, history, .. } in subscriptions {
            let former = intervals.iter().filter(|it| it.source == *id).flat_map(|it| &it.keys);
            let keys: BTreeSet<_> = history.data.iter().map(|(key, _)| key).chain(former).collect();
            for route in self.routes(id, None).filter(|route| self.fixes(route).is_none()) {
                let Via::Volume { name: volume, container, mount_path } = &route.via else { continue };
                let every_key = keys.iter().map(|key| (*key, *key)).filter(|_| route.items.is_empty());
                let items = route.items.iter().map(|(key, path)| (key, path)).chain(every_key);
                for (key, path) in items.filter(|(key, _)| subscription.reads_key(key)) {
                    let file = File {
                        source: id.clone(),
                        key: key.clone(),
                        digest: history.data.get(key).filter(|_| !history.deleted),
                        container: container.clone(),
                        path: format!(
                            "/{}",
                            format!("{}/{path}", mount_path.trim_end_matches('/')).trim_start_matches('/')
                        ),
                    };
                    // A key that has moved to another source of one projected volume is still a file there.
                    let place = self.layout.routes.iter().position(|own| own == route);
                    let rank = (file.digest.is_some(), Some(container) == self.called.as_ref(), place);
                    if files.get(&(volume, path)).is_none_or(|(known, _)| *known < rank) {
                        files.insert((volume, path), (rank, file));
                    }
                }
            }
        }
        files.into_values().map(|(_, file)| file).collect()
    }
}
