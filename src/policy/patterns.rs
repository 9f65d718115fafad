//! Reloader's `reload` lists: Go regular expressions, split on commas and anchored without a group.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::ErrorKind;

use super::outline::Outline;
use crate::model::{limits, quote};

/// Compiled bytes that an expression may take however long its list is: enough for an everyday one.
const LEAST_ROOM: usize = 8 * 1024;

#[derive(Clone, Debug)]
enum Pattern {
    /// A plain name, in which a dot matches any character. Most are, and need no compiled program.
    Plain(Box<str>),
    Compiled(Box<(Regex, Vec<Outline>)>),
}

/// The usable pieces of one list.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    /// Reads a list. A piece that cannot be used is left out, with a sentence in `problems`.
    pub fn parse(list: &str, problems: &mut Vec<String>) -> Self {
        let mut pieces = list.split(',').map(str::trim).filter(|piece| !piece.is_empty());
        // The expressions of a list share the room of one, so that many large ones cost no more than a few.
        let expressions = pieces.clone().filter(|piece| !is_plain(piece)).count().max(1);
        let room = (limits::COMPILED_PATTERN_BYTES / expressions).max(LEAST_ROOM);
        let (mut patterns, mut unicode_room) = (Vec::new(), limits::UNICODE_PATTERN_BYTES);
        for piece in pieces.by_ref().take(limits::PATTERNS) {
            // Names cannot end in a dash, so this is a shell's wildcard, and matches only what precedes the dash.
            if let Some(stem) = piece.strip_suffix("-*").filter(|stem| is_plain(stem)) {
                let fix = quote(&format!("{stem}-.*"));
                problems
                    .push(format!("{} is a regular expression, not a wildcard; write {fix}", quote(piece)));
            }
            match compile(piece, room, &mut unicode_room) {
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
            Pattern::Compiled(compiled) => compiled.0.is_match(name.as_bytes()),
        })
    }

    /// Whether the list has this very name, as opposed to an expression that matches it.
    pub(crate) fn names(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| matches!(pattern, Pattern::Plain(plain) if **plain == *name))
    }

    /// Every matching name fits one of these, which saves trying all the names in a namespace.
    pub fn outlines(&self) -> impl Iterator<Item = Outline> {
        self.0.iter().flat_map(|pattern| match pattern {
            Pattern::Plain(plain) => vec![Outline::of_plain(plain)],
            Pattern::Compiled(compiled) => compiled.1.clone(),
        })
    }
}

/// Whether it holds only what a name can.
fn is_plain(piece: &str) -> bool {
    piece.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte))
}

fn compile(piece: &str, room: usize, unicode_room: &mut usize) -> Result<Pattern, String> {
    if piece.len() > limits::PATTERN_BYTES {
        return Err(format!("it is longer than {} bytes; shorten it", limits::PATTERN_BYTES));
    }
    if is_plain(piece) {
        return Ok(Pattern::Plain(piece.into()));
    }
    let has_operator = piece.contains(['\\', '+', '*', '?', '(', ')', '|', '[', '^', '$']);
    if !has_operator && !piece.match_indices('{').any(|(at, _)| opens_repetition(&piece[at..])) {
        return Err(
            "no name can match it; write lower-case names, without a namespace, between commas".into()
        );
    }
    let source = from_go(&format!("^{piece}$"));
    let parse =
        |unicode| ParserBuilder::new().utf8(false).unicode(unicode).build().parse(&source).map_err(Box::new);
    // Folding the case of one Unicode class takes milliseconds, before any limit on the compiled size can apply.
    let mut spend = || {
        let most = limits::UNICODE_PATTERN_BYTES;
        *unicode_room = unicode_room.checked_sub(piece.len()).ok_or_else(|| {
            format!(
                "a list may have {most} bytes of patterns that use Unicode; names are ASCII, so write [a-z]"
            )
        })?;
        Ok::<_, String>(())
    };
    let mut flags = piece.split("(?").skip(1).filter_map(|group| group.split([':', ')', '<', '-']).next());
    if flags.any(|flags| flags.contains('u')) {
        spend()?;
    }
    // Names are ASCII, and Unicode classes are large, so they are compiled only for patterns that name one.
    let mut parsed = parse(false);
    let unicode = parsed.as_ref().is_err_and(|error| {
        matches!(&**error, regex_syntax::Error::Translate(it) if *it.kind() == ErrorKind::UnicodeNotAllowed)
    });
    if unicode {
        spend()?;
        parsed = parse(true);
    }
    let parsed = parsed.map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("{cause}; write a regular expression, such as app-.*")
    })?;
    let regex = RegexBuilder::new(&source).unicode(unicode).size_limit(room).dfa_size_limit(room).build();
    let regex = regex.map_err(|_| "it is too large once compiled; use fewer or smaller repetitions")?;
    Ok(Pattern::Compiled(Box::new((regex, Outline::of_expression(&parsed)))))
}

