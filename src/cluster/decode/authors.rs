//! What a workload's field managers tell about a write to its pod template: whether it would last, and whether an
//! earlier one stands in a deploy's way.

use serde_json::Value;

use super::meta::{Fields, Manager, Meta};
use super::template::items;
use crate::cluster::FIELD_MANAGER;
use crate::deployers::Labelled;
use crate::model::{CONFIG_HASH, Fragility, Tool};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn authors<'m>(meta: &'m Meta<'_>, tool: Tool) -> impl Iterator<Item = &'m Manager<'m>> {
    meta.managers(Fields::has_template).filter(move |manager| manager.tool() == Some(tool))
}

/// Why no marker would last in the template, and else whether one lasts only among its labels.
pub(super) fn fragility(meta: &Meta<'_>, selector: &Value) -> (Option<Fragility>, bool) {
    let wrote = |tool| authors(meta, tool).next().is_some();
    let argo_applies = authors(meta, Tool::ArgoCd).any(Manager::applies);
    let fragility = if wrote(Tool::Terraform) {
        Fragility::Terraform
    } else if wrote(Tool::Kapp) || meta.label("kapp.k14s.io/app").is_some() {
        Fragility::Kapp
    } else if meta.controller().is_some() {
        Fragility::Operator
    } else if argo_applies {
        return (None, false);
    } else if wrote(Tool::ArgoCd) && meta.annotation(LAST_APPLIED).is_none() {
        Fragility::Replaced
    } else if !applies_bare_annotations(meta) && !helm_may_drop_annotations(meta) {
        return (None, false);
    } else if selects_on_marker(selector) {
        Fragility::EmptyAnnotations
    } else {
        return (None, true);
    };
    (Some(fragility), false)
}

/// A client-side apply deletes every entry of a map that is null, or that the manifest had and no longer has. To Argo
/// CD's diff an empty map is such a one.
fn applies_bare_annotations(meta: &Meta<'_>) -> bool {
    let manifest = meta.annotation(LAST_APPLIED).and_then(|json| serde_json::from_str::<Value>(json).ok());
    let annotations = manifest.as_ref().and_then(|it| it.pointer("/spec/template/metadata/annotations"));
    annotations.is_some_and(|it| it.as_object().is_none_or(serde_json::Map::is_empty))
}

/// Helm's client-side patch does the same. The live object cannot tell a null map from an absent one, and the manifest
/// is stored with the release's values, which lull does not read. So only an annotation of the chart's own shows that
/// the map is safe.
fn helm_may_drop_annotations(meta: &Meta<'_>) -> bool {
    let mut helm = meta.managers(Fields::has_release_name);
    meta.annotation("meta.helm.sh/release-name").is_some()
        && !helm.any(|manager| manager.applies() || manager.owns(Fields::has_template_annotation))
}

/// A template has to match its workload's selector, which cannot be changed.
fn selects_on_marker(selector: &Value) -> bool {
    let by_expression = items(&selector["matchExpressions"]).iter().any(|term| term["key"] == CONFIG_HASH);
    by_expression || selector.get("matchLabels").unwrap_or(selector).get(CONFIG_HASH).is_some()
}

/// Whether lull owns more of the containers than a variable, so that a server-side apply can fail. Version 0.1 applied
/// its variable, and an apply owns the container too. A write to an atomic list, as in a custom resource, takes all of it.
pub(super) fn lull_claims_containers(meta: &Meta<'_>) -> bool {
    let is_lull = |manager: &&Manager<'_>| manager.name() == FIELD_MANAGER;
    let is_applied = meta.managers(Fields::has_template).filter(|it| !is_lull(it)).any(Manager::applies);
    meta.managers(Fields::has_container).filter(is_lull).any(Manager::applies)
        || (is_applied && meta.managers(Fields::has_container_list).any(|manager| is_lull(&manager)))
}
