//! Joins a workload's opt-in and its pod template to the sources that exist.

use std::collections::{BTreeMap, BTreeSet};

use super::interest::{Follows, Interest};
use super::outline::Outline;
use crate::model::{
    Change, ChangeSeq, Content, Digest, Event, History, Key, Name, PackedMap, Reference, Scope, Settings,
    SourceAnnotations, SourceId, SourceRecord, Template, Use, Version, WorkloadId, limits,
};

/// The sources that are known, in order.
pub trait Sources {
    /// The sources from `first` on.
    fn starting_at(&self, first: SourceId) -> impl Iterator<Item = (&SourceId, &SourceRecord)>;

    fn find(&self, id: &SourceId) -> Option<&SourceRecord> {
        self.starting_at(id.clone()).next().filter(|(found, _)| *found == id).map(|(_, record)| record)
    }

    /// At least the sources of one namespace and kind that fit an outline, whose beginning is the name of `start`.
    fn outlined(&self, start: &SourceId, _: &Outline) -> Vec<(&SourceId, &SourceRecord)> {
        beginning_with(self, start.clone()).collect()
    }
}

/// The sources of one namespace and kind whose names begin with that of `start`.
pub(crate) fn beginning_with(
    sources: &(impl Sources + ?Sized),
    start: SourceId,
) -> impl Iterator<Item = (&SourceId, &SourceRecord)> {
    sources.starting_at(start.clone()).take_while(move |(id, _)| {
        id.namespace == start.namespace && id.kind == start.kind && id.name.starts_with(&*start.name)
    })
}

impl Sources for PackedMap<SourceId, SourceRecord> {
    fn starting_at(&self, first: SourceId) -> impl Iterator<Item = (&SourceId, &SourceRecord)> {
        self.starting_at(first)
    }
}

impl Sources for BTreeMap<SourceId, SourceRecord> {
    fn starting_at(&self, first: SourceId) -> impl Iterator<Item = (&SourceId, &SourceRecord)> {
        self.range(first..)
    }
}

/// One source that a workload follows.
#[derive(Clone, Debug)]
pub struct Subscription<'a> {
    pub id: SourceId,
    pub history: &'a History,
    pub annotations: &'a SourceAnnotations,
    pub uses: Vec<Use>,
    /// The annotations' ignored keys, of which there may be a thousand.
    pub ignored: BTreeSet<&'a Name>,
}

impl<'a> Subscription<'a> {
    /// `None` if the workload does not follow the source. `reference` is how its template refers to it, if it does.
    pub(crate) fn new(
        id: &SourceId,
        SourceRecord { history, annotations }: &'a SourceRecord,
        interest: &Interest,
        reference: Option<&Reference>,
    ) -> Option<Self> {
        let whole = interest.of(id.kind)?.follows(&id.name, annotations)? == Follows::Whole;
        let uses = match reference {
            Some(reference) => {
                reference.uses.iter().map(|usage| Use { all: usage.all || whole, ..usage.clone() }).collect()
            }
            None => vec![whole.then(|| Use { all: true, ..Use::default() })?],
        };
        Some(Self {
            id: id.clone(),
            history,
            annotations,
            uses,
            ignored: annotations.ignore_keys.iter().collect(),
        })
    }

    /// Whether a difference in `key` matters to a container that has this use.
    pub fn reads(&self, usage: &Use, key: &Name) -> bool {
        (usage.all || usage.keys.contains(key)) && !self.ignored.contains(key)
    }

    pub(crate) fn reads_key(&self, key: &Name) -> bool {
        self.uses.iter().any(|usage| self.reads(usage, key))
    }

    /// The versions whose end could alter what the workload reads, newest first, each with its place in the history.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (usize, &Version)> {
        self.history
            .past
            .iter()
            .enumerate()
            .rev()
            .filter(|(index, version)| self.end_matters(*index, version))
    }

    /// Whether the end of the version at this place could alter what the workload reads.
    pub(crate) fn end_matters(&self, index: usize, Version { content, end }: &Version) -> bool {
        let is_edit = matches!(content, Content::Known(_)) && end.event == Event::Edit;
        !is_edit || self.history.changed_keys(index).into_iter().any(|key| self.reads_key(key))
    }

    /// Whether nothing that the workload reads has changed since the source, which its pods wait for, was created.
    pub(crate) fn is_untouched(&self) -> bool {
        let waits = self.uses.iter().all(|usage| usage.required);
        self.changes().all(|(index, version)| waits && index == 0 && version.content == Content::Absent)
    }

    pub(crate) fn latest_change(&self) -> Option<&Change> {
        self.changes().next().map(|(_, version)| &version.end)
    }

    pub(crate) fn is_staged(&self, settings: &Settings) -> bool {
        settings.staged || self.annotations.staged
    }

    /// Today's digest of each key that counts.
    pub fn config(&self) -> impl Iterator<Item = (&Name, Digest)> {
        let data = self.history.data.iter().filter(|_| !self.history.deleted);
        data.filter(|(key, _)| self.reads_key(key))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it reads or names more than {} sources, so lull leaves it alone; narrow its annotations",
    limits::REFERENCES
)]
pub struct TooManySources;

