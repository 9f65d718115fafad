//! The ledger and its key in the cluster: a few ConfigMaps and one Secret in lull's own namespace. No scope, selector
//! or ignored resource applies to them.

pub mod format;
mod format_1;
pub mod shards;
pub(crate) mod unknown;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use serde_json::{Value, json};

use self::format::{Contents, Flaw, StoredShard};
use self::shards::ShardSet;
use super::api::{Api, Error, JSON, allowed, found};
use super::lease;
use super::location::{INSTANCE_LABEL, StateLocation};
use crate::model::{Key, Ledger, Refused, Settings, Updates, Watermark, limits};

impl StateLocation {
    fn shard(&self, object: &Value) -> Option<StoredShard> {
        let name = object["metadata"]["name"].as_str()?;
        let index = name.rsplit('-').next()?.parse().ok();
        let index = index.filter(|index| *index < limits::SHARDS && self.shard_name(*index) == name)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let data = &object["data"];
        Some(StoredShard {
            index,
            version: text(&object["metadata"]["resourceVersion"]),
            format: text(&data[format::FORMAT_KEY]),
            json: text(&data[format::DATA_KEY]),
        })
    }

    /// The ledger's ConfigMaps as they stand.
    pub async fn read_shards(&self, api: &Api) -> Result<Vec<StoredShard>, Error> {
        let selector = format!("{INSTANCE_LABEL}={}", self.instance);
        let path = self.collection("v1", "configmaps").with("labelSelector", &selector);
        api.list(&path, false, |json| Ok(self.shard(&serde_json::from_str(json)?))).await
    }

    /// Replaces the ConfigMap or Secret that has this `version`, or without one creates it.
    async fn put(
        &self,
        api: &Api,
        kind: &str,
        name: &str,
        version: Option<&str>,
        data: Value,
    ) -> Result<String, Error> {
        let collection = self.collection("v1", &format!("{}s", kind.to_ascii_lowercase()));
        let mut object =
            json!({ "apiVersion": "v1", "kind": kind, "metadata": self.metadata(name), "data": data });
        let Some(version) = version else { return api.write(Method::POST, &collection, JSON, &object).await };
        object["metadata"]["resourceVersion"] = version.into();
        api.write(Method::PUT, &collection.join(name), JSON, &object).await
    }

