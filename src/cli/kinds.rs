//! `--operators` and `--custom-kinds`: the kinds that lull restarts beyond those that are compiled in.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

use crate::model::{CustomKind, Scope, Way, WorkloadKind, api_group, quote};
use crate::policy::annotation;

const OPERATORS: &str = include_str!("../../deploy/chart/files/operators.yaml");
const EXAMPLE: &str = "{apiVersion: example.com/v1, kind: Queue, resource: queues, restart: evict}";
const WAYS: &str =
    "write evict, report, {annotateOwner: KEY}, {annotatePod: KEY=VALUE} or {labelPod: KEY=VALUE}";
const FIELDS: [&str; 4] = ["apiVersion", "kind", "resource", "restart"];

/// The name in an annotation's or a label's key, which is also the form of a label's value.
const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

/// The kinds of each operator that lull knows.
pub(super) fn operators() -> Result<BTreeMap<String, Vec<CustomKind>>, String> {
    let all: BTreeMap<String, Value> =
        serde_saphyr::from_str(OPERATORS).map_err(|error| error.to_string())?;
    all.into_iter().map(|(name, kinds)| Ok((name, entries(&kinds)?))).collect()
}

/// Puts the kinds that the two flags name into a scope. An entry of `custom` replaces an operator's for the same kind.
pub(super) fn add(scope: &mut Scope, names: &[String], custom: &str) -> Result<(), String> {
    let yaml = serde_saphyr::from_str(if custom.trim().is_empty() { "[]" } else { custom })
        .map_err(|error| format!("it is not YAML or JSON ({error}); write a list such as [{EXAMPLE}]"));
    let mut kinds = yaml.and_then(|list| entries(&list)).map_err(|why| format!("--custom-kinds: {why}"))?;
    let known = operators()?;
    for name in names.iter().flat_map(|names| annotation::items(names)) {
        let Some(own) = known.get(&name.to_ascii_lowercase()) else {
            let (name, known) = (quote(name), Vec::from_iter(known.keys().map(String::as_str)).join(", "));
            return Err(format!(
                "--operators: {name} is not known; write any of {known}, or use --custom-kinds"
            ));
        };
        for kind in own {
            if !kinds.iter().any(|it| it.is(&kind.api_version, &kind.kind)) {
                kinds.push(kind.clone());
            }
        }
    }
    let too_many =
        || format!("--custom-kinds: lull takes at most {} kinds; use several instances", WorkloadKind::ROOM);
    scope.workloads.extend(CustomKind::register(&kinds).ok_or_else(too_many)?);
    scope.custom_kinds = kinds;
    Ok(())
}

fn entries(list: &Value) -> Result<Vec<CustomKind>, String> {
    let mut kinds: Vec<CustomKind> = Vec::new();
    for (item, number) in list.as_array().ok_or(format!("write a list, such as [{EXAMPLE}]"))?.iter().zip(1..)
    {
        let own = entry(item).map_err(|why| format!("entry {number}: {why}"))?;
        let is_same = |other: &CustomKind| {
            api_group(&other.api_version) == api_group(&own.api_version)
                && (other.kind == own.kind || other.resource == own.resource)
        };
        if kinds.iter().any(is_same) {
            return Err(format!("entry {number}: {} is listed twice; keep one entry", own.kind));
        }
        kinds.push(own);
    }
    Ok(kinds)
}

fn is_like(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|pattern| pattern.is_match(text))
}

fn entry(item: &Value) -> Result<CustomKind, String> {
    let fields = item.as_object().ok_or(format!("write a map, such as {EXAMPLE}"))?;
    if let Some(stray) = fields.keys().find(|key| !FIELDS.contains(&key.as_str())) {
        return Err(format!("{} is not a field; write {}", quote(stray), FIELDS.join(", ")));
    }
    let field = |name: &str, pattern: &str, fix: &str| {
        let text = item[name].as_str().unwrap_or_default().trim();
        let fault = if text.is_empty() { "is missing".into() } else { format!("is {}", quote(text)) };
        is_like(pattern, text).then(|| text.to_owned()).ok_or(format!("{name} {fault}; write {fix}"))
    };
    let api_version = field(
        "apiVersion",
        r"[-a-z0-9]+(\.[-a-z0-9]+)+/[-a-z0-9]+",
        "a custom resource's group and version, such as example.com/v1",
    )?;
    let kind = field("kind", "[A-Z][A-Za-z0-9]*", "it as in a manifest, such as Queue")?;
    let resource = field("resource", "[a-z][-a-z0-9]*", "the plural in lower case, such as queues")?;
    let (restart, key, value) = way(&item["restart"])?;
    let own = CustomKind { api_version, kind, resource, restart, key: key.into(), value: value.into() };
    if WorkloadKind::of(&own.api_version, &own.kind).is_some_and(|it| it.operated.is_none()) {
        return Err(format!("{} is built in; remove the entry, and turn it on by its own setting", own.kind));
    }
    Ok(own)
}