/// The sources that a workload follows, in order.
pub fn subscriptions<'a>(
    workload: &WorkloadId,
    interest: &Interest,
    template: &Template,
    sources: &'a impl Sources,
) -> Result<Vec<Subscription<'a>>, TooManySources> {
    if interest.is_opted_in() && template.references.len() > limits::REFERENCES {
        return Err(TooManySources);
    }
    let mut found = BTreeMap::new();
    let mut add = |id: &SourceId, record, reference| {
        let subscription = Subscription::new(id, record, interest, reference);
        subscription.is_some_and(|it| !it.history.deleted & found.insert(id.clone(), it).is_none())
    };
    let mut existing = 0;
    for kind in &interest.kinds {
        for outline in BTreeSet::from_iter(kind.named.outlines()) {
            let start = workload.sibling(kind.kind, outline.start());
            let candidates = match outline.is_whole() {
                true => Vec::from_iter(sources.find(&start).map(|record| (&start, record))),
                false => sources.outlined(&start, &outline),
            };
            // With many patterns, only the one that can match a name should cause the whole list to be tried on it.
            for (id, record) in candidates.into_iter().filter(|(id, _)| outline.fits(&id.name)) {
                // Deleted sources are not counted, or a pattern whose sources come and go would reach the limit.
                existing += usize::from(add(id, record, None));
                if existing > limits::REFERENCES {
                    return Err(TooManySources);
                }
            }
        }
    }
    for reference in &template.references {
        let id = workload.sibling(reference.kind, reference.name.clone());
        existing += usize::from(sources.find(&id).is_some_and(|record| add(&id, record, Some(reference))));
    }
    if existing > limits::REFERENCES { Err(TooManySources) } else { Ok(found.into_values().collect()) }
}

/// The required sources and keys that do not exist, each as a phrase. New pods could not start.
/// `comes_with_pod` tells the sources that a new pod brings into being.
pub fn missing(
    workload: &WorkloadId,
    template: &Template,
    sources: &impl Sources,
    scope: &Scope,
    comes_with_pod: impl Fn(&SourceId) -> bool,
) -> Vec<String> {
    let mut missing = BTreeSet::new();
    for reference in &template.references {
        let (kind, name) = (reference.kind, &reference.name);
        let id = workload.sibling(kind, name.clone());
        match sources.find(&id).filter(|record| !record.history.deleted) {
            Some(record) => {
                let needs = reference.uses.iter().flat_map(|usage| &usage.needs);
                let absent = needs.filter(|key| record.history.data.get(key).is_none());
                missing.extend(absent.map(|key| format!("key {key} of {kind} {name}")));
            }
            None if comes_with_pod(&id) => {}
            None if scope.sees_all(kind, name) && reference.uses.iter().any(|usage| usage.required) => {
                missing.insert(format!("{kind} {name}"));
            }
            None => {}
        }
    }
    missing.into_iter().collect()
}

/// A digest of today's config, as far as the workload follows it.
pub fn config_digest(key: &Key, subscriptions: &[Subscription<'_>]) -> Digest {
    let mut hasher = key.hasher("config");
    for subscription in subscriptions.iter().filter(|subscription| !subscription.history.deleted) {
        hasher = hasher.part(subscription.id.kind.to_string()).part(&*subscription.id.name);
        for (name, digest) in subscription.config() {
            hasher = hasher.part(&**name).part(digest.0.to_be_bytes());
        }
    }
    hasher.finish()
}

/// A digest of which keys the workload follows, in the sources that had changed by `seq`. It holds no config, so
/// it needs no secret key, and the CLI can compute it.
pub fn read_set_digest(subscriptions: &[Subscription<'_>], seq: ChangeSeq) -> Digest {
    let mut hasher = Key::new(&[0; Key::LENGTH]).hasher("shape");
    let changed = |history: &History| history.first.is_some_and(|first| first <= seq);
    for subscription in subscriptions.iter().filter(|subscription| changed(subscription.history)) {
        hasher = hasher.part(subscription.id.kind.to_string()).part(&*subscription.id.name);
        for usage in &subscription.uses {
            hasher = hasher.part(if usage.all { "*".into() } else { usage.keys.join(",") });
        }
        hasher = hasher.part(subscription.annotations.ignore_keys.join(","));
    }
    hasher.finish()
}

/// The marker for a template: an HMAC over the config and the generation, which never repeats.
pub fn marker(key: &Key, config: Digest, uid: &str, generation: i64) -> Name {
    key.hasher("marker")
        .part(config.0.to_be_bytes())
        .part(uid)
        .part(generation.to_be_bytes())
        .finish_hex()
        .into()
}
