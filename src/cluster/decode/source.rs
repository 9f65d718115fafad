//! ConfigMaps, Secrets and the CSI driver's objects.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::decoder::{Decoder, Error};
use super::meta::{self, Fields, Meta, Owns, TextMap, entries};
use super::template::{items, text};
use crate::cluster::location::INSTANCE_LABEL;
use crate::deployers::Labelled;
use crate::model::{
    Data, Digest, HELM_RECORD_PREFIX, ManagerTime, Mount, Name, Source, SourceId, SourceKind, Time,
};
use crate::policy::overrides;
use crate::protocol::Object;

/// The label that the CSI driver puts on the Secrets that it makes.
const SYNCED_LABEL: &str = "secrets-store.csi.k8s.io/managed";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
    metadata: Meta<'a>,
    immutable: Option<bool>,
    data: TextMap<'a>,
    binary_data: TextMap<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct MountWire<'a> {
    metadata: Meta<'a>,
    status: Option<MountStatus>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct MountStatus {
    secret_provider_class_name: String,
    objects: Option<Vec<MountedObject>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct MountedObject {
    id: String,
    version: String,
}

impl Decoder {
    /// A value's digest depends on where it stands, so the ledger does not show that two sources hold the same one.
    fn digester(&self, id: &SourceId) -> impl Fn(&str, &[u8]) -> (Name, Digest) + use<> {
        let hasher = self.key.hasher("value").part(id.kind.to_string()).part(&*id.namespace).part(&*id.name);
        move |key, value| (key.into(), hasher.clone().part(key).part(value).finish())
    }

    /// `None` is one of Helm's release records, or lull's own state, whose changes would otherwise feed themselves.
    pub fn source(&self, kind: SourceKind, json: &str, now: Time) -> Result<Option<Source>, Error> {
        let Wire { metadata, immutable, data, binary_data } = serde_json::from_str(json)?;
        if metadata.name().starts_with(HELM_RECORD_PREFIX) || metadata.label(INSTANCE_LABEL).is_some() {
            return Ok(None);
        }
        let id = SourceId::new(metadata.namespace(), kind, metadata.name());
        let digest = self.digester(&id);
        // A Secret's values are digested as the base64 that they come in, and so never exist here as plain text. A
        // ConfigMap's are decoded, since a key may move between `data` and `binaryData` with the same content.
        let text = entries(&data).map(|(key, value)| digest(key, value.as_bytes()));
        let binary = entries(&binary_data)
            .map(|(key, value)| digest(key, &STANDARD.decode(value).unwrap_or_else(|_| value.into())));
        let mut source = self.sighting(id, &metadata, text.chain(binary).collect(), Fields::has_data, now);
        source.annotations.synced =
            kind == SourceKind::Secret && metadata.label(SYNCED_LABEL) == Some("true");
        Ok(Some(Source { immutable: immutable == Some(true), ..source }))
    }

    pub(super) fn class(&self, json: &str) -> Result<Object, Error> {
        let (meta, keys) = (meta::of(json)?, &self.settings.keys);
        let id = SourceId::new(meta.namespace(), SourceKind::SecretProviderClass, meta.name());
        let class: Value = serde_json::from_str(json)?;
        let synced =
            items(&class["spec"]["secretObjects"]).iter().map(|it| text(&it["secretName"]).trim().into());
        Ok(Object::Class(id, overrides::of_source(&meta.annotations(keys), keys), synced.collect()))
    }

    pub(super) fn mount(&self, json: &str, now: Time) -> Result<Option<Object>, Error> {
        let MountWire { metadata, status } = serde_json::from_str(json)?;
        let Some(status) = status.filter(|status| !status.secret_provider_class_name.is_empty()) else {
            return Ok(None);
        };
        let class = status.secret_provider_class_name;
        let id = SourceId::new(metadata.namespace(), SourceKind::SecretProviderClass, class);
        let digest = self.digester(&id);
        let data = status.objects.iter().flatten().map(|it| digest(&it.id, it.version.as_bytes())).collect();
        let source = self.sighting(id, &metadata, data, Fields::has_status, now);
        let pod = metadata.owner("Pod").map(|pod| pod.uid.as_str().into());
        // The status is no subresource, so any change of it raises the generation.
        let mount = Mount { source, pod, is_first: metadata.generation == Some(1) };
        Ok(Some(Object::Mount(metadata.name().into(), Box::new(mount))))
    }

    fn sighting(&self, id: SourceId, meta: &Meta<'_>, data: Data, owns: Owns, now: Time) -> Source {
        let (written, writer) = meta.last_write(owns, now);
        let keys = &self.settings.keys;
        Source {
            uid: self.key.hasher("uid").part(meta::text(&meta.uid)).finish(),
            version: meta.version(),
            created: meta.created(),
            written: ManagerTime(written),
            writer,
            immutable: false,
            data,
            annotations: overrides::of_source(&meta.annotations(keys), keys),
            provenance: meta.provenance(id.kind, now),
            id,
        }
    }
}
