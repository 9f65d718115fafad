//! Secrets Store CSI rotation. The driver reports versions pod by pod; a class changes when one pod's versions do.

use std::collections::BTreeMap;

use super::sources::{News, SourceIndex};
use super::watch_health::Epoch;
use crate::model::{ManagerTime, Name, Source, SourceAnnotations, SourceId, Time, Watermark};
use crate::policy::recording::Sighting;
use crate::policy::subscription::Sources;
use crate::protocol::WatchId;

#[derive(Default)]
pub(super) struct Mounts {
    classes: BTreeMap<SourceId, (SourceAnnotations, Epoch)>,
    /// By namespace and the status object's name.
    statuses: BTreeMap<(Name, Name), (Source, Epoch)>,
}

impl Mounts {
    pub fn set_class(
        &mut self,
        id: SourceId,
        annotations: Option<SourceAnnotations>,
        epoch: Epoch,
        index: &mut SourceIndex,
    ) {
        index.set_annotations(&id, annotations.clone().unwrap_or_default());
        match annotations {
            Some(annotations) => self.classes.insert(id, (annotations, epoch)),
            None => self.classes.remove(&id),
        };
    }

    pub fn unseen_classes(&self, watch: &WatchId, epoch: Epoch) -> Vec<SourceId> {
        let unseen =
            self.classes.iter().filter(|(id, (_, seen))| watch.covers(&id.namespace) && *seen < epoch);
        unseen.map(|(id, _)| id.clone()).collect()
    }

    /// Stores a status, and returns the one that it replaces.
    pub fn put(&mut self, name: Name, mount: Source, epoch: Epoch) -> Option<Source> {
        self.statuses.insert((mount.id.namespace.clone(), name), (mount, epoch)).map(|(old, _)| old)
    }

    pub fn remove(&mut self, namespace: Name, name: Name) {
        self.statuses.remove(&(namespace, name));
    }

    pub fn remove_unseen(&mut self, watch: &WatchId, epoch: Epoch) {
        self.statuses.retain(|(namespace, _), (_, seen)| !watch.covers(namespace) || *seen >= epoch);
    }

    pub fn of(&self, class: &SourceId) -> impl Iterator<Item = &Source> {
        let from = self.statuses.range((class.namespace.clone(), Name::from(""))..);
        let in_namespace = from.take_while(|((namespace, _), _)| *namespace == class.namespace);
        in_namespace
            .map(|(_, (mount, _))| mount)
            .filter(move |mount| mount.id == *class && has_objects(mount))
    }

    /// Takes in a watch event. A new pod's status is no rotation: that pod has what it mounted.
    pub fn applied(
        &mut self,
        name: Name,
        mount: Source,
        epoch: Epoch,
        index: &mut SourceIndex,
        now: Time,
    ) -> News {
        let before = self.put(name, mount.clone(), epoch).filter(has_objects);
        match before {
            _ if !has_objects(&mount) => News::Nothing,
            None => self.adopt(&mount, index, now),
            Some(old) if old.data == mount.data || catches_up(&mount, index) => News::Nothing,
            Some(old) => {
                // What this pod had is the version before the change, whatever other pods have.
                self.adopt(&old, index, now);
                index.rebase(&old);
                index.observe(self.with_annotations(&mount), Sighting::Live, epoch, now)
            }
        }
    }

    /// Compares the mounts of every class in a watch's reach with the book, after a gap. Returns those that rotated.
    pub fn reconcile(
        &self,
        watch: &WatchId,
        gap: Option<Watermark>,
        index: &mut SourceIndex,
        now: Time,
    ) -> Vec<SourceId> {
        let mut latest: BTreeMap<&SourceId, &Source> = BTreeMap::new();
        let rotated = |mount: &Source, index: &SourceIndex| {
            let own = index.find(&mount.id).and_then(|record| record.history.unwatched_since);
            let since = own.into_iter().chain(gap.map(|gap| gap.at)).min();
            mount.written > ManagerTime(mount.created)
                && since.is_some_and(|since| mount.written.latest_commit() >= since.floor())
        };
        let mounts = self.statuses.values().map(|(mount, _)| mount);
        for mount in mounts.filter(|mount| watch.covers(&mount.id.namespace) && has_objects(mount)) {
            let best = latest.entry(&mount.id).or_insert(mount);
            if (rotated(mount, index), mount.written) > (rotated(best, index), best.written) {
                *best = mount;
            }
        }
        let mut changed = Vec::new();
        for (id, mount) in latest {
            if rotated(mount, index) && index.find(id).is_some_and(|record| record.history.data != mount.data)
            {
                index.observe(self.with_annotations(mount), Sighting::Listed(gap), 0, now);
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
            && !self.of(&mount.id).any(|other| other.data == record.history.data)
        {
            index.rebase(mount);
        }
        News::Nothing
    }

    fn with_annotations(&self, mount: &Source) -> Source {
        let annotations =
            self.classes.get(&mount.id).map(|(annotations, _)| annotations.clone()).unwrap_or_default();
        Source { annotations, ..mount.clone() }
    }
}

/// The driver makes a status before it has mounted anything.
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
        let mount = |written, value| Source {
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
        let watch = WatchId { resource: Resource::Mounts, namespace: Some("shop".into()) };
        let (mut mounts, mut index) = (Mounts::default(), SourceIndex::default());
        mounts.applied("web".into(), mount(10, 1), 1, &mut index, at(10));
        index.note_gap(&watch, id.kind, at(100));
        mounts.put("web".into(), mount(200, 2), 2);
        let mark = Watermark { at: at(900), ..Watermark::default() };
        assert_eq!(mounts.reconcile(&watch, Some(mark), &mut index, at(1000)), [id]);
    }
}
