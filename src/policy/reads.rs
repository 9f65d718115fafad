//! Describes the sources of a workload for people: the keys that it reads, and their latest changes.

use std::collections::BTreeSet;

use super::in_place::files::Files;
use super::interest::Interest;
use super::subscription::{Sources, Subscription};
use crate::model::{
    Changed, Content, Event, Moment, Read, Reference, Reloaded, Settings, SourceAnnotations, SourceKind, Use,
    Version, Workload, WorkloadId, limits, list, span,
};

/// The sources that it follows, and then the others that its template refers to.
pub(crate) fn of(
    workload: &Workload,
    interest: &Interest,
    followed: &[Subscription<'_>],
    sources: &impl Sources,
    settings: &Settings,
) -> Vec<Read> {
    let is_followed = |reference: &&Reference| {
        followed.iter().any(|it| (it.id.kind, &it.id.name) == (reference.kind, &reference.name))
    };
    let others = workload.template.references.iter().filter(|reference| !is_followed(reference));
    let others = others.map(|it| of_unfollowed(&workload.id, it, interest, sources, settings));
    let files = Files::of(interest, workload).and_then(Result::ok);
    let files = files.filter(|files| files.setting.lacking_right(settings).is_none());
    followed.iter().map(|it| of_followed(it, files.as_ref(), settings)).chain(others).collect()
}

/// Which keys of a source are reloaded in place, with a note that says so, and why the others are not.
fn reloaded(subscription: &Subscription<'_>, files: &Files) -> (Option<Reloaded>, String) {
    let Some(why) = files.why_restart(subscription, None) else {
        return (Some(Reloaded::default()), "reloaded in place".into());
    };
    let named =
        subscription.uses.iter().flat_map(|usage| &usage.keys).filter(|key| subscription.reads_key(key));
    let keys: BTreeSet<_> = subscription.config().map(|(key, _)| key).chain(named).collect();
    let fixed: Vec<_> =
        keys.iter().filter_map(|key| Some((*key, files.why_restart(subscription, Some(key))?))).collect();
    if fixed.len() == keys.len() {
        return (None, format!("takes a restart, since {why}"));
    }
    let notes = Vec::from_iter(fixed.iter().map(|(key, why)| format!("{key} ({why})")));
    let note = if notes.is_empty() { String::new() } else { format!(", except {}", list(&notes)) };
    (
        Some(Reloaded { except: fixed.into_iter().map(|(key, _)| key.clone()).collect() }),
        format!("reloaded in place{note}"),
    )
}

fn of_followed(subscription: &Subscription<'_>, files: Option<&Files>, settings: &Settings) -> Read {
    let (in_place, note) = files.map(|files| reloaded(subscription, files)).unzip();
    let Subscription { id, history, annotations, uses, .. } = subscription;
    let notes = [
        history.deleted.then(|| "deleted".into()),
        subscription.is_staged(settings).then(|| "staged".into()),
        annotations.soak.map(|soak| format!("soak {}", span(soak))),
        (!annotations.ignore_keys.is_empty())
            .then(|| format!("ignores {}", annotations.ignore_keys.join(", "))),
        note,
    ];
    let changed = |(index, Version { content, end }): (usize, &Version)| {
        let keys: Vec<_> = history
            .changed_keys(index)
            .into_iter()
            .filter(|key| subscription.reads_key(key))
            .cloned()
            .collect();
        let summary = match (content, end.event) {
            _ if !keys.is_empty() => format!("changed {}", list(&keys)),
            (Content::Absent | Content::Unseen, _) => "created".into(),
            (_, Event::Deletion) => "deleted".into(),
            _ => "written while lull was not watching".into(),
        };
        Changed { source: id.short(), keys, at: Moment(end.at()), writer: end.writer.clone(), summary }
    };
    let mut touching: Vec<_> = subscription.changes().collect();
    // A change that lull missed ends several versions, of which the oldest has the keys.
    touching.reverse();
    touching.dedup_by_key(|(_, version)| version.end.seq);
    Read {
        source: id.short(),
        keys: Use::keys_of(uses).map(Vec::from_iter),
        followed: true,
        notes: notes.into_iter().flatten().collect(),
        in_place: in_place.flatten(),
        history: touching.into_iter().rev().take(limits::CHANGES_SHOWN).map(changed).collect(),
    }
}

/// The ledger holds only sources that some workload follows, so the reason is not always known.
fn of_unfollowed(
    workload: &WorkloadId,
    reference: &Reference,
    interest: &Interest,
    sources: &impl Sources,
    settings: &Settings,
) -> Read {
    let (id, keys) = (workload.sibling(reference.kind, reference.name.clone()), &settings.keys);
    let known = sources.find(&id).map(|record| &record.annotations);
    let annotations = |matched| SourceAnnotations { matched, ..SourceAnnotations::default() };
    let interest = interest.of(id.kind);
    let follows = |matched| interest.is_some_and(|it| it.follows(&id.name, &annotations(matched)).is_some());
    let why = if !settings.scope.sources.contains(&id.kind) {
        format!("lull's flags leave out every {}", id.kind)
    } else if !follows(true) {
        "the workload's annotations leave it out".into()
    } else if known.is_some_and(|annotations| annotations.ignored) {
        format!("it has {}", keys.ignore)
    } else if !follows(false) {
        format!("it lacks {}", keys.matched)
    } else if id.kind == SourceKind::SecretProviderClass {
        "no pod has mounted it".into()
    } else {
        format!("it is missing, outside lull's selector, or has {}", keys.ignore)
    };
    Read {
        source: id.short(),
        keys: Use::keys_of(&reference.uses).map(Vec::from_iter),
        followed: false,
        notes: vec![why],
        in_place: None,
        history: Vec::new(),
    }
}
