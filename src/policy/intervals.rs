//! The times in which a source differed from today's, in the keys that a workload reads.

use std::collections::{BTreeMap, BTreeSet};

use super::subscription::{self, Subscription};
use crate::model::{
    Bounds, Cause, Change, ChangeSeq, Content, Event, Name, Settings, SourceId, Time, Use, VerifiedFresh,
    Version, WorkloadKind,
};

/// A pod that read its config in this time is stale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaleInterval {
    pub source: SourceId,
    /// `None` reaches back for ever.
    pub from: Option<Bounds>,
    pub until: Bounds,
    /// After an outage, kubelets may serve the old version until this time.
    pub cached_until: Option<Time>,
    /// Kubelets may serve it for as long as a pod uses it, since the source was immutable.
    pub immutable: bool,
    /// The source seemed to be absent, so only a container that was running then can have read it.
    pub needs_start: bool,
    /// A pod that was created and started in this time has this very content: it is known, no container starts without
    /// the source, no node may have served an older copy, and no edit can hide in a creation that lull did not see.
    pub is_certain: bool,
    /// lull does not know which keys the source had.
    pub is_blind: bool,
    /// The UIDs of pods whose times mislead, by what the CSI driver reports: those that mounted a later version from
    /// their start, and those that mounted this one before it reached any running pod.
    pub mounted_later: Vec<Name>,
    pub mounted_early: Vec<Name>,
    /// The change that made this version differ from today's, and the keys in which it does.
    pub change: Change,
    pub keys: BTreeSet<Name>,
    pub taken: Taken,
}

/// When a pod takes in the keys of an interval. It can be both, for one key or for several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taken {
    /// Some only when a container starts, for this reason.
    pub at_start: Option<&'static str>,
    /// Some again at each reload in place.
    pub by_reload: bool,
}

impl Taken {
    pub const AT_START: Self =
        Self { at_start: Some("the workload does not reload in place"), by_reload: false };
}

impl StaleInterval {
    /// The last second in which some node may have served its version.
    pub fn end(&self) -> Time {
        self.until.latest.max(self.cached_until.unwrap_or_default())
    }
}

/// The change up to which none matters to a workload any more.
pub fn verified_through(
    verified: Option<VerifiedFresh>,
    subscriptions: &[Subscription<'_>],
    kind: WorkloadKind,
) -> ChangeSeq {
    // For a CronJob the finding records that it has run, which a change of its template does not undo.
    let holds = |it: &VerifiedFresh| {
        kind.pods.is_none() || it.read_set_digest == subscription::read_set_digest(subscriptions, it.seq)
    };
    verified.filter(holds).map(|verified| verified.seq).unwrap_or_default()
}

/// One source's intervals that can matter to pods which were found fresh as of `verified`.
pub fn of(subscription: &Subscription<'_>, verified: ChangeSeq, settings: &Settings) -> Vec<StaleInterval> {
    let Subscription { id, history, uses, .. } = subscription;
    let in_sight = settings.scope.sees_all(id.kind, &id.name);
    if history.deleted && !in_sight {
        // It may only have lost its label, and a source out of scope counts as unchanged.
        return Vec::new();
    }
    let optional = |usage: &Use| !usage.required && (usage.all || subscription.config().next().is_some());
    let restarts_for_creation = settings.reload_on_create && uses.iter().any(optional);
    let may_lack = !in_sight || uses.iter().any(|usage| !usage.required);
    let held = history.held_since(verified);
    let (mut intervals, mut immutable) = (Vec::new(), false);
    // How the version that the source was created with differs from today's, if it does.
    let mut as_created = None;
    // The change that made the next version differ from today's, if it does.
    let mut later_cause = None;
    for (index, version @ Version { content, end }) in history.past.iter().enumerate().rev() {
        immutable |= end.replaced_immutable;
        let whole = || Some((end, BTreeSet::new()));
        let (differs, needs_start) = match content {
            Content::Known(_) | Content::Unknown => {
                // A write to keys that the workload does not read is no cause, so the change after it is named.
                let cause =
                    || later_cause.filter(|_| !subscription.end_matters(index, version)).unwrap_or(end);
                (differing_keys(subscription, content, settings).map(|keys| (cause(), keys)), false)
            }
            _ if history.deleted => (None, false),
            _ if restarts_for_creation => (whole(), false),
            // A creation restarts nothing, so a container that started without the source counts as having read what
            // the source was created with. The first edit then reaches it like any other.
            _ if may_lack && as_created.is_some() => (as_created.clone(), false),
            Content::Unseen if uses.iter().all(|usage| usage.required) => (whole(), true),
            Content::Absent | Content::Unseen => (None, false),
        };
        later_cause = differs.as_ref().map(|(change, _)| *change);
        if end.event != Event::Creation && !matches!(content, Content::Absent) {
            as_created.clone_from(&differs);
        }
        if let Some((change, keys)) = differs.filter(|_| index >= held || end.latest_seq() > verified) {
            intervals.push(StaleInterval {
                source: id.clone(),
                from: beginning(subscription, index, held, in_sight),
                until: end.bounds,
                cached_until: end.cached.map(|(until, _)| until),
                immutable,
                needs_start,
                is_certain: !keys.is_empty()
                    && uses.iter().all(|usage| usage.required)
                    && history.past[..index].last().is_none_or(|earlier| {
                        earlier.end.cached.is_none() && earlier.content != Content::Unseen
                    }),
                is_blind: *content == Content::Unknown,
                mounted_later: pods_ahead(&history.past[index..]),
                mounted_early: pods_ahead(&history.past[index.saturating_sub(1)..index]),
                change: Change { seq: change.latest_seq().max(end.latest_seq()), ..change.clone() },
                keys,
                taken: Taken::AT_START,
            });
        }
    }
    intervals
}

fn pods_ahead(versions: &[Version]) -> Vec<Name> {
    versions.iter().flat_map(|version| &version.end.pods_ahead).cloned().collect()
}

/// The same as [`of`], for a Secret that the CSI driver makes for each run of a Job or CronJob, and that goes with the
/// run. Its coming and going are no change, whatever it comes with, since each run has what it mounted. Only edits are.
pub(crate) fn of_edits(subscription: &Subscription<'_>, verified: ChangeSeq) -> Vec<StaleInterval> {
    let is_open = |(_, it): &(usize, &Version)| it.end.event == Event::Edit && it.end.latest_seq() > verified;
    let interval = |(index, Version { content, end }): (usize, &Version)| {
        let mut keys = subscription.history.changed_keys(index);
        keys.retain(|key| subscription.reads_key(key));
        (matches!(content, Content::Known(_)) && !keys.is_empty()).then(|| StaleInterval {
            source: subscription.id.clone(),
            from: None,
            until: end.bounds,
            cached_until: end.cached.map(|(until, _)| until),
            immutable: false,
            needs_start: false,
            is_certain: false,
            is_blind: false,
            mounted_later: Vec::new(),
            mounted_early: Vec::new(),
            change: Change { seq: end.latest_seq(), ..end.clone() },
            keys: keys.into_iter().cloned().collect(),
            taken: Taken::AT_START,
        })
    };
    subscription.changes().filter(is_open).filter_map(interval).collect()
}

/// When a version began, for the pods that may hold it.
fn beginning(subscription: &Subscription<'_>, index: usize, held: usize, in_sight: bool) -> Option<Bounds> {
    // A container that started while none could must have got an old copy from its node. It counts as holding the next
    // version, so that it is not passed over for good.
    let could_start = |version: &Version| match &version.content {
        Content::Absent => !in_sight || subscription.uses.iter().any(|usage| !usage.required),
        content => startable(subscription, content).next().is_some(),
    };
    let before = subscription.history.past[..index].iter().rposition(could_start)?;
    // Pods that were found fresh hold the version of that time, however long before it they started.
    (index < held || before >= held).then(|| subscription.history.past[before].end.bounds)
}

/// The uses of containers that could start on this content. Without a required key, one waits for it.
fn startable<'a>(
    subscription: &'a Subscription<'_>,
    content: &'a Content,
) -> impl Iterator<Item = &'a Use> + Clone {
    let existed = move |key: &Name| match content {
        Content::Known(known) => match known.binary_search_by(|(name, _)| name.cmp(key)) {
            Ok(place) => known[place].1.is_some(),
            Err(_) => subscription.history.data.get(key).is_some(),
        },
        _ => true,
    };
    subscription.uses.iter().filter(move |usage| usage.needs.iter().all(existed))
}

