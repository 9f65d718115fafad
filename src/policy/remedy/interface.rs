//! What a remedy is given, and what it has to answer.

use crate::model::{
    Cause, Key, Name, Outcome, Patch, Pod, Restart, Scope, Strategy, TemplateStamp, Time, Wait, Workload,
    WorkloadId, count, list,
};
use crate::policy::in_place::outlook::Outlook;
use crate::policy::intervals::StaleInterval;
use crate::policy::overrides::Overrides;
use crate::policy::staleness::Verdict;
use crate::policy::subscription::Subscription;
use crate::protocol::Action;

/// One way of getting a workload's pods onto today's config.
#[derive(Debug)]
pub(crate) struct Remedy {
    /// Its name in Events, metrics and the ledger, where users know it as the strategy.
    pub name: &'static str,
    pub replacer: Replacer,
    /// Why this is the remedy for a workload, if it is.
    pub suits: fn(&Wishes<'_>) -> Option<&'static str>,
    /// The next write, or what that has to wait for.
    pub next: fn(&Order<'_>) -> Result<Write, Wait>,
    /// How a restart that it has begun is going.
    pub follow: fn(&Restart, &Observed<'_>) -> Standing,
}

/// Who replaces the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replacer {
    /// The workload's controller, from a template that lull has changed.
    NewTemplate,
    /// The workload's controller, from the same template, after one write by lull.
    Controller,
    /// lull, with one write for each pod.
    Lull,
    /// The pods stay, and lull has each read its files again.
    Nobody,
}

/// What a remedy is chosen by.
pub(crate) struct Wishes<'a> {
    pub workload: &'a Workload,
    pub overrides: &'a Overrides,
    pub strategy: Strategy,
    /// How often a tool has undone a change of lull's to the template.
    pub reverts: u32,
}

impl Wishes<'_> {
    /// The reason to give if a user has asked for this strategy by name.
    pub fn asks_for(&self, strategy: Strategy) -> Option<&'static str> {
        (self.strategy == strategy).then_some(match self.overrides.strategy {
            Some(_) => "its lull.dev/strategy asks for it",
            None => "--reload-strategy asks for it",
        })
    }

    pub fn kind_offers(&self, remedy: &Remedy) -> bool {
        self.workload.id.kind.own_remedy == Some(remedy.name)
    }
}

/// A remedy with the reason for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub remedy: &'static Remedy,
    /// The strategy that was asked for. It also decides which marker is written.
    pub strategy: Strategy,
    pub why: &'static str,
}

impl Remedy {
    pub fn is_in_place(&self) -> bool {
        self.replacer == Replacer::Nobody
    }
}

impl Choice {
    /// Whether lull may remove pods that the workload's own updates would leave alone.
    pub fn evicts_by_name(&self) -> bool {
        self.strategy == Strategy::Evict && self.remedy.replacer == Replacer::Lull
    }
}

/// A workload whose stale pods are to be replaced.
pub(crate) struct Order<'a> {
    pub choice: Choice,
    pub key: &'a Key,
    pub scope: &'a Scope,
    pub workload: &'a Workload,
    /// The object that holds the template, with its resourceVersion: the workload, or a Deployment that lends it one.
    pub template_holder: (&'a WorkloadId, &'a Name),
    pub subscriptions: &'a [Subscription<'a>],
    pub intervals: &'a [StaleInterval],
    pub verdict: &'a Verdict,
    /// The stale pods that are to go.
    pub targets: &'a [&'a Pod],
    pub causes: &'a [Cause],
    /// When `lull restart` asked for this, if it did.
    pub requested: Option<Time>,
    /// When a restart that already brings in every change last made progress.
    pub last_step: Option<Time>,
    /// `None` unless the workload asks for reloads in place.
    pub outlook: Option<&'a Outlook>,
    /// An earlier restart or reload has broken it.
    pub in_trouble: bool,
    pub now: Time,
}

impl Order<'_> {
    /// A write, with the text that most remedies announce themselves with.
    pub fn write(&self, action: Action) -> Write {
        let pods = count(self.targets.len(), "pod");
        let what = match self.requested {
            Some(_) => format!("{pods}, as `lull restart` has asked"),
            None => format!("{pods} stale after a change to {}", list(self.causes)),
        };
        let (name, why) = (self.choice.remedy.name, self.choice.why);
        let obstacle = self.outlook.and_then(|it| it.obstacle.as_ref());
        let obstacle = obstacle.map(|it| format!(". No reload in place: {}", it.why)).unwrap_or_default();
        let announcement = format!("Restarting: {what}. Strategy {name}: {why}{obstacle}");
        Write { action, announcement, patch: None }
    }

    /// The request or the changes behind it, for a text of a remedy's own.
    pub fn occasion(&self) -> String {
        match self.requested {
            Some(_) => "a request by `lull restart`".into(),
            None => format!("a change to {}", list(self.causes)),
        }
    }
}

pub(crate) struct Write {
    pub action: Action,
    /// The Event's text, if this write begins a restart.
    pub announcement: String,
    /// What the remedy has to remember in order to follow the restart.
    pub patch: Option<Patch>,
}

/// What a restart is followed by.
pub(crate) struct Observed<'a> {
    pub workload: &'a Workload,
    pub stamp: TemplateStamp,
    /// The template's digests were made with lull's key, so they can be compared with the ledger's.
    pub keyed: bool,
    /// Even a finished rollout could leave a stale pod: a detached one, or one that got its config from a node's cache.
    pub may_linger: bool,
    pub now: Time,
}

/// How a restart is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The watch has yet to show lull's write, and is given until then.
    Unseen { until: Time },
    /// A higher score than before is progress, and starts the deadline afresh.
    Going { score: u32 },
    /// The workload's status shows no rollout. The restart has worked once the pods are found fresh.
    RolledOut,
    /// It has worked. With `proves_fresh`, no pod has to be read to know that all are fresh.
    Done { proves_fresh: bool },
    /// Someone else's write has undone or replaced lull's.
    TakenOver(Outcome),
}

/// Follows a restart that leaves no mark on the workload, so that only its pods can tell.
pub(super) fn by_pods(_: &Restart, &Observed { workload, stamp, .. }: &Observed<'_>) -> Standing {
    // Someone's canary may wait, or stay aborted, long after every pod is fresh.
    let is_held_up = workload.status.is_unpromoted() || workload.status.aborted;
    let rolled_out = workload.has_rolled_out(stamp.generation) || (is_held_up && workload.is_available());
    if rolled_out { Standing::RolledOut } else { Standing::Going { score: 0 } }
}
