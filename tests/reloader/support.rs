//! Short ways to put annotations and command lines to the library.

use clap::Parser;
use lull::cli::Cli;
use lull::cli::flags::Resolved;
use lull::model::{Annotations, Settings, WorkloadId, WorkloadKind};
use lull::policy::interest::Interest;
use lull::policy::patterns::Patterns;

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub const AUTO: &str = "reloader.stakater.com/auto";
pub const SEARCH: &str = "reloader.stakater.com/search";
pub const MATCH: &str = "reloader.stakater.com/match";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
pub const SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
pub const SECRET_RELOAD: &str = "secret.reloader.stakater.com/reload";
pub const SECRET_EXCLUDE: &str = "secrets.exclude.reloader.stakater.com/reload";
pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";

/// The annotations that lull would keep of these.
pub fn annotations(pairs: Pairs<'_>, settings: &Settings) -> Annotations {
    pairs.iter().copied().filter(|(key, _)| settings.keys.concerns(key)).collect()
}

/// What a Deployment with these annotations, and these on its template, asks for.
pub fn interest(own: Pairs<'_>, template: Pairs<'_>, settings: &Settings) -> Interest {
    let id = WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web");
    Interest::parse(&id, &annotations(own, settings), &annotations(template, settings), settings)
}

pub fn patterns(list: &str) -> (Patterns, Vec<String>) {
    let mut problems = Vec::new();
    (Patterns::parse(list, &mut problems), problems)
}

pub fn try_resolve(args: &[&str], variables: Pairs<'_>) -> Result<Resolved, String> {
    let cli = Cli::try_parse_from(["lull"].iter().chain(args)).map_err(|error| error.to_string())?;
    let environment =
        |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
    cli.flags.resolve(&environment).map_err(|error| error.to_string())
}

#[track_caller]
pub fn resolve(args: &[&str], variables: Pairs<'_>) -> Resolved {
    try_resolve(args, variables).unwrap()
}

#[track_caller]
pub fn settings(args: &[&str]) -> Settings {
    resolve(args, &[]).config.settings
}

/// There is exactly one sentence, and it has all these parts.
#[track_caller]
pub fn assert_one(sentences: &[String], parts: &[&str]) {
    let found = matches!(sentences, [only] if parts.iter().all(|part| only.contains(part)));
    assert!(found, "expected one sentence with {parts:?}: {sentences:#?}");
}
