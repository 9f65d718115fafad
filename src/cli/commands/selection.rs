//! Which workloads a command is about, named as for kubectl.

use clap::{ArgGroup, Args};

use super::session::{Error, Session};
use super::{instance, page};
use crate::model::{WorkloadKind, quote};
use crate::policy::selector;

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
    pub workloads: Vec<String>,
    /// Every workload that lull watches
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub filter: Filter,
}

impl Targets {
    pub async fn select(self, session: &Session) -> Result<Selection, Error> {
        let selection = Selection::new(session, &self.workloads, Some(self.filter)).await?;
        // A script's `deployment $NAME` with an empty variable must not mean every Deployment.
        match &selection {
            Selection::Listed { labels, .. } if !self.all && labels.as_deref().is_none_or(str::is_empty) => {
                Err(Error::Usage("name a workload, such as deployment/web, or give -l or --all".into()))
            }
            _ => Ok(selection),
        }
    }
}

/// The parts of `web`, `deployment/web` or `shop/deployment/web`.
pub struct Named<'a> {
    pub namespace: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Named<'a> {
    pub fn split(word: &'a str) -> Option<Self> {
        let mut parts = word.rsplit('/');
        let named = Self { name: parts.next()?, kind: parts.next(), namespace: parts.next() };
        let is_name = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
        (parts.next().is_none() && word.split('/').all(is_name)).then_some(named)
    }
}

/// A workload by name. Without a kind, any kind will do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub namespace: String,
    pub kind: Option<WorkloadKind>,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    /// These must exist, and are reported even if lull ignores them.
    Named { targets: Vec<Target> },
    /// Those that lull watches. `None` is all namespaces, or all kinds.
    Listed { namespace: Option<String>, kind: Option<WorkloadKind>, labels: Option<String> },
}

impl Selection {
    pub async fn new(session: &Session, words: &[String], filter: Option<Filter>) -> Result<Self, Error> {
        let labels = filter.as_ref().and_then(|filter| filter.selector.as_deref());
        if let Some(why) = labels.and_then(selector::contradiction) {
            page::tell("warning", &format!("-l {why}"));
        }
        let first = words.first().filter(|word| !word.contains('/')).map(String::as_str);
        let mut kinds = words.iter().filter_map(|word| Named::split(word)?.kind).chain(first);
        if kinds.any(|kind| WorkloadKind::parse(kind).is_none()) {
            let own = words.iter().find_map(|word| Named::split(word)?.namespace);
            instance::learn_kinds(session, own.unwrap_or(session.namespace())).await;
        }
        let selection = Self::parse(session.namespace(), words, filter)?;
        if let Self::Named { targets } = &selection {
            targets.iter().try_for_each(|target| session.agrees_with(&target.namespace))?;
        }
        Ok(selection)
    }

    /// Reads `deployment/web sts/db`, `shop/deployment/web`, `deployment web api`, `deployments` or `web`.
    fn parse(namespace: &str, words: &[String], filter: Option<Filter>) -> Result<Self, Error> {
        let Filter { all_namespaces, selector } = filter.unwrap_or_default();
        let kind =
            words.first().filter(|word| !word.contains('/')).and_then(|word| WorkloadKind::parse(word));
        let names = &words[usize::from(kind.is_some())..];
        if names.is_empty() {
            let namespace = (!all_namespaces).then(|| namespace.into());
            return Ok(Self::Listed { namespace, kind, labels: selector });
        }
        let target = |word: &String| {
            let fix =
                || format!("{} names no workload; write kind/name, such as deployment/web", quote(word));
            let Named { namespace: own, kind: own_kind, name } =
                Named::split(word).ok_or_else(|| Error::Usage(fix()))?;
            if (all_namespaces && own.is_none()) || selector.is_some() {
                let why = "a name cannot be combined with -A or -l; give its namespace with -n";
                return Err(Error::Usage(why.into()));
            }
            let own_kind = own_kind.map(|kind| WorkloadKind::parse(kind).ok_or_else(|| unknown(kind)));
            let namespace = own.unwrap_or(namespace).into();
            Ok(Target { namespace, kind: own_kind.transpose()?.or(kind), name: name.into() })
        };
        Ok(Self::Named { targets: names.iter().map(target).collect::<Result<_, _>>()? })
    }

    /// The namespace, if there is only one.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Named { targets } => {
                let first = &targets.first()?.namespace;
                targets.iter().all(|target| target.namespace == *first).then_some(first)
            }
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
            let targets = expected
                .into_iter()
                .map(|(kind, name)| Target { namespace: "shop".into(), kind, name: name.into() })
                .collect();
            assert_eq!(parse(line, false).unwrap(), Selection::Named { targets });
        }
        let all = Selection::Listed { namespace: None, kind: deployment, labels: None };
        assert_eq!(parse("deployments", true).unwrap(), all);
    }

    #[test]
    fn a_name_is_accepted_as_the_commands_print_it() {
        for kind in WorkloadKind::all() {
            let printed = crate::model::WorkloadId::new("pay", kind, "api.v2").to_string();
            let targets =
                || vec![Target { namespace: "pay".into(), kind: Some(kind), name: "api.v2".into() }];
            for all_namespaces in [false, true] {
                assert_eq!(parse(&printed, all_namespaces).unwrap(), Selection::Named { targets: targets() });
            }
        }
        assert_eq!(parse("pay/deploy/api pay/sts/db", false).unwrap().namespace(), Some("pay"));
        assert_eq!(parse("pay/deploy/api sts/db", false).unwrap().namespace(), None);
    }

    #[test]
    fn what_names_no_workload_is_a_usage_error() {
        for (line, all) in [
            ("pod/web", false),
            ("deploy/", false),
            ("deploy/..", false),
            ("sts/a/b", false),
            ("web", true),
            ("a/b/sts/c", false),
            ("/sts/c", false),
        ] {
            assert!(matches!(parse(line, all), Err(Error::Usage(_))), "{line}");
        }
    }
}
