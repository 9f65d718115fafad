//! Takes watch events into the controller's state, and marks the workloads that they concern.

use super::{Controller, slots_in, sources::News, state::WorkloadState, watch_health::Epoch};
use crate::{
    model::{
        Name,
        history::{Presence, Sighting},
        id::{SourceId, SourceKind, WorkloadId},
        kind::WorkloadKind,
        ledger::WorkloadRecord,
        time::Time,
        workload::Workload,
    },
    policy::{overrides::RestartPolicy, subscription::Sources},
    protocol::{Object, Output, Resource, WatchEvent, WatchId},
};

impl Controller {
    pub(super) fn on_watch(&mut self, watch: &WatchId, event: WatchEvent, now: Time) {
        match event {
            WatchEvent::Added => self.watches.add(watch.clone(), now),
            WatchEvent::Listing => self.watches.listing(watch),
            WatchEvent::Listed(object) => {
                self.on_object(watch, object, Sighting::Listed(self.watches.gap(watch)), now)
            }
            WatchEvent::Applied(object) => self.on_object(watch, object, Sighting::Live, now),
            WatchEvent::Deleted { namespace, name, version } => {
                self.on_deleted(watch, namespace, name, version, now)
            }
            WatchEvent::Synced => {
                let sighting = Sighting::Listed(self.watches.gap(watch));
                let epoch = self.watches.synced(watch);
                self.remove_unseen(watch, epoch, Some(sighting), now);
                self.wake_namespace(watch.namespace.as_ref());
            }
            WatchEvent::Behind(since) => {
                if self.watches.is_listing(watch.resource) {
                    self.wake_namespace(None);
                }
                self.watches.behind(watch, since, now);
            }
            WatchEvent::Removed => {
                self.watches.remove(watch);
                self.remove_unseen(watch, Epoch::MAX, None, now);
            }
        }
    }

    fn on_object(&mut self, watch: &WatchId, object: Object, sighting: Sighting, now: Time) {
        let (epoch, live) = (self.watches.epoch(), sighting == Sighting::Live);
        match object {
            Object::Source(source) => {
                self.watches.saw(watch, source.version, now);
                self.owners.saw_write(&source.provenance);
                let (id, written, version) = (source.id.clone(), source.written, source.version);
                let news = self.sources.observe(*source, sighting, epoch, now);
                if live && news == News::Change {
                    self.watches.check_order(written, version);
                }
                self.spread(&id, news, live);
            }
            Object::Class(id, annotations) => {
                self.mounts.set_class(id.clone(), Some(annotations), epoch, &mut self.sources);
                self.spread(&id, News::Listing, live);
            }
            Object::Mount(name, mount) if live => {
                let id = mount.id.clone();
                let news = self.mounts.applied(name, *mount, epoch, &mut self.sources, now);
                self.spread(&id, news, live);
            }
            Object::Mount(name, mount) => drop(self.mounts.put(name, *mount, epoch)),
            Object::Workload(workload) => {
                self.watches.saw(watch, workload.sequence(), now);
                self.owners.saw_write(&workload.provenance);
                self.on_workload(*workload, Some(sighting), now);
            }
            Object::Namespace(name, annotations) => {
                let policy = RestartPolicy::parse(&annotations, &format!("namespace {name}"));
                self.namespaces.insert(name.clone(), (policy, epoch));
                self.wake_namespace(Some(&name));
            }
            Object::DetachedPod(name, owner) => {
                self.detached.insert((owner.namespace.clone(), name), (owner.clone(), epoch));
                self.due.insert(owner);
            }
        }
    }

    /// Takes in a workload from a watch, or with no sighting from a read.
    pub(super) fn on_workload(&mut self, workload: Workload, sighting: Option<Sighting>, now: Time) {
        let (id, live) = (workload.id.clone(), sighting == Some(Sighting::Live));
        if self.slots.get(&id).is_some_and(|slot| slot.workload.uid != workload.uid) {
            if sighting.is_none() {
                return;
            }
            self.remove_workload(&id);
        }
        match self.slots.get_mut(&id) {
            Some(slot) => {
                // A read can overtake the watch. Only a list may go back, as it does after a restore.
                let known = slot.workload.sequence();
                if !matches!(sighting, Some(Sighting::Listed(_)))
                    && workload.sequence().is_some_and(|own| Some(own) <= known)
                {
                    return;
                }
                let (stamp, written) = (slot.stamp, workload.template.written);
                slot.update(workload, live, &self.settings, now);
                if live && slot.stamp != stamp {
                    self.watches.check_order(written, slot.stamp.version);
                }
            }
            None if sighting.is_none() => return,
            None => {
                let mut slot = WorkloadState::new(workload, live, &self.settings);
                if let Some(record) = self.unclaimed.remove(&id) {
                    slot.inherit(record);
                    self.dirty.insert(id.clone());
                }
                self.slots.insert(id.clone(), Box::new(slot));
            }
        }
        if let Some(slot) = self.slots.get_mut(&id) {
            slot.epoch = self.watches.epoch();
        }
        self.lend_templates(&id);
        self.due.insert(id);
    }

