//! Answers the controller's requests from the kit's cluster, and notes its writes and Events.

use lull::cluster::decode;
use lull::model::{Activity, Annotations, Reading, Step};
use lull::protocol::{Action, Done, Failure, Input, Inspection, Object, Output, Tally};

use super::expect::Seen;
use super::{Fault, Kit, Ref, name};

impl Kit {
    pub(super) fn answer(&mut self, output: Output) {
        let answer = match output {
            Output::ReadOwner(owner) => {
                let activity = self.owners.get(&owner.to_string()).cloned().unwrap_or(Ok(Activity::Idle));
                Input::OwnerRead(owner, activity.map(|activity| Reading { activity, forbidden: None }))
            }
            Output::Act { ticket, workload, ref action, .. }
                if let Action::LabelRevision { cause, .. } = &**action =>
            {
                self.revision_causes.push(cause.clone());
                Input::Acted(workload, ticket, Ok(Done::Other))
            }
            Output::Act { ticket, workload, action, .. } => {
                let result = self.write(self.cluster.find(&workload).expect("a workload"), &action);
                Input::Acted(workload, ticket, result)
            }
            Output::ReadNamespace(name) => {
                self.namespace_reads += 1;
                let annotations = self.read_namespace(name.to_string().leak());
                Input::NamespaceRead(name, self.pod_read_failure.clone().map_or(Ok(annotations), Err))
            }
            Output::Notice(notice) => {
                return self.events.push(Seen {
                    warning: notice.reason.is_warning(),
                    alert: notice.reason.is_alert(),
                    message: notice.message,
                    ..self.seen(self.cluster.find(&notice.workload).expect("a workload"), name(notice.reason))
                });
            }
            Output::Tally(tally) => {
                return self.tallies.push(match tally {
                    Tally::Restart(_, method) => format!("restart {}", name(method)),
                    Tally::Ended(outcome) => format!("ended {}", name(outcome)),
                    Tally::WriteFailed(_, failure) => format!("write-failed {}", name(failure)),
                    Tally::HoldExpired(hold) => format!("hold-expired {}", name(hold)),
                });
            }
            other => self.inspect(other),
        };
        self.inputs.push_back(answer);
        self.deliver_changes();
    }

    /// Answers a read of a workload's pods. Nothing else in the kit knows the request or the answer.
    fn inspect(&mut self, output: Output) -> Input {
        let Output::Inspect { ticket, workload, reread, as_of, may_lag } = output else {
            panic!("the kit has no answer to {output:?}")
        };
        self.pod_reads += 1;
        self.pod_lists += usize::from(!may_lag);
        self.last_read_lagged = may_lag;
        self.namespace_reads += usize::from(!self.settings.scope.is_global());
        if let Some(failure) = self.pod_read_failure.clone() {
            return Input::Inspected(workload.id.clone(), ticket, Err(failure));
        }
        let id = self.cluster.find(&workload.id).expect("a workload");
        let pods = self.cluster.pods.get(&id).into_iter().flat_map(|pods| {
            pods.all.iter().map(|own| {
                let mut pod = decode::pod(id.kind(), &own.json.to_string()).unwrap().expect("a live pod").pod;
                pod.current = pods.is_current(own);
                pod
            })
        });
        let read = |id: Ref| self.decode(id, &self.cluster.objects[&id]);
        let inspection = Inspection {
            pods: pods.collect(),
            template: workload.template.from_pods.then(|| self.template_of_pods(id)),
            workload: match reread.and_then(|id| read(self.cluster.find(&id)?)) {
                Some(Object::Workload(workload)) => Some(workload),
                _ => None,
            },
            namespace: self.read_namespace(id.namespace),
            namespace_refused: self.namespace_refusal.clone(),
            earlier_pods: as_of.into_iter().map(|version| self.cluster.pods_at(id, version)).collect(),
        };
        Input::Inspected(workload.id.clone(), ticket, Ok(inspection))
    }

    fn read_namespace(&self, name: &'static str) -> Option<Annotations> {
        let id = Ref::namespace(name);
        match self.decode(id, &self.cluster.objects[&id]) {
            _ if self.namespace_refusal.is_some() || self.settings.scope.is_global() => None,
            Some(Object::Namespace(_, annotations)) => Some(annotations),
            _ => None,
        }
    }

    fn write(&mut self, id: Ref, action: &Action) -> Result<Done, Failure> {
        let what = match action {
            Action::Mark { .. } => "patch",
            Action::Unmark { .. } => "unmark",
            Action::Merge { .. } => "merge",
            Action::Pod(Step::Detach(..)) => "detach",
            Action::Pod(Step::Evict(_)) => "evict",
            Action::Pod(Step::Delete(_)) => "delete",
            Action::Pod(Step::Mark(_)) => "mark",
            Action::Reload(_) => return self.cluster.perform(id, action),
            Action::CopyJob(_) => "copy-job",
            Action::ReplaceJob(_) => "replace-job",
            Action::RunCronJob(_) => "run-cron-job",
            Action::ClearAnnotation { key: "lull.dev/approved", .. } => "clear-approval",
            Action::ClearAnnotation { .. } => "clear-request",
            Action::DisownContainers => "disown",
            Action::LabelRevision { .. } => "label",
            Action::RewordTimeout { .. } => "reword",
        };
        let fault = self.faults.pop_front();
        let result = match &fault {
            Some(Fault::Fail(failure)) => Err(failure.clone()),
            _ => self.cluster.perform(id, action),
        };
        self.writes.push(self.seen(id, if result.is_ok() { what.into() } else { format!("failed {what}") }));
        match fault {
            Some(Fault::LoseAnswer) => {
                Err(Failure::Unavailable { detail: "timed out".into(), retry_after: None })
            }
            _ => result,
        }
    }

    fn seen(&self, about: Ref, what: String) -> Seen {
        Seen { at: self.now(), about, what, message: String::new(), warning: false, alert: false }
    }
}
