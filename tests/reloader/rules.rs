//! Reloader's decision for one source and one workload: its rules in order, and their combinations.

use lull::model::{Settings, SourceKind, WorkloadId, WorkloadKind};
use lull::policy::interest::{Follows, Interest};
use lull::policy::overrides;

use crate::support::*;

/// "Yes, and no reference in the pod is needed".
const NAMED: Option<Follows> = Some(Follows::Whole);
const IF_READ: Option<Follows> = Some(Follows::KeysRead);
const NO: Option<Follows> = None;

/// Annotations on the workload, on its template and on the source `db`, with the verdict. They are written for a
/// Secret, and put to every kind of source.
type Row<'a> = (Pairs<'a>, Pairs<'a>, Pairs<'a>, Option<Follows>);

const KINDS: [(SourceKind, &str, &str); 3] = [
    (SourceKind::Secret, "secret.", "secrets."),
    (SourceKind::ConfigMap, "configmap.", "configmaps."),
    (SourceKind::SecretProviderClass, "secretproviderclass.", "secretproviderclasses."),
];

fn follows(interest: &Interest, kind: SourceKind, source: Pairs<'_>, settings: &Settings) -> Option<Follows> {
    interest.of(kind)?.follows("db", &overrides::of_source(&annotations(source, settings), &settings.keys))
}

#[track_caller]
fn check(flags: &[&str], rows: &[Row<'_>]) {
    let settings = settings(&[flags, &["--enable-csi-integration"]].concat());
    for (kind, singular, plural) in KINDS {
        let adapt = |pairs: Pairs<'_>| {
            let key = |key: &str| key.replace("secrets.", plural).replace("secret.", singular);
            pairs.iter().map(|(name, value)| (key(name), *value)).collect()
        };
        for row @ (own, template, source, expected) in rows {
            let id = WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web");
            let interest = Interest::parse(&id, &adapt(own), &adapt(template), &settings);
            assert_eq!(follows(&interest, kind, source, &settings), *expected, "{kind}: {row:?}");
        }
    }
}

#[test]
fn the_first_rule_that_decides_wins() {
    check(
        &[],
        &[
            // An ignored source.
            (&[(AUTO, "true"), (SECRET_RELOAD, "db")], &[], &[(IGNORE, "true")], NO),
            (&[(SEARCH, "true")], &[], &[(IGNORE, "true"), (MATCH, "true")], NO),
            (&[(AUTO, "true")], &[], &[(IGNORE, "True")], IF_READ),
            (&[(AUTO, "true"), (IGNORE, "true")], &[], &[], IF_READ),
            // The template counts only if the workload has none of four keys, with whatever value.
            (&[], &[(AUTO, "true")], &[], IF_READ),
            (&[], &[(SECRET_AUTO, "true")], &[], IF_READ),
            (&[], &[(SECRET_RELOAD, "db")], &[], NAMED),
            (&[], &[(SEARCH, "true")], &[(MATCH, "true")], IF_READ),
            (&[(AUTO, "")], &[(AUTO, "true")], &[], NO),
            (&[(SECRET_AUTO, "")], &[(AUTO, "true")], &[], NO),
            (&[(SECRET_RELOAD, "")], &[(AUTO, "true")], &[], NO),
            (&[(SEARCH, "")], &[(AUTO, "true")], &[], NO),
            // An exclude list, which is literal and read on the workload only.
            (&[(AUTO, "true"), (SECRET_EXCLUDE, "cache, db ")], &[], &[], NO),
            (&[(AUTO, "true"), (SECRET_EXCLUDE, "d.,d.*,DB")], &[], &[], IF_READ),
            (&[], &[(AUTO, "true"), (SECRET_EXCLUDE, "db")], &[], IF_READ),
            // A reload list.
            (&[(SECRET_RELOAD, "cache,db")], &[], &[], NAMED),
            (&[(SECRET_RELOAD, "cache")], &[], &[], NO),
            // Search and match.
            (&[(SEARCH, "true")], &[], &[(MATCH, "true")], IF_READ),
            (&[(SEARCH, "true")], &[], &[], NO),
            (&[(SEARCH, "true")], &[], &[(MATCH, "1")], NO),
            (&[(SEARCH, "True")], &[], &[(MATCH, "true")], NO),
            (&[], &[], &[(MATCH, "true")], NO),
            // Either kind of auto.
            (&[(AUTO, "true")], &[], &[], IF_READ),
            (&[(SECRET_AUTO, "1")], &[], &[], IF_READ),
            (&[], &[], &[(AUTO, "true")], NO),
            (&[], &[], &[], NO),
        ],
    );
}

