//! Values as Go reads them: bools, lists of regular expressions, durations, CSV records and selectors.

use std::time::Duration;

use lull::cli::reloader::list;
use lull::model::{Settings, limits};
use lull::policy::{duration, selector};

use crate::support::*;

#[test]
fn six_spellings_are_true() {
    let opts_in = |value| interest(&[(AUTO, value)], &[], &Settings::default()).is_opted_in();
    for value in ["1", "t", "T", "true", "True", "TRUE"] {
        assert!(opts_in(value), "{value:?}");
    }
    for value in ["yes", "on", "tRue", " true", "true\n", "\"true\"", "2", "", "false", "0"] {
        assert!(!opts_in(value), "{value:?}");
    }
}

#[test]
fn a_reload_list_matches_what_go_would() {
    let rows: &[(&str, &[&str], &[&str])] = &[
        ("db", &["db"], &["db2", "my-db"]),
        (" db ,\tcache\r\n,\u{a0}web\u{2003}", &["db", "cache", "web"], &["d"]),
        (",,db,", &["db"], &["x"]),
        ("app.conf", &["app.conf", "app-conf"], &["appconf"]),
        (r"app\.conf", &["app.conf"], &["app-conf"]),
        ("app-.*", &["app-db", "app-a.b"], &["app", "my-app-db"]),
        ("a|b", &["a", "a-x", "x-b"], &["x-a", "b-x"]),
        ("(a|b)", &["a", "b"], &["a-x", "x-b"]),
        ("^db$", &["db"], &["db2"]),
        ("*-db", &["shop-db"], &["db"]),
        ("x{2}", &["xx"], &["x", "xxx"]),
        ("x{|y", &["y"], &["x"]),
        (r"\Qapp.conf\E-\d+", &["app.conf-12"], &["app-conf-12"]),
        ("(?i)DB", &["db"], &["dc"]),
        (r"app-[\w-.]+", &["app-a-b.c"], &["app"]),
        (r"[a-c-e]+", &["a-e"], &["d"]),
        ("[a&&b]", &["a", "b"], &["c"]),
        ("[[a]", &["a"], &["b"]),
        ("[]a]", &["a"], &["b"]),
        ("[^a-c]b", &["db"], &["ab"]),
        (r"[[:alpha:]-]+\pN", &["a-b1"], &["a-b"]),
        (r"\p{Ll}\x{62}", &["db"], &["dc"]),
        (r"\<db\>|x", &["x"], &["db"]),
    ];
    for (list, matching, others) in rows {
        let (patterns, problems) = patterns(list);
        assert!(problems.is_empty(), "{list:?}: {problems:?}");
        assert!(matching.iter().all(|name| patterns.matches(name)), "{list:?} should match {matching:?}");
        assert!(!others.iter().any(|name| patterns.matches(name)), "{list:?} should not match {others:?}");
    }
}

