//! Times when the API server is away. Nobody writes, every watch breaks, and the kubelets' caches stand still.

use std::ops::Range;
use std::time::Duration;

use lull::model::Time;
use lull::protocol::Input;

use crate::agenda::Task;
use crate::process::Chore;
use crate::script::{Kind, NODES};
use crate::world::World;

/// A leader that cannot renew its Lease for this long stands down.
const RENEW_DEADLINE_MS: u64 = 10_000;

/// An outage as one process saw it, from its loss of the API server until it had found it again.
pub struct SeenOutage {
    pub process: usize,
    pub span: Range<Time>,
    /// The process has since led and stored what it knew, so no crash loses it.
    pub recorded: bool,
}

/// What a process learns about the API server.
enum Contact {
    Lost,
    Regained { lost_at: Time },
}

impl World<'_> {
    pub fn begin_outage(&mut self, ms: u64, lags_ms: [u64; NODES]) {
        let now = self.cluster.agenda.now;
        let end = now + Duration::from_millis(ms);
        self.cluster.outages.push(now..end);
        (0..NODES).for_each(|node| self.cluster.freeze_cache(node, end, lags_ms[node]));
        for process in 0..self.processes.len() {
            let own = &mut self.processes[process];
            if own.controller.is_none() {
                continue;
            }
            let back = end + Duration::from_millis(self.cluster.agenda.side_rng.u64(..3_000));
            let earlier = own.away.take();
            own.away = Some(earlier.as_ref().map_or(now, |away| away.start)..back);
            self.cluster.agenda.at(back, Task::Lull { process, chore: Chore::Reconnect });
            if earlier.is_none() {
                self.tell_contact(process, Contact::Lost);
                self.break_namespaces_watch(process);
            }
            Kind::ALL.into_iter().for_each(|kind| self.break_watch(process, kind, 0, 0));
        }
        if ms > RENEW_DEADLINE_MS {
            self.depose(ms);
        }
    }

    pub fn reconnect(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        // Another outage may have begun since this was due.
        if let Some(away) = self.processes[process].away.take_if(|away| away.end <= now) {
            self.tell_contact(process, Contact::Regained { lost_at: away.start });
        }
    }

    /// The one place where a process is told of an outage's start and end.
    fn tell_contact(&mut self, process: usize, contact: Contact) {
        let now = self.cluster.agenda.now;
        match contact {
            Contact::Lost => self.cluster.agenda.note(format_args!("lull {process} loses the API server")),
            Contact::Regained { lost_at } => {
                self.cluster.agenda.note(format_args!("lull {process} finds the API server again"));
                self.referee.outages.push(SeenOutage { process, span: lost_at..now, recorded: false });
                self.tell(process, Input::Reconnected(lost_at));
            }
        }
    }
}
