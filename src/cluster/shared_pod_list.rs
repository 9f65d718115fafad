//! One list of pods for many workloads. The API server goes through a whole namespace for each list, whatever the
//! selector, so a list for each reader of a shared source would cost the square of their number.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::api::{Api, Error};
use super::decode::{self, OwnedPod};
use super::resources::Path;
use crate::model::{Workload, WorkloadId, WorkloadKind};

/// Below this many workloads, their own narrow selectors are cheaper.
const FEWEST: usize = 8;
/// Keeps the request's URL within what proxies take.
const MOST: usize = 100;

/// A list that is made when the first of its workloads asks.
pub struct SharedPodList {
    kind: WorkloadKind,
    path: Path,
    pods: OnceCell<Result<Vec<OwnedPod>, Error>>,
}

impl SharedPodList {
    /// At least the pods of all its workloads.
    pub async fn pods(&self, api: &Api) -> Result<&[OwnedPod], Error> {
        let list = || api.list(&self.path, false, |json| Ok(decode::pod(self.kind, json)?));
        self.pods.get_or_init(list).await.as_deref().map_err(Clone::clone)
    }
}

/// The shared lists for the inspections that were asked for at one moment.
pub struct SharedPodLists(BTreeMap<WorkloadId, Arc<SharedPodList>>);

impl SharedPodLists {
    pub fn plan<'a>(workloads: impl Iterator<Item = &'a Workload>) -> Self {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for workload in
            workloads.filter(|workload| workload.id.kind.pods.is_some_and(|pods| pods.exact_status))
        {
            groups.entry((&workload.id.namespace, workload.id.kind)).or_default().push(workload);
        }
        let mut shared_lists = BTreeMap::new();
        for ((namespace, kind), group) in groups {
            for members in group.chunks(MOST).filter(|members| members.len() >= FEWEST) {
                let selectors: Vec<_> = members.iter().map(|workload| &*workload.spec.selector).collect();
                let Some(selector) = union(&selectors) else { continue };
                let path = Path::collection("v1", "pods", Some(namespace)).with("labelSelector", &selector);
                let shared = Arc::new(SharedPodList { kind, path, pods: OnceCell::new() });
                shared_lists.extend(members.iter().map(|workload| (workload.id.clone(), shared.clone())));
            }
        }
        Self(shared_lists)
    }

    pub fn of(&self, workload: &WorkloadId) -> Option<Arc<SharedPodList>> {
        self.0.get(workload).cloned()
    }
}

/// A selector that matches all that any of these do, on the label that tells them apart best.
fn union(selectors: &[&str]) -> Option<String> {
    let mut values: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let terms = selectors.iter().flat_map(|selector| selector.split(','));
    for (key, value) in terms.filter_map(|term| term.split_once('=')) {
        values.entry(key).or_default().push(value);
    }
    values.retain(|_, values| values.len() == selectors.len() && !values.contains(&""));
    let distinct = values.into_iter().map(|(key, values)| (key, BTreeSet::from_iter(values)));
    let (key, values) = distinct.max_by_key(|(_, values)| values.len())?;
    Some(format!("{key} in ({})", Vec::from_iter(values).join(",")))
}

#[cfg(test)]
mod tests {
    use super::union;

    #[test]
    fn the_union_is_on_the_most_telling_label_that_all_have() {
        let selectors = ["app=web,team=shop,tier=front", "app=db,team=shop,zone in (a,b)"];
        assert_eq!(union(&selectors).as_deref(), Some("app in (db,web)"));
    }

    #[test]
    fn selectors_with_no_label_in_common_have_no_union() {
        assert_eq!(union(&["app=web", "name=db"]), None);
    }
}
