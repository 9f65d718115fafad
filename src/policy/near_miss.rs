//! Annotations that look as if they were meant to work and do nothing, each with its fix.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

use super::annotation;
use crate::model::{
    AnnotationKeys, Annotations, CONFIG_HASH, LAST_RELOADED_FROM, Name, SourceKind, limits, quote,
};

/// The most edits that count as a typing slip.
const SLIP: usize = 3;

/// Where an annotation stands, or should.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Workload,
    Template,
    Source,
    Namespace,
}

/// What a key accepts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value<'a> {
    GoBool,
    ExactlyTrue,
    /// Names of sources. With the key that turns all of that kind on or off.
    Names(SourceKind, &'a str),
    Other,
}

struct Known<'a> {
    key: &'a str,
    places: &'static [Place],
    value: Value<'a>,
}

fn known(keys: &AnnotationKeys) -> Vec<Known<'_>> {
    use Place::{Namespace, Source, Template, Workload};
    let mut all = Vec::new();
    let mut add =
        |places, value, names: Vec<_>| all.extend(names.into_iter().map(|key| Known { key, places, value }));
    let kinds = || SourceKind::VARIANTS.iter().copied();
    add(
        &[Workload, Template][..],
        Value::GoBool,
        kinds().map(|kind| keys.typed_auto(kind)).chain([&*keys.auto]).collect(),
    );
    for kind in kinds() {
        add(&[Workload, Template], Value::Names(kind, keys.typed_auto(kind)), vec![keys.reload(kind)]);
        add(&[Workload], Value::Names(kind, keys.typed_auto(kind)), vec![keys.exclude(kind)]);
    }
    add(&[Workload, Template], Value::ExactlyTrue, vec![&keys.search]);
    add(&[Workload], Value::Other, vec![&keys.pause_period, &keys.paused_at, annotation::ROLLOUT_STRATEGY]);
    add(
        &[Workload, Template],
        Value::Other,
        vec![annotation::DEBOUNCE, annotation::MAX_HOLD, annotation::STRATEGY, annotation::AFTER],
    );
    add(
        &[Workload, Template],
        Value::Other,
        vec![annotation::IN_PLACE, annotation::IN_PLACE_VOLUMES, annotation::IN_PLACE_CONTAINER],
    );
    add(&[Workload, Template], Value::GoBool, vec![annotation::CANARY]);
    add(&[Workload, Template, Source], Value::Other, vec![annotation::SOAK]);
    add(&[Workload, Template, Namespace], Value::Other, vec![annotation::WINDOW, annotation::MODE]);
    add(&[Namespace], Value::Other, vec![annotation::FREEZE, annotation::FREEZE_EXCEPT]);
    add(&[Workload], Value::Other, vec![annotation::APPROVED, annotation::RESTART]);
    add(&[Source], Value::ExactlyTrue, vec![&keys.matched, &keys.ignore, annotation::STAGED]);
    add(&[Source], Value::Other, vec![annotation::IGNORE_KEYS]);
    add(&[Workload, Template], Value::Other, vec![CONFIG_HASH, LAST_RELOADED_FROM]);
    all
}

/// The near misses on a workload and its pod template.
pub fn on_workload(own: &Annotations, template: &Annotations, keys: &AnnotationKeys) -> Vec<String> {
    // Charts often give the workload and its template the same annotations; the copy does no harm.
    let (values, labels) = (BTreeMap::from_iter(own.iter()), BTreeSet::from_iter(&own.labels));
    let only_on_template: Annotations =
        template.iter().filter(|(key, value)| values.get(key) != Some(value)).collect();
    let mut problems = check(own, Place::Workload, keys);
    let is_new = |key: &&Name| !labels.contains(key) && !values.contains_key(&***key);
    let only_on_template =
        only_on_template.with_labels(template.labels.iter().filter(is_new).map(|key| &**key));
    problems.extend(check(&only_on_template, Place::Template, keys));
    problems
}

/// The near misses on a ConfigMap or Secret.
pub fn on_source(annotations: &Annotations, keys: &AnnotationKeys) -> Vec<String> {
    check(annotations, Place::Source, keys)
}

/// The near misses on a Namespace.
pub fn on_namespace(annotations: &Annotations, keys: &AnnotationKeys) -> Vec<String> {
    check(annotations, Place::Namespace, keys)
}

