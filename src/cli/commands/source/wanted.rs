//! Which sources a command is about, named as for kubectl.

use std::collections::BTreeSet;

use super::super::selection::{Filter, Named};
use super::super::session::{Error, Session};
use crate::model::{Name, SourceId, SourceKind, quote};

#[derive(clap::Args)]
pub struct Narrowing {
    /// With secret/NAME or configmap/NAME: only this key, and the pods that read it
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Wanted {
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub sources: BTreeSet<(SourceKind, Name)>,
    pub key: Option<Name>,
}

fn kind(word: &str) -> Option<SourceKind> {
    match word.to_ascii_lowercase().as_str() {
        "secret" | "secrets" => Some(SourceKind::Secret),
        "configmap" | "configmaps" | "cm" => Some(SourceKind::ConfigMap),
        _ => None,
    }
}

impl Wanted {
    /// `None` if the words name workloads.
    pub fn new(
        session: &Session,
        words: &[String],
        filter: &Filter,
        Narrowing { key }: Narrowing,
    ) -> Result<Option<Self>, Error> {
        let wanted = Self::parse(session.namespace(), words, filter, key).map_err(Error::Usage)?;
        wanted
            .iter()
            .flat_map(|it| &it.namespace)
            .try_for_each(|namespace| session.agrees_with(namespace))?;
        Ok(wanted)
    }

    /// Reads `secret/db cm/flags`, `shop/secret/db` or `secret db api`.
    pub(super) fn parse(
        namespace: &str,
        words: &[String],
        filter: &Filter,
        key: Option<String>,
    ) -> Result<Option<Self>, String> {
        // `secret` alone, and `cm` before other names, may be the names of workloads.
        let shared =
            words.first().filter(|word| words.len() > 1 && *word != "cm").and_then(|word| kind(word));
        let words = &words[usize::from(shared.is_some())..];
        let kind_of = |word: &String| word.rsplit('/').nth(1).map_or(shared, kind);
        if !words.iter().any(|word| kind_of(word).is_some()) {
            return key.map_or(Ok(None), |_| Err("--key needs a source, such as secret/db".into()));
        }
        if filter.selector.is_some() {
            return Err("a source's readers are all its readers; leave -l out".into());
        }
        if key.as_deref() == Some("") {
            return Err("--key is empty; name a key, or leave it out".into());
        }
        let (mut namespaces, mut sources) = (BTreeSet::new(), BTreeSet::new());
        for word in words {
            let kind = kind_of(word).ok_or_else(|| {
                format!("{} is no ConfigMap or Secret; ask about workloads separately", quote(word))
            })?;
            let named = Named::split(word).ok_or_else(|| {
                format!("{} names no source; write kind/name, such as secret/db", quote(word))
            })?;
            namespaces.insert(named.namespace.or((!filter.all_namespaces).then_some(namespace)));
            sources.insert((kind, named.name.into()));
        }
        match Vec::from_iter(namespaces)[..] {
            [only] => Ok(Some(Self { namespace: only.map(String::from), sources, key: key.map(Name::from) })),
            _ => Err("the sources are in different namespaces; ask about one namespace, or give -A".into()),
        }
    }

    pub fn has(&self, kind: SourceKind, name: &str) -> bool {
        self.sources.iter().any(|(own_kind, own_name)| (*own_kind, &**own_name) == (kind, name))
    }

    /// The name that the commands print.
    pub fn name(&self, id: &SourceId) -> String {
        if self.namespace.is_some() { id.short() } else { id.to_string() }
    }
}
