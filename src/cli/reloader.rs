//! Reloader's flags and variables, in the spellings that its chart produces.

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::ArgAction;

use crate::model::{AnnotationKeys, Scope, Settings, SourceKind, WorkloadKind, quote};
use crate::policy::annotation::go_bool;
use crate::policy::{annotation, selector};
use crate::report::alerts::{Alerts, Sink, Target};

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Args)]
pub(super) struct ReloaderFlags {
    /// Follow every source that a workload reads, unless it opts out. Jobs and CronJobs still need an annotation
    #[arg(long, env = "LULL_AUTO_RELOAD_ALL", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_reload_all: bool,
    /// Restart when an optional or named source is created
    #[arg(long, env = "LULL_RELOAD_ON_CREATE", default_value = "false", value_name = "true|false", num_args = 0..=1, default_missing_value = "true")]
    reload_on_create: String,
    /// Restart when an optional or named source is deleted
    #[arg(long, env = "LULL_RELOAD_ON_DELETE", default_value = "false", value_name = "true|false", num_args = 0..=1, default_missing_value = "true")]
    reload_on_delete: String,
    /// Restart Argo Rollouts, where the cluster has them
    #[arg(long = "is-Argo-Rollouts", alias = "is-argo-rollouts", env = "LULL_IS_ARGO_ROLLOUTS", default_value = "false", value_name = "true|false", num_args = 0..=1, default_missing_value = "true")]
    is_argo_rollouts: String,
    /// Restart when the Secrets Store CSI driver rotates what a pod mounts
    #[arg(long, env = "LULL_ENABLE_CSI_INTEGRATION", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_csi_integration: bool,
    /// Elect a leader among replicas, which know themselves by POD_NAME
    #[arg(long, env = "LULL_ENABLE_HA", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub enable_ha: bool,
    /// Watch only these namespaces, which needs only Roles [default: KUBERNETES_NAMESPACE, or all]
    #[arg(long, env = "LULL_NAMESPACES", value_name = "LIST", value_parser = list)]
    namespaces: Vec<List>,
    /// Watch all namespaces but these
    #[arg(long, env = "LULL_NAMESPACES_TO_IGNORE", value_name = "LIST", value_parser = list)]
    namespaces_to_ignore: Vec<List>,
    /// Watch only the namespaces with these labels
    #[arg(long, env = "LULL_NAMESPACE_SELECTOR", value_name = "SELECTOR", value_parser = list)]
    namespace_selector: Vec<List>,
    /// Watch only the ConfigMaps and Secrets with these labels
    #[arg(long, env = "LULL_RESOURCE_LABEL_SELECTOR", value_name = "SELECTOR", value_parser = list)]
    resource_label_selector: Vec<List>,
    /// configmaps or secrets
    #[arg(long, env = "LULL_RESOURCES_TO_IGNORE", value_name = "LIST", value_parser = list)]
    resources_to_ignore: Vec<List>,
    /// jobs, cronjobs or both
    #[arg(long, env = "LULL_IGNORED_WORKLOAD_TYPES", value_name = "LIST", value_parser = list)]
    ignored_workload_types: Vec<List>,
    /// Restart nothing, and POST to this URL for each change to a source
    #[arg(long, env = "LULL_WEBHOOK_URL", value_name = "URL", hide_env_values = true)]
    webhook_url: Option<String>,
    /// Renames reloader.stakater.com/auto
    #[arg(long, env = "LULL_AUTO_ANNOTATION", value_name = "KEY")]
    auto_annotation: Option<String>,
    /// Renames configmap.reloader.stakater.com/auto
    #[arg(long, env = "LULL_CONFIGMAP_AUTO_ANNOTATION", value_name = "KEY")]
    configmap_auto_annotation: Option<String>,
    /// Renames secret.reloader.stakater.com/auto
    #[arg(long, env = "LULL_SECRET_AUTO_ANNOTATION", value_name = "KEY")]
    secret_auto_annotation: Option<String>,
    /// Renames configmap.reloader.stakater.com/reload
    #[arg(long, env = "LULL_CONFIGMAP_ANNOTATION", value_name = "KEY")]
    configmap_annotation: Option<String>,
    /// Renames secret.reloader.stakater.com/reload
    #[arg(long, env = "LULL_SECRET_ANNOTATION", value_name = "KEY")]
    secret_annotation: Option<String>,
    /// Renames reloader.stakater.com/search
    #[arg(long, env = "LULL_AUTO_SEARCH_ANNOTATION", value_name = "KEY")]
    auto_search_annotation: Option<String>,
    /// Renames reloader.stakater.com/match
    #[arg(long, env = "LULL_SEARCH_MATCH_ANNOTATION", value_name = "KEY")]
    search_match_annotation: Option<String>,
    /// Renames reloader.stakater.com/ignore
    #[arg(long, env = "LULL_IGNORE_ANNOTATION", value_name = "KEY")]
    ignore_annotation: Option<String>,
    /// Renames deployment.reloader.stakater.com/pause-period
    #[arg(long, env = "LULL_PAUSE_DEPLOYMENT_ANNOTATION", value_name = "KEY")]
    pause_deployment_annotation: Option<String>,
    /// Renames deployment.reloader.stakater.com/paused-at
    #[arg(long, env = "LULL_PAUSE_DEPLOYMENT_TIME_ANNOTATION", value_name = "KEY")]
    pause_deployment_time_annotation: Option<String>,
    /// Has no effect: lull always catches up after a restart
    #[arg(long, env = "LULL_SYNC_AFTER_RESTART", value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    sync_after_restart: Option<bool>,
    /// Has no effect: lull is not a Go program
    #[arg(long, env = "LULL_ENABLE_PPROF", value_name = "BOOL", value_parser = switch, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_pprof: Option<bool>,
    /// Has no effect: lull is not a Go program
    #[arg(long, env = "LULL_PPROF_ADDR", value_name = "ADDRESS")]
    pprof_addr: Option<String>,
    /// Reloader reads `--enable-ha true` as the flag and a stray word, and drops the word.
    #[arg(hide = true, value_name = "COMMAND", value_parser = stray)]
    stray: Vec<bool>,
}

