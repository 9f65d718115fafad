//! A pod's life, with a record of what each container really read.

use lull::model::Detached;

use crate::agenda::Task;
use crate::cluster::{Cluster, Event, Moment, Phase, Pod, Start};
use crate::script::{BROKEN, SOURCES, Values};

impl Cluster {
    pub fn create_pod(&mut self, app: usize, set: usize) {
        let (created, number) = (self.write(), self.pods.len());
        let (version, phase) = (created.version, Phase::Starting);
        self.pods.push(Pod {
            number,
            app,
            set,
            created,
            version,
            phase,
            first: None,
            last: None,
            detached: None,
        });
        self.agenda.note(format_args!("pod {number} of app {app} is created in set {set}"));
        self.agenda.soon(20..4_000, Task::Kubelet { pod: number });
    }

    /// What a pod gets from these editions, or `None` if it could not start on them.
    pub fn config(&self, pod: &Pod, editions: [usize; SOURCES]) -> Option<[Values; SOURCES]> {
        let reads = self.template_of(pod).reads;
        let read = |source: usize| reads[source].of(self.sources[source][editions[source]].values);
        Some([read(0)?, read(1)?])
    }

    pub fn advance_pod(&mut self, number: usize) {
        let (pod, editions) = (&self.pods[number], self.editions());
        match pod.phase {
            Phase::Starting => match self.config(pod, editions) {
                None => self.pods[number].phase = Phase::Blocked,
                Some(config) => {
                    let start = Start { at: self.set_phase(number, Phase::Running), editions };
                    self.pods[number].first.get_or_insert(start);
                    self.pods[number].last = Some(start);
                    self.agenda.note(format_args!("pod {number} starts on {config:?}"));
                    self.agenda.soon(20..4_000, Task::Kubelet { pod: number });
                }
            },
            Phase::Running => {
                let config = pod.last.and_then(|start| self.config(pod, start.editions)).unwrap_or_default();
                if !config.as_flattened().contains(&Some(BROKEN)) {
                    self.set_phase(number, Phase::Ready(self.agenda.now.floor()));
                }
            }
            Phase::Terminating => drop(self.set_phase(number, Phase::Gone)),
            Phase::Blocked | Phase::Ready(_) | Phase::Gone => {}
        }
    }

    pub fn restart_container(&mut self, pod: usize) {
        self.set_phase(pod, Phase::Starting);
        self.agenda.soon(20..4_000, Task::Kubelet { pod });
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

    fn set_phase(&mut self, number: usize, phase: Phase) -> Moment {
        let at = self.write();
        let pod = &mut self.pods[number];
        (pod.phase, pod.version) = (phase, at.version);
        if pod.detached.is_some() {
            self.events.push(Event::Released { pod: number, gone: phase == Phase::Gone });
        }
        self.nudge(self.pods[number].app);
        at
    }
}