fn check(annotations: &Annotations, place: Place, keys: &AnnotationKeys) -> Vec<String> {
    if annotations.is_empty() {
        return Vec::new();
    }
    let known = known(keys);
    let problem = |(key, value): (&str, &str)| match known.iter().find(|known| known.key == key) {
        Some(known) if known.places.contains(&place) => bad_value(known, value),
        // Common annotations land on every object of a chart or kustomization, sources and Namespaces included.
        Some(_) if matches!(place, Place::Source | Place::Namespace) => None,
        Some(known) => Some(format!(
            "{key} does nothing here; move it to {}",
            match known.places {
                [Place::Source] => "the ConfigMap or Secret",
                [Place::Namespace] => "the Namespace",
                _ => "the workload's own metadata",
            }
        )),
        None => unknown_key(key, value, &known, keys),
    };
    // Selectors use labels in Reloader's domain too, so only one that would work here as an annotation is a mistake, or
    // one that is meant to freeze.
    let label = |key: &Name| {
        let is_meant = |known: &&Known<'_>| {
            let slips = if known.key.starts_with("lull.dev/") { 2 } else { 0 };
            let is_misplaced = known.key == annotation::FREEZE && place != Place::Source;
            let is_near = strsim::osa_distance(key, known.key) <= slips
                || (key.starts_with("lull.") && key.rsplit('/').next() == known.key.rsplit('/').next());
            (known.places.contains(&place) || is_misplaced) && is_near
        };
        let Known { key: meant, places, .. } =
            known.iter().filter(is_meant).min_by_key(|known| strsim::osa_distance(key, known.key))?;
        let there = if places.contains(&place) { "" } else { " on the Namespace" };
        annotations.get(meant).is_none().then(|| {
            format!("{key} is a label, which lull does not read; write the annotation {meant}{there}")
        })
    };
    // Each unknown key is compared with every known one, and an object can have thousands.
    let (most, mut unknown) = (limits::NEAR_MISSES, 0);
    let is_checked = |(key, _): &(&str, &str)| {
        let is_known = known.iter().any(|known| known.key == *key);
        unknown += usize::from(!is_known);
        is_known || unknown <= most
    };
    let labels = annotations.labels.iter().take(most).filter_map(label);
    let mut problems: Vec<_> =
        annotations.iter().filter(is_checked).filter_map(problem).chain(labels).collect();
    if unknown > most {
        problems.insert(0, format!("{unknown} annotations look like lull's and are unknown, of which {most} are checked; remove them"));
    }
    problems
}

/// Whether a list of names is only a word for on or off.
pub fn is_switch(value: &str) -> bool {
    let word = value.trim().trim_matches(['"', '\'']).to_ascii_lowercase();
    ["true", "false", "yes", "no", "on", "off", "enabled", "disabled", "1", "0"].contains(&word.as_str())
}

fn bad_value(known: &Known<'_>, value: &str) -> Option<String> {
    let fine = match known.value {
        Value::GoBool => annotation::go_bool(value).is_some(),
        Value::ExactlyTrue => matches!(value, "true" | "false"),
        Value::Names(kind, auto) if is_switch(value) => {
            return Some(format!(
                "{} takes names, so {} means a {kind} of that name; write names, or for every {kind} set {auto} to \"true\" or \"false\"",
                known.key,
                quote(value)
            ));
        }
        Value::Names(..) | Value::Other => true,
    };
    (!fine && !value.is_empty()).then(|| {
        format!("{}: {} counts as false; write exactly \"true\" or \"false\"", known.key, quote(value))
    })
}

fn unknown_key(key: &str, value: &str, known: &[Known<'_>], keys: &AnnotationKeys) -> Option<String> {
    let defaults = AnnotationKeys::default();
    if let Some((_, renamed)) =
        defaults.all().into_iter().zip(keys.all()).find(|(default, _)| *default == key)
    {
        return Some(format!("{key} is not read, since a flag renames it; write {renamed}"));
    }
    let lower = key.to_ascii_lowercase();
    let (domain, name) = lower.split_once('/').unwrap_or((&lower, ""));
    // The same name under another domain is a likelier meaning than another name.
    let rank = |known: &str| (known.rsplit('/').next() != Some(name), strsim::osa_distance(&lower, known));
    let ranked = known.iter().map(|known| (rank(known.key), known.key, known.value));
    let ((_, distance), nearest, takes) = ranked.min_by_key(|(rank, key, _)| (*rank, *key))?;
    let or_auto = match takes {
        Value::Names(..) if is_switch(value) => format!(" That takes names; the switch is {}", keys.auto),
        _ => String::new(),
    };
    // Other projects use one of these words in their keys too, so outside the two domains only a slip counts.
    let ours = domain.split('.').next() == Some("lull")
        || (domain.contains("reloader") && domain.contains("stakater"));
    (ours || distance <= SLIP)
        .then(|| format!("{key} is not an annotation that lull knows; did you mean {nearest}?{or_auto}"))
}
