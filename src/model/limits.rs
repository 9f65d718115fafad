//! The bounds on what one object may cost. `docs/reliability.md` states them.

use std::time::Duration;

/// Bytes in one pattern of a `reload` list.
pub const PATTERN_BYTES: usize = 1024;
/// Bytes that one pattern may take once compiled.
pub const COMPILED_PATTERN_BYTES: usize = 256 * 1024;
/// Patterns in one `reload` list.
pub const PATTERNS: usize = 256;
/// Bytes in those of them that use Unicode.
pub const UNICODE_PATTERN_BYTES: usize = 64;
/// Entries in `lull.dev/after`.
pub const AFTER: usize = 256;
/// Entries in `lull.dev/ignore-keys`, and bytes in them all.
pub const IGNORED_KEYS: usize = 1000;
pub const IGNORED_KEY_BYTES: usize = 32 * 1024;
/// Bytes in `lull.dev/window`.
pub const WINDOW_BYTES: usize = 2048;
/// Unknown annotations of one object that are checked for a slip, and as many labels.
pub const NEAR_MISSES: usize = 16;
/// Sources that one workload may read or name.
pub const REFERENCES: usize = 1000;
/// Changes that `lull explain` shows for one source, and that the ledger therefore keeps.
pub const CHANGES_SHOWN: usize = 3;
/// Changes kept for one source. Past it some are merged, which can only make a pod look staler.
pub const CHANGES: usize = 32;
/// Former key digests kept for one source, beside those of its latest change.
pub const FORMER_KEYS: usize = 10_000;
/// Pods of which one CSI rotation remembers that they had its versions already. Any further ones count as stale.
pub const PODS_AHEAD: usize = 256;
/// Keys of one source that the ledger names as having a change that it has left out. Past this, any key may have one.
pub const KEYS_LEFT_OUT: usize = 16;
/// ConfigMaps in the ledger. Those beyond the first are opened only when all before them are full, since a Role that
/// was written for an earlier release names only the first.
pub const SHARDS: usize = 128;
pub const FIRST_SHARDS: usize = 32;
/// Bytes in one of them; the API server refuses more than 1 MiB.
pub const SHARD_BYTES: usize = 900 * 1024;
/// Bytes in the copy of a Job that the ledger keeps while the Job is created again.
pub const JOB_BYTES: usize = 256 * 1024;
/// The longest duration in a flag or an annotation.
pub const DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