fn way(restart: &Value) -> Result<(Way, &str, &str), String> {
    let single = restart.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
    let (name, mark) = match single {
        Some((name, mark)) => (name.as_str(), mark.as_str().map(str::trim)),
        None => (restart.as_str().unwrap_or_default().trim(), None),
    };
    let pair = mark.and_then(|mark| mark.split_once('=')).map(|(key, value)| (key.trim(), value.trim()));
    let (way, key, value) = match (name, mark, pair) {
        ("evict", None, _) if single.is_none() => return Ok((Way::Evict, "", "")),
        ("report", None, _) if single.is_none() => return Ok((Way::Report, "", "")),
        ("annotateOwner", Some(key), None) => (Way::AnnotateOwner, key, ""),
        ("annotatePod", _, Some((key, value))) => (Way::AnnotatePod, key, value),
        ("labelPod", _, Some((key, value))) => (Way::LabelPod, key, value),
        _ if restart.is_null() => return Err(format!("restart is missing; {WAYS}")),
        _ => return Err(format!("restart is {restart}; {WAYS}")),
    };
    if !is_like(&format!("([-a-z0-9.]{{1,253}}/)?{NAME}"), key) {
        return Err(format!("{name} has the key {}; write one such as example.com/restart", quote(key)));
    }
    if way == Way::LabelPod && !is_like(&format!("({NAME})?"), value) {
        return Err(format!(
            "{name} has the value {}; write one that a label can have, such as true",
            quote(value)
        ));
    }
    Ok((way, key, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Result<Vec<CustomKind>, String> {
        entries(&serde_saphyr::from_str(yaml).unwrap())
    }

    #[test]
    fn an_entry_reads_the_same_as_json_and_as_yaml_with_stray_spaces() {
        let json =
            r#"[{"apiVersion":"a.io/v1","kind":"Q","resource":"qs","restart":{"annotatePod":"a.io/k=x=y"}}]"#;
        let yaml = "- apiVersion: ' a.io/v1'\r\n  kind: Q\r\n  resource: qs\r\n  restart:\r\n    annotatePod: a.io/k = x=y\r\n";
        let kinds = read(json).unwrap();
        assert_eq!((kinds[0].restart, &*kinds[0].key, &*kinds[0].value), (Way::AnnotatePod, "a.io/k", "x=y"));
        assert_eq!(read(yaml).unwrap(), kinds);
        assert_eq!(operators().unwrap().values().flatten().count(), 5);
    }

    #[test]
    fn a_bad_entry_is_refused_with_its_place_and_the_fix() {
        let with = |from: &str, to: &str| format!("[{}]", EXAMPLE.replace(from, to));
        for (yaml, expected) in [
            (EXAMPLE.into(), "write a list"),
            ("[Queue]".into(), "entry 1: write a map"),
            (format!("[{EXAMPLE}, {EXAMPLE}]"), "entry 2: Queue is listed twice"),
            (with("resource", "plural"), "\"plural\" is not a field"),
            (with("example.com/v1", "v1"), "apiVersion is \"v1\""),
            (with("kind: Queue,", ""), "kind is missing"),
            (with("queues", "'*'"), "resource is \"*\""),
            (with(", restart: evict", ""), "restart is missing"),
            (with("evict", "delete"), "restart is \"delete\"; write evict"),
            (with("evict", "{annotateOwner: a=b}"), "{annotateOwner: KEY}"),
            (with("evict", "{labelPod: a}"), "{labelPod: KEY=VALUE}"),
            (with("evict", "{labelPod: a=b c}"), "has the value"),
            (with("evict", "{annotatePod: a/b/c=d}"), "has the key"),
            (with("example.com/v1, kind: Queue", "argoproj.io/v1alpha1, kind: Rollout"), "is built in"),
        ] {
            let error = read(&yaml).unwrap_err();
            assert!(error.contains(expected), "{yaml}: {error}");
        }
        let unknown = add(&mut Scope::default(), &["postgres".into()], "").unwrap_err();
        assert!(unknown.contains("cloudnative-pg, eck, kruise, strimzi"), "{unknown}");
    }
}
