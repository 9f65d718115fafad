//! The binary under the name by which kubectl finds a plugin.

use std::borrow::Cow;
use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

const NAME: &str = "kubectl-lull";

static IS_RUNNING: LazyLock<bool> = LazyLock::new(|| env::args_os().next().is_some_and(|it| is_plugin(&it)));
static COMMAND: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(^|[ `])lull (status|explain|wait|approve|restart|freeze|unfreeze|doctor)\b").ok()
});

pub fn is_plugin(program: &OsStr) -> bool {
    Path::new(program).file_stem().is_some_and(|name| name == NAME)
}

/// The name of the file that was started.
pub fn program() -> &'static str {
    if *IS_RUNNING { NAME } else { "lull" }
}

/// Whoever runs the plugin may have no `lull` on the `PATH`, so advice has to name commands as they would type them.
pub fn respell(text: &str) -> Cow<'_, str> {
    let command = IS_RUNNING.then(|| COMMAND.as_ref()).flatten();
    command.map_or(text.into(), |command| command.replace_all(text, "${1}kubectl lull $2"))
}
