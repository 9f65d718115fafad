//! Label selectors as Reloader's flags give them, checked and put in the API's own form.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Scope, quote};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a label requirement; write key=value, key!=value, key, !key, or key in (a,b)")]
pub struct Error(String);

static REQUIREMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = "[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?";
    let label = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?";
    let key = format!(r"(?:{label}(?:\.{label})*/)?{word}");
    let value = format!(" *(?:{word})? *");
    let set = format!(r" +(?:in|notin) *\({value}(?:,{value})*\)");
    Regex::new(&format!("^(?:! *{key}|{key}(?: *(?:==?|!=){value}| *[<>] *[0-9]{{1,18}}|{set})?)$")).ok()
});

/// The requirements of a selector. A comma in parentheses separates values instead.
fn split(selector: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    let pieces = selector.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    pieces.map(str::trim).filter(|piece| !piece.is_empty())
}

/// Joins the elements of a selector flag. `key:value` means `key=value`, and `key:*` and `key=*` mean `key`.
/// Returns `None` if there is no requirement.
pub fn parse(elements: &[String]) -> Result<Option<String>, Error> {
    let joined = elements.join(",");
    let mut requirements = Vec::new();
    for piece in split(&joined) {
        let modern = piece.split(':').take(2).collect::<Vec<_>>().join("=");
        let modern = modern.strip_suffix("=*").filter(|key| !key.contains('=')).unwrap_or(&modern);
        if !REQUIREMENT.as_ref().is_some_and(|requirement| requirement.is_match(modern)) {
            return Err(Error(quote(piece)));
        }
        requirements.push(modern.to_owned());
    }
    Ok((!requirements.is_empty()).then(|| requirements.join(",")))
}

/// All that a selector asks of one label.
#[derive(Default)]
struct Demands<'a> {
    requirements: Vec<&'a str>,
    present: bool,
    absent: bool,
    /// `None` is any value.
    allowed: Option<BTreeSet<&'a str>>,
    refused: BTreeSet<&'a str>,
    above: Option<i64>,
    below: Option<i64>,
}

impl<'a> Demands<'a> {
    /// `test` is what follows the key.
    fn add(&mut self, test: &'a str) {
        let values = |list: &'a str| list.trim_matches(['=', ' ', '(', ')']).split(',').map(str::trim);
        if let Some(list) = test.strip_prefix("!=").or(test.strip_prefix("notin")) {
            return self.refused.extend(values(list));
        }
        self.present = true;
        let number = |sign| test.strip_prefix(sign).and_then(|number| number.trim().parse::<i64>().ok());
        self.above = self.above.max(number('>'));
        self.below = self.below.into_iter().chain(number('<')).min();
        if let Some(list) = test.strip_prefix('=').or(test.strip_prefix("in")) {
            let before = self.allowed.take();
            self.allowed =
                Some(values(list).filter(|it| before.as_ref().is_none_or(|all| all.contains(it))).collect());
        }
    }

    fn can_hold(&self) -> bool {
        // No label's value begins with a minus.
        let numbers = self.above.map_or(0, |above| above.saturating_add(1))..self.below.unwrap_or(i64::MAX);
        let is_numeric = self.above.is_some() || self.below.is_some();
        let fits = |value: &&str| {
            !self.refused.contains(value)
                && (!is_numeric || value.parse().is_ok_and(|it| numbers.contains(&it)))
        };
        !(self.present && self.absent)
            && self.allowed.as_ref().map_or(!numbers.is_empty(), |allowed| allowed.iter().any(fits))
    }
}

/// Why a selector in the API's form matches nothing, whatever the labels. It completes a sentence about the flag.
pub fn contradiction(selector: &str) -> Option<String> {
    let mut by_key: BTreeMap<_, Demands<'_>> = BTreeMap::new();
    for requirement in split(selector) {
        let rest = requirement.trim_start_matches(['!', ' ']);
        let (key, test) = rest.split_at(rest.find([' ', '=', '!', '<', '>']).unwrap_or(rest.len()));
        let demands = by_key.entry(key).or_default();
        demands.requirements.push(requirement);
        if requirement.starts_with('!') {
            demands.absent = true;
        } else {
            demands.add(test.trim_start());
        }
    }
    let (key, demands) = by_key.into_iter().find(|(_, demands)| !demands.can_hold())?;
    let clash = quote(&demands.requirements.join(","));
    Some(format!(
        "can never match: no object has {clash}. A comma means \"and\"; for one of several values, write {key} in (a,b)"
    ))
}

/// A sentence on each of an instance's selectors that matches nothing.
pub fn contradictions(scope: &Scope) -> Vec<String> {
    // The API server gives every Namespace this label, and the ignored ones are left out by their names.
    let implied = format!("{NAME_LABEL},{NAME_LABEL} notin ({})", scope.ignored_namespaces.join(","));
    let of_namespaces = scope.namespace_selector.as_deref().and_then(|selector| {
        let by_name = format!(
            "can never match: every Namespace has {NAME_LABEL}, and --namespaces-to-ignore wins over it"
        );
        contradiction(selector).or(contradiction(&format!("{selector},{implied}")).map(|_| by_name))
    });
    let of_sources = scope.source_selector.as_deref().and_then(contradiction);
    let both = [("--namespace-selector", of_namespaces), ("--resource-label-selector", of_sources)];
    both.into_iter().filter_map(|(flag, why)| Some(format!("{flag} {}", why?))).collect()
}
