//! Annotations that were meant to work and do not: each is told once, with its fix.

use lull::model::{Annotations, Settings};
use lull::policy::{near_miss, overrides};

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
fn a_switch_in_a_list_of_names_is_told_with_the_key_that_takes_one() {
    for value in ["true", "True", "false", "yes", "enabled", " true", "\"true\"", "1"] {
        assert_one(&problems(&[(SECRET_RELOAD, value)], &[]), &[SECRET_RELOAD, "takes names", SECRET_AUTO]);
        assert_one(&problems(&[], &[(SECRET_RELOAD, value)]), &[SECRET_RELOAD, "takes names"]);
        assert_one(&problems(&[(SECRET_EXCLUDE, value)], &[]), &[SECRET_EXCLUDE, "takes names"]);
    }
    let of_maps = problems(&[("configmap.reloader.stakater.com/reload", "true")], &[]);
    assert_one(&of_maps, &["a ConfigMap of that name", "configmap.reloader.stakater.com/auto"]);
    assert_one(&problems(&[("reloader.stakater.com/reload", "true")], &[]), &["the switch is", AUTO]);
    assert_eq!(problems(&[(SECRET_RELOAD, "true-db,online")], &[]), [""; 0]);
}

#[test]
fn an_opt_in_or_a_setting_written_as_a_label_is_told_unless_the_annotation_is_there_too() {
    let (settings, none) = (Settings::default(), Annotations::default());
    let labelled = |pairs, key| annotations(pairs, &settings).with_labels([key].into_iter());
    let rows =
        [(AUTO, AUTO), (SEARCH, SEARCH), (SECRET_RELOAD, SECRET_RELOAD), ("lull.io/mode", "lull.dev/mode")];
    for (key, meant) in rows {
        let fix = [key, "is a label", &format!("write the annotation {meant}")];
        assert_one(&near_miss::on_workload(&labelled(&[], key), &none, &settings.keys), &fix);
        assert_one(&near_miss::on_workload(&none, &labelled(&[], key), &settings.keys), &fix);
    }
    assert_one(&near_miss::on_source(&labelled(&[], MATCH), &settings.keys), &[MATCH, "is a label"]);
    assert_eq!(near_miss::on_workload(&labelled(&[(AUTO, "true")], AUTO), &none, &settings.keys), [""; 0]);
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
        ("lull.io/auto", AUTO),
        ("lull.io/debounce", "lull.dev/debounce"),
        ("Lull.io/mode", "lull.dev/mode"),
        ("lull/window", "lull.dev/window"),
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
