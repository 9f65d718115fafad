//! The nodes, and a pod's life on one, with a record of what each container really read.

use std::time::Duration;

use lull::model::{Detached, Time};

use crate::agenda::Task;
use crate::cluster::{Cluster, Event, Moment, Phase, Pod, Start};
use crate::script::{BROKEN, NODES, Read, SOURCES, Values};

pub struct Node {
    skew_ms: i64,
    pub dead: bool,
    /// The editions that its kubelet's cache is stuck on, and until when.
    cache: Option<([usize; SOURCES], Time)>,
}

impl Node {
    pub fn new(skew_ms: i64) -> Self {
        Self { skew_ms, dead: false, cache: None }
    }
}

impl Cluster {
    /// The second that a pod's node writes down for an instant.
    pub fn node_time(&self, pod: &Pod, time: Time) -> Time {
        Time(time.0 + self.nodes[pod.node].skew_ms).floor()
    }

    pub fn create_pod(&mut self, app: usize, set: usize) {
        let (created, number) = (self.write(), self.pods.len());
        let drawn = self.agenda.side_rng.usize(..NODES);
        let node = if self.nodes[drawn].dead { (drawn + 1) % NODES } else { drawn };
        self.pods.push(Pod {
            number,
            app,
            set,
            node,
            created,
            version: created.version,
            reported: None,
            phase: Phase::Starting,
            first: None,
            last: None,
            shown: None,
            files: None,
            loaded: None,
            note: None,
            detached: None,
        });
        self.agenda.note(format_args!("pod {number} of app {app} is created in set {set}, on node {node}"));
        self.agenda.soon(20..4_000, Task::Kubelet { pod: number });
    }

    /// What a pod gets from these editions, or `None` if it could not start on them.
    pub fn config(&self, pod: &Pod, editions: [usize; SOURCES]) -> Option<[Values; SOURCES]> {
        let reads = self.template_of(pod).reads;
        let read = |source: usize| reads[source].of(self.sources[source][editions[source]].values);
        Some([read(0)?, read(1)?])
    }

    /// Whether it has last read the value that keeps it unready.
    pub fn is_broken(&self, pod: &Pod) -> bool {
        let latest = |source| if self.reloads(pod, source) { pod.loaded } else { pod.last };
        (0..SOURCES).any(|source| latest(source).is_some_and(|read| self.breaks(pod, source, read)))
    }

    pub fn breaks(&self, pod: &Pod, source: usize, read: Start) -> bool {
        let values =
            self.template_of(pod).reads[source].of(self.sources[source][read.editions[source]].values);
        values.unwrap_or_default().contains(&Some(BROKEN))
    }

    pub fn is_crash_looping(&self, pod: &Pod) -> bool {
        self.crash_loops && pod.phase == Phase::Running && self.is_broken(pod)
    }

    /// Each read of a source that is still in use.
    pub fn in_use<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (&'a Start, usize)> {
        let reads =
            |source| if self.reloads(pod, source) { [&pod.loaded, &None] } else { [&pod.first, &pod.last] };
        (0..SOURCES)
            .flat_map(move |source| reads(source).into_iter().flatten().map(move |read| (read, source)))
    }

    /// Whether it runs on other config than today's.
    pub fn is_stale(&self, pod: &Pod) -> bool {
        self.in_use(pod).any(|(read, source)| {
            self.content(pod, source, read.editions[source])
                != self.content(pod, source, self.editions()[source])
        })
    }

    /// The editions that a container of this pod would get now.
    pub fn served(&self, pod: &Pod) -> [usize; SOURCES] {
        let (today, reads) = (self.editions(), self.template_of(pod).reads);
        let cached = self.cached(pod.node).unwrap_or(today);
        std::array::from_fn(
            |source| if reads[source] == Read::Named { today[source] } else { cached[source] },
        )
    }

    fn cached(&self, node: usize) -> Option<[usize; SOURCES]> {
        self.nodes[node].cache.filter(|(_, until)| self.agenda.now < *until).map(|(editions, _)| editions)
    }

    /// Keeps a node's cache on what it holds now, through an outage and for a while after it.
    pub fn freeze_cache(&mut self, node: usize, outage_end: Time, lag_ms: u64) {
        let until = outage_end + Duration::from_millis(lag_ms);
        self.nodes[node].cache = Some((self.cached(node).unwrap_or(self.editions()), until));
        self.agenda.at(until, Task::CatchUp { node });
    }

    /// Has the pods that wait for a source or a key try again, on one node or on all.
    pub fn retry_blocked(&mut self, node: Option<usize>) {
        let waits = |pod: &&mut Pod| pod.phase == Phase::Blocked && node.is_none_or(|node| pod.node == node);
        for pod in self.pods.iter_mut().filter(waits) {
            pod.phase = Phase::Starting;
            self.agenda.soon(10..8_000, Task::Kubelet { pod: pod.number });
        }
    }

