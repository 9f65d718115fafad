//! How a deploy tool's objects are read, and the fields in them.

use std::sync::OnceLock;

use futures::future::BoxFuture;
use serde_json::Value;

use crate::model::{Scope, Time, Tool};
use crate::protocol::Failure;

/// What an object says about who deploys it.
pub trait Labelled {
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    /// Whether one of its field managers is this tool.
    fn is_managed_by(&self, tool: Tool) -> bool;
}

/// An API and a plural.
pub(super) type Kind = (&'static str, &'static str);

/// One object by name, or a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    /// `v1`, or `<group>/<version>`. A cluster that lacks this version is asked in the one that it has.
    pub api: &'static str,
    pub plural: &'static str,
    /// `None` is all namespaces.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
}

impl Query {
    pub(super) fn new((api, plural): Kind, namespace: Option<&str>) -> Self {
        Self { api, plural, namespace: namespace.map(Into::into), ..Self::default() }
    }
}

/// The answer to a [`Query`].
#[derive(Clone, Debug)]
pub enum Found {
    /// The object, or the items of the list.
    Objects(Vec<Value>),
    /// The object or its whole kind does not exist.
    Nothing,
    Forbidden(String),
}

pub trait Lookup: Sync {
    fn find(&self, query: Query) -> BoxFuture<'_, Result<Found, Failure>>;
}

/// The reads made for one owner.
pub(super) struct Reader<'a> {
    pub lookup: &'a dyn Lookup,
    pub scope: &'a Scope,
    pub now: Time,
    pub forbidden: OnceLock<String>,
}

impl Reader<'_> {
    /// Nothing is requested outside the scope. A refusal is noted, and otherwise reads as nothing.
    pub async fn list(&self, query: Query) -> Result<Vec<Value>, Failure> {
        let in_reach = |namespace| self.scope.reaches_owners_in(namespace);
        if !query.namespace.as_deref().map_or(self.scope.is_global(), in_reach) {
            return Ok(Vec::new());
        }
        Ok(match self.lookup.find(query).await? {
            Found::Objects(objects) => objects,
            Found::Nothing => Vec::new(),
            Found::Forbidden(why) => {
                self.forbidden.get_or_init(|| why);
                Vec::new()
            }
        })
    }

    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Value>, Failure> {
        if !is_name(namespace) || !is_name(name) {
            return Ok(None);
        }
        Ok(self.list(Query { name: Some(name.into()), ..Query::new(kind, Some(namespace)) }).await?.pop())
    }
}

/// Anyone can write a label, so one becomes part of a path or a selector only if it could be an object's name.
pub(super) fn is_name(text: &str) -> bool {
    let allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-' || byte == b'.';
    text.len() <= 253 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.bytes().all(allowed)
}

/// The text at a JSON pointer, or none.
pub(super) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub(super) fn time(object: &Value, pointer: &str) -> Option<Time> {
    Time::parse(text(object, pointer))
}

pub(super) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The latest write to an object, leaving out its status.
pub(super) fn last_write(object: &Value) -> Option<Time> {
    let entries = items(object, "/metadata/managedFields").iter();
    let writes = entries.filter(|entry| entry.get("subresource").is_none());
    writes
        .filter_map(|entry| time(entry, "/time"))
        .max()
        .or_else(|| time(object, "/metadata/creationTimestamp"))
}

/// The status condition of this type, if it has this status.
pub(super) fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(object, "/status/conditions").iter().find(|it| it["type"] == kind && it["status"] == status)
}
