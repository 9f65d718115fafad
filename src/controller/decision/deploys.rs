//! Waits for the deploy tools that own the workload or a changed source.

use super::{Decision, Stop};
use crate::{
    controller::deploy_cache::Known,
    model::{
        hold::{Hold, Wait},
        notice::{Cause, Reason, list},
        owner::{Activity, DeployOwner, Provenance, Tool},
        time::span,
    },
    policy::deploys::{self, Circumstances, Ruling},
    protocol::Tally,
};

impl Decision<'_> {
    pub(super) fn pass_deploys(&mut self, causes: &[Cause]) -> Result<(), Stop> {
        let own = self.slot.workload.provenance.clone();
        // A deploy moves from the config's owner to the workload's. Read in that order, it cannot slip between them.
        let objects: Vec<&Provenance> =
            causes.iter().filter_map(|cause| self.sources.provenance(&cause.source)).chain([&own]).collect();
        let mut owners: Vec<&DeployOwner> = Vec::new();
        for owner in objects.iter().flat_map(|object| &object.owners) {
            if !owners.contains(&owner) {
                owners.push(owner);
            }
        }
        let max_hold = self.slot.interest.overrides.max_hold.unwrap_or(self.settings.max_hold);
        let last_write =
            objects.iter().filter_map(|object| object.last_write).map(|write| write.at.next_second()).max();
        let mut visible = Vec::new();
        for owner in owners {
            let Known { result, expires, quiet_since, .. } = self.read(owner)?;
            let reading = result.map_err(|failure| {
                Wait::new(owner.hold(), format!("{owner} could not be read: {failure}")).until(expires)
            })?;
            if let Some(refusal) = &reading.forbidden {
                self.slot.tell_once(self.out, Reason::OwnerForbidden, owner.to_string(), || {
                    format!("lull may not read all of {owner}, so it cannot tell when a deploy is under way: {refusal}")
                });
            }
            if reading.activity != Activity::Hidden {
                visible.push(owner.clone());
            }
            let Activity::Busy(operation) = &reading.activity else { continue };
            let writers = causes
                .iter()
                .filter_map(|cause| cause.writer.as_deref())
                .flat_map(|writer| writer.split(" or "));
            let facts = Circumstances {
                workload: &self.slot.workload,
                wrote_source: writers.filter_map(Tool::of_manager).any(|tool| owner.speaks_for(tool)),
                quiet_since: last_write
                    .filter(|at| *at <= self.now.next_second())
                    .map_or(quiet_since, |at| at.max(quiet_since)),
                max_hold,
            };
            match deploys::rule(owner, operation, &facts, self.now) {
                Ruling::Go => {}
                Ruling::Wait(wait) => {
                    let until = wait.until.map_or(expires, |until| until.min(expires));
                    return Err(wait.until(until).into());
                }
                Ruling::Expired => {
                    let out = &mut *self.out;
                    let mut told = false;
                    self.slot.tell_once(out, Reason::HoldExpired, (&operation.key, owner.to_string()), || {
                        told = true;
                        let (cap, changes) = (span(max_hold), list(causes));
                        format!("{owner} {} and began more than {cap} ago, so the restart for {changes} no longer waits for it", operation.detail)
                    });
                    if told {
                        self.out.tally(Tally::HoldExpired(owner.hold()));
                    }
                }
            }
        }
        let Some(wait) = deploys::settle(&objects, &visible, self.settings.settle.min(max_hold), self.now)
        else {
            return Ok(());
        };
        // A tool that writes again and again is one operation to the cap.
        let held = self.slot.record.pending.as_ref().and_then(|pending| pending.held.as_ref());
        let cap =
            held.filter(|held| held.hold == Hold::Settle).map_or(self.now, |held| held.since) + max_hold;
        let until = wait.until.map_or(cap, |until| until.min(cap));
        if until > self.now { Err(wait.until(until).into()) } else { Ok(()) }
    }

    /// An owner's state. Before a write it must have been read after the pods, and after the owner before it.
    fn read(&mut self, owner: &DeployOwner) -> Result<Known, Stop> {
        let known = self.owners.known(owner);
        let usable = match self.slot.work().view.as_mut().filter(|view| !view.spent) {
            Some(view) if view.confirmed.0.contains(owner) => known,
            Some(view) => known.filter(|known| known.asked > view.confirmed.1).inspect(|known| {
                view.confirmed.0.push(owner.clone());
                view.confirmed.1 = known.answered;
            }),
            None => known.filter(|known| self.now < known.expires),
        };
        usable.cloned().ok_or_else(|| {
            self.owners.ask(owner, self.slot.id(), !self.slot.workload.is_available(), self.out);
            Stop::Asked
        })
    }
}
