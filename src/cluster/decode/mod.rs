//! JSON from the API server into the model. Values become digests here and go no further. Fields that lull does not
//! know are skipped, so a newer cluster cannot break it.

mod authors;
mod canonical;
pub(super) mod checksums;
mod decoder;
mod fields;
mod meta;
mod operated;
mod pod;
mod reach;
pub mod reader;
mod source;
mod status;
mod steps;
mod template;
mod workload;
pub mod writes;

pub use self::decoder::{Decoder, Error, Identity};
pub use self::meta::{Lineage, OwnerReference, lineage};
pub(crate) use self::pod::birth;
pub use self::pod::{OwnedPod, pod};
pub(crate) use self::status::posted;
pub(super) use self::template::{items, text};
use crate::model::{SourceKind, Time, WorkloadId, WorkloadKind};
use crate::protocol::{Object, Resource};

impl Decoder {
    /// `None` is an object that lull has no use for. Write times later than `now` are not believed.
    pub fn object(&self, resource: Resource, json: &str, now: Time) -> Result<Option<Object>, Error> {
        Ok(match resource {
            Resource::Source(SourceKind::SecretProviderClass) => Some(self.class(json)?),
            Resource::Source(kind) => {
                self.source(kind, json, now)?.map(|source| Object::Source(Box::new(source)))
            }
            Resource::Statuses => posted(json)?.map(|posted| Object::Status(Box::new(posted))),
            Resource::Mounts => self.mount(json, now)?,
            Resource::Workload(kind) => Some(Object::Workload(Box::new(self.workload(kind, json, now)?))),
            Resource::Namespaces => {
                let meta = meta::of(json)?;
                Some(Object::Namespace(meta.name().into(), meta.annotations(&self.settings.keys)))
            }
            Resource::DetachedPods => {
                let meta = meta::of(json)?;
                if meta.deletion_timestamp.is_some() {
                    return Ok(Some(Object::StoppingPod(meta.namespace().into(), meta.name().into())));
                }
                let owner = meta.controller().filter(|owner| owner.kind == "Deployment");
                let id = |name: &str| WorkloadId::new(meta.namespace(), WorkloadKind::DEPLOYMENT, name);
                owner.map(|owner| Object::DetachedPod(meta.name().into(), id(&owner.name)))
            }
        })
    }
}
