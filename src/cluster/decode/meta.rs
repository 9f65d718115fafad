//! An object's metadata, borrowed from its JSON. It has no `Debug`: kubectl copies a Secret's data into an annotation.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::decoder::Error;
pub(super) use super::fields::{Fields, Owns};
use crate::deployers;
use crate::deployers::Labelled;
use crate::model::{
    AnnotationKeys, Annotations, CHANGE_CAUSE, Name, OWN_CAUSE, Provenance, Time, Tool, ToolWrite,
};

/// API servers' clocks differ a little. A write time further ahead than this was supplied by a client.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

/// A string that is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

pub(super) type TextMap<'a> = Option<BTreeMap<Text<'a>, Option<Text<'a>>>>;

pub(super) fn entries<'m>(map: &'m TextMap<'_>) -> impl Iterator<Item = (&'m str, &'m str)> {
    map.iter().flatten().map(|(key, value)| (&*key.0, text(value)))
}

pub(super) fn text<'m>(value: &'m Option<Text<'_>>) -> &'m str {
    value.as_ref().map_or("", |value| &value.0)
}

#[derive(Clone, Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<bool>,
}

/// An object's UID and its owners. Not every operator marks itself as the controller.
pub struct Lineage {
    pub uid: String,
    pub owners: Vec<OwnerReference>,
}

pub fn lineage(json: &str) -> Result<Lineage, Error> {
    let meta = of(json)?;
    Ok(Lineage { uid: text(&meta.uid).into(), owners: meta.owner_references.unwrap_or_default() })
}

impl Lineage {
    pub fn is_owned_by(&self, uids: &[String]) -> bool {
        self.owners.iter().any(|owner| uids.contains(&owner.uid))
    }

    /// Its controller, or else its first owner.
    pub fn into_owner(self) -> Option<OwnerReference> {
        self.owners.into_iter().min_by_key(|owner| owner.controller != Some(true))
    }
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Manager<'a> {
    manager: Option<Text<'a>>,
    operation: Option<Text<'a>>,
    subresource: Option<Text<'a>>,
    time: Option<Text<'a>>,
    #[serde(rename = "fieldsV1")]
    fields: Option<Fields>,
}

impl Manager<'_> {
    pub fn name(&self) -> &str {
        text(&self.manager)
    }

    pub fn tool(&self) -> Option<Tool> {
        Tool::of_manager(self.name())
    }

    pub fn applies(&self) -> bool {
        text(&self.operation) == "Apply"
    }

    pub fn owns(&self, owns: Owns) -> bool {
        self.fields.as_ref().is_some_and(owns)
    }

    pub fn time(&self, now: Time) -> Option<Time> {
        Time::parse(text(&self.time)).filter(|time| *time <= now + CLOCK_SKEW)
    }
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Meta<'a> {
    name: Option<Text<'a>>,
    namespace: Option<Text<'a>>,
    pub uid: Option<Text<'a>>,
    pub resource_version: Option<Text<'a>>,
    pub generation: Option<i64>,
    creation_timestamp: Option<Text<'a>>,
    pub deletion_timestamp: Option<Text<'a>>,
    deletion_grace_period_seconds: Option<i64>,
    labels: TextMap<'a>,
    annotations: TextMap<'a>,
    pub owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Option<Vec<Manager<'a>>>,
}

/// The metadata of any object.
pub(super) fn of(json: &str) -> Result<Meta<'_>, Error> {
    #[derive(Deserialize)]
    struct Any<'a> {
        #[serde(borrow)]
        metadata: Meta<'a>,
    }
    Ok(serde_json::from_str::<Any<'_>>(json)?.metadata)
}

impl Meta<'_> {
    pub fn name(&self) -> &str {
        text(&self.name)
    }

    pub fn namespace(&self) -> &str {
        text(&self.namespace)
    }

    pub fn version(&self) -> Option<u64> {
        text(&self.resource_version).parse().ok()
    }

    pub fn created(&self) -> Time {
        Time::parse(text(&self.creation_timestamp)).unwrap_or_default()
    }

    /// When its deletion was asked for, and when its grace period ends.
    pub fn deletion(&self) -> Option<(Time, Time)> {
        let due = Time::parse(text(&self.deletion_timestamp))?;
        let grace = self.deletion_grace_period_seconds.and_then(|seconds| seconds.try_into().ok());
        Some((due - Duration::from_secs(grace.unwrap_or(0)), due))
    }

    pub fn owner(&self, kind: &str) -> Option<&OwnerReference> {
        self.owner_references.iter().flatten().find(|owner| owner.kind == kind)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
    }

    pub fn annotations(&self, keys: &AnnotationKeys) -> Annotations {
        let is_kept = |(key, value): &(&str, &str)| {
            keys.concerns(key) || (*key == CHANGE_CAUSE && value.starts_with(OWN_CAUSE))
        };
        let labels = entries(&self.labels).map(|(key, _)| key).filter(|key| keys.concerns(key));
        entries(&self.annotations).filter(is_kept).collect::<Annotations>().with_labels(labels)
    }

    /// The field managers that own a part of the object.
    pub fn managers(&self, owns: impl Fn(&Fields) -> bool) -> impl Iterator<Item = &Manager<'_>> {
        self.managed_fields.iter().flatten().filter(move |manager| manager.fields.as_ref().is_some_and(&owns))
    }

    /// When a part was last written at the latest, and by whom. A manager's time also moves when it writes another
    /// part, and managers that share the second cannot be told apart, so all are named.
    pub fn last_write(&self, owns: Owns, now: Time) -> (Time, Option<Name>) {
        let latest = self.managers(owns).filter_map(|manager| manager.time(now)).max();
        let mut names: Vec<_> =
            self.managers(owns).filter(|manager| manager.time(now) == latest).map(Manager::name).collect();
        names.dedup();
        let writers = (!names.is_empty()).then(|| names.join(" or ").into());
        (latest.unwrap_or_default().max(self.created()), writers)
    }

    pub fn provenance(&self, kind: impl std::fmt::Display, now: Time) -> Provenance {
        let writers = self.managed_fields.iter().flatten().filter(|manager| manager.subresource.is_none());
        let writes =
            writers.filter_map(|manager| Some(ToolWrite { tool: manager.tool()?, at: manager.time(now)? }));
        let unmarked = self.labels.is_none() && self.annotations.is_none();
        let owners = if unmarked {
            Box::default()
        } else {
            deployers::owners(self, &format!("{kind}:{}/{}", self.namespace(), self.name()))
        };
        Provenance { owners, last_write: writes.max_by_key(|write| write.at) }
    }
}

impl Labelled for Meta<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(text)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(text)
    }

    fn is_managed_by(&self, tool: Tool) -> bool {
        self.managed_fields.iter().flatten().any(|manager| manager.tool() == Some(tool))
    }
}
