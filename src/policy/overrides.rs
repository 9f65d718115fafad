//! The annotations that say how and when to restart, on a workload, its namespace or a source.

use std::sync::Arc;
use std::time::Duration;

use strum::VariantArray;

use super::annotation::{
    AFTER, CANARY, DEBOUNCE, IGNORE_KEYS, MAX_HOLD, MODE, RESTART, ROLLOUT_STRATEGY, SETTINGS, SOAK, STAGED,
    STRATEGY, WINDOW, go_bool, items, one_of,
};
use super::freeze::Freeze;
use super::in_place::setting::InPlace;
use super::window::Window;
use super::{duration, near_miss};
use crate::model::{
    AnnotationKeys, Annotations, Mode, Name, SourceAnnotations, Strategy, Time, WorkloadId, WorkloadKind,
    limits, quote,
};

/// An annotation that forbids restarts. If it cannot be read, nobody knows what it forbids, so the error is kept.
pub type Guard<T> = Option<Result<T, String>>;

/// What a Namespace says about the workloads in it.
#[derive(Clone, Debug, Default)]
pub struct NamespacePolicy {
    pub restarts: RestartPolicy,
    pub freeze: Freeze,
    /// What is wrong with its annotations, each with its fix.
    pub problems: Vec<String>,
}

impl NamespacePolicy {
    pub fn parse(name: &str, annotations: &Annotations, keys: &AnnotationKeys) -> Self {
        let place = format!("namespace {name}");
        let (restarts, freeze) =
            (RestartPolicy::parse(annotations, &place), Freeze::parse(annotations, &place));
        let near_misses =
            near_miss::on_namespace(annotations, keys).into_iter().map(|text| format!("On {place}, {text}"));
        let problems = restarts.errors().chain(freeze.error()).cloned().chain(near_misses).collect();
        Self { restarts, freeze, problems }
    }
}

/// The mode and the window, which a namespace can set for all its workloads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RestartPolicy {
    pub mode: Guard<Mode>,
    pub window: Guard<Window>,
}

impl RestartPolicy {
    /// `place` names the object in errors.
    fn parse(annotations: &Annotations, place: &str) -> Self {
        let explain = |key: &str, why: String| format!("{key} on {place}: {why}");
        Self {
            mode: annotations
                .get(MODE)
                .map(|text| one_of(text, Mode::VARIANTS).map_err(|why| explain(MODE, why))),
            window: annotations
                .get(WINDOW)
                .map(|text| Window::parse(text).map_err(|why| explain(WINDOW, why.to_string()))),
        }
    }

    /// These, with what they leave open taken from `fallback`.
    #[must_use]
    pub fn or(&self, fallback: &Self) -> Self {
        Self {
            mode: self.mode.clone().or_else(|| fallback.mode.clone()),
            window: self.window.clone().or_else(|| fallback.window.clone()),
        }
    }

    pub fn errors(&self) -> impl Iterator<Item = &String> {
        let mode = self.mode.iter().filter_map(|mode| mode.as_ref().err());
        mode.chain(self.window.iter().filter_map(|window| window.as_ref().err()))
    }
}

/// A workload's own settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub debounce: Option<Duration>,
    pub max_hold: Option<Duration>,
    pub strategy: Option<Strategy>,
    pub pause_period: Option<Duration>,
    /// An Argo Rollout asks for `restartAt`.
    pub restart_in_place: bool,
    pub after: Vec<WorkloadId>,
    pub policy: RestartPolicy,
    pub soak: Option<Duration>,
    pub canary: bool,
    pub in_place: Option<Arc<InPlace>>,
    /// The time that names a request by `lull restart`.
    pub request: Option<Time>,
}

