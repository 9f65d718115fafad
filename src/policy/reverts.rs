//! Who took lull's marker off a template. A tool will do it again, so lull changes its strategy; a person's `kubectl
//! rollout undo` says nothing about the next restart. Removing a field leaves no manager's name, so a revert is taken for
//! a person's unless something shows that it is a tool's.

use std::time::Duration;

use crate::model::{Restart, Time, UpdateStyle, Workload};

/// A second revert this soon after lull's write comes from a program.
const PROMPT: Duration = Duration::from_secs(10);
/// How long the watch may take to show the write of the tool that reverted.
const RECENT: Duration = Duration::from_secs(5);

/// What a marker that admission has stripped counts as. It will strip the next one too, also under Helm, where a single
/// revert changes nothing.
pub(crate) const STRIPPED: u32 = 2;

/// Counts the revert of `restart`, which lull has just seen. Returns the tools' reverts, which had been `before`.
pub(super) fn count(restart: &mut Restart, before: u32, workload: &Workload, now: Time) -> u32 {
    let tool_wrote =
        workload.provenance.last_write.is_some_and(|write| write.at > restart.at && write.at + RECENT >= now);
    if tool_wrote {
        return before.saturating_add(1);
    }
    restart.undone = restart.undone.saturating_add(1);
    // Evictions run a `Recreate` app twice at once, which is too much to risk on a guess.
    let is_a_program =
        restart.undone > 1 && now < restart.at + PROMPT && workload.spec.style != UpdateStyle::Recreate;
    if is_a_program { before.max(restart.undone) } else { before }
}