/// Whether the text begins with a count such as `{3}`. No comma gets this far.
fn opens_repetition(text: &str) -> bool {
    let count = text.strip_prefix('{').and_then(|rest| rest.split_once('}')).map(|(count, _)| count);
    count.is_some_and(|count| !count.is_empty() && count.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Takes one character or one escape off the front.
fn take<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let characters = match rest.as_bytes() {
        [] => return None,
        [b'\\', b'p' | b'P' | b'x', b'{', ..] => rest.chars().take_while(|c| *c != '}').count() + 1,
        [b'\\', b'x', ..] => 4,
        [b'\\', b'p' | b'P', ..] => 3,
        [b'\\', ..] => 2,
        _ => 1,
    };
    let (token, tail) = rest.split_at(rest.chars().take(characters).map(char::len_utf8).sum());
    *rest = tail;
    // Go reads these as the plain characters, and Rust as word boundaries.
    Some(if matches!(token, r"\<" | r"\>") { &token[1..] } else { token })
}

/// Rewrites what Go and Rust read differently: `\Q...\E`, a brace that opens no repetition, and classes.
fn from_go(mut rest: &str) -> String {
    let mut out = String::new();
    loop {
        let repeats = opens_repetition(rest);
        match take(&mut rest) {
            None => return out,
            Some(r"\Q") => {
                let (literal, tail) = rest.split_once(r"\E").unwrap_or((rest, ""));
                out.push_str(&regex::escape(literal));
                rest = tail;
            }
            Some("{") if !repeats => out.push_str(r"\{"),
            Some("[") => class_from_go(&mut rest, &mut out),
            Some(token) => out.push_str(token),
        }
    }
}

/// Go's classes have no nesting and no `&&`, `--` or `~~`, and a dash that makes no range is a dash: `[\w-.]`.
fn class_from_go(rest: &mut &str, out: &mut String) {
    let literal = |token: &str| if token.starts_with('\\') { token.into() } else { regex::escape(token) };
    out.push('[');
    if let Some(tail) = rest.strip_prefix('^') {
        out.push('^');
        *rest = tail;
    }
    let first = out.len();
    loop {
        if let Some((name, tail)) = rest.strip_prefix("[:").and_then(|named| named.split_once(":]")) {
            out.extend(["[:", name, ":]"]);
            *rest = tail;
            continue;
        }
        let Some(token) = take(rest) else { return };
        if token == "]" && out.len() > first {
            return out.push(']');
        }
        out.push_str(&literal(token));
        let is_class = matches!(token.as_bytes(), [b'\\', letter, ..] if b"dDsSwWpP".contains(letter));
        if let Some(tail) = rest.strip_prefix('-').filter(|tail| !is_class && !tail.starts_with(']')) {
            *rest = tail;
            out.push('-');
            out.extend(take(rest).map(literal));
        }
    }
}
