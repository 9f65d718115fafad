//! What lull publishes for people who may not read its ledger. A [`ConfigStatus`] says how one workload stands, and is
//! written only when that changes. The [`Heartbeat`] says up to when that is true. Neither holds a digest of config,
//! or names anything in another tenant's namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use strum::Display;

use super::common::{Name, is_default};
use super::digest::{Digest, Key};
use super::id::WorkloadId;
use super::ledger::Outcome;
use super::notice::Cause;
use super::settings::Settings;
use super::time::Time;

/// The longest name of an object.
const NAME_BYTES: usize = 253;

/// A time that is written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Time);

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(&self.0)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Time::deserialize(deserializer).map(Self);
        }
        Time::parse(&String::deserialize(deserializer)?).map(Self).ok_or(de::Error::custom("not a time"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub name: Name,
    pub detail: String,
    pub since: Moment,
}

/// A `lull restart` whose pods have not all been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requested {
    pub at: Moment,
    pub begun: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    pub source: String,
    /// Empty if the source came or went, or nobody was watching.
    pub keys: Vec<Name>,
    pub at: Moment,
    pub writer: Option<Name>,
    pub summary: String,
}

impl From<&Cause> for Changed {
    fn from(cause: &Cause) -> Self {
        let Cause { source, keys, at, writer, .. } = cause.clone();
        Self { source: source.short(), keys, at: Moment(at), writer, summary: cause.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRestart {
    pub at: Moment,
    pub strategy: Name,
    pub outcome: Option<Outcome>,
}

/// A source that the workload refers to or names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Read {
    pub source: String,
    /// `None` is every key.
    pub keys: Option<Vec<Name>>,
    pub followed: bool,
    pub notes: Vec<String>,
    /// `None` if a change restarts the workload, whatever the key.
    #[serde(default, rename = "inPlace", skip_serializing_if = "is_default")]
    pub in_place: Option<Reloaded>,
    /// The latest changes to those keys, newest first.
    pub history: Vec<Changed>,
}

/// A change of the source is reloaded in place, unless it is to one of these keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reloaded {
    pub except: Vec<Name>,
}

/// Stands for a namespace in the heartbeat, which every tenant can read. Only lull's key links it to the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NamespaceId(u32);

impl NamespaceId {
    pub fn of(key: &Key, namespace: &str) -> Self {
        Self((key.hasher("namespace").part(namespace).finish().0 >> 33) as u32)
    }
}

/// The `spec` and `status` of the custom resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigStatus {
    pub spec: StatusSpec,
    pub status: Summary,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatusSpec {
    pub kind: Name,
    pub name: Name,
    pub uid: Name,
    pub namespace_id: NamespaceId,
}

/// A workload's state as the controller knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Freshness {
    Fresh,
    Unverified,
    #[default]
    Stale,
    Restarting,
    Reloading,
    Stuck,
    Ignored,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub state: Freshness,
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Holding>,
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<Moment>,
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Changed>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failed>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Requested>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_restart: Option<LastRestart>,
    pub strategy: Name,
    pub strategy_reason: String,
    pub sources: Vec<Read>,
    /// The latest change to a key that the workload follows.
    #[serde(skip_serializing_if = "is_default")]
    pub last_change: Option<Moment>,
    /// A pod that was created up to this time may be on old config.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_until: Option<Moment>,
    /// A pod that started before this time may have missed a write of which lull has no history.
    #[serde(skip_serializing_if = "is_default")]
    pub known_from: Option<Moment>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Failed {
    pub since: Moment,
    pub pod: Option<Name>,
    pub container: Option<Name>,
    pub reason: Name,
    /// The config has changed since the restart that failed.
    pub config_changed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Moment,
}

/// The part of a status by which lull tells whether to write it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gist {
    essence: Digest,
    last_change: Option<Moment>,
    known_from: Option<Moment>,
}

impl Gist {
    /// A history that comes back from the ledger is shorter, so its times can go back. That is no news.
    pub fn is_news_after(&self, written: &Self) -> bool {
        self.essence != written.essence
            || self.last_change > written.last_change
            || self.known_from > written.known_from
    }
}

