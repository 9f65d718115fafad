//! Annotations that were meant to work and do not: each is told once, with its fix.

use lull::model::Settings;
use lull::policy::overrides;

use crate::support::*;

fn problems(own: Pairs<'_>, template: Pairs<'_>) -> Vec<String> {
    interest(own, template, &Settings::default()).problems
}

#[test]
fn a_value_that_does_nothing_is_quoted_with_the_right_one() {
    let rows = [
        (AUTO, "yes", r#""yes" counts as false; write exactly "true""#),
        (AUTO, " true", r#"" true" counts as false"#),
        (SECRET_AUTO, "true\n", r#""true\n" counts as false"#),
        (SEARCH, "True", r#"write exactly "true""#),
        (PAUSE_PERIOD, "5", "such as 90s"),
        (SECRET_RELOAD, "db-(", "such as app-.*"),
        ("reloader.stakater.com/rollout-strategy", "Restart", "write exactly restart or rollout"),
        ("lull.dev/strategy", "envvars", "env-vars"),
    ];
    for (key, value, fix) in rows {
        assert_one(&problems(&[(key, value)], &[]), &[key, fix]);
    }
}

#[test]
fn a_misspelt_key_is_told_with_the_nearest() {
    let rows = [
        ("reloader.stakater.com/atuo", AUTO),
        ("reloader.stakater.com/Auto", AUTO),
        ("reloader.stackater.com/auto", AUTO),
        ("reloader.stakater.io/auto", AUTO),
        ("reloader.stakater/auto", AUTO),
        ("stakater.reloader.com/auto", AUTO),
        ("lull.dev/auto", AUTO),
        ("reloader.stakater.com/reload", SECRET_RELOAD),
        ("secrets.reloader.stakater.com/reload", SECRET_RELOAD),
        ("secret.exclude.reloader.stakater.com/reload", SECRET_EXCLUDE),
        ("reloader.stakater.com/pause-period", PAUSE_PERIOD),
        ("lull.dev/debounc", "lull.dev/debounce"),
    ];
    for (key, meant) in rows {
        let fix = format!("did you mean {meant}?");
        assert_one(&problems(&[(key, "true")], &[]), &[key, &fix]);
        assert_one(&problems(&[], &[(key, "true")]), &[key, &fix]);
    }
}

#[test]
fn a_key_in_the_wrong_place_is_told_with_the_right_one() {
    assert_one(&problems(&[(IGNORE, "true")], &[]), &[IGNORE, "the ConfigMap or Secret"]);
    assert_one(&problems(&[], &[(SECRET_EXCLUDE, "db")]), &[SECRET_EXCLUDE, "the workload's own metadata"]);
}

#[test]
fn a_key_that_a_flag_has_renamed_is_told_with_its_new_name() {
    let settings = settings(&["--auto-annotation=example.com/auto"]);
    assert_one(&interest(&[(AUTO, "true")], &[], &settings).problems, &[AUTO, "write example.com/auto"]);
}

#[test]
fn a_sources_near_misses_are_kept_for_its_readers() {
    let settings = Settings::default();
    let on_source = |pairs| overrides::of_source(&annotations(pairs, &settings), &settings.keys).problems;
    assert_one(&on_source(&[(MATCH, "True")]), &[MATCH, "write exactly"]);
    assert_one(
        &on_source(&[("reloader.stakater.com/ignored", "true")]),
        &[&format!("did you mean {IGNORE}?")],
    );
    assert!(on_source(&[(AUTO, "true"), (MATCH, "false")]).is_empty());
}

#[test]
fn what_is_right_or_someone_elses_is_not_told() {
    let own = [
        (AUTO, "False"),
        (SEARCH, "false"),
        (SECRET_AUTO, ""),
        (SECRET_EXCLUDE, "db"),
        ("deployment.reloader.stakater.com/paused-at", "2026-01-01T00:00:00Z"),
        ("forecastle.stakater.com/expose", "true"),
        ("config-reloader.example.com/enabled", "true"),
    ];
    let template = [(SECRET_EXCLUDE, "db"), ("reloader.stakater.com/last-reloaded-from", "{}")];
    assert_eq!(problems(&own, &template), [""; 0]);
}
