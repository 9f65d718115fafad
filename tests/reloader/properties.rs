//! Seeded random input for each parser of text that users write.

use std::time::Duration;

use lull::cli::reloader::list;
use lull::model::Settings;
use lull::policy::{duration, selector};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const NAME: &str = "[ab]([ab.-]{0,3}[ab])?";
const LABEL: &str = "[a-z]([-_.a-zA-Z0-9]{0,5}[a-z])?";

/// Text made of the pieces that mean something to a parser, and of any others.
fn text(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece =
        prop_oneof![9 => select(pieces).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

fn pattern_text() -> impl Strategy<Value = String> {
    text(&[
        "a", "b", ".", "-", ",", " ", "*", "|", "(", ")", "[", "]", "[:", ":]", "^", "{", "}", "2", "\\",
        r"\Q", r"\E", r"\p", r"\x", "é",
    ])
}

fn annotation() -> impl Strategy<Value = (String, String)> {
    let known = select(
        &[AUTO, SEARCH, SECRET_RELOAD, SECRET_EXCLUDE, PAUSE_PERIOD, "lull.dev/after", "lull.dev/mode"][..],
    );
    let key = prop_oneof![known.prop_map(String::from), "(reloader\\.stakater\\.com|lull\\.dev)/[a-z]{1,8}"];
    (key, prop_oneof![pattern_text(), Just("true".into()), Just("x\n".repeat(5000))])
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_annotations_are_read_and_each_problem_is_one_short_line(own in vec(annotation(), 0..4), template in vec(annotation(), 0..2)) {
        let [own, template] = [&own, &template].map(|all| all.iter().map(|(key, value)| (&**key, &**value)).collect::<Vec<_>>());
        for problem in interest(&own, &template, &Settings::default()).problems {
            prop_assert!(problem.len() < 1024 && !problem.contains('\n'), "{problem}");
        }
    }

    #[test]
    fn whatever_else_a_list_holds_a_name_in_it_matches(noise in pattern_text(), name in NAME) {
        let list = format!("{noise},{name}");
        prop_assert!(patterns(&list).0.matches(&name));
    }

    #[test]
    fn a_plain_name_matches_what_its_regular_expression_would(piece in NAME, name in NAME) {
        let (plain, compiled) = (patterns(&piece).0, patterns(&format!("({piece})")).0);
        prop_assert_eq!(plain.matches(&name), compiled.matches(&name));
        prop_assert!(!plain.matches(&name) || plain.outlines().any(|outline| outline.fits(&name)));
    }

    #[test]
    fn a_name_that_a_pattern_matches_fits_one_of_its_outlines(
        parts in vec(select(&["a", "b", "ab", ".", ".*", "a?", "b+", "|", "(a|bb)", "[ab]", "(?i)A", "(ab){2}", "^", "$", r"\b", "(?m)"][..]), 1..6),
    ) {
        let list = patterns(&parts.concat()).0;
        for bits in 2..128_u32 {
            let name = format!("{bits:b}")[1..].replace('0', "a").replace('1', "b");
            prop_assert!(!list.matches(&name) || list.outlines().any(|outline| outline.fits(&name)), "{name}");
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(parts in vec((0..500_u64, 0..10_u64, select(&[("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)][..])), 1..4)) {
        let text: String = parts.iter().map(|(whole, tenths, (unit, _))| format!("{whole}.{tenths}{unit}")).collect();
        let micros = parts.iter().map(|(whole, tenths, (_, millis))| (whole * 10 + tenths) * millis * 100).sum();
        let error = duration::parse(&text).unwrap().abs_diff(Duration::from_micros(micros));
        prop_assert!(error < Duration::from_micros(1), "{text}");
    }

    #[test]
    fn no_text_is_a_duration_of_more_than_a_year(text in text(&["0", "9", "99999", ".", "-", "+", "h", "s", "\u{b5}s", "e"])) {
        prop_assert!(duration::parse(&text).unwrap_or_default() <= Duration::from_secs(366 * 24 * 3600));
    }

    #[test]
    fn a_quoted_record_gives_back_its_fields(fields in vec(text(&["a", ",", "\"", " "]), 1..4)) {
        let quoted: Vec<_> = fields.iter().map(|field| format!("\"{}\"", field.replace('"', "\"\""))).collect();
        prop_assert_eq!(list(&quoted.join(",")).unwrap().0, fields);
    }

    #[test]
    fn a_selector_means_the_same_bare_quoted_and_in_the_legacy_form(pairs in vec((LABEL, LABEL), 1..4)) {
        let spelt = |sign| pairs.iter().map(|(key, value)| format!("{key}{sign}{value}")).collect::<Vec<_>>().join(",");
        for text in [spelt('='), spelt(':'), format!("\"{}\"", spelt('=')), format!("\"{}\"", spelt(':'))] {
            prop_assert_eq!(selector::parse(&list(&text).unwrap().0), Ok(Some(spelt('='))));
        }
    }

    #[test]
    fn a_selector_that_is_accepted_reads_back_as_itself(text in text(&["a", "a", "b/", "=", "!", ":", "*", ",", " in (a,b)", "(", ")"])) {
        if let Ok(Some(selector)) = selector::parse(&[text]) {
            prop_assert_eq!(selector::parse(std::slice::from_ref(&selector)), Ok(Some(selector)));
        }
    }
}
