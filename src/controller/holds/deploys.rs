//! Waits for the deploy tools that own the workload or a changed source.

use std::collections::BTreeSet;

use crate::controller::case::{Case, Context, Finding, Next, Read, Ruling, Warning};
use crate::controller::deploy_cache::Known;
use crate::controller::episode::{Confirmed, Phase};
use crate::controller::state::WorkloadState;
use crate::model::{Activity, DeployOwner, Hold, Provenance, Reason, Reported, Time, Tool, WaitsFor, span};
use crate::policy::deploys;
use crate::policy::deploys::{Circumstances, Clearance};

const HELM: Hold = Hold::new(
    "helm",
    WaitsFor::Event,
    Reported::IfLong,
    "lull restarts it after the deploy, if pods are still stale",
);
const FLUX: Hold = Hold { name: "flux", ..HELM };
const ARGO_CD: Hold = Hold { name: "argocd", ..HELM };
pub(super) const SETTLE: Hold = Hold { name: "settle", ..HELM };
pub(in crate::controller) const HOLDS: &[&Hold] = &[&HELM, &FLUX, &ARGO_CD, &SETTLE];

fn hold_of(owner: &DeployOwner) -> &'static Hold {
    match owner {
        DeployOwner::Helm(_) => &HELM,
        DeployOwner::Kustomization(_) | DeployOwner::HelmRelease { .. } => &FLUX,
        DeployOwner::Application { .. } => &ARGO_CD,
    }
}

/// Whether a deploy is known to be under way that may be waiting for this workload. The workload must then not wait for
/// the restart of another, which may be waiting for that deploy.
pub(in crate::controller) fn may_await(context: Context<'_>, state: &WorkloadState) -> bool {
    let workload = &state.workload;
    let readings = workload.provenance.owners.iter().filter_map(|owner| context.deploys.known(owner));
    // While a deploy holds any workload it is read again and again, so an old reading is of one that holds none.
    let mut recent = readings.filter(|known| context.now < known.expires + deploys::QUIET);
    !workload.has_rolled_out(workload.generation)
        && recent.any(|known| known.result.as_ref().is_ok_and(|it| matches!(it.activity, Activity::Busy(_))))
}

pub(super) fn under_way(case: &Case<'_>) -> Ruling {
    let mut findings = Vec::new();
    let confirmed = match case.state.phase() {
        Phase::Checking(_, confirmed) => Some(confirmed.clone()),
        // While a deploy holds it, only the deploy is read. The pods are read again once that has ended.
        _ if case.state.is_held_by(HOLDS) => None,
        _ => return Ruling::PASS,
    };
    Ruling { stop: first_stop(case, confirmed, &mut findings), findings }
}

fn first_stop(
    case: &Case<'_>,
    mut confirmed: Option<Confirmed>,
    findings: &mut Vec<Finding>,
) -> Option<Next> {
    let (Context { settings, sources, now, .. }, workload) = (case.context, &case.state.workload);
    // A deploy moves from the config's owner to the workload's. Read in that order, it cannot slip between them.
    let changed = case.causes.iter().filter_map(|cause| sources.provenance(&cause.source));
    let objects: Vec<&Provenance> = changed.chain([&workload.provenance]).collect();
    let max_hold = case.state.interest.overrides.max_hold.unwrap_or(settings.max_hold);
    let last_write = objects.iter().filter_map(|object| Some(object.last_write?.at.next_second())).max();
    let (mut seen, mut visible) = (BTreeSet::new(), Vec::new());
    for owner in objects.iter().flat_map(|object| &object.owners).filter(|owner| seen.insert(*owner)) {
        let Some(known) = usable_reading(case.context, owner, &mut confirmed) else {
            return Some(Next::Read(Read::Deploy { owner: owner.clone(), confirmed }));
        };
        let wait = |detail, until: Time| {
            Some(Next::Wait(hold_of(owner).because(detail).until(until.min(known.expires))))
        };
        let reading = match &known.result {
            Ok(reading) => reading,
            Err(failure) => return wait(format!("{owner} could not be read: {failure}"), known.expires),
        };
        if let Some(refusal) = &reading.forbidden {
            let message = format!(
                "lull may not read all of {owner}, so it cannot tell when a deploy is under way: {refusal}"
            );
            findings.push(Finding::Warning(Warning::new(Reason::OwnerForbidden, owner.to_string(), message)));
        }
        visible.extend((reading.activity != Activity::Hidden).then(|| owner.clone()));
        let Activity::Busy(operation) = &reading.activity else { continue };
        let writers = case.causes.iter().filter_map(|cause| cause.writer.as_deref());
        let mut tools = writers.flat_map(|writer| writer.split(" or ")).filter_map(Tool::of_manager);
        let quiet_since =
            known.quiet_since.max(last_write.filter(|at| *at <= now.next_second()).unwrap_or_default());
        let wrote_source = tools.any(|tool| owner.speaks_for(tool));
        let doing = format!("{owner} {}", operation.detail);
        let has_stale_config = !case.causes.is_empty();
        let in_trouble = case.state.record.trouble.is_some();
        match deploys::rule(
            operation,
            &Circumstances { workload, in_trouble, has_stale_config, wrote_source, quiet_since, max_hold },
            now,
        ) {
            Clearance::Go => {}
            Clearance::WaitUntil(until) => return wait(doing, until),
            Clearance::Expired => {
                let (cap, changes) = (span(max_hold), case.changes());
                let message = format!(
                    "{doing} and began more than {cap} ago, so the restart for {changes} no longer waits for it"
                );
                let warning = Warning::new(Reason::HoldExpired, (&operation.key, owner.to_string()), message);
                findings.push(Finding::Expired(hold_of(owner), warning));
            }
        }
    }
    let period = settings.settle.min(max_hold);
    let (tool, until) = deploys::settle(&objects, &visible, period, now)?;
    // A tool that writes again and again is one operation to the cap.
    let since =
        case.state.held().filter(|_| case.state.is_held_by(&[&SETTLE])).map_or(now, |held| held.since);
    let until = Some(until.min(since + max_hold)).filter(|until| *until > now)?;
    let detail = format!("{tool} wrote within the last {}, and its state is out of sight", span(period));
    Some(Next::Wait(SETTLE.because(detail).until(until)))
}

/// An owner's state. Before a write it must have been read after the pods, and after the owner before it, since
/// watches and reads of different kinds are not ordered.
fn usable_reading<'a>(
    context: Context<'a>,
    owner: &DeployOwner,
    confirmed: &mut Option<Confirmed>,
) -> Option<&'a Known> {
    let known = context.deploys.known(owner)?;
    match confirmed {
        None => (context.now < known.expires).then_some(known),
        Some(Confirmed { owners, .. }) if owners.contains(owner) => Some(known),
        Some(Confirmed { owners, after }) => (known.asked > *after).then(|| {
            owners.push(owner.clone());
            *after = known.answered;
            known
        }),
    }
}
