//! Giving running pods their new files, and telling the app. Each step follows from the notes on the pods, so a new
//! process carries on where the last one stopped.

use std::time::Duration;

use super::interface::{Observed, Order, Remedy, Replacer, Standing, Write, by_pods};
use crate::model::{
    Call, Note, Pod, REFUSED, RELOAD, Restart, Time, UpdateStyle, Visit, Visited, Wait, Workload, count,
};
use crate::policy::in_place::outlook::{AFTER_CALL, MOST_UNREACHED, Outlook};
use crate::policy::staleness::Verdict;
use crate::protocol::Action;

const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// Nothing is restarted on a config that may be bad, so a pod that lull would have given up is still tried this often.
const AFTER_GIVING_UP: Duration = Duration::from_secs(60);
const MOST_AT_ONCE: usize = 16;
const HAS_FAILED: &str = "a pod has refused the config, or was broken by it";

/// `assess` chooses it by the pods, so it suits no workload as such.
pub(crate) const REMEDY: Remedy =
    Remedy { name: "in-place", replacer: Replacer::Nobody, suits: |_| None, next, follow };

/// A pod that was unready before is not the reload's doing. After a failure, all have to be up again.
fn follow(restart: &Restart, observed: &Observed<'_>) -> Standing {
    if restart.failed { by_pods(restart, observed) } else { Standing::RolledOut }
}

fn next(order: &Order<'_>) -> Result<Write, Wait> {
    let outlook = order.outlook.ok_or_else(|| RELOAD.because("its setting has yet to be read"))?;
    let pace = Pace { outlook, verdict: order.verdict, now: order.now };
    let retries = order.targets.iter().filter_map(|pod| Some((pace.retry_at(pod)?, *pod)));
    let due = match (pace.halt(), retries.min_by_key(|(at, _)| *at)) {
        (Ok(()), _) => due(order, &pace)?,
        (Err(_), Some((at, pod))) if at <= order.now => vec![pod],
        (Err(wait), retry) => return Err(Wait { until: wait.until.or(retry.map(|(at, _)| at)), ..wait }),
    };
    let visits = due.into_iter().map(|pod| visit(order, outlook, pod)).collect::<Result<_, _>>()?;
    let (pods, how) = (count(order.targets.len(), "pod"), &outlook.files.setting.how);
    let announcement = format!("Reloading in place by {how}: {pods} stale after {}", order.occasion());
    Ok(Write { action: Action::Reload(visits), announcement, patch: None })
}

/// The pods to visit now.
fn due<'a>(
    &Order { workload, verdict, targets, now, .. }: &Order<'a>,
    pace: &Pace<'_>,
) -> Result<Vec<&'a Pod>, Wait> {
    let is_tested = pace.tested_at().is_some_and(|at| at <= now);
    let (mut due, mut waits) = (Vec::new(), Vec::new());
    for pod in targets {
        match pace.turn(pod, is_tested) {
            Err(wait) => waits.push(wait),
            Ok(()) => due.push(*pod),
        }
    }
    // A pod that has refused goes before any other is risked, and so does one that serves nobody. The oldest note is
    // next, so that a source which keeps changing still gets round all pods.
    due.sort_by_key(|pod| {
        let has_refused = pod.note.as_ref().is_some_and(|it| it.visited.refusal().is_some());
        (!has_refused, pod.ready_since.is_some(), pod.note.as_ref().map(|it| it.at))
    });
    due.truncate(if is_tested { width(workload, verdict) } else { 1 });
    if due.is_empty() {
        let soonest = waits.into_iter().min_by_key(|wait| (wait.until.is_none(), wait.until));
        return Err(soonest.unwrap_or_else(|| RELOAD.because("no pod can be called yet")));
    }
    Ok(due)
}

/// As many as the workload's own update may take down, since a reload can.
fn width(workload: &Workload, verdict: &Verdict) -> usize {
    let UpdateStyle::Rolling { unavailable, .. } = workload.spec.style else { return 1 };
    let ready = verdict.live().filter(|pod| pod.ready_since.is_some()).count();
    let down = (workload.spec.replicas as usize).saturating_sub(ready);
    (unavailable as usize).saturating_sub(down).clamp(1, MOST_AT_ONCE)
}

fn visit(order: &Order<'_>, outlook: &Outlook, pod: &Pod) -> Result<Visit, Wait> {
    let call = outlook.files.call(pod).map_err(|why| RELOAD.because(why))?;
    // A pod that an earlier reload has broken is still expected back.
    let is_expected = pod.note.as_ref().is_some_and(|it| it.serving) && order.in_trouble;
    let first = Note {
        config: outlook.reloads.digest_for(pod),
        since: order.now,
        serving: is_expected,
        ..Note::default()
    };
    let note = outlook.note(pod).copied().unwrap_or(first);
    let is_starting = outlook.is_starting(pod, order.now);
    let note = Note {
        // An app that does not listen yet keeps two tries for when it does.
        unreached: note.unreached.min(if is_starting && !note.serving {
            MOST_UNREACHED - 3
        } else {
            u8::MAX
        }),
        at: order.now,
        visited: if pod.reach.placed { Visited::Touched } else { Visited::Proven },
        early: matches!(call, Call::Signal { .. }) && is_starting,
        serving: note.serving || pod.ready_since.is_some(),
        ..note
    };
    let in_sight = order.subscriptions.iter().filter(|it| !(it.history.deleted && outlook.selective));
    let proves = outlook.proves && !pod.reach.on_host;
    let is_blind = order.intervals.iter().any(|it| outlook.files.may_hold_unknown(it));
    Ok(Visit {
        pod: pod.name.clone(),
        uid: pod.uid.clone(),
        version: pod.version,
        note,
        proof: proves.then(|| outlook.files.to_prove(in_sight, order.intervals)),
        is_conclusive: !is_blind || note.has_outlasted_sync(),
        call: pod.reach.placed.then_some(call),
    })
}

