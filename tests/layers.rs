//! Imports point one way. These tests read `src/`, and follow every path in it to the file that it names.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::UseTree;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};

/// Each layer, and the modules outside it that it may import.
const LAYERS: [(&str, &[&str]); 9] = [
    ("model", &[]),
    ("protocol", &["model"]),
    ("policy", &["model", "protocol"]),
    ("controller", &["model", "protocol", "policy"]),
    ("deployers", &["model", "protocol"]),
    ("cluster", &["model", "protocol", "policy", "deployers", "controller::holds"]),
    ("report", &["model", "protocol", "controller"]),
    ("service", &["model", "protocol", "policy", "controller", "deployers", "cluster", "report"]),
    ("cli", &["model", "protocol", "policy", "controller", "deployers", "cluster", "report", "service"]),
];
const PURE_LAYERS: [&str; 4] = ["model", "protocol", "policy", "controller"];
/// The dependencies that the pure layers may use. A new one is taken to do I/O until it is listed here.
const PURE_CRATES: &str = "backon base64 fastrand hex hmac jiff lz4_flex memchr postcard regex regex_syntax serde serde_json sha2 strsim strum thiserror tracing";
const IMPURE_STD: &str = "env fs io net os process thread time::Instant time::SystemTime";

/// Something for each file, under its module's path: `cluster::write` is `src/cluster/write/mod.rs`.
type ByModule<T> = BTreeMap<String, T>;

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn read_sources(directory: &Path, prefix: &str, sources: &mut ByModule<String>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.is_dir() {
            read_sources(&path, &format!("{prefix}{name}::"), sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let module = format!("{prefix}{name}");
            sources.insert(module.trim_end_matches("::mod").into(), fs::read_to_string(&path).unwrap());
        }
    }
}

fn sources() -> ByModule<String> {
    let mut sources = ByModule::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut sources);
    sources.retain(|module, _| module != "lib" && module != "main");
    sources
}

/// Collects the paths in one file. Those into this crate come out beginning with `crate`.
struct Paths<'a> {
    sources: &'a ByModule<String>,
    /// The module that is being read, which may be an inline one.
    module: Vec<String>,
    /// The full path of each name that a `use` has brought in.
    names: BTreeMap<String, Vec<String>>,
    found: BTreeSet<String>,
}

impl Paths<'_> {
    fn add(&mut self, path: &[String]) -> Vec<String> {
        let is_child = self.sources.contains_key(&format!("{}::{}", self.module[1..].join("::"), path[0]));
        let mut full = match path[0].as_str() {
            "self" | "super" => self.module.clone(),
            _ if is_child => self.module.clone(),
            name => self.names.get(name).map_or(Vec::new(), |full| full[..full.len() - 1].to_vec()),
        };
        for segment in path.iter().filter(|segment| *segment != "self") {
            if segment == "super" { drop(full.pop()) } else { full.push(segment.clone()) }
        }
        self.found.insert(full.join("::"));
        full
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.unraw().to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_tree(prefix, tree)),
            UseTree::Glob(_) => drop(self.add(prefix)),
            UseTree::Rename(rename) => drop(self.add(&with(&rename.ident))),
            UseTree::Name(name) => {
                let full = self.add(&with(&name.ident));
                self.names.insert(full.last().unwrap().clone(), full);
            }
        }
    }
}

impl Visit<'_> for Paths<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    /// The path in `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.add(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.unraw().to_string())));
        }
        visit::visit_path(self, path);
    }

    /// A macro's arguments follow no grammar, so a path is tried at each token.
    fn visit_macro(&mut self, call: &syn::Macro) {
        fn scan(paths: &mut Paths<'_>, mut cursor: syn::buffer::Cursor<'_>) {
            let mut path = Vec::new();
            while let Some((_, rest)) = cursor.token_tree() {
                if let Some((inside, ..)) = cursor.any_group() {
                    scan(paths, inside);
                }
                let starts_colons =
                    |at: syn::buffer::Cursor<'_>| at.punct().is_some_and(|(it, _)| it.as_char() == ':');
                path.extend(cursor.ident().map(|(name, _)| name.unraw().to_string()));
                cursor = rest;
                match rest.token_tree().filter(|(_, second)| starts_colons(rest) && starts_colons(*second)) {
                    Some((_, second)) => cursor = second.token_tree().unwrap().1,
                    None if path.len() > 1 => drop(paths.add(&std::mem::take(&mut path))),
                    None => path.clear(),
                }
            }
        }
        self.visit_path(&call.path);
        scan(self, syn::buffer::TokenBuffer::new2(call.tokens.clone()).begin());
    }
}

fn paths(sources: &ByModule<String>) -> ByModule<BTreeSet<String>> {
    let of = |(name, text): (&String, &String)| {
        let module = ["crate"].into_iter().chain(name.split("::")).map(Into::into).collect();
        let mut paths = Paths { sources, module, names: BTreeMap::new(), found: BTreeSet::new() };
        paths.visit_file(&syn::parse_file(text).unwrap());
        (name.clone(), paths.found)
    };
    sources.iter().map(of).collect()
}

