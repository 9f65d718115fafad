//! Reloader's 29 flags and its variables, in the spellings that its chart produces.

use lull::model::{Scope, Settings, SourceKind, Strategy, WorkloadKind};
use lull::report::alerts::Sink;
use lull::report::logging::Format;
use tracing::level_filters::LevelFilter;

use crate::support::*;

/// In the order of `AnnotationKeys::all`.
const KEY_FLAGS: [&str; 10] = [
    "--auto-annotation",
    "--configmap-auto-annotation",
    "--secret-auto-annotation",
    "--configmap-annotation",
    "--secret-annotation",
    "--auto-search-annotation",
    "--search-match-annotation",
    "--ignore-annotation",
    "--pause-deployment-annotation",
    "--pause-deployment-time-annotation",
];

const URL: &str = "http://127.0.0.1:9/hook";

#[test]
fn the_default_install_changes_nothing_and_has_nothing_to_say() {
    let resolved = resolve(&["--log-level=info"], &[("GOMAXPROCS", "2"), ("GOMEMLIMIT", "536870912")]);
    assert_eq!((resolved.config.settings, resolved.notes), (Settings::default(), vec![]));
}

#[test]
fn ten_flags_rename_one_key_each() {
    for (index, flag) in KEY_FLAGS.into_iter().enumerate() {
        let defaults = Settings::default().keys;
        let mut expected = defaults.all();
        expected[index] = "example.com/key";
        assert_eq!(settings(&[flag, "example.com/key"]).keys.all(), expected, "{flag}");
    }
}

