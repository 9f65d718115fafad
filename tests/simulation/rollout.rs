//! The model Deployment and ReplicaSet controllers. They act a moment after each change, as the real ones do.

use lull::model::{Status, UpdateStyle};

use crate::agenda::Task;
use crate::cluster::{Cluster, Phase, Pod, ReplicaSet};

impl Cluster {
    pub fn nudge(&mut self, app: usize) {
        if !std::mem::replace(&mut self.apps[app].reconciling, true) {
            self.agenda.soon(2..900, Task::Reconcile { app });
        }
    }

    /// A ReplicaSet's live pods. A released pod is no longer one of them.
    fn members(&self, app: usize, set: usize) -> impl Iterator<Item = &Pod> {
        self.pods
            .iter()
            .filter(move |pod| (pod.app, pod.set) == (app, set) && pod.is_live() && pod.detached.is_none())
    }

    fn ready(&self, app: usize, set: usize) -> u32 {
        self.members(app, set).filter(|pod| pod.is_ready()).count() as u32
    }

    pub fn reconcile(&mut self, app: usize) {
        let deployment = &mut self.apps[app];
        deployment.reconciling = false;
        // A template that has been seen before revives its ReplicaSet, with any pods that it still has.
        let known = deployment.sets.iter().position(|set| set.template == deployment.template);
        let new = known.unwrap_or_else(|| {
            deployment.sets.push(ReplicaSet { template: deployment.template.clone(), wanted: 0 });
            deployment.sets.len() - 1
        });
        deployment.revisions.retain(|set| *set != new);
        deployment.revisions.push(new);

        let (mut total, mut updated, mut available) = (0, 0, 0);
        for (set, wanted) in self.plan(app, new).into_iter().enumerate() {
            self.resize(app, set, wanted);
            total += wanted;
            updated += if set == new { wanted } else { 0 };
            available += self.ready(app, set);
        }
        let status =
            Status { observed: self.apps[app].generation, total, updated, available, ..Status::default() };
        if status != self.apps[app].status {
            self.update_app(app, |deployment, _| deployment.status = status);
        }
    }

    /// How many pods each ReplicaSet is to have after this pass.
    fn plan(&self, app: usize, new: usize) -> Vec<u32> {
        let deployment = &self.apps[app];
        let replicas = deployment.replicas;
        let mut wanted: Vec<_> = deployment.sets.iter().map(|set| set.wanted).collect();
        let UpdateStyle::Rolling { surge, unavailable } = deployment.style else {
            let is_old = |pod: &Pod| pod.app == app && pod.set != new && pod.phase != Phase::Gone;
            let own = if self.pods.iter().any(is_old) { wanted[new].min(replicas) } else { replicas };
            wanted.fill(0);
            wanted[new] = own;
            return wanted;
        };
        let room = (replicas + surge).saturating_sub(wanted.iter().sum());
        wanted[new] = (wanted[new] + room).min(replicas);

        let least = replicas.saturating_sub(unavailable);
        let coming_up = wanted[new].saturating_sub(self.ready(app, new));
        let mut removable = wanted.iter().sum::<u32>().saturating_sub(least + coming_up);
        let mut spare = (0..wanted.len()).map(|set| self.ready(app, set)).sum::<u32>().saturating_sub(least);
        for set in (0..wanted.len()).filter(|set| *set != new) {
            let unready = wanted[set].saturating_sub(self.ready(app, set)).min(removable);
            let ready = (wanted[set] - unready).min(spare).min(removable - unready);
            wanted[set] -= unready + ready;
            removable -= unready + ready;
            spare -= ready;
        }
        wanted
    }

    fn resize(&mut self, app: usize, set: usize, wanted: u32) {
        self.apps[app].sets[set].wanted = wanted;
        for _ in self.members(app, set).count()..wanted as usize {
            self.create_pod(app, set);
        }
        // Unready pods go first, and then the youngest.
        let mut members: Vec<_> = self.members(app, set).map(|pod| (!pod.is_ready(), pod.number)).collect();
        members.sort_unstable();
        for (_, pod) in members.split_off(wanted as usize) {
            self.delete_pod(pod);
        }
    }

    /// `kubectl rollout undo`: the template before the last comes back whole, marker and all.
    pub fn undo(&mut self, app: usize) {
        let deployment = &self.apps[app];
        let Some(&previous) = deployment.revisions.iter().nth_back(1) else { return };
        let template = deployment.sets[previous].template.clone();
        self.update_app(app, |deployment, second| {
            let own = std::mem::replace(&mut deployment.template, template);
            let new = &deployment.template;
            if new.marker != own.marker {
                deployment.marked = None;
            }
            if (new.image, new.reads) != (own.image, own.reads)
                || (new.marker.is_some() && new.marker != own.marker)
            {
                deployment.edited = Some(second);
            }
        });
    }
}