#[test]
fn annotations_combine_as_in_reloader() {
    check(
        &[],
        &[
            (&[(AUTO, "false"), (SECRET_RELOAD, "db")], &[], &[], NAMED),
            (&[(AUTO, "false"), (SEARCH, "true")], &[], &[(MATCH, "true")], IF_READ),
            (&[(AUTO, "false"), (SECRET_AUTO, "true")], &[], &[], IF_READ),
            (&[(AUTO, "true"), (SECRET_AUTO, "false")], &[], &[], IF_READ),
            (&[(AUTO, "true"), (SEARCH, "true")], &[], &[], IF_READ),
            (&[(AUTO, "true"), (SECRET_RELOAD, "cache")], &[], &[], IF_READ),
            (&[(AUTO, "true"), (SECRET_RELOAD, "db")], &[], &[], NAMED),
            (&[(SECRET_RELOAD, "db"), (SECRET_EXCLUDE, "db")], &[], &[], NO),
            (&[(AUTO, "false")], &[(SECRET_RELOAD, "db")], &[], NO),
            (&[(SECRET_EXCLUDE, "cache")], &[(AUTO, "true")], &[], IF_READ),
            (&[(SECRET_EXCLUDE, "db")], &[(AUTO, "true")], &[], NO),
        ],
    );
}

#[test]
fn auto_reload_all_covers_whatever_has_no_auto_value() {
    check(
        &["--auto-reload-all"],
        &[
            (&[], &[], &[], IF_READ),
            (&[(AUTO, "")], &[(AUTO, "false")], &[], IF_READ),
            (&[], &[(AUTO, "false")], &[], NO),
            (&[(AUTO, "garbage")], &[], &[], NO),
            (&[(SECRET_AUTO, "false")], &[], &[], NO),
            (&[(SEARCH, "true")], &[], &[], IF_READ),
            (&[(SECRET_RELOAD, "cache")], &[], &[], IF_READ),
            (&[(SECRET_EXCLUDE, "db")], &[], &[], NO),
            (&[], &[], &[(IGNORE, "true")], NO),
        ],
    );
}

#[test]
fn a_secrets_keys_say_nothing_about_config_maps() {
    let rows: [(&[&str], Pairs<'_>, Pairs<'_>, _); 5] = [
        (&[], &[(AUTO, "false"), (SECRET_AUTO, "true")], &[], NO),
        (&[], &[(SECRET_RELOAD, "db")], &[], NO),
        (&[], &[(SECRET_AUTO, "false")], &[(AUTO, "true")], IF_READ),
        (&[], &[(AUTO, "true"), (SECRET_EXCLUDE, "db")], &[], IF_READ),
        (&["--auto-reload-all"], &[(SECRET_AUTO, "false")], &[], IF_READ),
    ];
    for row @ (flags, own, template, expected) in rows {
        let settings = settings(flags);
        let interest = interest(own, template, &settings);
        assert_eq!(follows(&interest, SourceKind::ConfigMap, &[], &settings), expected, "{row:?}");
    }
}

#[test]
fn auto_reload_all_runs_no_job_or_cron_job_again() {
    let settings = settings(&["--auto-reload-all"]);
    for kind in [WorkloadKind::JOB, WorkloadKind::from_name("CronJob").unwrap()] {
        let opts_in = |own| {
            let (id, none) = (WorkloadId::new("shop", kind, "report"), annotations(&[], &settings));
            Interest::parse(&id, &annotations(own, &settings), &none, &settings).is_opted_in()
        };
        assert!(!opts_in(&[]) && opts_in(&[(AUTO, "true")]), "{kind}");
    }
}

#[test]
fn a_renamed_key_replaces_the_default_one() {
    let flags = ["--auto-annotation=example.com/auto", "--ignore-annotation=example.com/never"];
    check(
        &flags,
        &[
            (&[("example.com/auto", "true")], &[], &[], IF_READ),
            (&[(AUTO, "true")], &[], &[], NO),
            (&[("example.com/auto", "true")], &[], &[("example.com/never", "true")], NO),
            (&[("example.com/auto", "true")], &[], &[(IGNORE, "true")], IF_READ),
        ],
    );
}
