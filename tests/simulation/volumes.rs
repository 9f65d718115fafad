//! The volumes of pods whose apps reload in place. A kubelet syncs them within 90 s, or at once when it notices a touch.

use crate::agenda::Task;
use crate::cluster::{Cluster, Phase, Pod, Start};
use crate::script::{Reload, SOURCES};

impl Cluster {
    /// Whether a pod's app reads a source again at each reload.
    pub fn reloads(&self, pod: &Pod, source: usize) -> bool {
        self.in_place.is_some() && self.template_of(pod).reads[source].is_volume()
    }

    pub fn is_running(&self, pod: &Pod) -> bool {
        matches!(pod.phase, Phase::Running | Phase::Ready(_)) && !self.is_crash_looping(pod)
    }

    pub fn sync_all_later(&mut self) {
        (0..self.pods.len()).for_each(|pod| self.sync_later(pod));
    }

    /// Has the kubelet's own round come, if that could change anything.
    pub fn sync_later(&mut self, pod: usize) {
        let own = &self.pods[pod];
        let is_behind = |files: Start| files.editions != self.synced(own, files, self.editions());
        if own.is_live() && own.files.is_some_and(is_behind) {
            let delay = self.agenda.side_rng.u64(1..90_000);
            self.agenda.after(delay, Task::Sync { pod });
        }
    }

    /// A write to a pod's metadata. Now and then the kubelet misses one.
    pub fn touch(&mut self, pod: usize) {
        self.pods[pod].version = self.write().version;
        if self.agenda.side_rng.u8(..8) > 0 {
            let delay = self.agenda.side_rng.u64(50..800);
            self.agenda.after(delay, Task::Sync { pod });
        }
    }

    /// A volume keeps its files while a source that it requires is missing.
    fn synced(&self, pod: &Pod, files: Start, served: [usize; SOURCES]) -> [usize; SOURCES] {
        let takes = |source| self.reloads(pod, source) && self.content(pod, source, served[source]).is_some();
        std::array::from_fn(|source| if takes(source) { served[source] } else { files.editions[source] })
    }

    pub fn sync(&mut self, number: usize) {
        let pod = &self.pods[number];
        let Some(files) = pod.files.filter(|_| pod.is_live() && !self.nodes[pod.node].dead) else { return };
        let editions = self.synced(pod, files, self.served(pod));
        if editions != files.editions {
            self.pods[number].files = Some(Start { at: self.moment(), editions });
            self.agenda.note(format_args!("pod {number} gets the files of editions {editions:?}"));
            if self.is_crash_looping(&self.pods[number]) {
                // One of its next starts gets them.
                self.restart_container(number);
            } else if matches!(self.in_place, Some(Reload::Watch { .. })) {
                self.load(number);
            }
        }
        if self.served(&self.pods[number]) != self.editions() {
            self.sync_later(number);
        }
    }

    /// The app reads its files, and its readiness follows.
    pub fn load(&mut self, number: usize) {
        self.pods[number].loaded = self.pods[number].files;
        let pod = &self.pods[number];
        if pod.is_ready() && self.is_broken(pod) {
            self.report(number, Phase::Running);
        } else if pod.phase == Phase::Running {
            self.agenda.soon(20..4_000, Task::Kubelet { pod: number });
        }
    }
}
