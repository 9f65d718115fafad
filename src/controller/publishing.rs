//! Keeps each ConfigStatus in step with its workload, at a pace, and says for which of them lull cannot vouch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Controller;
use super::publisher::{Chore, Publisher};
use super::summary::{Timing, Wanted};
use crate::model::{ConfigStatus, Freshness, Heartbeat, Lag, Name, NamespaceId, Posted, Time, WorkloadId};
use crate::protocol::{Failure, StatusWrite, StatusWritten, WatchEvent, WatchId};

/// In one round: so at most 50 writes a second, of which 20 may be creations.
const WRITES: usize = 10;
const CREATIONS: usize = 4;
/// A new workload's sources often come just after it. And a status may have gone because its workload is going.
const BEFORE_CREATION: Duration = Duration::from_secs(1);
/// Time for the garbage collector, which deletes the status of a workload that is gone.
const BEFORE_DELETION: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Statuses that are looked at in one round, so that a takeover keeps no event or probe waiting.
const REVIEWS: usize = 2000;
/// Past this many lagging statuses, the heartbeat leaves out their whole namespaces instead.
const MOST_LAGGING: usize = 1000;

impl Controller {
    pub(super) fn on_status_watch(&mut self, watch: &WatchId, event: WatchEvent) {
        let is_whole = matches!(event, WatchEvent::Synced | WatchEvent::Removed);
        let publisher = &mut self.scheduler.publisher;
        let concerned = publisher.board.on_watch(watch, event);
        publisher.touched.extend(concerned);
        if is_whole {
            self.review_statuses(watch.namespace.as_ref());
        }
    }

    /// Has every status in a watch's reach looked at again. `None` is the whole cluster.
    pub(super) fn review_statuses(&mut self, namespace: Option<&Name>) {
        if !self.scheduler.publisher.board.is_unused() {
            self.scheduler.publisher.to_review.insert(namespace.cloned());
        }
    }

    pub(super) fn on_published(&mut self, id: WorkloadId, result: Result<StatusWritten, Failure>, now: Time) {
        let Publisher { board, touched, backlog, under_way, taken_over, .. } = &mut self.scheduler.publisher;
        under_way.remove(&id);
        match (result, backlog.remove(&id)) {
            (Ok(StatusWritten::Posted { posted, took_over }), _) => {
                taken_over.extend(took_over.then(|| id.clone()));
                board.update(*posted);
            }
            (Ok(StatusWritten::Deleted(name)), _) => {
                board.remove(&id, &name);
            }
            (Err(failure), Some(chore)) => {
                let asked =
                    if let Failure::Unavailable { retry_after, .. } = failure { retry_after } else { None };
                let pause = Duration::from_secs(1 << chore.failures.min(16)).max(asked.unwrap_or_default());
                let (failures, retry_at) = (chore.failures + 1, now + pause.min(LONGEST_RETRY));
                backlog.insert(id.clone(), Chore { failures, retry_at, ..chore });
            }
            (Err(_), None) => {}
        }
        touched.insert(id);
    }

    /// The status writes to make now. Call it after [`Self::run`]. With `is_busy` there are none, since requests for
    /// restarts are waiting for their turn.
    pub fn publish(&mut self, now: Time, is_busy: bool) -> Vec<StatusWrite> {
        if self.scheduler.publisher.next_wake().is_none_or(|wake| wake > now) {
            return Vec::new();
        }
        self.scheduler.publisher.last_round = now;
        if !self.review_touched(now) {
            return Vec::new();
        }
        let Publisher { board, backlog, under_way, .. } = &self.scheduler.publisher;
        let is_open = |id: &WorkloadId| !under_way.contains(id) && !board.is_down(&id.namespace);
        let waiting = |is_missing| backlog.in_order(is_missing).filter(|(_, id)| is_open(id));
        let next_due = waiting(false).take(1).chain(waiting(true).take(1)).map(|(due, _)| due).min();
        let due = |is_missing| waiting(is_missing).take_while(|(due, _)| *due <= now && !is_busy);
        // A status that is wrong comes before one that is missing.
        let round = due(false).chain(due(true).take(CREATIONS)).take(WRITES.saturating_sub(under_way.len()));
        let writes: Vec<_> = round.filter_map(|(_, id)| self.status_write(id, now)).collect();
        let publisher = &mut self.scheduler.publisher;
        publisher.next_due = next_due;
        publisher.under_way.extend(writes.iter().map(|write| write.workload().clone()));
        writes
    }

    /// Brings a part of the backlog up to date. Returns whether all of it is.
    fn review_touched(&mut self, now: Time) -> bool {
        let Publisher { board, touched, to_review, backlog, .. } = &mut self.scheduler.publisher;
        if !self.leading {
            // Leading has every status looked at again.
            (*touched, *to_review, *backlog) = Default::default();
            return true;
        }
        // Until every watch has listed, a workload could seem to be gone.
        if !self.watches.is_warm() {
            return false;
        }
        for namespace in std::mem::take(to_review).iter().map(Option::as_ref) {
            // These come first, since their names are in memory already.
            let all = self.scheduler.workloads.within(namespace).map(|state| state.id());
            touched.extend(all.filter(|id| !board.is_down(&id.namespace)).cloned());
            touched.extend(board.workloads(namespace));
        }
        for id in Vec::from_iter(std::iter::from_fn(|| touched.pop_first()).take(REVIEWS)) {
            let old = self.scheduler.publisher.backlog.remove(&id);
            let (since, failures, retry_at) =
                old.map_or((now, 0, now), |chore| (chore.since, chore.failures, chore.retry_at));
            let chore = self.chore(&id, since, now);
            self.relieve();
            let publisher = &mut self.scheduler.publisher;
            match chore {
                Some((due, lag)) => {
                    let is_missing = publisher.board.of(&id).next().is_none();
                    publisher.backlog.insert(id, Chore { since, due, lag, failures, retry_at, is_missing });
                }
                None if self.scheduler.workloads.get(&id).is_none() => drop(publisher.taken_over.remove(&id)),
                None => {}
            }
        }
        self.scheduler.publisher.is_reviewed()
    }

