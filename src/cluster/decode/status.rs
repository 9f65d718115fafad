//! A ConfigStatus.

use serde::Deserialize;

use super::decoder::Error;
use super::meta::{self, text};
use crate::model::{ConfigStatus, Posted, StatusSpec, WorkloadId, WorkloadKind};

/// `None` if it is about no workload that lull knows. A `status` that cannot be read counts as a wrong one.
pub fn posted(json: &str) -> Result<Option<Posted>, Error> {
    #[derive(Deserialize)]
    struct OnlySpec {
        #[serde(default)]
        spec: StatusSpec,
    }
    let (meta, OnlySpec { spec }) = (meta::of(json)?, serde_json::from_str(json)?);
    let whole: ConfigStatus = serde_json::from_str(json).unwrap_or_default();
    let conditions = whole.status.conditions.iter();
    Ok(WorkloadKind::from_name(&spec.kind).map(|kind| Posted {
        workload: WorkloadId::new(meta.namespace(), kind, spec.name),
        uid: spec.uid,
        name: meta.name().into(),
        version: text(&meta.resource_version).into(),
        gist: whole.gist(),
        transitions: conditions.map(|it| (it.status == "True", it.last_transition_time)).collect(),
    }))
}
