//! How a workload's latest restart is going. It has worked when the pods are fresh and ready, not when the write is
//! accepted.

use std::time::Duration;

use super::remedy::{self, Observed, Remedy, Replacer, Standing, template};
use crate::model::{ChangeSeq, Outcome, Restart, Time, VerifiedFresh, Workload};

pub(crate) struct Progress {
    /// The restart as it is to be recorded now.
    pub restart: Restart,
    pub remedy: &'static Remedy,
    pub standing: Standing,
    /// The outcome, if it is news.
    pub ended: Option<Outcome>,
    /// When to look again, if no event comes first.
    pub check_at: Option<Time>,
}

impl Progress {
    /// With `no_doubt`, nothing could make a pod stale. `deadline` is how long a restart may go without progress.
    pub fn of(
        recorded: Option<&Restart>,
        observed: &Observed<'_>,
        no_doubt: bool,
        deadline: Duration,
    ) -> Option<Self> {
        let mut restart = template::unrecorded(recorded, observed, deadline).or_else(|| recorded.cloned())?;
        let remedy = remedy::find(&restart.method)?;
        let standing = (remedy.follow)(&restart, observed);
        let (mut ended, mut check_at) = (None, None);
        match standing {
            Standing::Unseen { until } => check_at = Some(until),
            Standing::TakenOver(outcome) => {
                // A restart that had succeeded keeps that outcome when a deploy follows it, but not when it is undone.
                ended = Some(outcome).filter(|_| restart.is_open() || outcome == Outcome::Reverted);
                restart.patch = None;
            }
            _ if !restart.is_open() => {}
            Standing::Done { .. } => ended = Some(Outcome::Succeeded),
            Standing::RolledOut if no_doubt => ended = Some(Outcome::Succeeded),
            Standing::RolledOut | Standing::Going { .. } => {
                let (best, since) = restart.progress.get_or_insert((0, restart.at));
                if let Standing::Going { score } = standing
                    && score > *best
                {
                    (*best, *since) = (score, observed.now);
                }
                let due = Some(*since + deadline).filter(|_| restart.outcome.is_none());
                ended = due.filter(|due| *due <= observed.now).map(|_| Outcome::Stuck);
                check_at = due.filter(|due| *due > observed.now);
            }
        }
        restart.outcome = ended.or(restart.outcome);
        Some(Self { restart, remedy, standing, ended, check_at })
    }

    /// Whether it can still account for a change: its pods may yet come up, or its marker is still in the template.
    pub fn is_in_effect(&self, workload: &Workload) -> bool {
        self.restart.is_open()
            || template::shows(&self.restart, workload)
            || matches!(self.standing, Standing::Unseen { .. })
    }

    /// Whether it is open, and only the pods can show its end.
    pub fn awaits_pods(&self) -> bool {
        self.restart.is_open() && self.remedy.replacer != Replacer::NewTemplate
    }

    /// The finding that its success amounts to, if it has just succeeded.
    pub fn proof(&self) -> Option<VerifiedFresh> {
        let Restart { seq, read_set_digest, .. } = self.restart;
        let proves = self.ended.is_some() && self.standing == Standing::Done { proves_fresh: true };
        (proves && seq > ChangeSeq::default()).then_some(VerifiedFresh { seq, read_set_digest })
    }

    /// How often the template's marker has been undone, given that it had been `before` times.
    pub fn reverts(&self, before: u32, workload: &Workload) -> u32 {
        match self.ended {
            Some(Outcome::Reverted) => before.saturating_add(1),
            // Under Helm only reverts in a row count, with no finished restart between them.
            Some(Outcome::Succeeded)
                if self.remedy.replacer == Replacer::NewTemplate && workload.is_only_helms() =>
            {
                0
            }
            _ => before,
        }
    }
}
