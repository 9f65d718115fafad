//! What all the names that a pattern can match have in common, in a form that an index can look up.

use regex_syntax::hir::{Hir, HirKind, Look};

use crate::model::Name;

/// Stands for any text. No name holds it.
pub const GAP: char = '*';
/// The most outlines of one expression. Further branches become gaps.
const MOST: usize = 16;
/// The longest name. The rest of a longer outline becomes a gap.
const LONGEST: usize = 253;

/// A name with gaps in it, such as `tls-*-shop-*`. It may fit names that its pattern does not match.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outline(Name);

impl Outline {
    /// Joins neighbouring gaps, so that each outline has one spelling.
    fn new(text: &str) -> Self {
        let mut characters: Vec<_> = text.chars().collect();
        if characters.len() > LONGEST {
            characters.splice(LONGEST.., [GAP]);
        }
        characters.dedup_by(|one, other| *one == GAP && *other == GAP);
        Self(String::from_iter(characters).into())
    }

    /// That of a plain name, in which a dot matches any character.
    pub fn of_plain(name: &str) -> Self {
        Self::new(&name.replace('.', "*"))
    }

    /// Each name that the expression matches fits one of these. In `^a|b$` each branch has only one anchor.
    pub fn of_expression(expression: &Hir) -> Vec<Self> {
        let anchored = |spelling: String| {
            let open = format!("{GAP}{spelling}{GAP}");
            Self::new(open.rsplit('^').next().and_then(|rest| rest.split('$').next()).unwrap_or_default())
        };
        spellings(expression).into_iter().map(anchored).collect()
    }

    pub fn text(&self) -> &Name {
        &self.0
    }

    pub fn is_whole(&self) -> bool {
        !self.0.contains(GAP)
    }

    /// What precedes the first gap.
    pub fn start(&self) -> &str {
        self.0.split(GAP).next().unwrap_or_default()
    }

    pub fn fits(&self, name: &str) -> bool {
        let mut pieces = self.0.split(GAP);
        let rest = pieces.next().and_then(|start| name.strip_prefix(start));
        let Some(end) = pieces.next_back() else { return rest == Some("") };
        let middle = rest.and_then(|rest| rest.strip_suffix(end));
        middle.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
    }
}

/// What an expression can match, with gaps, and with `^` and `$` for its anchors.
fn spellings(expression: &Hir) -> Vec<String> {
    let gap = || vec![GAP.to_string()];
    match expression.kind() {
        HirKind::Look(Look::Start) => vec!["^".into()],
        HirKind::Look(Look::End) => vec!["$".into()],
        HirKind::Empty | HirKind::Look(_) => vec![String::new()],
        HirKind::Literal(literal) => {
            let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
            vec![literal.0.iter().map(|byte| if is_safe(byte) { char::from(*byte) } else { GAP }).collect()]
        }
        HirKind::Class(_) | HirKind::Repetition(_) => gap(),
        HirKind::Capture(group) => spellings(&group.sub),
        HirKind::Alternation(branches) => {
            let all: Vec<_> = branches.iter().flat_map(spellings).take(MOST + 1).collect();
            if all.len() > MOST { gap() } else { all }
        }
        HirKind::Concat(parts) => parts.iter().map(spellings).fold(vec![String::new()], |heads, tails| {
            let tails = if heads.len() * tails.len() > MOST { gap() } else { tails };
            heads.iter().flat_map(|head| tails.iter().map(move |tail| format!("{head}{tail}"))).collect()
        }),
    }
}
