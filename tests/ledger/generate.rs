//! Random entries for the ledger.

use std::time::Duration;

use lull::controller::holds;
use lull::model::{
    Bounds, Cause, Change, ChangeSeq, Content, Digest, Event, Held, History, Id, JobRecord, LeftOut,
    ManagerTime, Name, Outcome, Pace, Patch, Pending, PodsAtWrite, Request, Restart, SourceAnnotations,
    SourceKind, SourceRecord, TemplateStamp, Time, Trouble, Updates, VerifiedFresh, Version, WorkloadId,
    WorkloadKind, WorkloadRecord,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use strum::VariantArray;

/// Any characters, and often those that JSON escapes.
fn text() -> impl Strategy<Value = Name> {
    vec(any::<char>(), 0..6).prop_map(|chars| String::from_iter(chars).into())
}

fn time() -> impl Strategy<Value = Time> {
    any::<i64>().prop_map(Time)
}

fn digest() -> impl Strategy<Value = Digest> {
    any::<u64>().prop_map(Digest)
}

/// There are few, so that updates meet.
fn id<K: Copy + std::fmt::Debug + 'static>(kinds: Vec<K>) -> impl Strategy<Value = Id<K>> {
    (select(&["a", "b-c"][..]), select(kinds), select(&["x", "y.z"][..]))
        .prop_map(|(namespace, kind, name)| Id::new(namespace, kind, name))
}

prop_compose! {
    fn change()(
        (seq, after, by, untimed, replaced_immutable) in any::<(u64, Option<u64>, Option<u64>, bool, bool)>(),
        (earliest, latest, written) in (time(), time(), time().prop_map(ManagerTime)),
        writer in option::of(text()),
        pods_ahead in proptest::collection::vec(text(), 0..3),
        event in select(&[Event::Edit, Event::Creation, Event::Deletion][..]),
        cached in option::of((time(), any::<u64>().prop_map(ChangeSeq))),
    ) -> Change {
        let bounds = Bounds { earliest, latest, after, by };
        Change { seq: ChangeSeq(seq), event, bounds, written, untimed, writer, cached, replaced_immutable, pods_ahead: pods_ahead.into() }
    }
}

fn version() -> impl Strategy<Value = Version> {
    let content = prop_oneof![
        vec((text(), option::of(digest())), 0..3).prop_map(Content::Known),
        select(vec![Content::Absent, Content::Unknown, Content::Unseen]),
    ];
    (content, change()).prop_map(|(content, end)| Version { content, end })
}

prop_compose! {
    fn source()(
        [deleted, immutable, summarised, ignored, matched, staged] in any::<[bool; 6]>(),
        data in vec((text(), digest()), 0..3),
        (written, first) in (time().prop_map(ManagerTime), option::of(any::<u64>().prop_map(ChangeSeq))),
        (past, uid, known_from) in (vec(version(), 0..3), option::of(digest()), option::of(time())),
        left_out in option::of((time(), option::of(vec(text(), 0..3)))),
        (ignore_keys, soak) in (vec(text(), 0..2), any::<Option<Duration>>()),
    ) -> SourceRecord {
        let data = data.into_iter().collect();
        let left_out = left_out.map(|(until, keys)| Box::new(LeftOut { until, keys: keys.map(|keys| keys.into_iter().collect()) }));
        let history = History { data, written, version: None, stored_version: None, unwatched_since: None, uid, deleted, immutable, summarised, first, known_from, left_out, past };
        let annotations = SourceAnnotations { ignored, matched, staged, soak, ignore_keys: ignore_keys.into(), ..SourceAnnotations::default() };
        SourceRecord { history, annotations }
    }
}

prop_compose! {
    fn cause()(
        source in id(SourceKind::VARIANTS.to_vec()),
        (keys, more_keys, at, writer) in (vec(text(), 0..2), 0..3usize, time(), option::of(text())),
    ) -> Cause {
        Cause { source, keys, more_keys, at, writer }
    }
}

