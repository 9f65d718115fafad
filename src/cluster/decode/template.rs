//! A pod template: what it reads, and what tells it from other templates.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::decoder::Decoder;
use super::reach;
use crate::model::{
    Annotations, CONFIG_HASH, LAST_RELOADED_FROM, Layout, MARKER_VARIABLE_PREFIX, Name, Reference, Route,
    SourceKind, Template, Use, Via,
};

pub(in crate::cluster) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(in crate::cluster) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Decoder {
    /// Leaves the times, which the workload's metadata holds, at their defaults.
    pub(super) fn template(&self, mut template: Value) -> Template {
        let annotations = template["metadata"]["annotations"].as_object().into_iter().flatten();
        let annotations = annotations.filter(|(key, _)| self.settings.keys.concerns(key) && !is_marker(key));
        let annotations =
            annotations.map(|(key, value)| (key.as_str(), text(value))).collect::<Annotations>();
        let labels =
            template["metadata"]["labels"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let annotations =
            annotations.with_labels(labels.filter(|key| self.settings.keys.concerns(key) && !is_marker(key)));
        let references = references(&template["spec"]);
        let first_container = text(&template["spec"]["containers"][0]["name"]).into();
        let markers = take_markers(&mut template);
        let base = self.key.hasher("template").part(template.to_string()).finish();
        let marked = self.key.hasher("marked").part(base.0.to_be_bytes());
        let digest = markers.iter().fold(marked, |hasher, marker| hasher.part(&**marker)).finish();
        Template { annotations, references, first_container, digest, base, markers, ..Template::default() }
    }
}

fn is_marker(key: &str) -> bool {
    key == CONFIG_HASH || key == LAST_RELOADED_FROM
}

/// Takes the markers out of a template, with any map or list that they leave empty, and returns their hashes.
fn take_markers(template: &mut Value) -> Vec<Name> {
    let mut markers = Vec::new();
    if let Some(metadata) = template.get_mut("metadata").and_then(Value::as_object_mut) {
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            markers.extend(annotations.remove(CONFIG_HASH).map(|value| text(&value).into()));
            markers.extend(annotations.remove(LAST_RELOADED_FROM).map(|value| {
                let parsed: Value = serde_json::from_str(text(&value)).unwrap_or_default();
                parsed["hash"].as_str().unwrap_or(text(&value)).into()
            }));
        }
        if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
            markers.extend(labels.remove(CONFIG_HASH).map(|value| text(&value).into()));
        }
        // API servers differ in whether they print a null `creationTimestamp`.
        metadata.retain(|_, value| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()));
    }
    let containers =
        template.pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten();
    for container in containers.filter_map(Value::as_object_mut) {
        let Some(env) = container.get_mut("env").and_then(Value::as_array_mut) else { continue };
        let taken =
            env.extract_if(.., |variable| text(&variable["name"]).starts_with(MARKER_VARIABLE_PREFIX));
        markers.extend(taken.map(|variable| Name::from(text(&variable["value"]))));
        if env.is_empty() {
            container.remove("env");
        }
    }
    markers
}

/// What the containers read, source by source.
pub(super) fn references(spec: &Value) -> Vec<Reference> {
    let regular = items(&spec["containers"]);
    // For each source: what each container reads, and the best claim so far to be the marker's container.
    let mut found: BTreeMap<_, (Vec<Use>, (u8, usize))> = BTreeMap::new();
    for (index, container) in regular.iter().chain(items(&spec["initContainers"])).enumerate() {
        let mut uses: BTreeMap<_, (Use, bool)> = BTreeMap::new();
        for read in reads(spec, container).into_iter().filter(|read| !read.name.is_empty()) {
            let (usage, mounted) = uses.entry((read.kind, read.name)).or_default();
            let file = read.file.filter(|_| read.keys.is_empty());
            usage.all |= read.keys.is_empty() && file.is_none();
            usage.required |= !read.optional;
            usage.keys.extend(read.keys.iter().copied().chain(file).map(Name::from));
            usage.needs.extend(read.keys.iter().filter(|_| !read.optional).map(|key| Name::from(*key)));
            *mounted |= read.mount.is_some();
        }
        for (source, (mut usage, mounted)) in uses {
            for keys in [&mut usage.keys, &mut usage.needs] {
                keys.sort();
                keys.dedup();
            }
            // Reloader's order: a mount before a variable, and a regular container before an init container.
            let is_init = index >= regular.len();
            let claim = (u8::from(!mounted) * 2 + u8::from(is_init), if is_init { 0 } else { index });
            let (all_uses, best) = found.entry(source).or_insert((Vec::with_capacity(1), claim));
            *best = claim.min(*best);
            if !all_uses.contains(&usage) {
                all_uses.push(usage);
            }
        }
    }
    let reference = |((kind, name), (uses, (_, index))): ((_, &str), (_, (_, usize)))| {
        let container = regular.get(index).map_or("", |container| text(&container["name"])).into();
        Reference { kind, name: name.into(), uses, container }
    };
    // Every workload keeps these, so they get no spare room.
    let mut references = Vec::with_capacity(found.len());
    references.extend(found.into_iter().map(reference));
    references
}