/// Reads a Go bool.
pub(super) fn switch(text: &str) -> Result<bool, String> {
    go_bool(text).ok_or_else(|| "write true or false".into())
}

fn stray(text: &str) -> Result<bool, String> {
    go_bool(text).ok_or_else(|| "there is no such command".into())
}

/// The items of one occurrence of a list flag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List(pub Vec<String>);

/// Reads one CSV record: double quotes group, and two of them are one.
pub fn list(text: &str) -> Result<List, String> {
    let (mut items, mut item, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => item.push('"'),
            '"' => quoted = !quoted,
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            other => item.push(other),
        }
    }
    items.push(item);
    if quoted { Err("a double quote is not closed".into()) } else { Ok(List(items)) }
}

fn items(lists: &[List]) -> Vec<String> {
    let all = lists.iter().flat_map(|list| &list.0).map(|item| item.trim());
    all.filter(|item| !item.is_empty()).map(Into::into).collect()
}

/// Checks that `name` can be a namespace's or a label's value. `origin` is the flag or variable that gave it.
pub(super) fn dns_label(origin: &str, name: &str) -> Result<String, String> {
    let inner = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=63).contains(&name.len()) && name.bytes().all(inner) && name.trim_matches('-') == name {
        return Ok(name.into());
    }
    let fix = "use at most 63 lower-case letters, digits and inner dashes";
    Err(format!("{origin}: {} is not a valid name; {fix}", quote(name)))
}

/// The namespaces in a list flag, checked, sorted and each once.
pub(super) fn namespaces(flag: &str, lists: &[List]) -> Result<Vec<String>, String> {
    names(lists).iter().map(|name| dns_label(flag, name)).collect()
}

/// Reloader runs with entries that name no namespace, such as `kube-*`, so they give a note and no error.
fn ignored_namespaces(lists: &[List], notes: &mut Vec<String>) -> Vec<String> {
    let checked = names(lists).into_iter().map(|name| dns_label("--namespaces-to-ignore", &name));
    checked.filter_map(|name| name.map_err(|why| notes.push(format!("{why}. It is left out"))).ok()).collect()
}

/// No name holds a comma, so one inside quotes separates too.
fn names(lists: &[List]) -> BTreeSet<String> {
    lists.iter().flat_map(|list| &list.0).flat_map(|item| annotation::items(item)).map(Into::into).collect()
}

/// Three of Reloader's switches are on only for the exact text `true`.
fn exactly_true(flag: &str, text: &str, notes: &mut Vec<String>) -> bool {
    if !["true", "false", ""].contains(&text) {
        let text = quote(text);
        notes.push(format!("{flag}: {text} counts as false, as in Reloader; write exactly true or false"));
    }
    text == "true"
}

impl ReloaderFlags {
    /// The settings that these flags give, beside the scope.
    pub(super) fn settings(&self, notes: &mut Vec<String>) -> Settings {
        let mut idle =
            |flag, given: bool, why| notes.extend(given.then(|| format!("{flag} has no effect: {why}")));
        let catches_up = "lull always catches up with what it missed";
        idle("--sync-after-restart", self.sync_after_restart.is_some(), catches_up);
        idle("--enable-pprof", self.enable_pprof.is_some(), "lull is not a Go program");
        idle("--pprof-addr", self.pprof_addr.is_some(), "lull is not a Go program");
        if self.stray.contains(&false) {
            notes.push("a separate \"false\" is dropped, as in Reloader, and the flag before it is on; write --flag=false".into());
        }
        let default = AnnotationKeys::default();
        let key = |flag: &Option<String>, usual| flag.clone().filter(|key| !key.is_empty()).unwrap_or(usual);
        let keys = AnnotationKeys {
            auto: key(&self.auto_annotation, default.auto),
            configmap_auto: key(&self.configmap_auto_annotation, default.configmap_auto),
            secret_auto: key(&self.secret_auto_annotation, default.secret_auto),
            configmap_reload: key(&self.configmap_annotation, default.configmap_reload),
            secret_reload: key(&self.secret_annotation, default.secret_reload),
            search: key(&self.auto_search_annotation, default.search),
            matched: key(&self.search_match_annotation, default.matched),
            ignore: key(&self.ignore_annotation, default.ignore),
            pause_period: key(&self.pause_deployment_annotation, default.pause_period),
            paused_at: key(&self.pause_deployment_time_annotation, default.paused_at),
        };
        Settings {
            auto_reload_all: self.auto_reload_all,
            reload_on_create: exactly_true("--reload-on-create", &self.reload_on_create, notes),
            reload_on_delete: exactly_true("--reload-on-delete", &self.reload_on_delete, notes),
            keys,
            ..Settings::default()
        }
    }