prop_compose! {
    fn pending()(
        (since, stale_pods, causes) in (time(), any::<Option<usize>>(), vec(cause(), 0..2)),
        held in option::of((select(Vec::from_iter(holds::names())).prop_map(Name::from), text(), time())),
        (paused_since, announced) in (option::of(time()), option::of(digest())),
    ) -> Pending {
        let held = held.map(|(hold, detail, since)| Held { hold, detail: detail.to_string(), since });
        Pending { since, stale_pods, causes, held, paused_since, announced, untouchable: paused_since.is_some() }
    }
}

prop_compose! {
    fn restart()(
        (at, seq, read_set_digest, method) in (time(), any::<u64>(), digest(), select(&["template", "evict", "trigger"][..]).prop_map(Name::from)),
        causes in vec(cause(), 0..2),
        patch in option::of((text(), any::<i64>(), digest())),
        (progress, outcome) in (option::of((any::<u32>(), time())), option::of(select(Outcome::VARIANTS))),
        (up_since, template, undone, unlabelled) in (option::of(time()), option::of(digest()), 0..3u32, any::<bool>()),
    ) -> Restart {
        let patch = patch.map(|(marker, generation, base)| Patch { marker, generation, base });
        Restart { at, seq: ChangeSeq(seq), read_set_digest, method, causes, patch, progress, outcome, failed: undone % 2 == 1, up_since, template, canonical: template.filter(|_| unlabelled), undone, unlabelled, pods: undone }
    }
}

prop_compose! {
    fn template()(
        (digest, written) in (digest(), time()),
        (generation, version, exact, revived) in any::<(i64, Option<u64>, bool, bool)>(),
    ) -> TemplateStamp {
        TemplateStamp { digest, written, generation, version, exact, revived }
    }
}

prop_compose! {
    fn trouble()(since in time(), pod in option::of(text()), container in option::of(text()), reason in text()) -> Trouble {
        Trouble { since, pod, container, reason }
    }
}

prop_compose! {
    fn request()(token in time(), at in time(), [done, cleared] in any::<[bool; 2]>()) -> Request {
        Request { token, at, done, cleared }
    }
}

prop_compose! {
    fn workload()(
        (skipped, trouble, request) in (vec(time(), 0..3), option::of(trouble().boxed()), option::of(request().boxed())),
        (uid, recent, spaced, reverts) in (text(), vec(time(), 0..3), 0..3u32, 0..3u32),
        verified in option::of((any::<u64>(), digest())),
        template in option::of(template().boxed()),
        pending in option::of(pending().prop_map(Box::new).boxed()),
        restart in option::of(restart().boxed()),
        lists in vec((any::<u64>(), option::of((time(), vec(text(), 0..2)))), 0..2),
    ) -> WorkloadRecord {
        let verified = verified.map(|(seq, read_set_digest)| VerifiedFresh { seq: ChangeSeq(seq), read_set_digest });
        let earlier_pods = lists.into_iter().map(|(version, youngest)| PodsAtWrite { version, youngest }).collect();
        WorkloadRecord { uid, verified, template, versions_agree: template.is_some(), earlier_pods, pending, restart, pace: Pace { recent, spaced, skipped }, reverts, trouble, request, unverified: template.map(|it| it.digest) }
    }
}

/// Small entries of every sort, and removals.
pub fn updates() -> impl Strategy<Value = Updates> {
    let job = (text(), text()).prop_map(|(uid, manifest)| JobRecord { uid, manifest });
    (
        vec((id(SourceKind::VARIANTS.to_vec()), option::weighted(0.8, source().boxed())), 0..4),
        vec((id(WorkloadKind::all().collect()), option::weighted(0.8, workload().boxed())), 0..4),
        vec((id(vec![WorkloadKind::JOB]), option::weighted(0.8, job)), 0..2),
    )
        .prop_map(|(sources, workloads, jobs)| Updates { sources, workloads, jobs })
}

/// Entries of a chosen size: each pair is a Job's number, and its KiB.
pub fn sized(jobs: impl IntoIterator<Item = (usize, usize)>) -> Updates {
    let job = |(number, kib): (usize, usize)| {
        let record = JobRecord { uid: "uid".into(), manifest: "x".repeat(kib * 1024).into() };
        (WorkloadId::new("shop", WorkloadKind::JOB, format!("job-{number}")), Some(record))
    };
    Updates { jobs: jobs.into_iter().map(job).collect(), ..Updates::default() }
}