    /// Reads the key, and makes one if there is none that can be used.
    pub async fn key(&self, api: &Api) -> Result<Key, Error> {
        let name = self.key_name();
        let standing = found(api.get_value(&self.collection("v1", "secrets").join(&name)).await)?;
        let bytes = |secret: &Value| {
            <[u8; Key::LENGTH]>::try_from(STANDARD.decode(secret["data"]["key"].as_str()?).ok()?).ok()
        };
        if let Some(bytes) = standing.as_ref().and_then(bytes) {
            return Ok(Key::new(&bytes));
        }
        let mut bytes = [0; Key::LENGTH];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::Unreachable(format!("the system gives no random numbers: {error}")))?;
        if standing.is_some() {
            tracing::warn!(secret = %name, "the key is damaged, so lull makes a new one");
        }
        let version = standing.as_ref().and_then(|damaged| damaged["metadata"]["resourceVersion"].as_str());
        let written = self.put(api, "Secret", &name, version, json!({ "key": STANDARD.encode(bytes) })).await;
        // An admission webhook's message may quote what it refused.
        written.map(|_| Key::new(&bytes)).map_err(|mut error| {
            if let Error::Status { message, .. } = &mut error {
                *message = message.replace(&STANDARD.encode(bytes), "(the key)");
            }
            error
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SaveError {
    #[error(transparent)]
    Api(#[from] Error),
    #[error("it was written by a newer lull, and is left as it is")]
    Newer,
    #[error("this replica no longer leads")]
    Deposed,
}

/// The leader's handle on the ledger.
pub(crate) struct Store {
    api: Api,
    location: StateLocation,
    shards: ShardSet,
    newer: bool,
}

impl Store {
    /// Reads the ledger. One that cannot be trusted whole gives an empty one, which makes today's config the baseline.
    pub async fn open(
        api: &Api,
        location: &StateLocation,
        key: &Key,
        settings: &Settings,
    ) -> Result<(Self, Ledger), Error> {
        // Read first, so that it cannot be ahead of the shards. Without the right to read it, the ledger's own,
        // older watermark will do.
        let lease = allowed(found(api.get_value(&location.lease()).await))?.flatten();
        let mark = lease.as_ref().and_then(lease::watermark);
        let stored = location.read_shards(api).await?;
        let (name, namespace) = (location.shard_name(0), &location.namespace);
        let contents = Contents::read(&stored).and_then(|contents| contents.check_key(key));
        let newer = matches!(contents, Err(Flaw::Newer(_)));
        match &contents {
            Ok(contents) => {
                tracing::info!(%namespace, sources = contents.ledger.sources.len(), "read the ledger");
                // Every term reads the ledger again, and finds the same names in it.
                static SAID: std::sync::Once = std::sync::Once::new();
                contents
                    .skipped
                    .summary()
                    .iter()
                    .for_each(|it| SAID.call_once(|| tracing::warn!(%namespace, "the ledger {it}")));
            }
            Err(Flaw::Absent) if mark.is_none() => {
                tracing::info!(%namespace, "there is no ledger yet, so today's config is the baseline")
            }
            Err(flaw @ Flaw::Newer(_)) => tracing::error!(
                %namespace, configmap = %name,
                "the ledger {flaw}. It is left as it is, today's config is the baseline, and nothing is remembered across \
                 a restart; run the newer lull again, or delete the ledger's ConfigMaps"
            ),
            Err(flaw) => tracing::warn!(
                %namespace, configmap = %name,
                "the ledger {flaw}, so today's config is the baseline and nothing restarts for earlier changes"
            ),
        }
        let (shards, mut ledger) = ShardSet::open(&stored, contents.ok(), key, settings);
        if !newer && ledger.watched.is_some() {
            ledger.watched = ledger.watched.into_iter().chain(mark).max_by_key(|mark| mark.at);
        }
        ledger.instance = lease.as_ref().map(lease::freeze).unwrap_or_default();
        Ok((Self { api: api.clone(), location: location.clone(), shards, newer }, ledger))
    }

    pub fn shards(&self) -> &ShardSet {
        &self.shards
    }

    /// Takes in updates. Returns the entries for which there is newly no room.
    pub fn stage(&mut self, updates: Updates) -> Refused {
        self.shards.apply(updates)
    }

    /// Writes what has been staged. `mark` is the watermark that holds once all of it is written.
    pub async fn save(&mut self, mark: Watermark, leads: impl Fn() -> bool) -> Result<(), SaveError> {
        let mut conflicts = 0;
        while let Some((index, version, json)) =
            self.shards.next_write(mark, self.api.now()).filter(|_| !self.newer)
        {
            if !leads() {
                return Err(SaveError::Deposed);
            }
            let (api, location, name) = (&self.api, &self.location, self.location.shard_name(index));
            let data = json!({ format::FORMAT_KEY: format::VERSION.to_string(), format::DATA_KEY: json });
            match location.put(api, "ConfigMap", &name, version.as_deref(), data).await {
                Ok(json) => {
                    let written = location.shard(&serde_json::from_str(&json).map_err(Error::from)?);
                    self.shards.written(index, written.map(|shard| shard.version));
                }
                Err(error) if matches!(error.code(), Some(404 | 409)) && conflicts < 2 * limits::SHARDS => {
                    conflicts += 1;
                    let path = location.collection("v1", "configmaps").join(&name);
                    let standing = found(api.get_value(&path).await)?.and_then(|it| location.shard(&it));
                    self.newer = standing.as_ref().is_some_and(StoredShard::is_newer);
                    tracing::warn!(configmap = %name, "the ledger has been changed or deleted by someone else; lull writes it again from memory, unless it is a newer lull's");
                    self.shards.displaced(index, standing.map(|shard| shard.version));
                }
                Err(error) => return Err(error.into()),
            }
        }
        if self.newer { Err(SaveError::Newer) } else { Ok(()) }
    }
}
