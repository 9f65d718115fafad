//! Which workloads a command is about, named as for kubectl.

use clap::{ArgGroup, Args};

use super::session::{Error, Session};
use crate::model::{WorkloadKind, quote};

#[derive(Args, Default)]
pub struct Filter {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only workloads with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

/// The workloads of `wait` and `approve`, which act on all only when they are told to.
#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["workloads", "all", "selector"]).required(true).multiple(true))]
pub struct Targets {
    /// Such as deployment/web
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// Every workload that lull watches
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Targets {
    pub fn select(self, session: &Session) -> Result<Selection, Error> {
        let selection = Selection::new(session, &self.workloads, Some(self.filter))?;
        // A script's `deployment $NAME` with an empty variable must not mean every Deployment.
        match &selection {
            Selection::Listed { labels, .. } if !self.all && labels.as_deref().is_none_or(str::is_empty) => {
                Err(Error::Usage("name a workload, such as deployment/web, or give -l or --all".into()))
            }
            _ => Ok(selection),
        }
    }
}

/// A workload by name. Without a kind, any kind will do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: Option<WorkloadKind>,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    /// These must exist, and are reported even if lull ignores them.
    Named { namespace: String, targets: Vec<Target> },
    /// Those that lull watches. `None` is all namespaces, or all kinds.
    Listed { namespace: Option<String>, kind: Option<WorkloadKind>, labels: Option<String> },
}

impl Selection {
    pub fn new(session: &Session, words: &[String], filter: Option<Filter>) -> Result<Self, Error> {
        Self::parse(session.namespace(), words, filter)
    }

    /// Reads `deployment/web sts/db`, `deployment web api`, `deployments` or `web`.
    fn parse(namespace: &str, words: &[String], filter: Option<Filter>) -> Result<Self, Error> {
        let Filter { all_namespaces, selector } = filter.unwrap_or_default();
        let kind =
            words.first().filter(|word| !word.contains('/')).and_then(|word| WorkloadKind::parse(word));
        let names = &words[usize::from(kind.is_some())..];
        if names.is_empty() {
            let namespace = (!all_namespaces).then(|| namespace.into());
            return Ok(Self::Listed { namespace, kind, labels: selector });
        }
        if all_namespaces || selector.is_some() {
            let why = "a name cannot be combined with -A or -l; give its namespace with -n";
            return Err(Error::Usage(why.into()));
        }
        let target = |word: &String| {
            let (kind, name) = match word.split_once('/') {
                Some((kind, name)) => (Some(WorkloadKind::parse(kind).ok_or_else(|| unknown(kind))?), name),
                None => (kind, word.as_str()),
            };
            let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.contains('/');
            let why = format!("{} names no workload; write kind/name, such as deployment/web", quote(word));
            if is_name { Ok(Target { kind, name: name.into() }) } else { Err(Error::Usage(why)) }
        };
        let targets = names.iter().map(target).collect::<Result<_, _>>()?;
        Ok(Self::Named { namespace: namespace.into(), targets })
    }

    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Named { namespace, .. } => Some(namespace),
            Self::Listed { namespace, .. } => namespace.as_deref(),
        }
    }

    /// What to say if it finds nothing.
    pub fn nothing_found(&self) -> String {
        let place =
            self.namespace().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
        format!("found no workload that lull watches in {place}; to learn why, run: lull explain KIND/NAME")
    }
}

fn unknown(kind: &str) -> Error {
    let kinds: Vec<_> = WorkloadKind::all().map(|kind| kind.name.to_ascii_lowercase()).collect();
    let (kind, kinds) = (quote(kind), kinds.join(", "));
    Error::Usage(format!("{kind} is not a kind that lull restarts; write one of {kinds}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, all_namespaces: bool) -> Result<Selection, Error> {
        let words: Vec<_> = line.split_whitespace().map(String::from).collect();
        Selection::parse("shop", &words, Some(Filter { all_namespaces, selector: None }))
    }

    #[test]
    fn workloads_are_named_as_for_kubectl() {
        let [deployment, stateful_set] = ["Deployment", "StatefulSet"].map(WorkloadKind::from_name);
        for (line, expected) in [
            ("deployment.apps/web sts/db", vec![(deployment, "web"), (stateful_set, "db")]),
            ("deploy web job", vec![(deployment, "web"), (deployment, "job")]),
            ("web", vec![(None, "web")]),
        ] {
            let targets =
                expected.into_iter().map(|(kind, name)| Target { kind, name: name.into() }).collect();
            assert_eq!(parse(line, false).unwrap(), Selection::Named { namespace: "shop".into(), targets });
        }
        let all = Selection::Listed { namespace: None, kind: deployment, labels: None };
        assert_eq!(parse("deployments", true).unwrap(), all);
    }

    #[test]
    fn what_names_no_workload_is_a_usage_error() {
        for (line, all) in
            [("pod/web", false), ("deploy/", false), ("deploy/..", false), ("sts/a/b", false), ("web", true)]
        {
            assert!(matches!(parse(line, all), Err(Error::Usage(_))), "{line}");
        }
    }
}
