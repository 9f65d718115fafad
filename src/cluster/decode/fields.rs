//! The parts of a `managedFields` entry's set of fields that lull asks about.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// Which parts of an object a field manager owns.
#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct Fields {
    #[serde(rename = "f:data")]
    data: Option<IgnoredAny>,
    #[serde(rename = "f:binaryData")]
    binary_data: Option<IgnoredAny>,
    #[serde(rename = "f:stringData")]
    string_data: Option<IgnoredAny>,
    #[serde(rename = "f:metadata")]
    metadata: Option<MetadataFields<ReleaseFields>>,
    #[serde(rename = "f:spec")]
    spec: Option<SpecFields>,
    #[serde(rename = "f:status")]
    status: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct SpecFields {
    #[serde(rename = "f:template")]
    template: Option<TemplateFields>,
    #[serde(rename = "f:jobTemplate")]
    job_template: Option<IgnoredAny>,
}

/// The owned members of a map or list, by name. [`ITSELF`] stands for the map or list.
type Members<T = IgnoredAny> = BTreeMap<String, T>;
const ITSELF: &str = ".";

#[derive(Deserialize)]
struct MetadataFields<T> {
    #[serde(rename = "f:annotations")]
    annotations: Option<T>,
}

#[derive(Deserialize)]
struct ReleaseFields {
    #[serde(rename = "f:meta.helm.sh/release-name")]
    name: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct TemplateFields {
    #[serde(rename = "f:metadata")]
    metadata: Option<MetadataFields<Members>>,
    #[serde(rename = "f:spec")]
    spec: Option<PodFields>,
}

#[derive(Deserialize)]
struct PodFields {
    #[serde(rename = "f:containers")]
    containers: Option<Members<ContainerFields>>,
}

#[derive(Deserialize)]
struct ContainerFields {
    #[serde(rename = ".")]
    itself: Option<IgnoredAny>,
}

/// Whether a manager owns the part in question.
pub(super) type Owns = fn(&Fields) -> bool;

impl Fields {
    pub fn has_data(&self) -> bool {
        self.data.or(self.binary_data).or(self.string_data).is_some()
    }

    pub fn has_template(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.template.is_some() || spec.job_template.is_some())
    }

    /// It is Helm, under whatever name: programs that embed Helm write under their own.
    pub fn has_release_name(&self) -> bool {
        self.metadata.as_ref().and_then(|metadata| metadata.annotations.as_ref()?.name).is_some()
    }

    pub fn has_template_annotation(&self) -> bool {
        let annotations =
            self.template().and_then(|template| template.metadata.as_ref()?.annotations.as_ref());
        annotations.is_some_and(|members| members.keys().any(|key| key != ITSELF))
    }

    /// It owns a container as such, and not only fields in it.
    pub fn has_container(&self) -> bool {
        self.containers().is_some_and(|members| members.values().any(|container| container.itself.is_some()))
    }

    /// It owns the containers as one atomic list.
    pub fn has_container_list(&self) -> bool {
        self.containers().is_some_and(Members::is_empty)
    }

    fn template(&self) -> Option<&TemplateFields> {
        self.spec.as_ref()?.template.as_ref()
    }

    fn containers(&self) -> Option<&Members<ContainerFields>> {
        self.template()?.spec.as_ref()?.containers.as_ref()
    }

    pub fn has_status(&self) -> bool {
        self.status.is_some()
    }
}
