//! Holds for sources with which a restart would do no good, and for kubelets that may be behind.

use crate::controller::case::{Case, Finding, Goal, Ruling};
use crate::model::{
    Hold, Reason, Reference, Reported, SourceId, SourceKind, Time, VerifiedFresh, WaitsFor, Workload, list,
};
use crate::policy::subscription::{self, Sources};

pub(super) const MISSING: Hold = Hold::new(
    "missing-source",
    WaitsFor::Event,
    Reported::Never,
    "lull restarts it when the missing source or key is back",
);
pub(crate) const IMMUTABLE: Hold = Hold::new(
    "immutable-source",
    WaitsFor::Event,
    Reported::Never,
    "nothing, until a person or a deploy replaces the pods",
);

pub(super) const OUTAGE: Hold = Hold::new(
    "outage",
    WaitsFor::Event,
    Reported::IfLong,
    "lull goes on when the kubelets have had time to catch up",
);

pub(in crate::controller) const KUBELET: Hold = Hold::new(
    "kubelet",
    WaitsFor::Event,
    Reported::Never,
    "lull reads the pods again, and restarts it only if a container has started meanwhile",
);

/// After an outage of the API server, a kubelet may start a new pod on config from its cache. Until that is over a
/// restart could miss the change, and pods that are fresh now say nothing about the next one.
pub(super) fn outage(&Case { context, assessment, goal, .. }: &Case<'_>) -> Ruling {
    let cached = assessment.intervals.iter().filter_map(|interval| interval.cached_until).max();
    let latest = context.sources.outage().filter(|_| goal != Goal::Confirm).map(|outage| outage.until);
    let end = cached.max(latest).map(Time::next_second).filter(|end| *end > context.now);
    let detail = |end| format!("the API server was away, so until {end} a new pod could start on old config");
    Ruling::wait(end.map(|end| OUTAGE.because(detail(end)).until(end)))
}

/// A value has come and gone, or may have, and a container that restarted on it may not show in its pod's status yet.
pub(super) fn late_reports(&Case { context, state, assessment, verdict, .. }: &Case<'_>) -> Ruling {
    let Some(due) = verdict.reports_due.filter(|due| *due > context.now) else { return Ruling::PASS };
    let detail = "no pod looks stale, but a kubelet may have yet to report a restart on an earlier value";
    let ruling = Ruling::wait(KUBELET.because(detail).until(due));
    let finding = assessment.fresh_as_of(context.sources.seq());
    // A value can keep coming and going. The first finding then holds once its reports are in, and the next one waits.
    let is_news =
        |it: &VerifiedFresh| it.seq >= assessment.verified_through && *it == assessment.fresh_as_of(it.seq);
    match state.episode.as_ref().and_then(|episode| episode.provisional).filter(|(it, _)| is_news(it)) {
        None => ruling.noting(Finding::Provisional(finding, due)),
        Some((earlier, its_due)) if state.snapshot().is_some_and(|it| its_due <= it.basis.at) => ruling
            .noting(Finding::Verified(earlier))
            .noting(Finding::Replaced)
            .noting(Finding::Provisional(finding, due)),
        Some(_) => ruling,
    }
}

/// Nothing restarts while new pods could not start.
pub(super) fn missing(case: &Case<'_>) -> Ruling {
    let (Workload { id, template, .. }, context) = (&case.state.workload, case.context);
    let is_synced = |source: &SourceId| is_synced_by_its_runs(case, source);
    let missing = subscription::missing(id, template, context.sources, &context.settings.scope, is_synced);
    if missing.is_empty() {
        return Ruling::PASS;
    }
    let (changes, detail) = (case.changes(), format!("new pods could not start without {}", list(&missing)));
    let message =
        format!("Not restarting for {changes}: {detail}. Restore what is missing, or make it optional");
    Ruling::wait(MISSING.because(&detail)).warn(Reason::SourceMissing, detail, message)
}

/// Whether the CSI driver makes this Secret when a pod of a Job or CronJob mounts its class. Where lull does not see the
/// class, it goes by the label that the Secret had. One that it has never seen may well be such a Secret.
fn is_synced_by_its_runs(&Case { context, state, .. }: &Case<'_>, source: &SourceId) -> bool {
    let had_label = || context.sources.find(source).is_none_or(|record| record.annotations.synced);
    let syncs = |class: &Reference| {
        let class = state.id().sibling(class.kind, class.name.clone());
        context.mounts.syncs(&class, &source.name).unwrap_or_else(had_label)
    };
    let references = state.workload.template.references.iter();
    source.kind == SourceKind::Secret
        && state.workload.mounts_for_each_run()
        && references.filter(|it| it.kind == SourceKind::SecretProviderClass).any(syncs)
}

/// An immutable source was created again. The old pods are replaced once, and the new ones are never called fresh.
pub(super) fn immutable(case: &Case<'_>) -> Ruling {
    let Some(interval) = case.assessment.lingering(&case.state.workload) else { return Ruling::PASS };
    let SourceId { kind, name, .. } = &interval.source;
    let detail = format!(
        "immutable {kind} {name} was created again with other data, and a node may go on serving the old; \
         give it a new name, or scale the workload to zero and back"
    );
    let ruling = match case.goal {
        Goal::Confirm => Ruling::wait(IMMUTABLE.because(&detail)).noting(Finding::Replaced),
        _ => Ruling::PASS,
    };
    ruling.warn(
        Reason::ImmutableSourceRecreated,
        interval.change.seq,
        format!("New pods may be stale: {detail}"),
    )
}
