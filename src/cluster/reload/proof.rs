//! Whether a pod has today's files, by `sha256sum` in its containers.

use std::collections::{BTreeMap, BTreeSet};

use super::exec::{self, Ran};
use crate::cluster::api::Api;
use crate::cluster::decode::Decoder;
use crate::cluster::decode::checksums::{self, Checksums};
use crate::cluster::resources::Path;
use crate::model::{File, SourceId};
use crate::protocol::{Failure, Resource};

/// The paths are part of a URL.
const FILES_AT_ONCE: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Files {
    Right,
    /// lull could not look, as in an image without the command.
    Unseen,
    Other,
}

pub(super) struct Expected(BTreeMap<SourceId, Checksums>);

impl Expected {
    /// lull keeps only keyed digests, so the sources are read again. One that has moved on since the decision is a conflict.
    pub async fn read(
        api: &Api,
        decoder: &Decoder,
        files: impl Iterator<Item = &File>,
    ) -> Result<Self, Failure> {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for File { source, key, digest, .. } in files {
            wanted.entry(source).or_default().insert((key, *digest));
        }
        let mut found = BTreeMap::new();
        for (id, keys) in wanted {
            let path = Path::of(Resource::Source(id.kind), Some(&id.namespace))
                .with("fieldSelector", &format!("metadata.name={}", id.name));
            let read = |json: &str| {
                Ok(decoder.source(id.kind, json, api.now())?.zip(Some(checksums::of(id.kind, json)?)))
            };
            let (source, sums) = api.list(&path, false, read).await?.pop().unzip();
            if keys.iter().any(|(key, digest)| source.as_ref().and_then(|it| it.data.get(key)) != *digest) {
                return Err(Failure::Conflict);
            }
            found.extend(sums.map(|sums| (id.clone(), sums)));
        }
        Ok(Self(found))
    }

    pub async fn compare(&self, api: &Api, namespace: &str, pod: &str, files: &[File]) -> Files {
        let mut by_container = BTreeMap::<_, Vec<_>>::new();
        files.iter().for_each(|file| by_container.entry(&file.container).or_default().push(file));
        let mut worst = Files::Right;
        for (container, files) in &by_container {
            for files in files.chunks(FILES_AT_ONCE) {
                let command: Vec<_> =
                    ["sha256sum"].into_iter().chain(files.iter().map(|it| it.path.as_str())).collect();
                worst = worst.max(match exec::run(api, namespace, pod, container, &command).await {
                    Ran::Ended { stdout, stderr, .. } => self.judge(files, &stdout, &stderr),
                    Ran::Forbidden | Ran::Unreachable => return worst.max(Files::Unseen),
                });
            }
        }
        worst
    }

    /// The command prints a line for each file: its hash, or on stderr why it has none.
    fn judge(&self, files: &[&File], stdout: &str, stderr: &str) -> Files {
        let printed: BTreeMap<_, _> = stdout
            .lines()
            .filter_map(|line| line.split_once("  "))
            .map(|(hash, path)| (path, hash))
            .collect();
        let is_absent = |path: &str| {
            stderr
                .lines()
                .filter_map(|line| line.strip_suffix(": No such file or directory"))
                .any(|line| line.trim_end_matches('\'').ends_with(path))
        };
        let judge = |File { source, key, path, .. }: &File| {
            let wanted = self.0.get(source).and_then(|sums| sums.0.get(key)).map(String::as_str);
            match printed.get(path.as_str()).copied() {
                None if !is_absent(path) => Files::Unseen,
                found if found == wanted => Files::Right,
                _ => Files::Other,
            }
        };
        files.iter().map(|file| judge(file)).max().unwrap_or(Files::Right)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SourceKind;

    fn judge(stdout: &str, stderr: &str) -> Files {
        let source = SourceId::new("shop", SourceKind::Secret, "tls");
        let file = |key: &str| File {
            source: source.clone(),
            key: key.into(),
            digest: None,
            container: "app".into(),
            path: format!("/etc/{key}"),
        };
        let sums = Checksums([("new".into(), "aa".into())].into());
        Expected([(source.clone(), sums)].into()).judge(&[&file("new"), &file("old")], stdout, stderr)
    }

    #[test]
    fn a_removed_key_has_to_be_reported_missing_in_the_words_of_coreutils_or_busybox() {
        for missing in ["sha256sum: /etc/old", "sha256sum: can't open '/etc/old'"] {
            assert_eq!(
                judge("aa  /etc/new\n", &format!("{missing}: No such file or directory\n")),
                Files::Right
            );
        }
        assert_eq!(judge("aa  /etc/new\naa  /etc/old\n", ""), Files::Other);
    }

    #[test]
    fn a_renamed_key_with_the_same_value_is_not_delivered_yet() {
        assert_eq!(judge("aa  /etc/old\n", "sha256sum: /etc/new: No such file or directory\n"), Files::Other);
    }

    #[test]
    fn a_file_that_cannot_be_read_proves_nothing_and_hides_no_old_one() {
        let denied = "sha256sum: /etc/old: Permission denied\n";
        assert_eq!(judge("aa  /etc/new\n", denied), Files::Unseen);
        assert_eq!(judge("bb  /etc/new\n", denied), Files::Other);
        assert_eq!(judge("", ""), Files::Unseen);
    }
}
