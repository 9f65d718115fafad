//! The synthetic server's objects, with every version that each has had. Most are stamped from a few stencils when they
//! are sent, so a cluster of gigabytes fits in the memory of its names.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound;
use std::sync::Arc;

use serde_json::Value;

use crate::text;

/// In a stencil these stand for a namespace's name, an app's name, and the UID and resourceVersion of the object.
pub const NAMESPACE_MARK: &str = "@N@";
pub const APP_MARK: &str = "@A@";
pub(super) const UID_MARK: &str = "@U@";
pub(super) const VERSION_MARK: &str = "@V@";

/// A namespace and a name.
pub(super) type Key = (Arc<str>, Arc<str>);

/// An object's JSON, cut at its marks, and what selectors ask about.
pub(super) struct Stencil {
    pieces: Vec<String>,
    labels: Vec<(String, String)>,
    secret_type: String,
}

impl Stencil {
    pub fn new(object: &Value) -> Arc<Self> {
        let json = object.to_string();
        let (mut pieces, mut from) = (Vec::new(), 0);
        for (at, _) in json.match_indices('@') {
            let marks = [NAMESPACE_MARK, APP_MARK, UID_MARK, VERSION_MARK];
            if let Some(mark) = marks.iter().find(|mark| at >= from && json[at..].starts_with(**mark)) {
                pieces.extend([json[from..at].to_owned(), (*mark).to_owned()]);
                from = at + mark.len();
            }
        }
        pieces.push(json[from..].to_owned());
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect();
        Arc::new(Self { pieces, labels, secret_type: text(&object["type"]).to_owned() })
    }
}

/// One state of an object.
pub(super) struct Version {
    pub number: u64,
    /// `None` is a deletion.
    pub stencil: Option<Arc<Stencil>>,
    pub app: Arc<str>,
    pub previous: Option<Arc<Version>>,
}

impl Version {
    pub fn as_of(&self, number: u64) -> Option<&Self> {
        std::iter::successors(Some(self), |it| it.previous.as_deref()).find(|it| it.number <= number)
    }

    pub fn write(&self, key: &Key, out: &mut String) {
        for piece in self.stencil.iter().flat_map(|stencil| &stencil.pieces) {
            match piece.as_str() {
                NAMESPACE_MARK => out.push_str(&key.0),
                APP_MARK => out.push_str(&self.app),
                UID_MARK => out.push_str(&uid(key)),
                VERSION_MARK => out.push_str(&self.number.to_string()),
                plain => out.push_str(plain),
            }
        }
    }

    pub fn object(&self, key: &Key) -> Option<Value> {
        let mut json = String::new();
        self.write(key, &mut json);
        serde_json::from_str(&json).ok()
    }
}

fn uid(key: &Key) -> String {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let hash = hasher.finish();
    format!("{:08x}-{:04x}-4000-8000-{:012x}", hash >> 32, hash & 0xffff, hash >> 16)
}

/// Which objects a list or a watch is about.
#[derive(Clone)]
pub(super) struct Selection {
    pub collection: String,
    /// Empty for all.
    pub namespace: String,
    pub labels: Vec<Term>,
    pub fields: Vec<Term>,
}

/// One part of a selector: `key`, `key=value`, `key!=value` or `key in (a,b)`.
#[derive(Clone)]
pub(super) struct Term {
    key: String,
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Term {
    pub fn all(selector: &str) -> Vec<Self> {
        let mut depth = 0;
        let is_comma = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        let term = |term: &str| {
            let (key, values) = term.split_once(" in ").or(term.split_once('=')).unzip();
            let key = key.unwrap_or(term);
            let values = values.map(|it| it.trim_matches(['(', ')']).split(',').map(String::from).collect());
            Self { key: key.trim_matches('!').to_owned(), values, is_negated: key.contains('!') }
        };
        selector.split(is_comma).filter(|term| !term.is_empty()).map(term).collect()
    }

    fn admits(&self, value: Option<&str>) -> bool {
        let is_named = |value| self.values.as_ref().is_none_or(|values| values.iter().any(|it| it == value));
        value.is_some_and(is_named) != self.is_negated
    }
}

impl Selection {
    pub fn admits(&self, (namespace, name): &Key, version: &Version) -> bool {
        let Some(stencil) = &version.stencil else { return false };
        let label = |key: &String| {
            let (_, value) = stencil.labels.iter().find(|(own, _)| own == key)?;
            Some(value.replace(APP_MARK, &version.app))
        };
        let field = |key: &str| match key {
            "metadata.name" => Some(&**name),
            "metadata.namespace" => Some(&**namespace),
            "type" => Some(stencil.secret_type.as_str()),
            _ => None,
        };
        (self.namespace.is_empty() || self.namespace == **namespace)
            && self.labels.iter().all(|term| term.admits(label(&term.key).as_deref()))
            && self.fields.iter().all(|term| term.admits(field(&term.key)))
    }
}

#[derive(Default)]
pub(super) struct Store {
    /// By their plural.
    collections: BTreeMap<String, BTreeMap<Key, Arc<Version>>>,
    /// Every write through the API, in order.
    pub log: Vec<(String, Key, Arc<Version>)>,
    pub version: u64,
}

impl Store {
    pub fn get(&self, collection: &str, key: &Key) -> Option<Value> {
        self.collections.get(collection)?.get(key)?.object(key)
    }

    /// Adds an object of which no watch is told.
    pub fn seed(
        &mut self,
        collection: &str,
        key: Key,
        stencil: Option<Arc<Stencil>>,
        app: Arc<str>,
    ) -> Arc<Version> {
        self.version += 1;
        let objects = self.collections.entry(collection.to_owned()).or_default();
        let version =
            Arc::new(Version { number: self.version, stencil, app, previous: objects.remove(&key) });
        objects.insert(key, version.clone());
        version
    }

    /// Writes an object, or with `None` deletes it.
    pub fn put(&mut self, collection: &str, key: &Key, mut object: Option<Value>) {
        object.iter_mut().for_each(|object| object["metadata"]["resourceVersion"] = VERSION_MARK.into());
        let version = self.seed(collection, key.clone(), object.as_ref().map(Stencil::new), Arc::default());
        self.log.push((collection.to_owned(), key.clone(), version));
    }

    /// The objects that come after a key and were selected as of a resourceVersion, each in its latest state.
    pub fn list<'a>(
        &'a self,
        selection: &'a Selection,
        after: Option<Key>,
        as_of: u64,
    ) -> impl Iterator<Item = (&'a Key, &'a Arc<Version>)> {
        let after = after.unwrap_or_else(|| (selection.namespace.as_str().into(), "".into()));
        let objects = self.collections.get(&selection.collection);
        let from = objects.map(|objects| objects.range((Bound::Excluded(after), Bound::Unbounded)));
        from.into_iter()
            .flatten()
            .take_while(|((namespace, _), _)| {
                selection.namespace.is_empty() || selection.namespace == **namespace
            })
            .filter(move |(key, latest)| latest.as_of(as_of).is_some_and(|it| selection.admits(key, it)))
    }
}
