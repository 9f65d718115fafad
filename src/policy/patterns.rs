//! Reloader's `reload` lists: Go regular expressions, split on commas and anchored without a group.

use regex::bytes::{Regex, RegexBuilder};

use crate::model::{limits, notice::quote};

#[derive(Clone, Debug)]
enum Pattern {
    /// A plain name, in which a dot matches any character. Most are, and need no compiled program.
    Plain(Box<str>),
    Compiled(Box<Regex>),
}

/// The usable pieces of one list.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    /// Reads a list. A piece that cannot be used is left out, with a sentence in `problems`.
    pub fn parse(list: &str, problems: &mut Vec<String>) -> Self {
        let mut pieces = list.split(',').map(str::trim).filter(|piece| !piece.is_empty());
        let mut patterns = Vec::new();
        for piece in pieces.by_ref().take(limits::PATTERNS) {
            match compile(piece) {
                Ok(pattern) => patterns.push(pattern),
                Err(why) => problems.push(format!("the pattern {} is left out: {why}", quote(piece))),
            }
        }
        if pieces.next().is_some() {
            problems.push(format!("only the first {} patterns are used; combine some", limits::PATTERNS));
        }
        Self(patterns)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| match pattern {
            Pattern::Plain(plain) => {
                plain.len() == name.len() && plain.bytes().zip(name.bytes()).all(|(p, n)| p == b'.' || p == n)
            }
            Pattern::Compiled(regex) => regex.is_match(name.as_bytes()),
        })
    }

    /// Every matching name starts with one of these, which saves trying all the names in a namespace.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        let anything = self.0.iter().any(|pattern| matches!(pattern, Pattern::Compiled(_)));
        let plain = self.0.iter().filter_map(move |pattern| match pattern {
            Pattern::Plain(plain) if !anything => plain.split('.').next(),
            _ => None,
        });
        plain.chain(anything.then_some(""))
    }
}

fn compile(piece: &str) -> Result<Pattern, String> {
    if piece.len() > limits::PATTERN_BYTES {
        return Err(format!("it is longer than {} bytes; shorten it", limits::PATTERN_BYTES));
    }
    if piece.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return Ok(Pattern::Plain(piece.into()));
    }
    let source = format!("^{}$", from_go(piece));
    let build = |unicode| {
        let limit = limits::COMPILED_PATTERN_BYTES;
        RegexBuilder::new(&source).unicode(unicode).size_limit(limit).dfa_size_limit(limit).build()
    };
    // Names are ASCII, and Unicode classes are large, so they are compiled only for patterns that name one.
    let compiled = build(false).or_else(|error| match error {
        regex::Error::Syntax(_) => build(true),
        other => Err(other),
    });
    compiled.map(|regex| Pattern::Compiled(Box::new(regex))).map_err(|error| match error {
        regex::Error::Syntax(text) => {
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{cause}; write a regular expression, such as app-.*")
        }
        _ => "it is too large once compiled; use fewer or smaller repetitions".into(),
    })
}

/// Rewrites what Go accepts and Rust does not: `\Q...\E`, and a brace that opens no repetition.
fn from_go(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let taken = if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (literal, tail) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            out.push_str(&regex::escape(literal));
            rest = tail;
            continue;
        } else if [r"\p{", r"\P{", r"\x{"].iter().any(|opening| rest.starts_with(opening)) {
            3
        } else if first == '\\' {
            rest.chars().take(2).map(char::len_utf8).sum()
        } else {
            let repeats = |count: &str| !count.is_empty() && count.bytes().all(|byte| byte.is_ascii_digit());
            if first == '{' && !rest[1..].split_once('}').is_some_and(|(count, _)| repeats(count)) {
                out.push('\\');
            }
            first.len_utf8()
        };
        let (head, tail) = rest.split_at(taken);
        out.push_str(head);
        rest = tail;
    }
    out
}