pub(super) fn layout(template: &Value) -> Layout {
    let default = template["metadata"]["annotations"][reach::DEFAULT_CONTAINER].as_str();
    let reach = reach::Spec::deserialize(&template["spec"]).unwrap_or_default().reach(default, 0);
    Layout { routes: routes(&template["spec"]), reach }
}

/// How each value reaches the containers.
pub(super) fn routes(spec: &Value) -> Vec<Route> {
    let regular = items(&spec["containers"]).iter().map(|container| (container, false));
    let containers = regular.chain(items(&spec["initContainers"]).iter().map(|container| (container, true)));
    let route = |read: Read<'_>, container: &Value, is_init| {
        let paths = read.items.iter().map(|item| text(&item["path"])).chain(std::iter::repeat(""));
        let named = read.keys.iter().copied().chain(read.file.filter(|_| read.keys.is_empty()));
        let via = match read.mount {
            _ if is_init => Via::InitContainer,
            None => Via::Env,
            Some(_) if read.is_sub_path() => Via::SubPath,
            Some(mount) => Via::Volume {
                name: text(&mount["name"]).into(),
                container: text(&container["name"]).into(),
                mount_path: text(&mount["mountPath"]).into(),
            },
        };
        let items = named.zip(paths).map(|(key, path)| (key.into(), path.into())).collect();
        Route { kind: read.kind, source: read.name.into(), items, via }
    };
    let of_container = |(container, is_init)| {
        let reads = reads(spec, container).into_iter().filter(|read| !read.name.is_empty());
        reads.map(move |read| route(read, container, is_init))
    };
    containers.flat_map(of_container).collect()
}

/// One mention of a source by one container.
pub(super) struct Read<'a> {
    pub kind: SourceKind,
    pub name: &'a str,
    /// The keys that it names. With none, it takes them all.
    pub keys: Vec<&'a str>,
    /// The entries of a volume that name them.
    items: &'a [Value],
    optional: bool,
    /// The entry of `volumeMounts`, unless it is read into a variable.
    pub mount: Option<&'a Value>,
    /// The one file that a `subPath` mount shows.
    pub file: Option<&'a str>,
}

impl Read<'_> {
    pub fn is_sub_path(&self) -> bool {
        self.mount
            .is_some_and(|mount| ["subPath", "subPathExpr"].iter().any(|it| !text(&mount[it]).is_empty()))
    }
}

pub(super) fn reads<'a>(spec: &'a Value, container: &'a Value) -> Vec<Read<'a>> {
    const KINDS: [(SourceKind, &str); 2] =
        [(SourceKind::ConfigMap, "configMap"), (SourceKind::Secret, "secret")];
    let mut reads = Vec::new();
    let mut add = |kind, reference: &'a Value, keys, mount: Option<&'a Value>| {
        let is_class = kind == SourceKind::SecretProviderClass;
        let name = reference.get("secretName").unwrap_or(&reference["name"]);
        let name = if is_class { &reference["secretProviderClass"] } else { name };
        let is_key = |path: &&str| {
            !is_class && !matches!(*path, "" | ".") && !path.starts_with("..") && !path.contains('/')
        };
        let (name, file) = (text(name), mount.map(|mount| text(&mount["subPath"])).filter(is_key));
        let (items, optional) = (items(&reference["items"]), reference["optional"] == true);
        reads.push(Read { kind, name, keys, items, optional, mount, file });
    };
    for (kind, field) in KINDS {
        for variable in items(&container["env"]) {
            let reference = &variable["valueFrom"][format!("{field}KeyRef")];
            add(kind, reference, vec![text(&reference["key"])], None);
        }
        for source in items(&container["envFrom"]) {
            add(kind, &source[format!("{field}Ref")], Vec::new(), None);
        }
    }
    // A volume that no container mounts is read by nobody, and the kubelet does not wait for it.
    for mount in items(&container["volumeMounts"]) {
        let Some(volume) = items(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"])
        else {
            continue;
        };
        for holder in items(&volume["projected"]["sources"]).iter().chain([volume]) {
            for (kind, field) in KINDS {
                let keys = items(&holder[field]["items"]).iter().map(|item| text(&item["key"])).collect();
                add(kind, &holder[field], keys, Some(mount));
            }
        }
        add(SourceKind::SecretProviderClass, &volume["csi"]["volumeAttributes"], Vec::new(), Some(mount));
    }
    reads
}
