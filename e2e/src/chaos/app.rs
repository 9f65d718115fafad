//! A Deployment whose Secret never takes the same value twice, and the judge of lull's writes to it.

use std::sync::Arc;

use crate::{audit::Request, helm::APP_CHART, *};

pub struct App {
    pub workload: Object,
    pub source: Object,
    /// The Secret's value, which counts its changes.
    pub round: u32,
    image: u32,
    helm: Option<Helm>,
}

impl App {
    pub fn plain(t: &Scenario, name: &str) -> Self {
        let source = t.create(secret(name, &[("password", "1")]));
        let workload = t.deploy(deployment(name).auto().env_from(&source));
        Self { workload, source, round: 1, image: 1, helm: None }
    }

    pub fn released(t: &Scenario, helm: Helm, name: &str) -> Self {
        helm.run(&["install", name, APP_CHART, "--set=earlySecret=true", "--set-string=password=1"]);
        let (workload, source) = (t.object(DEPLOYMENT, name), t.object(SECRET, &format!("{name}-db")));
        t.wait_ready(&workload);
        Self { workload, source, round: 1, image: 1, helm: Some(helm) }
    }

    pub fn edit(&mut self, t: &Scenario) {
        self.round += 1;
        t.set(&self.source, "password", &self.round.to_string());
    }

    /// A Helm upgrade that changes the Secret, and then runs a hook for longer than lull's debounce.
    pub fn upgrade(&mut self, with_image: bool) {
        self.round += 1;
        self.image += u32::from(with_image);
        self.helm.as_ref().expect("a release").run(&[
            "upgrade",
            &self.workload.name,
            APP_CHART,
            "--history-max=3",
            "--set=earlySecret=true,job.hooks=pre-upgrade,job.duration=2s",
            &format!("--set-string=password={},image=app:{}", self.round, self.image),
        ]);
    }

    /// Whether every live pod has read today's value. It costs no request.
    pub fn is_fresh(&self, t: &Scenario) -> bool {
        t.pods(&self.workload).iter().all(|pod| pod.value("password") == Some(&self.round.to_string()))
    }

    /// The writes to the Secret after its creation.
    pub fn changes(&self, t: &Scenario) -> Vec<Arc<Request>> {
        let is_change = |it: &Request| it.is_about(&self.source) && it.is_write() && it.verb != "delete";
        t.cluster.audit.requests(|it| is_change(it) && it.succeeded()).split_off(1)
    }

    /// lull's restarts that the rule does not allow. Each needs a change of its own, made no earlier than the second
    /// in which the first pod of the current revision was created.
    pub fn spare_restarts(&self, t: &Scenario) -> Vec<Arc<Request>> {
        let (pods, mut changes) = (t.all_pods(&self.workload), self.changes(t).into_iter().peekable());
        let mut writes = t.writes_to(&self.workload);
        writes.retain(|write| {
            let newest = pods.iter().rfind(|pod| pod.created < write.received).expect("a pod to restart");
            let first = pods.iter().find(|pod| pod.revision == newest.revision).unwrap_or(newest);
            let created: Timestamp = text(&first.metadata["creationTimestamp"]).parse().expect("a timestamp");
            while changes.next_if(|change| change.answered < created).is_some() {}
            changes.next_if(|change| change.received < write.received).is_none()
        });
        writes
    }

    /// lull's writes, failed ones too, that came while Helm's release was pending.
    pub fn writes_during_deploys(&self, t: &Scenario) -> Vec<Arc<Request>> {
        let Some(helm) = &self.helm else { return Vec::new() };
        let is_pending = |time| {
            helm.status_at(&self.workload.name, time).is_some_and(|status| status.starts_with("pending"))
        };
        t.writes()
            .into_iter()
            .filter(|write| write.is_about(&self.workload) && is_pending(write.received))
            .collect()
    }

    pub fn upgrades(&self) -> u32 {
        if self.helm.is_some() { self.round - 1 } else { 0 }
    }
}
