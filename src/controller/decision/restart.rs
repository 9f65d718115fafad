//! From stale pods to a write.

use super::{Case, Decision, Stop, follow::ROLLING_OUT};
use crate::{
    controller::state::{Call, Intent, WorkloadState},
    model::{
        Name,
        hold::{Hold, Wait},
        ledger::{Outcome, Patch, Restart},
        notice::{Cause, Reason, count, list},
        pod::{Pod, Step},
        settings::{Method, Strategy},
        workload::{CONFIG_HASH, LAST_RELOADED_FROM, MARKER_VARIABLE_PREFIX, Template},
    },
    policy::{eviction, method, method::Choice, staleness, staleness::Verdict, subscription},
    protocol::{Action, Marker},
};

/// A Job's name becomes a label value.
const JOB_NAME_BYTES: usize = 63;

impl Decision<'_> {
    /// Some pod is stale: waits for what has to be waited for, then writes.
    pub(super) fn restart(&mut self, case: &Case<'_>, verdict: &Verdict) -> Result<(), Stop> {
        let causes = staleness::causes(&verdict.intervals);
        self.require_sources(&causes)?;
        let WorkloadState { workload, interest, record, .. } = &*self.slot;
        let choice = method::choose(workload, &interest.overrides, self.settings, record.reverts);
        if workload.spec.paused {
            return Err(Wait::new(Hold::Paused, format!("the {} is paused", workload.id.kind)).into());
        }
        let covering = self.covering_restart(case).map(|restart| restart.method);
        let in_hand = covering.is_some_and(|method| method != Method::Evict)
            || workload.spec.restart_at.is_some_and(|at| {
                verdict.intervals.iter().all(|period| period.until.latest < at) && at <= self.now
            });
        // Pods of older revisions are on their way out already, unless the rollout that would replace them was aborted.
        // Someone else's aborted deploy is tried again only for a change that came after it.
        let Template { written, marked, .. } = workload.template;
        let retries = workload.status.aborted
            && (marked >= Some(written)
                || verdict.intervals.iter().any(|period| period.until.earliest > written));
        let wanted = |pod: &&Pod| {
            pod.detached.is_none()
                && if method::is_pinned(workload, pod) {
                    choice.evicts_by_name()
                } else {
                    (pod.current || retries) && !in_hand
                }
        };
        let targets: Vec<_> = verdict.stale().filter(wanted).collect();
        if targets.is_empty() {
            return self.attend_to_old_pods(case, verdict, &causes);
        }
        let undone = record
            .restart
            .as_ref()
            .is_some_and(|last| last.outcome == Some(Outcome::Reverted) && last.seq >= case.latest);
        if undone && record.reverts > 1 && choice.method.patches_template() {
            return Err(
                self.manual("its template keeps being reverted; set lull.dev/strategy to evict", &causes)
            );
        }

        let begins = covering != Some(Method::Evict);
        if begins {
            self.pass_guards(case, &causes)?;
            self.pass_pacing(&causes)?;
        }
        if !choice.method.patches_template() {
            // Nothing could show that a pod made in the second of the change came after it.
            // A source that changes every second must not put it off for ever.
            let overdue = self
                .slot
                .work()
                .burst
                .is_some_and(|burst| burst.first + self.settings.debounce_max <= self.now);
            let intervals = if overdue { &verdict.intervals } else { &case.intervals };
            let safe = intervals.iter().map(|period| period.until.latest.next_second()).max();
            if let Some(safe) = safe.filter(|safe| *safe > self.now) {
                return Err(Wait::new(Hold::Debounce, "waiting for the second of the change to pass")
                    .until(safe)
                    .into());
            }
        }
        let step = match choice.method {
            Method::Evict => {
                match eviction::next(&self.slot.workload, verdict, &targets, &choice, self.now) {
                    Err(wait) if wait.hold == Hold::Manual => return Err(self.manual(&wait.detail, &causes)),
                    other => Some(other?),
                }
            }
            _ => None,
        };
        self.pass_last_checks(&causes, begins, &format!("restart it by {}", choice.method))?;

        let config = subscription::config_digest(self.key, case.subscriptions);
        let WorkloadState { workload, lender, .. } = &*self.slot;
        let hash = subscription::marker(self.key, config, &workload.uid, workload.generation);
        let marker = marker(&choice, &workload.template, causes.last(), &hash, self.now.0 / 1000);
        let verified = self.clean_now(case.subscriptions);
        let patch = Patch {
            marker: hash.clone(),
            generation: workload.generation.saturating_add(1),
            base: workload.template.base,
        };
        let action = match (step, choice.method) {
            (Some(step), _) => Action::Pod(step),
            (_, Method::RestartAt) => {
                Action::RestartAt { version: workload.version.clone(), at: self.now.floor() }
            }
            (_, Method::Recreate) => Action::CopyJob(marker),
            (_, Method::Trigger) => {
                let changed = case.intervals.iter().map(|period| period.until.written.0).max().unwrap_or(0);
                Action::RunCronJob {
                    job: job_name(
                        &workload.id.name,
                        &subscription::marker(self.key, config, &workload.uid, changed),
                    ),
                    marker,
                }
            }
            _ => {
                let (target, version) = lender
                    .as_ref()
                    .map_or((&workload.id, &workload.version), |lender| (&lender.id, &lender.version));
                Action::Mark { target: target.clone(), version: version.clone(), marker, hash }
            }
        };
        let message = announcement(&choice, targets.len(), &causes);
        let restart = Restart {
            at: self.now,
            seq: verified.seq,
            read_set_digest: verified.read_set_digest,
            method: choice.method,
            causes,
            patch: choice.method.patches_template().then_some(patch),
            progress: None,
            outcome: None,
        };
        self.send(action, begins.then_some((restart, message)));
        Ok(())
    }

    /// Nothing restarts while new pods could not start.
    fn require_sources(&mut self, causes: &[Cause]) -> Result<(), Wait> {
        let workload = &self.slot.workload;
        let missing =
            subscription::missing(&workload.id, &workload.template, self.sources, &self.settings.scope);
        if missing.is_empty() {
            return Ok(());
        }
        let detail = format!("new pods could not start without {}", list(&missing));
        self.slot.tell_once(self.out, Reason::SourceMissing, &detail, || {
            format!(
                "Not restarting for {}: {detail}. Restore what is missing, or make it optional",
                list(causes)
            )
        });
        Err(Wait::new(Hold::MissingSource, detail))
    }

    /// The stale pods are none that a restart would replace.
    fn attend_to_old_pods(
        &mut self,
        case: &Case<'_>,
        verdict: &Verdict,
        causes: &[Cause],
    ) -> Result<(), Stop> {
        let workload = &self.slot.workload;
        if let Some(pod) = eviction::blocker(workload, verdict).cloned() {
            // A restart of lull's own has passed them already.
            if self.covering_restart(case).is_none() {
                self.pass_guards(case, causes)?;
            }
            self.pass_last_checks(causes, false, &format!("remove pod {}", pod.name))?;
            self.send(Action::Pod(Step::Delete(pod)), None);
            return Ok(());
        }
        if verdict.stale().all(|pod| method::is_pinned(workload, pod)) {
            let why = if workload.spec.partition > 0 {
                "they are below its partition"
            } else {
                "its update strategy replaces no pod"
            };
            return Err(self.manual(
                &format!("{why}; delete the stale pods, or set lull.dev/strategy to evict"),
                causes,
            ));
        }
        Err(Wait::new(Hold::Rollout, ROLLING_OUT).into())
    }

    fn manual(&mut self, detail: &str, causes: &[Cause]) -> Stop {
        let changes = list(causes);
        self.slot.tell_once(self.out, Reason::ManualRestartNeeded, (&changes, detail), || {
            format!("Pods are stale on {changes}, and {detail}")
        });
        Wait::new(Hold::Manual, detail).into()
    }

    /// What has to be true at the moment of a write.
    fn pass_last_checks(&mut self, causes: &[Cause], needs_place: bool, what: &str) -> Result<(), Stop> {
        let fresh = self.slot.view().is_some_and(|view| !view.spent);
        if fresh || self.slot.hold().is_some_and(Hold::is_deploy) {
            self.pass_deploys(causes)?;
        }
        if self.settings.dry_run {
            return Err(Wait::new(Hold::DryRun, format!("without --dry-run, lull would {what}")).into());
        }
        if needs_place {
            self.take_place()?;
        }
        self.require_fresh_view()
    }

    pub(super) fn send(&mut self, action: Action, restart: Option<(Restart, String)>) {
        let step = if let Action::Pod(step) = &action { Some(step.clone()) } else { None };
        let workload = &self.slot.workload;
        let ticket = self.out.act(&workload.id, &workload.uid, action, self.now);
        self.slot.work().call = Some((ticket, Call::Act(Box::new(Intent { restart, step }))));
    }
}

