//! The keys of lull's own annotations, and the plain values that annotations and flags hold.

use crate::model::quote;

pub const DEBOUNCE: &str = "lull.dev/debounce";
pub const MAX_HOLD: &str = "lull.dev/max-hold";
pub const STRATEGY: &str = "lull.dev/strategy";
pub const AFTER: &str = "lull.dev/after";
pub const WINDOW: &str = "lull.dev/window";
pub const MODE: &str = "lull.dev/mode";
/// Written by `lull approve`, and removed once used.
pub const APPROVED: &str = "lull.dev/approved";
pub const SOAK: &str = "lull.dev/soak";
pub const CANARY: &str = "lull.dev/canary";
pub const IN_PLACE: &str = "lull.dev/in-place";
pub const IN_PLACE_VOLUMES: &str = "lull.dev/in-place-volumes";
pub const IN_PLACE_CONTAINER: &str = "lull.dev/in-place-container";
/// Written by `lull restart`, and removed once its restart has begun.
pub const RESTART: &str = "lull.dev/restart";
pub const FREEZE: &str = "lull.dev/freeze";
/// Written beside a freeze by `lull restart --force`.
pub const FREEZE_EXCEPT: &str = "lull.dev/freeze-except";
pub const IGNORE_KEYS: &str = "lull.dev/ignore-keys";
pub const STAGED: &str = "lull.dev/staged";
pub const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";

/// The settings of a workload, which count on its pod template too.
pub const SETTINGS: [&str; 11] = [
    DEBOUNCE,
    MAX_HOLD,
    STRATEGY,
    AFTER,
    WINDOW,
    MODE,
    SOAK,
    CANARY,
    IN_PLACE,
    IN_PLACE_VOLUMES,
    IN_PLACE_CONTAINER,
];

/// Go's `strconv.ParseBool`.
pub fn go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// The choice whose name is `text`.
pub fn one_of<T: Copy + ToString>(text: &str, choices: &[T]) -> Result<T, String> {
    choices.iter().copied().find(|choice| choice.to_string() == text).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(T::to_string).collect();
        format!("{} is not known; write one of {}", quote(text), names.join(", "))
    })
}

/// The items of a comma-separated list, trimmed.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