/// Whether a container that started on this content would read something else today, and if known, in which keys.
fn differing_keys(
    subscription: &Subscription<'_>,
    content: &Content,
    settings: &Settings,
) -> Option<BTreeSet<Name>> {
    let known = if let Content::Known(differences) = content { Some(differences) } else { None };
    let mut startable = startable(subscription, content);
    match known {
        _ if subscription.history.deleted => {
            startable.any(|usage| usage.required || settings.reload_on_delete).then(BTreeSet::new)
        }
        None => startable
            .any(|usage| usage.all || usage.keys.iter().any(|key| subscription.reads(usage, key)))
            .then(BTreeSet::new),
        Some(known) => {
            let read =
                known.iter().filter(|(key, _)| startable.clone().any(|usage| subscription.reads(usage, key)));
            Some(read.map(|(key, _)| key.clone()).collect::<BTreeSet<_>>()).filter(|keys| !keys.is_empty())
        }
    }
}

/// One cause for each source among the intervals, the latest change last.
pub fn causes(intervals: &[StaleInterval]) -> Vec<Cause> {
    const KEYS_NAMED: usize = 8;
    const SOURCES_NAMED: usize = 16;
    let mut by_source: BTreeMap<_, (&Change, BTreeSet<&Name>)> = BTreeMap::new();
    for StaleInterval { source, change, keys, .. } in intervals {
        let (latest, all_keys) = by_source.entry(source).or_insert((change, BTreeSet::new()));
        if change.seq > latest.seq {
            *latest = change;
        }
        all_keys.extend(keys);
    }
    let mut found: Vec<_> = by_source.into_iter().collect();
    found.sort_by_key(|(_, (change, _))| change.seq);
    let cause = |(source, (change, keys)): &(&SourceId, (&Change, BTreeSet<&Name>))| Cause {
        source: (*source).clone(),
        keys: keys.iter().take(KEYS_NAMED).map(|key| (*key).clone()).collect(),
        more_keys: keys.len().saturating_sub(KEYS_NAMED),
        at: change.at(),
        writer: change.writer.clone(),
    };
    found[found.len().saturating_sub(SOURCES_NAMED)..].iter().map(cause).collect()
}
