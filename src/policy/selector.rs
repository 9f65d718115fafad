//! Label selectors as Reloader's flags give them, checked and put in the API's own form.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::quote;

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

/// Joins the elements of a selector flag. `key:value` means `key=value`, and `key:*` and `key=*` mean `key`.
/// Returns `None` if there is no requirement.
pub fn parse(elements: &[String]) -> Result<Option<String>, Error> {
    let joined = elements.join(",");
    let mut depth = 0_i32;
    let pieces = joined.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let mut requirements = Vec::new();
    for piece in pieces.map(str::trim).filter(|piece| !piece.is_empty()) {
        let modern = piece.split(':').take(2).collect::<Vec<_>>().join("=");
        let modern = modern.strip_suffix("=*").filter(|key| !key.contains('=')).unwrap_or(&modern);
        if !REQUIREMENT.as_ref().is_some_and(|requirement| requirement.is_match(modern)) {
            return Err(Error(quote(piece)));
        }
        requirements.push(modern.to_owned());
    }
    Ok((!requirements.is_empty()).then(|| requirements.join(",")))
}
