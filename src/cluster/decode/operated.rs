//! What an operator's object says of its pods. The counts come from the pods themselves.

use std::time::Duration;

use serde_json::Value;

use super::meta::Meta;
use super::template::{items, text};
use crate::deployers::Labelled;
use crate::model::{OperatedRow, PodSelector, Sequence, Spec, Status, Time, UpdateStyle, Way};

/// The longest value of a label.
const LABEL_BYTES: usize = 63;

/// `object` has the `spec` and the `status`, and `selector` is its `spec.selector` as text.
pub(super) fn read(row: OperatedRow, meta: &Meta<'_>, object: &Value, selector: String) -> (Spec, Status) {
    let (habits, status) = (row.habits, &object["status"]);
    let is_asleep = habits.asleep.is_some_and(|(key, value)| meta.annotation(key) == Some(value));
    let declared = if is_asleep { Some(0) } else { sum(object, habits.wanted) };
    let declared = declared.map(|sum| sum.try_into().unwrap_or(u32::MAX));
    let pods = |bound: &Value| match text(bound).strip_suffix('%') {
        Some(percent) => Some(declared?.saturating_mul(percent.parse().ok()?) / 100),
        None => bound.as_u64()?.try_into().ok(),
    };
    let own_bound = habits.unavailable.and_then(|pointer| object.pointer(pointer)).and_then(pods);
    let unavailable = own_bound.or_else(|| pods(&habits.default_unavailable.into()));
    // Only an operator can be trusted with several pods at once.
    let unavailable = unavailable.filter(|_| row.way != Way::Evict).unwrap_or(1).max(1);
    let spec = Spec {
        replicas: declared.unwrap_or(0),
        style: UpdateStyle::Rolling { surge: 0, unavailable },
        // Unless it says otherwise, the pods may need each other, so none is passed over.
        sequence: if object["spec"]["podManagementPolicy"] == "Parallel" {
            Sequence::Any
        } else {
            Sequence::Strict
        },
        first_ordinal: 0,
        partition: 0,
        min_ready: Duration::ZERO,
        progress_deadline: None,
        paused: object.pointer(habits.paused) == Some(&Value::Bool(true)),
        selector: match habits.selector {
            PodSelector::Spec => selector,
            PodSelector::Name(label) if meta.name().len() <= LABEL_BYTES => {
                format!("{label}={}", meta.name())
            }
            _ => String::new(),
        },
        restart_at: meta.annotation(row.key).filter(|_| row.way == Way::AnnotateOwner).and_then(Time::parse),
        template_from: None,
    };
    let generation = meta.generation.unwrap_or_default();
    let is_behind = status["observedGeneration"].as_i64().is_some_and(|seen| seen < generation);
    let busy = is_behind || habits.busy.iter().any(|phase| text(&status["phase"]).starts_with(phase));
    (spec, Status { observed: generation, declared, busy, ..Status::default() })
}

fn sum(object: &Value, pointer: &str) -> Option<u64> {
    let Some((list, field)) = pointer.split_once("/*") else { return object.pointer(pointer)?.as_u64() };
    Some(items(object.pointer(list)?).iter().filter_map(|item| sum(item, field)).fold(0, u64::saturating_add))
}

/// Takes the operator's own mounts out of a pod's containers.
pub(super) fn drop_own_mounts(row: OperatedRow, pod: &mut Value) {
    let is_own = |mount: &Value| {
        let begins =
            |field| row.habits.own_mounts.iter().any(|prefix| text(&mount[field]).starts_with(prefix));
        begins("name") || begins("mountPath")
    };
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(mounts) = container.get_mut("volumeMounts").and_then(Value::as_array_mut) {
                mounts.retain(|mount| !is_own(mount));
            }
        }
    }
}
