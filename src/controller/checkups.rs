//! The reads of pods by which a restart is followed. They go on beside the episode, so no hold delays bad news.

use std::time::Duration;

use super::outbox::Outbox;
use crate::model::{Pod, TemplateStamp, Time, Workload};
use crate::policy::health::Checkup;
use crate::protocol::{Output, Ticket};

/// The least time between two reads, and the same after one that failed.
const PAUSE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Checkups {
    /// The read under way, with the template that it is about.
    asked: Option<(Ticket, TemplateStamp)>,
    asked_at: Time,
    found: Option<(Vec<Pod>, TemplateStamp, Time)>,
}

impl Checkups {
    pub fn latest(&self, stamp: TemplateStamp) -> Option<Checkup<'_>> {
        self.found.as_ref().filter(|(_, of, _)| *of == stamp).map(|(pods, _, at)| Checkup { pods, at: *at })
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.asked.is_some_and(|(own, _)| own == ticket)
    }

    /// Has the pods read at `due`. Returns when to come back, unless an answer or an event will do that.
    pub fn ask(
        &mut self,
        due: Time,
        workload: &Workload,
        stamp: TemplateStamp,
        out: &mut Outbox,
        now: Time,
    ) -> Option<Time> {
        // Until its controller has seen the template, nobody can tell which pods that has made.
        if self.asked.is_some() || workload.status.observed < stamp.generation {
            return None;
        }
        let has_failed = self.found.as_ref().is_none_or(|(.., at)| *at < self.asked_at);
        let due = due.max(self.asked_at + if has_failed { RETRY } else { PAUSE });
        if due > now {
            return Some(due);
        }
        let ticket = out.ticket();
        (self.asked, self.asked_at) = (Some((ticket, stamp)), now);
        out.push(Output::Inspect {
            ticket,
            workload: Box::new(workload.clone()),
            reread: None,
            as_of: Vec::new(),
            may_lag: false,
        });
        None
    }

    pub fn answer(&mut self, pods: Option<Vec<Pod>>) {
        if let Some(((_, stamp), pods)) = self.asked.take().zip(pods) {
            self.take_in(pods, stamp, self.asked_at);
        }
    }

    /// Keeps pods that were read for any reason.
    pub fn take_in(&mut self, pods: Vec<Pod>, stamp: TemplateStamp, at: Time) {
        if self.found.as_ref().is_none_or(|(.., known)| *known <= at) {
            self.found = Some((pods, stamp, at));
        }
    }
}
