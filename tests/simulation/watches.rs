//! A process's watches, with a record of the writes that reached it only by a list.

use std::collections::VecDeque;
use std::time::Duration;

use lull::model::{Annotations, Time, WorkloadKind};
use lull::protocol::{Input, Object, Resource, WatchEvent, WatchId};

use crate::agenda::{START, Task};
use crate::api::{NAMESPACE, SOURCE_KINDS, number};
use crate::cluster::Event;
use crate::process::Chore;
use crate::script::{Kind, SOURCES};
use crate::world::World;

const NAMESPACES: WatchId = WatchId { resource: Resource::Namespaces, namespace: None };

/// Two editions of a source that a process had to compare, without having been shown those between.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gap {
    pub process: usize,
    pub source: usize,
    /// The edition that the process had, from its watch or from the ledger, and the one that it then found.
    pub known: usize,
    pub listed: usize,
    /// The last edition that its own watch had shown. The ledger may cover later ones without holding them.
    pub shown: Option<usize>,
    /// When the process was told that the gap began, and when it ended.
    pub from: Time,
    pub until: Time,
    /// Up to here the watch gave no sign of trouble, though it may have lagged.
    pub trusted: Time,
    /// `known` is the ledger's, which holds only the sources that some workload reads.
    pub inherited: bool,
    /// A watch had died silently, so the ledger's watermark cannot say which resourceVersions it covers.
    pub unordered: bool,
    /// The ledger had no room for all that it should hold.
    pub partial: bool,
    /// The process led when it ended.
    pub leading: bool,
}

/// What a ledger really covers.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    pub taken: Time,
    pub editions: [usize; SOURCES],
    pub trusted: [Time; SOURCES],
    pub unordered: bool,
    pub partial: bool,
}

#[derive(Default)]
pub struct Watch {
    connected: bool,
    connection: u32,
    /// It is dead, and the process has yet to notice.
    silent: bool,
    /// It is down, and was not known to be for a while.
    pub died_silently: bool,
    queue: VecDeque<Event>,
    /// No event arrives before this.
    busy_until: Time,
    last_heard: Time,
    /// The gap that its next list closes, if it is on a source.
    gap: Option<Gap>,
}

impl Watch {
    /// Up to when the process may believe that it has seen every write.
    pub fn trusted(&self, now: Time) -> Time {
        if self.connected || self.silent { now } else { self.gap.map_or(START, |gap| gap.trusted) }
    }
}

