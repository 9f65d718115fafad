//! Which ConfigStatus objects have to be looked at or written. `publishing` works it off.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::board::Board;
use crate::model::{Lag, Name, Time, WorkloadId};

/// Writes go out in rounds, with this long between them.
const ROUND: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Publisher {
    pub board: Board,
    /// Workloads whose status may have to change.
    pub touched: BTreeSet<WorkloadId>,
    /// Namespaces in which that goes for every workload and every status. `None` is the whole cluster.
    pub to_review: BTreeSet<Option<Name>>,
    /// Those whose status has to.
    pub backlog: BTreeMap<WorkloadId, Chore>,
    pub under_way: BTreeSet<WorkloadId>,
    /// Workloads whose usual name was taken over from an instance that seemed to be gone. That is done only once, so
    /// two instances that cannot read each other's heartbeat do not fight.
    pub taken_over: BTreeSet<WorkloadId>,
    pub last_round: Time,
    pub next_due: Option<Time>,
}

pub(super) struct Chore {
    pub since: Time,
    /// `None` while the workload is out of sight.
    pub due: Option<Time>,
    pub lag: Lag,
    pub failures: u32,
    pub retry_at: Time,
}

impl Publisher {
    pub fn touch<'a>(&mut self, ids: impl IntoIterator<Item = &'a WorkloadId>) {
        if !self.board.current.is_empty() {
            self.touched.extend(ids.into_iter().cloned());
        }
    }

    pub fn is_reviewed(&self) -> bool {
        self.touched.is_empty() && self.to_review.is_empty()
    }

    pub fn next_wake(&self) -> Option<Time> {
        let due = if self.is_reviewed() { self.next_due } else { Some(Time::default()) };
        due.map(|due| due.max(self.last_round + ROUND))
    }
}