fn announcement(choice: &Choice, pods: usize, causes: &[Cause]) -> String {
    let (changes, Choice { method, why, .. }) = (list(causes), choice);
    match method {
        Method::Recreate => {
            format!("Running the Job again, since it was created before a change to {changes}")
        }
        Method::Trigger => format!("Running the CronJob once for a change to {changes}"),
        _ => format!(
            "Restarting: {} stale after a change to {changes}. Strategy {method}: {why}",
            count(pods, "pod")
        ),
    }
}

/// lull's own marker, or Reloader's where one of its strategies is asked for by name.
fn marker(choice: &Choice, template: &Template, cause: Option<&Cause>, hash: &Name, seconds: i64) -> Marker {
    let own = || Marker::Annotation { key: CONFIG_HASH, value: hash.to_string() };
    let Some(source) = cause.map(|cause| &cause.source) else { return own() };
    let reference = template
        .references
        .iter()
        .find(|reference| (reference.kind, &reference.name) == (source.kind, &source.name));
    let container = reference.map_or(&template.first_container, |reference| &reference.container).clone();
    match choice.strategy {
        Strategy::EnvVars => {
            let name =
                format!("{MARKER_VARIABLE_PREFIX}{}_{}", variable_part(&source.name), source.kind.token());
            Marker::Variable { container, name, value: hash.to_string() }
        }
        Strategy::Annotations => {
            #[derive(serde::Serialize)]
            #[serde(rename_all = "camelCase")]
            struct ReloadedFrom<'a> {
                r#type: String,
                name: &'a str,
                namespace: &'a str,
                hash: &'a str,
                container_refs: [&'a str; 1],
                observed_at: i64,
            }
            let (name, namespace) = (&source.name, &source.namespace);
            let from = ReloadedFrom {
                r#type: source.kind.token(),
                name,
                namespace,
                hash,
                container_refs: [&container],
                observed_at: seconds,
            };
            serde_json::to_string(&from)
                .map_or_else(|_| own(), |value| Marker::Annotation { key: LAST_RELOADED_FROM, value })
        }
        Strategy::Auto | Strategy::Template | Strategy::Evict => own(),
    }
}

/// `my-app.conf` gives `MY_APP_CONF`.
fn variable_part(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_uppercase()
}

fn job_name(cron_job: &str, hash: &str) -> String {
    let suffix: String = hash.chars().take(10).collect();
    let stem: String = cron_job.chars().take(JOB_NAME_BYTES - suffix.len() - 1).collect();
    format!("{}-{suffix}", stem.trim_end_matches('.'))
}
