//! Takes watch events and reads into the controller's state, and marks the workloads that they concern.

use super::Controller;
use super::apply::Transition;
use super::episode::Inspected;
use super::scheduler::Scheduler;
use super::sources::News;
use super::state::WorkloadState;
use super::watch_health::Epoch;
use crate::model::{
    Annotations, Content, Name, SourceId, SourceKind, Time, Workload, WorkloadId, WorkloadKind,
};
use crate::policy::freeze::Freeze;
use crate::policy::overrides::NamespacePolicy;
use crate::policy::recording::Sighting;
use crate::policy::subscription::Sources;
use crate::protocol::{Failure, Inspection, Object, Output, Resource, Ticket, WatchEvent, WatchId};

impl Controller {
    pub(super) fn on_watch(&mut self, watch: &WatchId, event: WatchEvent, now: Time) {
        if matches!(event, WatchEvent::Synced | WatchEvent::Behind(_) | WatchEvent::Removed) {
            self.review_statuses(watch.namespace.as_ref());
        }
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
                self.scheduler.wake_all(watch.namespace.as_ref());
            }
            WatchEvent::Behind(since) => {
                if self.watches.is_listing(watch.resource) {
                    self.scheduler.wake_all(None);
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
                self.scheduler.deploys.saw_write(&source.provenance);
                let (id, written, version) = (source.id.clone(), source.written, source.version);
                let news = self.sources.observe(*source, sighting, epoch, now);
                if live && news == News::Change {
                    self.watches.check_order(written.earliest_commit(), version);
                }
                self.spread(&id, news, live);
            }
            Object::Class(id, annotations, synced) => {
                self.mounts.set_class(id.clone(), Some((annotations, synced)), epoch, &mut self.sources);
                self.spread(&id, News::Listing, live);
            }
            Object::Mount(name, mount) if live => {
                let id = mount.source.id.clone();
                let news = self.mounts.applied(name, *mount, epoch, &mut self.sources, now);
                self.spread(&id, news, live);
            }
            Object::Mount(name, mount) => drop(self.mounts.put(name, *mount, epoch)),
            Object::Workload(workload) => {
                self.watches.saw(watch, workload.sequence(), now);
                self.scheduler.deploys.saw_write(&workload.provenance);
                self.on_workload(*workload, Some(sighting));
            }
            Object::Namespace(name, annotations) => {
                let policy = NamespacePolicy::parse(&name, &annotations, &self.settings.keys);
                self.namespaces.insert(name.clone(), (policy, epoch));
                self.scheduler.wake_all(Some(&name));
            }
            Object::DetachedPod(name, owner) => {
                self.detached.insert(name, owner.clone(), epoch);
                self.scheduler.due.insert(owner);
            }
            Object::Status(_) => {}
            Object::StoppingPod(namespace, name) => self.on_deleted(watch, namespace, name, None, now),
        }
    }

    pub(super) fn on_instance(&mut self, annotations: &Annotations) {
        let freeze = Freeze::parse(annotations, "lull's Lease");
        if std::mem::replace(&mut self.freeze, freeze) != self.freeze {
            self.scheduler.wake_all(None);
        }
    }

    /// Takes in a workload from a watch, or with no sighting from a read.
    fn on_workload(&mut self, workload: Workload, sighting: Option<Sighting>) {
        let (id, live) = (workload.id.clone(), sighting == Some(Sighting::Live));
        let known = self.scheduler.workloads.get(&id).filter(|state| state.workload.uid == workload.uid);
        match (known, sighting) {
            (None, None) => return,
            (None, Some(_)) => {
                self.remove_workload(&id);
                self.scheduler.workloads.insert(WorkloadState::new(workload, live, &self.settings));
                self.scheduler.inherit(&id, self.unclaimed.remove(&id));
            }
            // A read can overtake the watch. Only a list may go back, as it does after a restore.
            (Some(known), None | Some(Sighting::Live)) if !workload.is_newer_than(&known.workload) => return,
            (Some(_), _) => self.scheduler.workloads.edit(&id, |state| {
                let (stamp, written) = (state.stamp, workload.template.written);
                state.update(workload, live, &self.settings);
                if live && state.stamp != stamp {
                    self.watches.check_order(written, state.stamp.version);
                }
            }),
        }
        let Scheduler { workloads, due, .. } = &mut self.scheduler;
        workloads.get_mut(&id).into_iter().for_each(|state| state.epoch = self.watches.epoch());
        due.extend(workloads.lend_templates(&id, &self.settings));
        due.extend(workloads.opt_in_primary(&id, &self.settings));
        due.insert(id);
    }

    pub(super) fn on_inspected(
        &mut self,
        id: &WorkloadId,
        ticket: Ticket,
        result: Result<Inspection, Failure>,
        now: Time,
    ) {
        if let Some(inspection) = result.as_ref().ok().filter(|_| !self.settings.scope.is_global()) {
            self.scheduler.saw_namespace(&id.namespace, inspection.namespace.as_ref(), now);
        }
        if self.scheduler.surveyed(id, ticket, &result) {
            return;
        }
        if self
            .scheduler
            .workloads
            .get(id)
            .and_then(|state| state.checkups.as_ref())
            .is_some_and(|it| it.awaits(ticket))
        {
            self.scheduler.apply(
                id,
                Transition::CheckedUp(result.ok().map(|inspection| inspection.pods)),
                now,
            );
            self.scheduler.due.insert(id.clone());
            return;
        }
        // Only the watch tells at which resourceVersion a template was written, and ties depend on that.
        let is_ahead = |read: &Workload| {
            self.scheduler.workloads.get(&read.id).is_some_and(|state| state.lacks_template_of(read))
        };
        let (read, workload) = match result {
            _ if !self.scheduler.awaits(id, ticket) => return,
            Ok(inspection) if inspection.workload.as_deref().is_some_and(is_ahead) => {
                (Err(Failure::Conflict), None)
            }
            Ok(Inspection { pods, workload, namespace, namespace_refused, earlier_pods, .. }) => {
                pods.iter().for_each(|pod| self.watches.check_order(pod.created, pod.version));
                let namespace =
                    namespace.map(|it| NamespacePolicy::parse(&id.namespace, &it, &self.settings.keys));
                (Ok(Box::new(Inspected { pods, namespace, namespace_refused, earlier_pods })), workload)
            }
            Err(failure) => (Err(failure), None),
        };
        self.scheduler.answer(id, ticket, Transition::PodsRead(read), now);
        workload.into_iter().for_each(|workload| self.on_workload(*workload, None));
    }

    pub(super) fn on_namespace_read(
        &mut self,
        name: &Name,
        result: Result<Option<Annotations>, Failure>,
        now: Time,
    ) {
        self.scheduler.polls.end(name);
        self.scheduler.polls.plan(name, now);
        match result {
            Ok(annotations) => self.scheduler.saw_namespace(name, annotations.as_ref(), now),
            Err(error) => tracing::debug!(namespace = %name, %error, "the Namespace could not be read"),
        }
    }

    fn on_deleted(&mut self, watch: &WatchId, namespace: Name, name: Name, version: Option<u64>, now: Time) {
        match watch.resource {
            Resource::Source(kind) => {
                self.remove_source(&SourceId::new(namespace, kind, name), version, Sighting::Live, now)
            }
            Resource::Mounts => self.mounts.remove(namespace, name),
            Resource::Workload(kind) => self.remove_workload(&WorkloadId::new(namespace, kind, name)),
            Resource::Statuses => {}
            Resource::Namespaces => drop(self.namespaces.remove(&name)),
            Resource::DetachedPods => self.scheduler.due.extend(self.detached.remove(namespace, name)),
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
                    self.relieve();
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
                let unseen = self
                    .scheduler
                    .workloads
                    .within(watch.namespace.as_ref())
                    .filter(|state| state.id().kind == kind && state.epoch < epoch);
                let ids: Vec<_> = unseen.map(|state| state.id().clone()).collect();
                ids.iter().for_each(|id| self.remove_workload(id));
            }
            Resource::Statuses => {}
            Resource::Namespaces => self.namespaces.retain(|_, (_, seen)| *seen >= epoch),
            Resource::DetachedPods => self.detached.remove_unseen(watch, epoch),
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
        let Some(state) = self.scheduler.remove(id) else { return };
        self.sources.refollow(&state.follows, &[]);
        // The answer to a Job's replacement may come before the watch shows that the old one has gone.
        if self.scheduler.jobs.contains(id)
            || (id.kind == WorkloadKind::JOB && state.record.restart.is_some())
        {
            self.unclaimed.insert(id.clone(), state.record.successor(&Name::default()));
        }
    }

    /// Passes news of a source on. After a list, every workload in its reach is decided anyway.
    fn spread(&mut self, id: &SourceId, news: News, live: bool) {
        if news == News::Change {
            self.announce(id);
        }
        if news != News::Nothing && live {
            let Scheduler { workloads, due, .. } = &mut self.scheduler;
            due.extend(workloads.readers(id).map(|state| state.id().clone()));
        }
    }

    /// In webhook mode, passes on a source's latest change if Reloader's flags say that it counts.
    pub(super) fn announce(&mut self, id: &SourceId) {
        let Some(history) = self.sources.find(id).map(|record| &record.history) else { return };
        let mut latest =
            history.past.iter().enumerate().rev().take_while(|(_, it)| it.end.seq == history.seq());
        let counts = latest.any(|(index, version)| match version.content {
            _ if history.deleted => self.settings.reload_on_delete,
            Content::Absent | Content::Unseen if self.settings.reload_on_create => true,
            _ => !history.changed_keys(index).is_empty(),
        });
        if counts && self.leading && self.settings.webhook_only {
            self.scheduler.out.push(Output::Announce(id.clone()));
        }
    }
}