impl World<'_> {
    fn watch_id(&self, kind: Kind) -> WatchId {
        let resource = match kind {
            Kind::Secrets | Kind::ConfigMaps => Resource::Source(SOURCE_KINDS[kind as usize]),
            Kind::Deployments => Resource::Workload(WorkloadKind::DEPLOYMENT),
            Kind::DetachedPods => Resource::DetachedPods,
        };
        WatchId { resource, namespace: self.script.setup.namespace_selector.then(|| NAMESPACE.into()) }
    }

    fn tell_watch(&mut self, process: usize, kind: Kind, event: WatchEvent) {
        self.tell(process, Input::Watch(self.watch_id(kind), event));
    }

    pub fn begin_watching(&mut self, process: usize) {
        if !self.script.setup.namespace_selector {
            return self.add_watches(process);
        }
        self.tell(process, Input::Watch(NAMESPACES, WatchEvent::Added));
        let delay = self.cluster.agenda.side_rng.u64(1..300);
        self.cluster.agenda.after(delay, Task::Lull { process, chore: Chore::ListNamespaces });
    }

    fn add_watches(&mut self, process: usize) {
        self.processes[process].watching = true;
        for kind in Kind::ALL {
            self.tell_watch(process, kind, WatchEvent::Added);
            self.cluster.agenda.soon(1..1_500, Task::Lull { process, chore: Chore::List(kind) });
        }
    }

    pub fn list_namespaces(&mut self, process: usize) {
        let (now, refused_until) = (self.cluster.agenda.now, self.namespaces_refused_until);
        if now < refused_until {
            self.cluster.agenda.note(format_args!("lull {process} cannot list Namespaces"));
            self.cluster.agenda.at(refused_until, Task::Lull { process, chore: Chore::ListNamespaces });
            return self.tell(process, Input::Watch(NAMESPACES, WatchEvent::Behind(now)));
        }
        let namespace = Object::Namespace(NAMESPACE.into(), Annotations::default());
        self.tell(process, Input::Watch(NAMESPACES, WatchEvent::Listing));
        self.tell(process, Input::Watch(NAMESPACES, WatchEvent::Listed(namespace)));
        // The cluster layer announces a namespace's watches before it passes on the end of the list.
        if !self.processes[process].watching {
            self.add_watches(process);
        }
        self.tell(process, Input::Watch(NAMESPACES, WatchEvent::Synced));
    }

    pub fn break_namespaces_watch(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        if self.script.setup.namespace_selector && self.processes[process].watching {
            self.tell(process, Input::Watch(NAMESPACES, WatchEvent::Behind(now)));
            self.cluster.agenda.at(now, Task::Lull { process, chore: Chore::ListNamespaces });
        }
    }

    /// A process that reads the ledger judges the time since its watermark as a gap, even if it has watched.
    pub fn inherit_gaps(&mut self, process: usize) {
        let (own, now) = (&mut self.processes[process], self.cluster.agenda.now);
        for (source, watch) in own.watches.iter_mut().enumerate().take(SOURCES) {
            let from = self.ledger.watched.map_or(now, |mark| mark.at);
            let gap = Gap {
                process,
                source,
                known: self.stored.editions[source],
                listed: own.grounds.editions[source],
                shown: None,
                from,
                until: now,
                trusted: self.stored.trusted[source],
                inherited: true,
                unordered: self.stored.unordered,
                partial: self.stored.partial,
                leading: self.leader == Some(process),
            };
            if watch.connected || watch.silent {
                self.referee.gaps.push(gap);
                // What it has yet to notice begins no earlier than the ledger's edition.
                watch.gap.iter_mut().for_each(|open| open.known = open.known.max(gap.known));
            } else {
                let shown = watch.gap.and_then(|open| open.shown);
                watch.gap =
                    Some(Gap { from: watch.gap.map_or(from, |open| open.from.min(from)), shown, ..gap });
            }
        }
    }

    /// Puts the cluster's new events on every open watch.
    pub fn broadcast(&mut self) {
        let agenda = &mut self.cluster.agenda;
        for event in self.cluster.events.drain(..) {
            let kind = event.kind();
            for (process, own) in self.processes.iter_mut().enumerate() {
                let watch = &mut own.watches[kind as usize];
                if own.controller.is_some() && watch.connected {
                    watch.busy_until =
                        watch.busy_until.max(agenda.now + Duration::from_millis(agenda.delay(1..300)));
                    watch.queue.push_back(event.clone());
                    let chore = Chore::Deliver { kind, connection: watch.connection };
                    agenda.at(watch.busy_until, Task::Lull { process, chore });
                }
            }
        }
    }

    /// Hands over a watch's next event, unless that connection has died.
    pub fn deliver(&mut self, process: usize, kind: Kind, connection: u32) -> bool {
        let (watch, now) = (&mut self.processes[process].watches[kind as usize], self.cluster.agenda.now);
        if watch.connection != connection {
            return false;
        }
        let Some(event) = watch.queue.pop_front() else { return false };
        watch.last_heard = now;
        if let Event::Source { source, edition } = event {
            self.referee.delivered(source, edition, now);
        }
        let event = self.show(process, event);
        self.tell_watch(process, kind, event);
        true
    }

    pub fn stall(&mut self, process: usize, kind: Kind, millis: u64) {
        let watch = &mut self.processes[process].watches[kind as usize];
        watch.busy_until = watch.busy_until.max(self.cluster.agenda.now + Duration::from_millis(millis));
    }

    pub fn break_watch(&mut self, process: usize, kind: Kind, silent_ms: u64, down_ms: u64) {
        let (own, agenda, source) = (&mut self.processes[process], &mut self.cluster.agenda, kind as usize);
        let watch = &mut own.watches[source];
        if !std::mem::take(&mut watch.connected) {
            return;
        }
        // A connection that closes was current until then. Of a silent one, only its last event is known.
        let since = if silent_ms == 0 { agenda.now } else { watch.last_heard };
        watch.gap = own.grounds.editions.get(source).map(|shown| {
            let inherited = if self.leader == Some(process) { self.stored.editions[source] } else { 0 };
            Gap {
                process,
                source,
                known: inherited.max(*shown),
                shown: Some(*shown),
                from: since,
                trusted: since,
                ..Gap::default()
            }
        });
        (watch.silent, watch.died_silently) = (true, silent_ms > 0);
        watch.queue.clear();
        watch.connection += 1;
        agenda.after(silent_ms, Task::Lull { process, chore: Chore::Notice { kind, since } });
        agenda.after(silent_ms + down_ms, Task::Lull { process, chore: Chore::List(kind) });
    }

    pub fn notice(&mut self, process: usize, kind: Kind, since: Time) {
        self.processes[process].watches[kind as usize].silent = false;
        self.tell_watch(process, kind, WatchEvent::Behind(since));
    }

    fn show(&mut self, process: usize, event: Event) -> WatchEvent {
        if let Event::Source { source, edition } = event {
            let version = self.cluster.sources[source][edition].at.version;
            self.cluster.agenda.note(format_args!("lull {process} sees source {source} at rv {version}"));
            self.processes[process].grounds.editions[source] = edition;
            self.referee.shown.insert((process, source, edition));
        }
        if let Event::Deployment(workload) = &event {
            let (app, grounds) = (number(&workload.id.name), &mut self.processes[process].grounds);
            grounds.unfinished[app] = !workload.has_rolled_out(workload.generation);
            grounds.requested[app] = workload.annotations.get("lull.dev/restart").is_some();
        }
        self.cluster.decode(event)
    }

    pub fn list(&mut self, process: usize, kind: Kind) {
        let (watch, now) = (&mut self.processes[process].watches[kind as usize], self.cluster.agenda.now);
        (watch.connected, watch.died_silently, watch.last_heard, watch.busy_until) = (true, false, now, now);
        if let Some(gap) = watch.gap.take() {
            let (listed, leading) = (self.cluster.editions()[gap.source], self.leader == Some(process));
            self.referee.gaps.push(Gap { listed, until: now, leading, ..gap });
        } else {
            self.cluster.agenda.note(format_args!("lull {process} lists {kind:?}"));
        }
        self.tell_watch(process, kind, WatchEvent::Listing);
        for event in self.cluster.list(kind) {
            if let WatchEvent::Applied(object) = self.show(process, event) {
                self.tell_watch(process, kind, WatchEvent::Listed(object));
            }
        }
        self.tell_watch(process, kind, WatchEvent::Synced);
    }
}
