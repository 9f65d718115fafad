//! What goes into a pod template: lull's own marker, or Reloader's where one of its strategies is asked for by name.

use super::interface::Order;
use crate::model::{CONFIG_HASH, LAST_RELOADED_FROM, MARKER_VARIABLE_PREFIX, Name, SourceId, Strategy};
use crate::policy::subscription;
use crate::protocol::Marker;

/// A label's value has at most 63 characters, which is one too few for the whole hash.
const LABEL_LENGTH: usize = 32;

pub(super) fn hash(order: &Order<'_>, salt: i64) -> Name {
    let config = subscription::config_digest(order.key, order.subscriptions);
    subscription::marker(order.key, config, &order.workload.uid, salt)
}

/// The marker, and the hash in it.
pub(super) fn of(order: &Order<'_>) -> (Marker, Name) {
    let hash = hash(order, order.workload.generation);
    let reloaders = order.causes.last().and_then(|cause| reloaders(order, &cause.source, &hash));
    match reloaders {
        Some(marker) => (marker, hash),
        None if order.workload.template.needs_label => {
            let short: String = hash.chars().take(LABEL_LENGTH).collect();
            (Marker::Label(short.clone()), short.into())
        }
        None => (Marker::Annotation { key: CONFIG_HASH, value: hash.to_string() }, hash),
    }
}

fn reloaders(order: &Order<'_>, source: &SourceId, hash: &str) -> Option<Marker> {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct ReloadedFrom<'a> {
        r#type: String,
        name: &'a str,
        namespace: &'a str,
        hash: &'a str,
        container_refs: [&'a str; 1],
        observed_at: i64,
    }
    let (template, SourceId { namespace, kind, name }) = (&order.workload.template, source);
    let reference = template.reference(source);
    let container = reference.map_or(&template.first_container, |reference| &reference.container);
    match order.choice.strategy {
        Strategy::EnvVars => {
            // `my-app.conf` gives `MY_APP_CONF`.
            let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let middle = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
            let name = format!("{MARKER_VARIABLE_PREFIX}{middle}_{}", kind.token());
            Some(Marker::Variable { container: container.clone(), name, value: hash.into() })
        }
        Strategy::Annotations => {
            let (r#type, container_refs, observed_at) = (kind.token(), [&**container], order.now.0 / 1000);
            let from = ReloadedFrom { r#type, name, namespace, hash, container_refs, observed_at };
            Some(Marker::Annotation { key: LAST_RELOADED_FROM, value: serde_json::to_string(&from).ok()? })
        }
        Strategy::Auto | Strategy::Template | Strategy::Evict => None,
    }
}
