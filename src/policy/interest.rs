//! Which sources a workload has opted in to, by Reloader's rules.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::annotation::go_bool;
use super::overrides::Overrides;
use super::patterns::Patterns;
use super::{annotation, near_miss};
use crate::model::{Annotations, Name, Settings, SourceAnnotations, SourceKind, Workload, WorkloadId};

/// How much of a source a workload follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follows {
    /// The keys that its pods read, if they read any.
    KeysRead,
    /// Every key, read or not.
    Whole,
}

/// A workload's opt-in for one kind of source.
#[derive(Clone, Debug)]
pub struct KindInterest {
    pub kind: SourceKind,
    pub named: Patterns,
    auto: bool,
    search: bool,
    pub(super) excluded: BTreeSet<Name>,
}

impl KindInterest {
    pub fn follows(&self, name: &str, annotations: &SourceAnnotations) -> Option<Follows> {
        if annotations.ignored || self.excluded.contains(name) {
            None
        } else if self.named.matches(name) {
            Some(Follows::Whole)
        } else {
            (self.auto || (self.search && annotations.matched)).then_some(Follows::KeysRead)
        }
    }
}

/// All that a workload's annotations ask for.
#[derive(Clone, Debug)]
pub struct Interest {
    /// Only the kinds that it has opted in to.
    pub kinds: Vec<KindInterest>,
    /// Most workloads have none, and share one.
    pub overrides: Arc<Overrides>,
    /// What is wrong with the annotations, each with its fix.
    pub problems: Vec<String>,
}

static NO_OVERRIDES: LazyLock<Arc<Overrides>> = LazyLock::new(Arc::default);

impl Default for Interest {
    fn default() -> Self {
        Self { kinds: Vec::new(), overrides: NO_OVERRIDES.clone(), problems: Vec::new() }
    }
}

impl Interest {
    /// Reads a workload's annotations and its pod template's.
    pub fn parse(id: &WorkloadId, own: &Annotations, template: &Annotations, settings: &Settings) -> Self {
        let keys = &settings.keys;
        let mut problems = near_miss::on_workload(own, template, keys);
        let mut kinds = Vec::new();
        for &kind in &settings.scope.sources {
            let (reload, typed) = (keys.reload(kind), keys.typed_auto(kind));
            // The two maps are never merged: any of these keys on the workload hides the template's.
            let hides_template =
                [reload, typed, &keys.auto, &keys.search].iter().any(|key| own.get(key).is_some());
            let map = if hides_template { own } else { template };
            let autos = [&keys.auto, typed].map(|key| map.get(key).unwrap_or_default());
            // Running a Job again is not harmless, so nobody is opted in to that by a flag.
            let by_default = settings.auto_reload_all && id.kind.pods.is_some() && autos == ["", ""];
            let mut bad_patterns = Vec::new();
            let interest = KindInterest {
                kind,
                named: Patterns::parse(map.get(reload).unwrap_or_default(), &mut bad_patterns),
                auto: by_default || autos.iter().any(|value| go_bool(value) == Some(true)),
                search: map.get(&keys.search) == Some("true"),
                excluded: annotation::items(own.get(keys.exclude(kind)).unwrap_or_default())
                    .map(Name::from)
                    .collect(),
            };
            // A word such as "True" has been told as a near miss.
            bad_patterns.retain(|_| !map.get(reload).is_some_and(near_miss::is_switch));
            problems.extend(bad_patterns.iter().map(|problem| format!("{reload}: {problem}")));
            if interest.auto || interest.search || !interest.named.is_empty() {
                kinds.reserve_exact(1);
                kinds.push(interest);
            }
        }
        let overrides = Overrides::parse(id, own, template, keys, &mut problems);
        let overrides = if overrides == **NO_OVERRIDES { NO_OVERRIDES.clone() } else { Arc::new(overrides) };
        Self { kinds, overrides, problems }
    }

    /// A workload's interest. An Argo Rollout that has not opted in takes that from the `lender` of its template.
    pub fn of_workload(workload: &Workload, lender: Option<&Annotations>, settings: &Settings) -> Self {
        let Workload { id, annotations, template, .. } = workload;
        if workload.exemption.is_some() {
            return Self::default();
        }
        let mut interest = Self::parse(id, annotations, &template.annotations, settings);
        if let Some(lender) = lender.filter(|_| !interest.is_opted_in()) {
            interest.kinds = Self::parse(id, lender, &template.annotations, settings).kinds;
        }
        interest
    }

    pub fn is_opted_in(&self) -> bool {
        !self.kinds.is_empty()
    }

    pub fn of(&self, kind: SourceKind) -> Option<&KindInterest> {
        self.kinds.iter().find(|interest| interest.kind == kind)
    }
}