    pub(super) fn scope(
        &self,
        environment: Environment<'_>,
        deployment_configs: bool,
        notes: &mut Vec<String>,
    ) -> Result<Scope, String> {
        let selector = |flag: &str, lists: &[List]| {
            selector::parse(&items(lists)).map_err(|error| format!("{flag}: {error}"))
        };
        let mut scope = Scope {
            namespaces: namespaces("--namespaces", &self.namespaces)?,
            ignored_namespaces: ignored_namespaces(&self.namespaces_to_ignore, notes),
            namespace_selector: selector("--namespace-selector", &self.namespace_selector)?,
            source_selector: selector("--resource-label-selector", &self.resource_label_selector)?,
            ..Scope::default()
        };
        if scope.namespaces.is_empty() {
            let variable = List(environment("KUBERNETES_NAMESPACE").into_iter().collect());
            scope.namespaces = namespaces("KUBERNETES_NAMESPACE", &[variable])?;
        }
        if !scope.is_global() && (scope.namespace_selector.is_some() || !scope.ignored_namespaces.is_empty())
        {
            (scope.namespace_selector, scope.ignored_namespaces) = (None, Vec::new());
            let flags = "--namespace-selector and --namespaces-to-ignore";
            notes.push(format!("{flags} have no effect beside a list of namespaces"));
        }
        notes.extend(selector::contradictions(&scope));
        for item in items(&self.resources_to_ignore) {
            let name = quote(&item);
            let kind = match item.to_ascii_lowercase().as_str() {
                "configmaps" => SourceKind::ConfigMap,
                "secrets" => SourceKind::Secret,
                _ => {
                    return Err(format!(
                        "--resources-to-ignore: {name} is not known; write configmaps or secrets"
                    ));
                }
            };
            scope.sources.retain(|source| *source != kind);
        }
        scope.sources.extend(self.enable_csi_integration.then_some(SourceKind::SecretProviderClass));
        if scope.sources.is_empty() {
            return Err(
                "--resources-to-ignore leaves nothing to watch; name configmaps or secrets, not both".into(),
            );
        }
        for item in items(&self.ignored_workload_types) {
            let name = quote(&item);
            match WorkloadKind::parse(&item).filter(|kind| kind.pods.is_none()) {
                Some(kind) => scope.workloads.retain(|workload| *workload != kind),
                None => notes
                    .push(format!("--ignored-workload-types: {name} is left out; write jobs or cronjobs")),
            }
        }
        scope.workloads.retain(|kind| deployment_configs || *kind != WorkloadKind::DEPLOYMENT_CONFIG);
        let rollouts = exactly_true("--is-Argo-Rollouts", &self.is_argo_rollouts, notes);
        scope.workloads.extend(rollouts.then_some(WorkloadKind::ROLLOUT));
        Ok(scope)
    }

    pub(super) fn webhook(&self, environment: Environment<'_>) -> Result<Option<Target>, String> {
        let url = self.webhook_url.as_deref().filter(|url| !url.trim().is_empty());
        url.map(|url| target(url, environment)).transpose().map_err(|why| format!("--webhook-url {why}"))
    }
}

fn target(url: &str, environment: Environment<'_>) -> Result<Target, &'static str> {
    Target::new(url, environment("ALERT_WEBHOOK_PROXY").as_deref())
}

/// Alerts that are set up wrongly are no reason to leave pods stale, so they give a note and no error.
pub(super) fn alerts(environment: Environment<'_>, notes: &mut Vec<String>) -> Option<Alerts> {
    if !exactly_true("ALERT_ON_RELOAD", &environment("ALERT_ON_RELOAD")?, notes) {
        return None;
    }
    let note = |why| notes.push(format!("no alerts are sent, since ALERT_WEBHOOK_URL {why}"));
    let target =
        target(&environment("ALERT_WEBHOOK_URL").unwrap_or_default(), environment).map_err(note).ok()?;
    let sink = match environment("ALERT_SINK").unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "slack" => Sink::Slack,
        "teams" => Sink::Teams,
        "gchat" => Sink::GoogleChat,
        "" | "raw" | "webhook" => Sink::Raw,
        other => {
            let other = quote(other);
            notes.push(format!("ALERT_SINK: {other} is taken for raw; write slack, teams, gchat or raw"));
            Sink::Raw
        }
    };
    Some(Alerts { target, sink, prefix: environment("ALERT_ADDITIONAL_INFO").map(|text| text.trim().into()) })
}