impl Overrides {
    /// A value that cannot be read is left at its default, with a sentence in `problems`.
    pub fn parse(
        id: &WorkloadId,
        own: &Annotations,
        template: &Annotations,
        keys: &AnnotationKeys,
        problems: &mut Vec<String>,
    ) -> Self {
        fn read<T, E: ToString>(
            key: &str,
            annotations: &Annotations,
            problems: &mut Vec<String>,
            parse: impl Fn(&str) -> Result<T, E>,
        ) -> Option<T> {
            parse(annotations.get(key)?)
                .map_err(|why| problems.push(format!("{key}: {}", why.to_string())))
                .ok()
        }
        // Of two annotations with one key the first counts, so the workload's own wins.
        let annotations =
            &own.iter().chain(template.iter().filter(|(key, _)| SETTINGS.contains(key))).collect();
        let request =
            |text: &str| Time::parse(text).ok_or("it is not a time; remove it, and run lull restart");
        let pause = |text: &str| match duration::parse(text) {
            _ if id.kind != WorkloadKind::DEPLOYMENT => {
                Err("it applies to Deployments only; use lull.dev/debounce".into())
            }
            // Reloader takes a negative period for none.
            Err(duration::Error::Negative(_)) => Ok(Duration::ZERO),
            other => other.map_err(|error| error.to_string()),
        };
        let in_place = |text: &str| match text {
            "restart" | "rollout" => Ok(text == "restart"),
            other => {
                Err(format!("{} is taken for \"rollout\"; write exactly restart or rollout", quote(other)))
            }
        };
        let policy = RestartPolicy::parse(annotations, "the workload");
        problems.extend(policy.errors().cloned());
        Self {
            debounce: read(DEBOUNCE, annotations, problems, duration::parse),
            max_hold: read(MAX_HOLD, annotations, problems, duration::parse),
            strategy: read(STRATEGY, annotations, problems, |text| one_of(text, Strategy::VARIANTS)),
            pause_period: read(&keys.pause_period, annotations, problems, pause),
            restart_in_place: read(ROLLOUT_STRATEGY, annotations, problems, in_place).unwrap_or(false),
            after: annotations.get(AFTER).map(|list| parse_after(id, list, problems)).unwrap_or_default(),
            policy,
            soak: read(SOAK, annotations, problems, duration::parse),
            canary: annotations.get(CANARY).and_then(go_bool) == Some(true),
            in_place: InPlace::parse(annotations)
                .map_err(|why| problems.push(why))
                .ok()
                .flatten()
                .map(Arc::new),
            request: read(RESTART, annotations, problems, request),
        }
    }
}

fn parse_after(id: &WorkloadId, list: &str, problems: &mut Vec<String>) -> Vec<WorkloadId> {
    let parse = |item: &str| {
        let (kind, name) =
            item.split_once('/').filter(|(_, name)| !name.is_empty() && !name.contains(['/', ' ', '\n']))?;
        Some(id.sibling(WorkloadKind::parse(kind)?, name))
    };
    if items(list).nth(limits::AFTER).is_some() {
        problems.push(format!(
            "{AFTER}: only the first {} entries are used; name fewer, and let those go after the rest",
            limits::AFTER
        ));
    }
    let mut after = Vec::new();
    for item in items(list).take(limits::AFTER) {
        match parse(item) {
            Some(other) => after.push(other),
            None => problems.push(format!(
                "{AFTER}: {} is left out; write kind/name, such as deployment/db",
                quote(item)
            )),
        }
    }
    after
}

/// Reads a source's annotations.
pub fn of_source(annotations: &Annotations, keys: &AnnotationKeys) -> SourceAnnotations {
    let is_true = |key: &str| annotations.get(key) == Some("true");
    let soak = annotations.get(SOAK).map(duration::parse).transpose();
    let bad_soak = soak.as_ref().err().map(|why| format!("{SOAK}: {why}"));
    let (ignore_keys, too_many) = ignored_keys(annotations.get(IGNORE_KEYS).unwrap_or_default());
    SourceAnnotations {
        soak: soak.ok().flatten(),
        ignored: is_true(&keys.ignore),
        matched: is_true(&keys.matched),
        staged: is_true(STAGED),
        synced: false,
        ignore_keys,
        problems: too_many
            .into_iter()
            .chain(near_miss::on_source(annotations, keys))
            .chain(bad_soak)
            .collect(),
    }
}

/// The keys of `lull.dev/ignore-keys` that are within the limits, and the problem if there are more.
fn ignored_keys(list: &str) -> (Box<[Name]>, Option<String>) {
    let (most, most_bytes, mut bytes) = (limits::IGNORED_KEYS, limits::IGNORED_KEY_BYTES, 0);
    let fits = |key: &&str| {
        bytes += key.len();
        bytes <= most_bytes
    };
    let keys: Box<[Name]> = items(list).take(most).take_while(fits).map(Name::from).collect();
    let problem = items(list).nth(keys.len()).map(|first| {
        format!(
            "{IGNORE_KEYS}: {} and the keys after it are not ignored, since the limit is {most} keys in {most_bytes} \
             bytes; move them to a source of their own",
            quote(first)
        )
    });
    (keys, problem)
}
