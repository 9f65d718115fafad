//! Secrets Store CSI rotation. The driver reports versions pod by pod; a class changes when one pod's versions do.

use std::collections::BTreeMap;

use super::sources::{News, SourceIndex};
use super::watch_health::Epoch;
use crate::model::{ManagerTime, Mount, Name, Source, SourceAnnotations, SourceId, Time, Watermark, limits};
use crate::policy::recording::Sighting;
use crate::policy::subscription::Sources;
use crate::protocol::WatchId;

struct Class {
    annotations: SourceAnnotations,
    /// The Secrets that the driver makes when a pod mounts it.
    synced: Vec<Name>,
    epoch: Epoch,
}

#[derive(Default)]
pub(super) struct Mounts {
    classes: BTreeMap<SourceId, Class>,
    /// By namespace and the status object's name.
    statuses: BTreeMap<(Name, Name), (Mount, Epoch)>,
}

impl Mounts {
    pub fn set_class(
        &mut self,
        id: SourceId,
        class: Option<(SourceAnnotations, Vec<Name>)>,
        epoch: Epoch,
        index: &mut SourceIndex,
    ) {
        index.set_annotations(&id, class.as_ref().map(|(it, _)| it.clone()).unwrap_or_default());
        match class {
            Some((annotations, synced)) => self.classes.insert(id, Class { annotations, synced, epoch }),
            None => self.classes.remove(&id),
        };
    }

    /// Whether the driver makes this Secret from this class. `None` if lull does not see the class.
    pub fn syncs(&self, class: &SourceId, secret: &Name) -> Option<bool> {
        self.classes.get(class).map(|class| class.synced.contains(secret))
    }

    pub fn unseen_classes(&self, watch: &WatchId, epoch: Epoch) -> Vec<SourceId> {
        let unseen = self.classes.iter().filter(|(id, it)| watch.covers(&id.namespace) && it.epoch < epoch);
        unseen.map(|(id, _)| id.clone()).collect()
    }

    /// Stores a status, and returns what the same pod had before.
    pub fn put(&mut self, name: Name, mut mount: Mount, epoch: Epoch) -> Option<Source> {
        let key = (mount.source.id.namespace.clone(), name);
        let before = self.statuses.remove(&key).map(|(old, _)| old).filter(|old| old.pod == mount.pod);
        if let Some(old) = before.as_ref().filter(|old| old.source.uid == mount.source.uid) {
            mount.source.created = old.source.created;
            mount.is_first |= old.is_first
                && (&old.source.data, old.source.written) == (&mount.source.data, mount.source.written);
        }
        self.statuses.insert(key, (mount, epoch));
        before.map(|old| old.source)
    }

    pub fn remove(&mut self, namespace: Name, name: Name) {
        self.statuses.remove(&(namespace, name));
    }

    pub fn remove_unseen(&mut self, watch: &WatchId, epoch: Epoch) {
        self.statuses.retain(|(namespace, _), (_, seen)| !watch.covers(namespace) || *seen >= epoch);
    }

    pub fn of(&self, class: &SourceId) -> impl Iterator<Item = &Mount> {
        let from = self.statuses.range((class.namespace.clone(), Name::from(""))..);
        let in_namespace = from.take_while(|((namespace, _), _)| *namespace == class.namespace);
        in_namespace
            .map(|(_, (mount, _))| mount)
            .filter(move |mount| mount.source.id == *class && has_objects(&mount.source))
    }

    /// Takes in a watch event. A new pod's status is no rotation: that pod has what it mounted.
    pub fn applied(
        &mut self,
        name: Name,
        mut mount: Mount,
        epoch: Epoch,
        index: &mut SourceIndex,
        now: Time,
    ) -> News {
        let stored = self.statuses.get(&(mount.source.id.namespace.clone(), name.clone()));
        match stored.map(|(old, _)| old) {
            // A StatefulSet's new pod has the old one's name, and takes over its status if that is still there.
            Some(old) if old.pod != mount.pod => {
                (mount.source.created, mount.is_first) = (mount.source.written.earliest_commit(), true);
            }
            Some(old) if old.source.uid == mount.source.uid => mount.source.created = old.source.created,
            _ => {}
        }
        let source = mount.source.clone();
        match self.put(name, mount, epoch).filter(has_objects) {
            _ if !has_objects(&source) => News::Nothing,
            None => self.adopt(&source, index, now),
            Some(old) if old.data == source.data || catches_up(&source, index) => News::Nothing,
            Some(old) => {
                // What this pod had is the version before the change, whatever other pods have.
                self.adopt(&old, index, now);
                index.rebase(&old);
                self.rotate(&source, Sighting::Live, epoch, index, now)
            }
        }
    }