/// When the pods of a reload may be visited, and when it is over.
pub(crate) struct Pace<'a> {
    pub outlook: &'a Outlook,
    pub verdict: &'a Verdict,
    pub now: Time,
}

impl Pace<'_> {
    /// What the reload has to wait for after its last call, so that it is not called good too early.
    pub fn settle(&self) -> Result<(), Wait> {
        self.halt()?;
        self.until(self.tested_at(), "its first pod has to stay ready")
    }

    fn until(&self, time: Option<Time>, detail: &str) -> Result<(), Wait> {
        time.filter(|time| *time > self.now).map_or(Ok(()), |time| Err(RELOAD.because(detail).until(time)))
    }

    /// The pods that were serving when lull came with today's config.
    fn serving(&self) -> impl Iterator<Item = (&Pod, &Note)> {
        self.verdict.live().filter_map(|pod| Some((pod, self.outlook.note(pod).filter(|it| it.serving)?)))
    }

    /// What stops every visit.
    fn halt(&self) -> Result<(), Wait> {
        let Self { outlook, verdict, now } = self;
        // A refusal that no reload on record accounts for is asked for again, so that people are told of it.
        let is_recorded = |(pod, _): &(&Pod, u16)| {
            outlook.note(pod).zip(outlook.began).is_some_and(|(it, began)| it.at >= began)
        };
        if let Some((pod, status)) = outlook.refusals(verdict).find(is_recorded) {
            return Err(
                REFUSED.because(format!("pod {} answered HTTP {status}, and keeps its old config", pod.name))
            );
        } else if outlook.has_failed(verdict)
            && !outlook.may_try_again(verdict, *now)
            && verdict.stale().next().is_some()
        {
            return Err(REFUSED.because(HAS_FAILED));
        } else if let Some(pod) = verdict.live().find(|pod| outlook.has_harmed(pod)) {
            return Err(RELOAD.because(format!("pod {} has not been ready since its reload", pod.name)));
        }
        let calls = self.serving().filter(|(_, it)| it.visited.is_taken());
        self.until(calls.map(|(_, note)| note.at + AFTER_CALL).max(), "a pod has just been reloaded")
    }

    fn tested_at(&self) -> Option<Time> {
        self.outlook.tested_at(self.verdict)
    }

    /// Whether a stale pod may be visited now.
    fn turn(&self, pod: &Pod, is_tested: bool) -> Result<(), Wait> {
        self.until(Some(self.outlook.from), "waiting for the second of the change to pass")?;
        let note = self.outlook.note(pod);
        let is_early = note.is_some_and(|it| it.early && it.visited == Visited::Proven);
        if (pod.reach.placed && !pod.reach.running) || (is_early && self.outlook.is_starting(pod, self.now)) {
            let ends = [self.outlook.start_deadline(pod), self.tested_at()].into_iter().flatten();
            let wait = RELOAD.because(format!("pod {} has yet to start", pod.name));
            return Err(Wait { until: ends.filter(|at| *at > self.now).min(), ..wait });
        }
        if !is_tested && pod.ready_since.is_some() && !note.is_some_and(|it| it.serving) {
            self.until(self.tested_at(), "its first pod has to stay ready")?;
            let is_coming_up = |it: &&Pod| {
                it.current && it.created >= self.outlook.from && self.outlook.is_starting(it, self.now)
            };
            let first = self.serving().map(|(pod, _)| pod).find(|pod| pod.reach.running);
            if let Some(first) = first.or_else(|| self.verdict.fresh().find(is_coming_up)) {
                return Err(RELOAD.because(format!("pod {} goes first", first.name)));
            }
        }
        let Some(note) = note else { return Ok(()) };
        let detail = match note.visited {
            // It is stale for what only a restart brings, and a refusal holds that.
            _ if note.is_finished() => return Err(REFUSED.because(HAS_FAILED)),
            Visited::Unproven => {
                "without proof of the new files, lull repeats itself for up to three minutes".into()
            }
            Visited::Undelivered => format!("pod {} has yet to get the new files", pod.name),
            _ => format!("pod {} has yet to answer", pod.name),
        };
        self.until(self.next_visit(pod, note), &detail)
    }

    /// When to visit a pod on which the reload has halted. It may have read older files, and has nothing to lose.
    fn retry_at(&self, pod: &Pod) -> Option<Time> {
        let note = self.outlook.note(pod)?;
        let is_down = self.outlook.has_harmed(pod) && pod.reach.running && note.doubts == 0;
        let is_open = !matches!(note.visited, Visited::Proven | Visited::Refused(_) | Visited::Barred(_));
        note.retry_at().or(self.next_visit(pod, note).filter(|_| is_down && is_open))
    }

    fn next_visit(&self, pod: &Pod, note: &Note) -> Option<Time> {
        let failures = match note.visited {
            _ if self.outlook.given_up(pod).is_some() => return Some(note.at + AFTER_GIVING_UP),
            Visited::Unproven => return note.repeat_at(),
            Visited::Undelivered => note.undelivered,
            _ => note.unreached,
        };
        let pause = Duration::from_secs(2u64.saturating_pow(failures.saturating_sub(1).into()));
        Some(note.at + pause.min(LONGEST_BACKOFF))
    }
}
