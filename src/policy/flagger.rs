//! Flagger runs a workload, its *target*, as a copy called the *primary*. It copies the config that it tracks too, and
//! changes those copies only when it promotes a canary. Any other config can leave the primary stale.

use super::interest::Interest;
use crate::model::{Exemption, Name, Reference, Settings, Workload, WorkloadId};

/// Ends the name of a primary, and of each copy of a source.
const SUFFIX: &str = "-primary";

pub fn is_primary(workload: &Workload) -> bool {
    workload.exemption == Some(Exemption::Flagger)
}

/// The name that this workload's primary would have.
pub fn primary_of(target: &WorkloadId) -> WorkloadId {
    target.sibling(target.kind, format!("{}{SUFFIX}", target.name))
}

/// `None` for any workload but a primary.
pub fn target_of(primary: &Workload) -> Option<WorkloadId> {
    let name = primary.id.name.strip_suffix(SUFFIX).filter(|_| is_primary(primary))?;
    Some(primary.id.sibling(primary.id.kind, name))
}

/// A primary follows what its target has opted in to, less what Flagger tracks. Its own opt-in tells nothing, since each
/// promotion clears its annotations.
pub fn interest(primary: &Workload, target: &Workload, settings: &Settings) -> Interest {
    let parse = |it: &Workload| Interest::parse(&it.id, &it.annotations, &it.template.annotations, settings);
    let references = &primary.template.references;
    let is_copy = |it: &&Reference| {
        it.name.ends_with(SUFFIX)
            && !target.template.references.iter().any(|own| (own.kind, &own.name) == (it.kind, &it.name))
    };
    let mut kinds = parse(target).kinds;
    kinds.retain_mut(|interest| {
        let own = references.iter().filter(|it| it.kind == interest.kind);
        let (copies, untracked): (Vec<_>, Vec<_>) = own.partition(is_copy);
        for copy in copies {
            interest.excluded.extend(
                [Some(&*copy.name), copy.name.strip_suffix(SUFFIX)].into_iter().flatten().map(Name::from),
            );
        }
        !untracked.is_empty() || !interest.named.is_empty()
    });
    Interest { kinds, overrides: parse(primary).overrides, problems: Vec::new() }
}
