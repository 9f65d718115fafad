//! Collects what one run of the controller asks for.

use std::time::Duration;

use crate::model::{Name, Time, WorkloadId};
use crate::protocol::{Action, Output, Tally, Ticket};

/// A write that could not start within this long is decided again: a deploy may have begun meanwhile.
const DECISION_LIFETIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Outbox {
    outputs: Vec<Output>,
    last_ticket: Ticket,
}

impl Outbox {
    /// Tickets rise, so they also tell which of two things came first.
    pub fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    pub fn push(&mut self, output: Output) {
        self.outputs.push(output);
    }

    pub fn tally(&mut self, tally: Tally) {
        self.push(Output::Tally(tally));
    }

    pub fn act(&mut self, workload: &WorkloadId, uid: &Name, action: Action, now: Time) -> Ticket {
        let (ticket, expires) = (self.ticket(), now + DECISION_LIFETIME);
        self.push(Output::Act {
            ticket,
            workload: workload.clone(),
            uid: uid.clone(),
            action: Box::new(action),
            expires,
        });
        ticket
    }

    pub fn take(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }
}
