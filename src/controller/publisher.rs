//! Which ConfigStatus objects have to be looked at or written. `publishing` works it off.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::board::Board;
use crate::model::{Lag, Name, Time, WorkloadId, WorkloadKind};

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
    pub backlog: Backlog,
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
    /// The workload has no status yet.
    pub is_missing: bool,
}

impl Chore {
    fn place(&self, id: &WorkloadId) -> Option<(bool, Time, WorkloadId)> {
        Some((self.is_missing, self.due?.max(self.retry_at), id.clone()))
    }
}

/// The statuses to write. It is kept in order, since a round takes only a few of what may be thousands.
#[derive(Default)]
pub(super) struct Backlog {
    wrong: BTreeMap<WorkloadId, Chore>,
    missing: BTreeMap<WorkloadId, Chore>,
    order: BTreeSet<(bool, Time, WorkloadId)>,
}

impl Backlog {
    pub fn insert(&mut self, id: WorkloadId, chore: Chore) {
        self.order.extend(chore.place(&id));
        if chore.is_missing { &mut self.missing } else { &mut self.wrong }.insert(id, chore);
    }

    pub fn remove(&mut self, id: &WorkloadId) -> Option<Chore> {
        let chore = self.wrong.remove(id).or_else(|| self.missing.remove(id))?;
        chore.place(id).map(|place| self.order.remove(&place));
        Some(chore)
    }

    /// The missing statuses or the wrong ones, by when they are due.
    pub fn in_order(&self, is_missing: bool) -> impl Iterator<Item = (Time, &WorkloadId)> {
        let first = (is_missing, Time(i64::MIN), WorkloadId::new("", WorkloadKind::default(), ""));
        self.order.range(first..).take_while(move |it| it.0 == is_missing).map(|(_, due, id)| (*due, id))
    }

    pub fn wrong(&self) -> impl Iterator<Item = (&WorkloadId, &Chore)> {
        self.wrong.iter()
    }

    /// Each namespace that has a wrong status.
    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        let next = |last: &&Name| {
            let beyond = WorkloadId::new(format!("{last}\0"), WorkloadKind::default(), "");
            self.wrong.range(beyond..).next().map(|(id, _)| &id.namespace)
        };
        std::iter::successors(self.wrong.keys().next().map(|id| &id.namespace), next)
    }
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