    /// Records a rotation, with the pods that have never had anything else than its versions.
    fn rotate(
        &self,
        to: &Source,
        sighting: Sighting,
        epoch: Epoch,
        index: &mut SourceIndex,
        now: Time,
    ) -> News {
        let news = index.observe(self.with_annotations(to), sighting, epoch, now);
        if news == News::Change {
            let ahead = self.of(&to.id).filter(|it| it.is_first && it.source.data == to.data);
            index.set_pods_ahead(
                &to.id,
                ahead.filter_map(|it| it.pod.clone()).take(limits::PODS_AHEAD).collect(),
            );
        }
        news
    }

    /// Compares the mounts of every class in a watch's reach with the book, after a gap. Returns those that rotated.
    pub fn reconcile(
        &self,
        watch: &WatchId,
        gap: Option<Watermark>,
        index: &mut SourceIndex,
        now: Time,
    ) -> Vec<SourceId> {
        let mut latest: BTreeMap<&SourceId, &Mount> = BTreeMap::new();
        let rotated = |Mount { source: mount, is_first, .. }: &Mount, index: &SourceIndex| {
            let own = index.find(&mount.id).and_then(|record| record.history.unwatched_since);
            let since = own.into_iter().chain(gap.map(|gap| gap.at)).min();
            !is_first
                && mount.written > ManagerTime(mount.created)
                && since.is_some_and(|since| mount.written.latest_commit() >= since.floor())
        };
        let mounts = self.statuses.values().map(|(mount, _)| mount);
        for mount in
            mounts.filter(|mount| watch.covers(&mount.source.id.namespace) && has_objects(&mount.source))
        {
            let best = latest.entry(&mount.source.id).or_insert(mount);
            if (rotated(mount, index), mount.source.written) > (rotated(best, index), best.source.written) {
                *best = mount;
            }
        }
        let mut changed = Vec::new();
        for (id, latest @ Mount { source: mount, .. }) in latest {
            if rotated(latest, index)
                && index.find(id).is_some_and(|record| record.history.data != mount.data)
            {
                self.rotate(mount, Sighting::Listed(gap), 0, index, now);
                changed.push(id.clone());
            } else {
                self.adopt(mount, index, now);
                index.end_gap(id);
            }
        }
        changed
    }

    /// Makes a mount the class's baseline, unless a pod still has the versions that the book knows.
    fn adopt(&self, mount: &Source, index: &mut SourceIndex, now: Time) -> News {
        let Some(record) = index.find(&mount.id) else {
            return index.observe(self.with_annotations(mount), Sighting::Listed(None), 0, now);
        };
        if record.history.data != mount.data
            && !self.of(&mount.id).any(|other| other.source.data == record.history.data)
        {
            index.rebase(mount);
        }
        News::Nothing
    }

    fn with_annotations(&self, mount: &Source) -> Source {
        let annotations =
            self.classes.get(&mount.id).map(|class| class.annotations.clone()).unwrap_or_default();
        Source { annotations, ..mount.clone() }
    }
}

/// A provider may report no versions.
fn has_objects(mount: &Source) -> bool {
    mount.data.iter().next().is_some()
}

/// Whether a pod only follows a rotation that is on record, and that it is stale on already.
fn catches_up(mount: &Source, index: &SourceIndex) -> bool {
    index.find(&mount.id).map(|record| &record.history).is_some_and(|history| {
        history.data == mount.data
            && history.past.last().is_some_and(|last| mount.created < last.end.bounds.earliest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Digest, SourceKind};
    use crate::protocol::Resource;

    #[test]
    fn a_rotation_in_a_gap_that_the_watermark_has_passed_is_a_change() {
        let (at, id) = (Time::from_seconds, SourceId::new("shop", SourceKind::SecretProviderClass, "vault"));
        let source = |written, value| Source {
            id: id.clone(),
            uid: Digest(1),
            version: None,
            created: at(10),
            written: ManagerTime(at(written)),
            writer: None,
            immutable: false,
            data: [("password".into(), Digest(value))].into_iter().collect(),
            annotations: Default::default(),
            provenance: Default::default(),
        };
        let mount = |written, value| Mount { source: source(written, value), pod: None, is_first: false };
        let watch = WatchId { resource: Resource::Mounts, namespace: Some("shop".into()) };
        let (mut mounts, mut index) = (Mounts::default(), SourceIndex::default());
        mounts.applied("web".into(), mount(10, 1), 1, &mut index, at(10));
        index.note_gap(&watch, id.kind, at(100));
        mounts.put("web".into(), mount(200, 2), 2);
        let mark = Watermark { at: at(900), ..Watermark::default() };
        assert_eq!(mounts.reconcile(&watch, Some(mark), &mut index, at(1000)), [id]);
    }
}
