//! What `sha256sum` prints for a source's files. These are plain hashes, so they live only as long as one proof.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::decoder::Error;
use super::meta::{TextMap, entries};
use crate::model::{Name, SourceKind};

/// For each key, in hexadecimal. It has no `Debug` on purpose.
pub struct Checksums(pub BTreeMap<Name, String>);

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
    data: TextMap<'a>,
    binary_data: TextMap<'a>,
}

pub fn of(kind: SourceKind, json: &str) -> Result<Checksums, Error> {
    let Wire { data, binary_data } = serde_json::from_str(json)?;
    let (plain, encoded) = if kind == SourceKind::Secret { (None, data) } else { (data, binary_data) };
    let plain = entries(&plain).map(|(key, value)| (key, Sha256::digest(value)));
    let decoded = entries(&encoded)
        .map(|(key, value)| (key, Sha256::digest(STANDARD.decode(value).unwrap_or_default())));
    Ok(Checksums(plain.chain(decoded).map(|(key, hash)| (key.into(), hex::encode(hash))).collect()))
}