    /// The node controller calls a dead node's pods unready. Their containers run on, and none starts or stops.
    pub fn kill_node(&mut self, node: usize) {
        if self.nodes.iter().any(|node| node.dead) {
            return;
        }
        (self.nodes[node].dead, self.had_absent_pod) = (true, true);
        for pod in 0..self.pods.len() {
            if self.pods[pod].node != node {
                continue;
            }
            self.report_start(pod);
            if self.pods[pod].is_ready() {
                self.set_phase(pod, Phase::Running);
            }
        }
    }

    pub fn revive_nodes(&mut self) {
        for pod in self.pods.iter().filter(|pod| self.nodes[pod.node].dead && pod.phase != Phase::Gone) {
            self.agenda.soon(20..4_000, Task::Kubelet { pod: pod.number });
        }
        self.nodes.iter_mut().for_each(|node| node.dead = false);
        self.sync_all_later();
    }

    pub fn advance_pod(&mut self, number: usize) {
        let pod = &self.pods[number];
        if self.nodes[pod.node].dead {
            return;
        }
        let editions = self.served(pod);
        match pod.phase {
            Phase::Starting => match self.config(pod, editions) {
                None => (self.pods[number].phase, self.had_absent_pod) = (Phase::Blocked, true),
                Some(config) => {
                    let start = Start { at: self.report(number, Phase::Running), editions };
                    self.start_container(number, start);
                    self.agenda.note(format_args!("pod {number} starts on {config:?}"));
                    self.agenda.soon(20..4_000, Task::Kubelet { pod: number });
                }
            },
            Phase::Running => {
                if !self.is_broken(pod) {
                    self.report(number, Phase::Ready(self.node_time(pod, self.agenda.now)));
                }
            }
            Phase::Terminating => drop(self.set_phase(number, Phase::Gone)),
            Phase::Blocked | Phase::Ready(_) | Phase::Gone => {}
        }
    }

    /// The container reads its variables and its files, whether or not the status says so yet.
    fn start_container(&mut self, number: usize, start: Start) {
        let pod = &mut self.pods[number];
        pod.first.get_or_insert(start);
        [pod.last, pod.files, pod.loaded] = [Some(start); 3];
        self.sync_later(number);
    }

    pub fn restart_container(&mut self, pod: usize) {
        self.report(pod, Phase::Starting);
        self.agenda.soon(20..4_000, Task::Kubelet { pod });
    }

    pub fn restart_unreported(&mut self, number: usize, ms: u64) {
        let start = Start { at: self.moment(), editions: self.served(&self.pods[number]) };
        let Some(config) = self.config(&self.pods[number], start.editions) else {
            return self.restart_container(number);
        };
        let pod = &mut self.pods[number];
        pod.shown = pod.shown.or(pod.last);
        self.start_container(number, start);
        self.agenda.note(format_args!("pod {number} starts on {config:?}, unreported"));
        self.agenda.after(ms, Task::Report { pod: number });
    }

    pub fn report_start(&mut self, pod: usize) {
        if self.pods[pod].shown.is_some() && self.pods[pod].is_live() {
            self.report(pod, Phase::Running);
            let own = &self.pods[pod];
            // The next start of a crash loop gets the files that have come meanwhile.
            if self.is_crash_looping(own)
                && own.files.map(|it| it.editions) != own.loaded.map(|it| it.editions)
            {
                return self.restart_container(pod);
            }
            self.agenda.soon(20..4_000, Task::Kubelet { pod });
        }
    }

    pub fn delete_pod(&mut self, pod: usize) {
        if self.pods[pod].is_live() {
            self.agenda.note(format_args!("pod {pod} is deleted"));
            self.set_phase(pod, Phase::Terminating);
            self.agenda.soon(20..4_000, Task::Kubelet { pod });
        }
    }

    pub fn release_pod(&mut self, pod: usize, release: Detached) {
        self.pods[pod].detached = Some(release);
        self.set_phase(pod, self.pods[pod].phase);
    }

    /// A status write by the kubelet.
    pub fn report(&mut self, pod: usize, phase: Phase) -> Moment {
        (self.pods[pod].reported, self.pods[pod].shown) = (Some(self.agenda.now.floor()), None);
        self.set_phase(pod, phase)
    }

    fn set_phase(&mut self, number: usize, phase: Phase) -> Moment {
        let at = self.write();
        let pod = &mut self.pods[number];
        (pod.phase, pod.version) = (phase, at.version);
        if pod.detached.is_some() {
            self.events.push(Event::Released { pod: number, gone: !pod.is_live() });
        }
        self.nudge(self.pods[number].app);
        at
    }
}