    /// Keeps each Argo Rollout that has a `workloadRef` in step with its Deployment, whichever of them has changed.
    fn lend_templates(&mut self, changed: &WorkloadId) {
        let borrowers: Vec<_> = match changed.kind {
            WorkloadKind::ROLLOUT => vec![changed.clone()],
            WorkloadKind::DEPLOYMENT => {
                let rollouts = self.slots.range(changed.sibling(WorkloadKind::ROLLOUT, "")..);
                let rollouts = rollouts.take_while(|(id, _)| {
                    id.namespace == changed.namespace && id.kind == WorkloadKind::ROLLOUT
                });
                let borrows =
                    |slot: &WorkloadState| slot.workload.spec.template_from.as_ref() == Some(&changed.name);
                rollouts.filter(|(_, slot)| borrows(slot)).map(|(id, _)| id.clone()).collect()
            }
            _ => return,
        };
        for id in borrowers {
            let Some(mut slot) = self.slots.remove(&id) else { continue };
            let lender = slot
                .workload
                .spec
                .template_from
                .clone()
                .map(|name| id.sibling(WorkloadKind::DEPLOYMENT, name));
            match lender.and_then(|lender| self.slots.get(&lender)) {
                Some(lender) => slot.borrow(lender, &self.settings),
                None => slot.lender = None,
            }
            self.slots.insert(id.clone(), slot);
            self.due.insert(id);
        }
    }

    fn on_deleted(&mut self, watch: &WatchId, namespace: Name, name: Name, version: Option<u64>, now: Time) {
        match watch.resource {
            Resource::Source(kind) => {
                self.remove_source(&SourceId::new(namespace, kind, name), version, Sighting::Live, now)
            }
            Resource::Mounts => self.mounts.remove(namespace, name),
            Resource::Workload(kind) => self.remove_workload(&WorkloadId::new(namespace, kind, name)),
            Resource::Namespaces => drop(self.namespaces.remove(&name)),
            Resource::DetachedPods => {
                self.due.extend(self.detached.remove(&(namespace, name)).map(|(owner, _)| owner))
            }
        }
    }

    /// Removes what a watch has not shown since `epoch`. With no sighting it has left the scope, not the cluster.
    fn remove_unseen(&mut self, watch: &WatchId, epoch: Epoch, sighting: Option<Sighting>, now: Time) {
        match watch.resource {
            Resource::Source(SourceKind::SecretProviderClass) => {
                for id in self.mounts.unseen_classes(watch, epoch) {
                    self.remove_source(&id, None, Sighting::Listed(None), now);
                }
            }
            Resource::Source(kind) => {
                for id in self.sources.unseen(watch, kind, epoch) {
                    match sighting {
                        Some(sighting) => self.remove_source(&id, None, sighting, now),
                        None => self.sources.forget(&id),
                    }
                }
            }
            Resource::Mounts => {
                self.mounts.remove_unseen(watch, epoch);
                if let Some(Sighting::Listed(gap)) = sighting {
                    self.mounts
                        .reconcile(watch, gap, &mut self.sources, now)
                        .iter()
                        .for_each(|id| self.announce(id));
                }
            }
            Resource::Workload(kind) => {
                let unseen = slots_in(&self.slots, watch.namespace.as_ref())
                    .filter(|slot| slot.id().kind == kind && slot.epoch < epoch);
                let ids: Vec<_> = unseen.map(|slot| slot.id().clone()).collect();
                ids.iter().for_each(|id| self.remove_workload(id));
            }
            Resource::Namespaces => self.namespaces.retain(|_, (_, seen)| *seen >= epoch),
            Resource::DetachedPods => {
                self.detached.retain(|(namespace, _), (_, seen)| !watch.covers(namespace) || *seen >= epoch)
            }
        }
    }

    fn remove_source(&mut self, id: &SourceId, version: Option<u64>, sighting: Sighting, now: Time) {
        let news = if id.kind == SourceKind::SecretProviderClass {
            self.mounts.set_class(id.clone(), None, 0, &mut self.sources);
            News::Listing
        } else {
            self.sources.delete(id, version, sighting, now)
        };
        self.spread(id, news, sighting == Sighting::Live);
    }

    fn remove_workload(&mut self, id: &WorkloadId) {
        let Some(slot) = self.slots.remove(id) else { return };
        self.sources.refollow(&slot.follows, &[]);
        self.line.leave(id);
        self.line.set_running(id, false);
        self.queued.remove(id);
        self.wake_queued(&id.namespace);
        if let Some(at) = slot.wake {
            self.timers.remove(&(at, id.clone()));
        }
        if slot.stored().is_some() {
            self.dirty.insert(id.clone());
        }
        if self.jobs.contains(id) {
            self.unclaimed
                .insert(id.clone(), WorkloadRecord { pace: slot.record.pace, ..WorkloadRecord::default() });
        }
    }

    /// Passes news of a source on. After a list, every workload in its reach is decided anyway.
    fn spread(&mut self, id: &SourceId, news: News, live: bool) {
        if news == News::Change {
            self.announce(id);
        }
        if news != News::Nothing && live {
            let concerned = slots_in(&self.slots, Some(&id.namespace)).filter(|slot| {
                let mut references = slot.workload.template.references.iter();
                slot.interest.is_opted_in()
                    && (references.any(|reference| reference.kind == id.kind && reference.name == id.name)
                        || slot.interest.of(id.kind).is_some_and(|interest| interest.named.matches(&id.name)))
            });
            self.due.extend(concerned.map(|slot| slot.id().clone()));
        }
    }

    /// In webhook mode, passes on a source's latest change if Reloader's flags say that it counts.
    pub(super) fn announce(&mut self, id: &SourceId) {
        let Some(history) = self.sources.find(id).map(|record| &record.history) else { return };
        let mut latest = history.changes.iter().rev().take_while(|change| change.seq == history.seq());
        let counts = latest.any(|change| match change.was {
            _ if history.deleted => self.settings.reload_on_delete,
            Presence::Absent | Presence::Unseen if self.settings.reload_on_create => true,
            _ => !change.before.is_empty(),
        });
        if counts && self.leading && self.settings.webhook_only {
            self.out.push(Output::Announce(id.clone()));
        }
    }

    fn wake_namespace(&mut self, namespace: Option<&Name>) {
        self.due.extend(slots_in(&self.slots, namespace).map(|slot| slot.id().clone()));
    }
}