/// The other files that each file imports. A `mod` line alone is no import.
fn imports(sources: &ByModule<String>) -> ByModule<BTreeSet<String>> {
    let file = |path: &String| {
        let path = path.strip_prefix("crate::")?;
        sources.keys().filter(|module| is_within(path, module)).max_by_key(|module| module.len()).cloned()
    };
    let of = |(module, paths): (String, BTreeSet<String>)| {
        (module.clone(), paths.iter().filter_map(file).filter(|other| *other != module).collect())
    };
    paths(sources).into_iter().map(of).collect()
}

/// The imports that lie on a cycle.
fn cycles(imports: &ByModule<BTreeSet<String>>) -> Vec<String> {
    let reaches = |from: &String, to: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(module) = next.pop() {
            next.extend(imports[module].iter().filter(|other| seen.insert(*other)));
        }
        seen.contains(to)
    };
    let all = imports.iter().flat_map(|(from, others)| others.iter().map(move |to| (from, to)));
    all.filter(|(from, to)| reaches(to, from)).map(|(from, to)| format!("{from} -> {to}")).collect()
}

fn against_the_order(imports: &ByModule<BTreeSet<String>>) -> Vec<String> {
    let mut wrong = Vec::new();
    for (from, others) in imports {
        let layer = LAYERS.iter().find(|(layer, _)| is_within(from, layer));
        let (layer, below) = layer.unwrap_or_else(|| panic!("{from} is in no layer"));
        let is_allowed = |to: &str| below.iter().chain([layer]).any(|module| is_within(to, module));
        wrong.extend(others.iter().filter(|to| !is_allowed(to)).map(|to| format!("{from} -> {to}")));
    }
    wrong
}

fn impurities(sources: &ByModule<String>) -> Vec<String> {
    let manifest = include_str!("../Cargo.toml").split("\n[dependencies]\n").nth(1).unwrap();
    let crates = manifest.lines().take_while(|line| !line.starts_with('['));
    let crates = crates.map(|line| line.split([' ', '.']).next().unwrap().replace('-', "_"));
    let mut banned: Vec<_> = crates.filter(|name| !PURE_CRATES.split(' ').any(|pure| pure == name)).collect();
    banned.extend(IMPURE_STD.split(' ').map(|module| format!("std::{module}")));
    let mut wrong = Vec::new();
    for (module, paths) in paths(sources) {
        if PURE_LAYERS.iter().any(|layer| is_within(&module, layer)) {
            let used = paths.iter().filter(|path| banned.iter().any(|banned| is_within(path, banned)));
            wrong.extend(used.map(|path| format!("{module} -> {path}")));
        }
    }
    wrong
}

const NONE: [&str; 0] = [];

#[test]
fn each_layer_imports_only_those_below_it() {
    assert_eq!(against_the_order(&imports(&sources())), NONE);
}

#[test]
fn the_core_uses_nothing_that_does_io() {
    assert_eq!(impurities(&sources()), NONE);
}

#[test]
fn no_files_import_each_other() {
    assert_eq!(cycles(&imports(&sources())), NONE);
}

fn sample<const N: usize>(files: [(&str, &str); N]) -> ByModule<String> {
    files.into_iter().map(|(module, text)| (module.into(), text.into())).collect()
}

#[test]
fn a_cycle_is_caught_however_its_imports_are_written() {
    let downward = [
        "pub use self::child::Item;",
        "use crate::a::{child::{self, Item}};",
        "fn f() { child::g() }",
        "fn f() -> Vec<self::child::Item> {}",
        "fn f() { assert!(x, \"{}\", [child::g::<u8>()]) }",
    ];
    let upward = [
        "use super::*;",
        "use super::Item as Other;",
        "mod tests { use super::super::Item; }",
        "impl crate::a::Item {}",
    ];
    for (down, up) in downward.iter().flat_map(|down| upward.map(|up| (down, up))) {
        let sources = sample([("a", down), ("a::child", up), ("b", "use crate::a::Item;")]);
        assert_eq!(cycles(&imports(&sources)), ["a -> a::child", "a::child -> a"], "{down} {up}");
    }
    let ring = [("a", "use crate::b::B;"), ("b", "use crate::c::C;"), ("c", "use crate::a::A;")];
    assert_eq!(cycles(&imports(&sample(ring))).len(), 3);
}

#[test]
fn a_declaration_a_visibility_and_a_file_s_own_tests_make_no_cycle() {
    let child = "pub(super) fn f() {} mod tests { use super::*; }";
    assert_eq!(cycles(&imports(&sample([("a", "use self::child::f;"), ("a::child", child)]))), NONE);
    assert_eq!(cycles(&imports(&sample([("a", "mod child;"), ("a::child", "use super::A;")]))), NONE);
}

#[test]
fn an_import_from_above_and_io_in_the_core_are_caught() {
    let model = "use crate::policy::P; use std::{fmt, time}; fn f() { tokio::spawn(time::Instant::now()) }";
    let sources = sample([("model", model), ("policy", "")]);
    assert_eq!(against_the_order(&imports(&sources)), ["model -> policy"]);
    assert_eq!(impurities(&sources), ["model -> std::time::Instant::now", "model -> tokio::spawn"]);
}