impl ConfigStatus {
    /// It leaves out all that moves while a workload's standing stays the same.
    pub fn gist(&self) -> Gist {
        let Summary { state, conditions, hold, failure, request, last_restart, strategy, sources, .. } =
            &self.status;
        let conditions = Vec::from_iter(conditions.iter().map(|it| (&it.r#type, &it.status, &it.reason)));
        let sources = Vec::from_iter(sources.iter().map(|it| (&it.source, &it.keys, it.followed, &it.notes)));
        let hold = hold.as_ref().map(|hold| (&hold.name, &hold.detail));
        let parts = (&self.spec, state, conditions, hold, failure, request, last_restart, strategy, sources);
        let hasher = Key::new(&[0; Key::LENGTH]).hasher("gist");
        let second = |at: Option<Moment>| at.map(|at| Moment(at.0.floor()));
        Gist {
            essence: hasher.part(serde_json::to_vec(&parts).unwrap_or_default()).finish(),
            last_change: second(self.status.last_change),
            known_from: second(self.status.known_from),
        }
    }

    /// `deployment-web`. A name that is too long for that ends in a hash.
    pub fn usual_name(id: &WorkloadId) -> Name {
        let name = id.short().replace('/', "-");
        if name.len() <= NAME_BYTES { name.into() } else { Self::spare_name(id, "") }
    }

    /// The name for an instance that finds the usual one in another's hands.
    pub fn spare_name(id: &WorkloadId, instance: &str) -> Name {
        let name = id.short().replace('/', "-");
        let hash = Key::new(&[0; Key::LENGTH]).hasher("name").part(&name).part(instance).finish().0 >> 32;
        let stem = name.get(..name.floor_char_boundary(NAME_BYTES - 9)).unwrap_or_default();
        format!("{}-{hash:08x}", stem.trim_end_matches(['.', '-'])).into()
    }
}

/// A ConfigStatus of this instance's, as the API server has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    pub workload: WorkloadId,
    /// The workload's UID.
    pub uid: Name,
    pub name: Name,
    pub version: Name,
    pub gist: Gist,
    /// For each condition, whether it is true and since when.
    pub transitions: Box<[(bool, Moment)]>,
}

/// Why a workload's ConfigStatus is not what lull knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lag {
    /// A pod may be stale, and the write is put off since a restart may begin at any moment.
    Changing,
    /// The write is on its way.
    Updating,
    /// The write fails, or a watch that the workload needs is down.
    #[serde(other)]
    Behind,
}

/// One instance's word that each of its statuses, with the exceptions named here, shows every change up to `through`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Heartbeat {
    pub through: Time,
    /// The namespaces that it speaks for. `None` is all.
    #[serde(skip_serializing_if = "is_default")]
    pub only: Option<BTreeSet<NamespaceId>>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignored: BTreeSet<NamespaceId>,
    /// Those among them in which it vouches for no status at present.
    #[serde(skip_serializing_if = "is_default")]
    pub behind: BTreeSet<NamespaceId>,
    /// By [`Self::tag`].
    #[serde(skip_serializing_if = "is_default")]
    pub lagging: BTreeMap<String, Lag>,
}

impl Heartbeat {
    /// The start of a workload's UID, which says nothing to anyone who may not read that workload.
    pub fn tag(uid: &str) -> String {
        uid.chars().take(8).collect()
    }

    pub fn covers(&self, namespace: NamespaceId) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&namespace)) && !self.ignored.contains(&namespace)
    }

    /// `None` if it vouches for the status.
    pub fn lag_of(&self, StatusSpec { uid, namespace_id, .. }: &StatusSpec) -> Option<Lag> {
        if !self.covers(*namespace_id) || self.behind.contains(namespace_id) {
            return Some(Lag::Behind);
        }
        self.lagging.get(&Self::tag(uid)).copied()
    }
}

impl Settings {
    /// Whether the instance writes a ConfigStatus for each workload, where the cluster has that kind.
    pub fn publishes(&self) -> bool {
        self.config_status && !self.dry_run && !self.webhook_only
    }

    /// What a tenant may know of them: nothing that names a namespace or selects objects.
    #[must_use]
    pub fn public(&self) -> Self {
        let mut public = self.clone();
        let scope = &mut public.scope;
        (scope.namespaces, scope.ignored_namespaces, scope.owner_namespaces) = Default::default();
        (scope.namespace_selector, scope.source_selector) = (None, None);
        public
    }
}