#[test]
fn a_piece_that_cannot_be_used_is_named_and_the_others_go_on() {
    let (long, deep) =
        ("a".repeat(limits::PATTERN_BYTES + 1), format!("{}a{}", "(".repeat(400), ")".repeat(400)));
    let rows = [
        ("app-(", "unclosed group"),
        ("[a-z", "unclosed character class"),
        ("(?=a)", "not supported"),
        (&long, "longer than 1024 bytes"),
        ("((a{100}){100}){100}", "too large"),
        (&deep, "nested"),
        ("app-*", r#"write "app-.*""#),
        ("shop/cache", "without a namespace"),
        ("Cache", "lower-case"),
        ("cache web", "between commas"),
        ("cache;web", "between commas"),
        ("cache\nweb", "between commas"),
        ("\"cache\"", "no name can match"),
    ];
    for (piece, cause) in rows {
        let (patterns, problems) = patterns(&format!("{piece},db"));
        assert_one(&problems, &[cause]);
        assert!(patterns.matches("db") && !patterns.matches("cache"), "{piece:?}");
    }
}

#[test]
fn a_comma_cuts_a_repetition_in_two() {
    let (patterns, problems) = patterns("x{1,3}");
    assert!(!patterns.matches("x") && !patterns.matches("xx"));
    assert_eq!(problems.len(), 2, "{problems:?}");
}

#[test]
fn a_list_is_read_up_to_its_limit() {
    let names: Vec<_> = (0..=limits::PATTERNS).map(|number| format!("db-{number}")).collect();
    let (patterns, problems) = patterns(&names.join(","));
    assert_one(&problems, &["only the first 256"]);
    assert_eq!(names.iter().filter(|name| patterns.matches(name)).count(), limits::PATTERNS);
}

#[test]
fn a_long_list_has_room_for_everyday_expressions_only() {
    let refused = |piece, times| patterns(&vec![piece; times].join(",")).1.len();
    assert_eq!(refused(r"(shop|billing)-[a-z0-9]{10}-\w+-config.*", limits::PATTERNS), 0);
    assert_eq!((refused("[a-z]{1000}", 1), refused("[a-z]{1000}", limits::PATTERNS)), (0, limits::PATTERNS));
}

#[test]
fn durations_are_gos() {
    let rows = [
        ("0", 0),
        ("-0", 0),
        ("+5s", 5_000_000),
        ("1h30m", 5_400_000_000),
        ("1.5m", 90_000_000),
        (".5s", 500_000),
        ("1.s", 1_000_000),
        ("1s1s", 2_000_000),
        ("3ms", 3_000),
        ("1us1\u{b5}s1\u{3bc}s1000ns", 4),
    ];
    for (text, micros) in rows {
        assert_eq!(duration::parse(text), Ok(Duration::from_micros(micros)), "{text:?}");
    }
    for text in [
        "", "5", "1d", "s", ".s", " 5s", "5s ", "5 s", "5S", "1,5s", "1e3s", "1.2.3s", "1m30", "--5s",
        "1m-5s",
    ] {
        assert!(matches!(duration::parse(text), Err(duration::Error::Syntax(_))), "{text:?}");
    }
    assert!(matches!(duration::parse(&format!("{}h", "9".repeat(400))), Err(duration::Error::TooLong(_))));
}

#[test]
fn a_negative_pause_period_is_none_and_an_unreadable_one_forbids_nothing() {
    let read = |value| interest(&[(AUTO, "true"), (PAUSE_PERIOD, value)], &[], &Settings::default());
    assert_eq!(read("5m").overrides.pause_period, Some(Duration::from_secs(300)));
    assert_eq!((read("-5m").overrides.pause_period, read("-5m").problems), (Some(Duration::ZERO), vec![]));
    assert_eq!((read("300").overrides.pause_period, read("300").is_opted_in()), (None, true));
}

#[test]
fn a_list_flag_is_one_csv_record() {
    let rows: [(&str, &[&str]); 4] = [
        ("a,b", &["a", "b"]),
        (r#""a=b,c=d""#, &["a=b,c=d"]),
        (r#"a,"b ""c""",,d"#, &["a", "b \"c\"", "", "d"]),
        ("a, b", &["a", " b"]),
    ];
    for (text, items) in rows {
        assert_eq!(list(text).unwrap().0, items);
    }
    assert!(list("\"a,b").is_err());
}

#[test]
fn selectors_are_put_in_the_apis_form() {
    let parse = |text: &str| selector::parse(&list(text).unwrap().0);
    let rows = [
        ("a=b,c!=d,e==f,g,!h,i>1,j<2", "a=b,c!=d,e==f,g,!h,i>1,j<2"),
        ("example.com/stage in (a,b),tier notin (c)", "example.com/stage in (a,b),tier notin (c)"),
        (r#""a=b, stage in (c, d)""#, "a=b,stage in (c, d)"),
        ("a:b,c:*,d=*", "a=b,c,d"),
        (r#""a:b,c:d""#, "a=b,c=d"),
        ("a:b:c", "a=b"),
        ("a=", "a="),
    ];
    for (text, expected) in rows {
        assert_eq!(parse(text), Ok(Some(expected.into())), "{text:?}");
    }
    assert_eq!(parse(r#""""#), Ok(None));
    for text in [
        "a b", "=b", "a=b=c", "a==*", "a!=*", "a in b", "a in (b", "a>b", "!a=b", "'a=b'", "a..b/c",
        "a=b;c=d",
    ] {
        assert!(parse(text).is_err(), "{text:?}");
    }
}

#[test]
fn a_selector_that_can_never_match_is_told_in_either_flag() {
    let never = [
        "scope=a,scope=b",
        "scope:a,scope:b",
        "scope==a,x=y,scope = b",
        "scope=a,scope!=a",
        "scope,!scope",
        "scope:*,! scope",
        "scope=a,!scope",
        "scope in (a,b),!scope",
        "scope>1,!scope",
        "scope=,scope=a",
        "scope in (a,b),scope in (c,d)",
        "scope in (a, b),scope=c",
        "scope in (a,b),scope notin (b,a)",
        "scope in (a,b),scope!=a,scope!=b",
        "scope in (a,b),scope in (b,c),scope in (a,c)",
        "scope>3,scope<4",
        "scope<0",
        "scope=a,scope>1",
        "scope in (1,9),scope>1,scope<9",
    ];
    let sometimes = [
        "scope=a,scope=a",
        "scope=a,tier=b",
        "scope!=a,scope!=b",
        "scope!=a,!scope",
        "scope notin (a),!scope",
        "scope,scope!=",
        "scope in (a,b),scope!=a",
        "scope in (a,b),scope in (b,c)",
        "scope>3,scope<5",
        "scope<1",
        "scope=07,scope>6",
        "in=a,notin=b,index",
        "scope=,scope!=a",
        "scope=a,example.com/scope=b",
    ];
    for flag in ["--namespace-selector", "--resource-label-selector"] {
        for text in never {
            assert_one(&resolve(&[flag, text], &[]).notes, &[flag, "can never match", "scope in (a,b)"]);
        }
        for text in sometimes {
            assert_eq!(resolve(&[flag, text], &[]).notes, [""; 0], "{text}");
        }
        assert_one(&resolve(&[flag, "scope=a", flag, "scope=b"], &[]).notes, &["\"scope=a,scope=b\""]);
    }
    let by_name =
        |selector| resolve(&["--namespaces-to-ignore=shop", "--namespace-selector", selector], &[]).notes;
    assert_one(&by_name("kubernetes.io/metadata.name=shop"), &["can never match"]);
    assert_one(&by_name("!kubernetes.io/metadata.name"), &["can never match"]);
    assert_eq!(by_name("kubernetes.io/metadata.name in (shop,pay)"), [""; 0]);
}