    /// When a workload's status has to be written, if at all, and what the heartbeat says of it until then.
    fn chore(&self, id: &WorkloadId, since: Time, now: Time) -> Option<(Option<Time>, Lag)> {
        let (posted, surplus) = self.posted(id);
        match (self.wanted_status(id, now), posted) {
            (Wanted::Nothing | Wanted::OutOfSight, None) => None,
            (Wanted::Nothing, Some(_)) => Some((Some(since + BEFORE_DELETION), Lag::Updating)),
            (Wanted::OutOfSight, Some(_)) => Some((None, Lag::Behind)),
            (Wanted::Status(status, _), Some(posted)) if !status.gist().is_news_after(&posted.gist) => {
                surplus.map(|_| (Some(now), Lag::Updating))
            }
            (Wanted::Status(status, timing), _) => {
                let at_last = since + self.settings.hold_notice;
                let due = if let Timing::From(at) = timing { at.min(at_last) } else { at_last };
                let earliest = if posted.is_none() { since + BEFORE_CREATION } else { since };
                let lag = if status.status.state == Freshness::Stale { Lag::Changing } else { Lag::Updating };
                Some((Some(due.max(earliest)), lag))
            }
        }
    }

    /// A workload's status, and a second one that is left over from the time when its usual name was taken.
    fn posted<'a>(&'a self, id: &'a WorkloadId) -> (Option<&'a Posted>, Option<&'a Posted>) {
        let (usual, board) = (ConfigStatus::usual_name(id), &self.scheduler.publisher.board);
        let spare = board.of(id).find(|it| it.name != usual);
        board.of(id).find(|it| it.name == usual).map_or((spare, None), |posted| (Some(posted), spare))
    }

    fn status_write(&self, id: &WorkloadId, now: Time) -> Option<StatusWrite> {
        let (posted, surplus) = self.posted(id);
        let delete = |posted: &Posted| StatusWrite::Delete(Box::new(posted.clone()));
        let mut status = match self.wanted_status(id, now) {
            Wanted::Status(status, _) if surplus.is_none() => status,
            Wanted::Status(..) => return surplus.map(delete),
            Wanted::Nothing => return posted.map(delete),
            Wanted::OutOfSight => return None,
        };
        let transitions =
            posted.filter(|it| it.uid == status.spec.uid).into_iter().flat_map(|it| &it.transitions);
        for (condition, (held, since)) in status.status.conditions.iter_mut().zip(transitions) {
            if *held == (condition.status == "True") {
                condition.last_transition_time = *since;
            }
        }
        Some(StatusWrite::Put {
            workload: id.clone(),
            status,
            over: posted.map(|it| (it.name.clone(), it.version.clone())),
            may_take_over: !self.scheduler.publisher.taken_over.contains(id),
        })
    }

    /// What lull can say of its statuses, given the watermark of this instant. Call it after [`Self::run`].
    pub fn heartbeat(&mut self, watermark: Time, now: Time) -> Option<Heartbeat> {
        if !self.leading || self.scheduler.publisher.board.current.is_empty() {
            return None;
        }
        if !self.scheduler.publisher.is_reviewed() {
            self.scheduler.publisher.next_due = Some(now);
            self.review_touched(now).then_some(())?;
        }
        let Publisher { board, backlog, under_way, .. } = &self.scheduler.publisher;
        let id_of = |namespace: &str| NamespaceId::of(&self.key, namespace);
        let lags = backlog
            .wrong()
            .take(MOST_LAGGING + 1)
            .map(|(id, it)| (id, if it.failures > 0 { Lag::Behind } else { it.lag }));
        // A write that is under way may yet replace a status that is right by one that no longer is.
        let lags = under_way.iter().map(|id| (id, Lag::Updating)).chain(lags);
        let lags: Vec<_> = lags.flat_map(|(id, lag)| board.of(id).map(move |posted| (posted, lag))).collect();
        let ignored = self.settings.scope.ignored_namespaces.iter().map(|it| id_of(it)).collect();
        let mut behind: BTreeSet<_> = board.down.iter().flatten().map(|it| id_of(it)).collect();
        let mut lagging = BTreeMap::new();
        if lags.len() > MOST_LAGGING {
            let namespaces = under_way.iter().map(|id| &id.namespace).chain(backlog.namespaces());
            behind.extend(namespaces.map(|it| id_of(it)));
        } else {
            lagging.extend(lags.iter().map(|(posted, lag)| (Heartbeat::tag(&posted.uid), *lag)));
        }
        let only =
            board.current.union(&board.down).map(|namespace| namespace.as_deref().map(id_of)).collect();
        Some(Heartbeat { through: watermark, only, ignored, behind, lagging })
    }
}