#[test]
fn twelve_flags_change_one_setting_each() {
    type Change = fn(&mut Settings);
    let rows: [(&str, Change); 15] = [
        ("--auto-reload-all=true", |it| it.auto_reload_all = true),
        ("--reload-strategy=env-vars", |it| it.strategy = Strategy::EnvVars),
        ("--reload-strategy=annotations", |it| it.strategy = Strategy::Annotations),
        ("--reload-on-create=true", |it| it.reload_on_create = true),
        ("--reload-on-delete=true", |it| it.reload_on_delete = true),
        ("--is-Argo-Rollouts=true", |it| it.scope.workloads.push(WorkloadKind::ROLLOUT)),
        ("--enable-csi-integration=true", |it| it.scope.sources.push(SourceKind::SecretProviderClass)),
        ("--resources-to-ignore=secrets", |it| it.scope.sources = vec![SourceKind::ConfigMap]),
        ("--resources-to-ignore=configMaps", |it| it.scope.sources = vec![SourceKind::Secret]),
        ("--ignored-workload-types=jobs,cronjobs", |it| {
            it.scope.workloads.retain(|kind| kind.pods.is_some())
        }),
        ("--namespaces=b,a", |it| it.scope.namespaces = vec!["a".into(), "b".into()]),
        ("--namespaces-to-ignore=a,b", |it| it.scope.ignored_namespaces = vec!["a".into(), "b".into()]),
        (r#"--namespace-selector="a=b,c""#, |it| it.scope.namespace_selector = Some("a=b,c".into())),
        ("--resource-label-selector=a in (b,c)", |it| it.scope.source_selector = Some("a in (b,c)".into())),
        ("--webhook-url=http://127.0.0.1:9/hook", |it| it.webhook_only = true),
    ];
    for (flag, change) in rows {
        let mut expected = Settings::default();
        change(&mut expected);
        let (name, value) = flag.split_once('=').unwrap();
        for args in [&[flag][..], &[name, value]] {
            let resolved = resolve(args, &[]);
            assert_eq!((&resolved.config.settings, resolved.notes), (&expected, vec![]), "{args:?}");
        }
    }
}

#[test]
fn three_flags_have_no_effect_and_say_so() {
    for flag in ["--sync-after-restart=true", "--enable-pprof", "--pprof-addr=:6060"] {
        let resolved = resolve(&[flag], &[]);
        assert_eq!(resolved.config.settings, Settings::default());
        assert_one(&resolved.notes, &[flag.split('=').next().unwrap(), "has no effect"]);
    }
}

#[test]
fn a_replica_knows_itself_by_the_charts_variables() {
    let variables =
        [("POD_NAME", "reloader-0"), ("RELOADER_NAMESPACE", "ops"), ("RELOADER_DEPLOYMENT_NAME", "reloader")];
    let config = resolve(&["--enable-ha=true"], &variables).config;
    assert_eq!(config.identity.as_deref(), Some("reloader-0"));
    assert_eq!((config.state_namespace.as_deref(), &*config.instance), (Some("ops"), "reloader"));
    assert_eq!(resolve(&[], &variables).config.identity, None);
    assert_eq!(resolve(&[], &[("POD_NAMESPACE", "own")]).config.state_namespace.as_deref(), Some("own"));
    let unnamed = || resolve(&["--enable-ha"], &[]).config.identity.unwrap();
    assert_ne!(unnamed(), unnamed());
}

#[test]
fn the_log_flags_take_logrus_values_and_survive_others() {
    let rows = [
        ("trace", LevelFilter::TRACE),
        ("DEBUG", LevelFilter::DEBUG),
        ("warning", LevelFilter::WARN),
        ("panic", LevelFilter::ERROR),
    ];
    for (level, expected) in rows {
        let resolved = resolve(&["--log-format=json", "--log-level", level], &[]);
        assert_eq!(
            (resolved.log_format, resolved.log_level, resolved.notes),
            (Format::Json, expected, vec![])
        );
    }
    let resolved = resolve(&["--log-format=", "--log-level=loud"], &[]);
    assert_eq!((resolved.log_format, resolved.log_level), (Format::Text, LevelFilter::INFO));
    assert_one(&resolved.notes, &["--log-level", "loud"]);
    assert_one(&resolve(&["--log-format=yaml"], &[]).notes, &["--log-format", "yaml"]);
}

#[test]
fn lists_accumulate_and_the_last_string_wins() {
    let args =
        ["--namespaces=b, a", "--namespaces", r#""c,a""#, "--auto-annotation=x/1", "--auto-annotation=x/2"];
    let settings = settings(&args);
    assert_eq!((settings.scope.namespaces.join(","), &*settings.keys.auto), ("a,b,c".into(), "x/2"));
}

#[test]
fn a_list_of_namespaces_beats_the_variable_and_the_cluster_wide_flags() {
    let variable = [("KUBERNETES_NAMESPACE", "own")];
    assert_eq!(resolve(&["--namespaces=a"], &variable).config.settings.scope.namespaces, ["a"]);
    assert!(resolve(&[], &[("KUBERNETES_NAMESPACE", "")]).config.settings.scope.is_global());
    let resolved = resolve(&["--namespace-selector=a", "--namespaces-to-ignore=own"], &variable);
    assert_eq!(resolved.config.settings.scope, Scope { namespaces: vec!["own".into()], ..Scope::default() });
    assert_one(&resolved.notes, &["no effect"]);
}

#[test]
fn what_reloader_misreads_in_silence_is_read_alike_with_a_note() {
    let rows: [(&[&str], &[&str], &str); 5] = [
        (&["--auto-reload-all", "false"], &["--auto-reload-all"], "--flag=false"),
        (&["--reload-on-create=True"], &[], "write exactly true"),
        (&["--is-Argo-Rollouts=1"], &[], "write exactly true"),
        (&["--namespaces-to-ignore=kube-*,a"], &["--namespaces-to-ignore=a"], "kube-*"),
        (&["--ignored-workload-types=pods"], &[], "write jobs or cronjobs"),
    ];
    for (args, same_as, note) in rows {
        let resolved = resolve(args, &[]);
        assert_eq!(resolved.config.settings, settings(same_as), "{args:?}");
        assert_one(&resolved.notes, &[note]);
    }
}

#[test]
fn counting_by_namespace_takes_exactly_enabled() {
    let counts = |value| resolve(&[], &[("METRICS_COUNT_BY_NAMESPACE", value)]).config.metrics_by_namespace;
    assert!(counts("enabled") && !counts("true"));
}

#[test]
fn the_alert_variables_are_trimmed() {
    for (name, sink) in
        [(" Slack\n", Sink::Slack), ("teams", Sink::Teams), ("GCHAT", Sink::GoogleChat), ("", Sink::Raw)]
    {
        let variables = [
            ("ALERT_ON_RELOAD", "true"),
            ("ALERT_WEBHOOK_URL", " http://127.0.0.1:9/hook\n"),
            ("ALERT_WEBHOOK_PROXY", " http://127.0.0.1:9\n"),
            ("ALERT_ADDITIONAL_INFO", " prod "),
            ("ALERT_SINK", name),
        ];
        let alerts = resolve(&[], &variables).config.alerts.unwrap();
        assert_eq!((alerts.sink, alerts.prefix.as_deref()), (sink, Some("prod")));
    }
}

#[test]
fn alerts_that_are_set_up_wrongly_are_off_with_a_note_that_holds_no_url() {
    let rows = [
        (["True", URL, ""], "ALERT_ON_RELOAD"),
        (["true", "", ""], "ALERT_WEBHOOK_URL"),
        (["true", "127.0.0.1:9/hook", ""], "http://"),
        (["true", URL, "socks5://127.0.0.1:9"], "ALERT_WEBHOOK_PROXY"),
    ];
    for ([on, url, proxy], cause) in rows {
        let resolved = resolve(
            &[],
            &[("ALERT_ON_RELOAD", on), ("ALERT_WEBHOOK_URL", url), ("ALERT_WEBHOOK_PROXY", proxy)],
        );
        assert!(resolved.config.alerts.is_none());
        assert_one(&resolved.notes, &[cause]);
        assert!(!resolved.notes[0].contains("127.0.0.1"));
    }
}
