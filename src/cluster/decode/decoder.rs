//! What the decoding of every kind shares.

use std::sync::Arc;

use serde::Deserialize;

use crate::model::{Key, Settings};

/// serde's messages can quote a value, so only the kind of fault and its place are kept.
#[derive(Debug, thiserror::Error)]
#[error("its JSON is not what lull expects ({category:?} error at byte {column})")]
pub struct Error {
    category: serde_json::error::Category,
    column: usize,
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self { category: error.classify(), column: error.column() }
    }
}

#[derive(Clone)]
pub struct Decoder {
    pub key: Key,
    pub settings: Arc<Settings>,
}

/// The little that can be read of any object, even one whose other fields are not what lull expects.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
}

impl Identity {
    pub fn of(json: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Any {
            metadata: Identity,
        }
        Ok(serde_json::from_str::<Any>(json)?.metadata)
    }
}
