//! Whether a deploy keeps a restart waiting. Every such hold ends.

use std::time::Duration;

use crate::model::{DeployOwner, Operation, Provenance, Stage, Time, Tool, Workload};

/// A tool that gives no sign of having stopped writing is taken to have stopped after this long without a write.
pub const QUIET: Duration = Duration::from_secs(10);

/// What an operation means for one workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    Go,
    /// The operation has outlasted the cap.
    Expired,
    WaitUntil(Time),
}

/// The facts beside the operation itself.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    pub workload: &'a Workload,
    /// A restart of lull's has broken it.
    pub in_trouble: bool,
    /// The restart is for a change, and not only for `lull restart`.
    pub has_stale_config: bool,
    /// The owner's tool wrote one of the changed sources.
    pub wrote_source: bool,
    /// Since when the operation has been seen to write nothing and run no hook.
    pub quiet_since: Time,
    pub max_hold: Duration,
}

pub fn rule(operation: &Operation, facts: &Circumstances<'_>, now: Time) -> Clearance {
    // The tool may be waiting for this very workload, whose rollout will not finish on its stale config.
    let needs_restart = facts.in_trouble
        || (facts.has_stale_config && !facts.workload.has_rolled_out(facts.workload.generation));
    let cap = operation.started + facts.max_hold;
    let release = match &operation.stage {
        Stage::Routine if !facts.wrote_source => now,
        // A hook may be waiting for the restart, in order to test the new config.
        Stage::Written => now,
        Stage::Ended { quiet_at } => *quiet_at,
        Stage::Waiting { applied } if needs_restart && applied.contains(&facts.workload.id) => now,
        Stage::Waiting { .. } | Stage::Opaque if needs_restart => facts.quiet_since + QUIET,
        _ => cap.max(now + Duration::from_millis(1)),
    };
    if release <= now {
        Clearance::Go
    } else if cap <= now {
        Clearance::Expired
    } else {
        Clearance::WaitUntil(release.min(cap))
    }
}

/// A deploy tool whose state is out of sight and that has just written one of `objects`, with the end of the wait for it.
pub fn settle(
    objects: &[&Provenance],
    visible: &[DeployOwner],
    period: Duration,
    now: Time,
) -> Option<(Tool, Time)> {
    let unseen = objects.iter().filter_map(|object| {
        let write = object.last_write?;
        let mut own = object.owners.iter().filter(|owner| owner.speaks_for(write.tool)).peekable();
        // A hook's objects carry no link to their release, so another object's owner answers for them.
        let seen = match own.peek() {
            Some(_) => own.any(|owner| visible.contains(owner)),
            None => visible.iter().any(|owner| owner.speaks_for(write.tool)),
        };
        // A time in the future is a forgery or a restore, and must not hold for ever.
        (!seen && write.at <= now.next_second()).then_some(write)
    });
    let write = unseen.max_by_key(|write| write.at).filter(|_| !period.is_zero())?;
    let until = write.at.next_second() + period;
    (until > now).then_some((write.tool, until))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, Tool, ToolWrite};

    const PERIOD: Duration = Duration::from_secs(15);

    fn release(name: &str) -> DeployOwner {
        DeployOwner::Helm(Address::new("shop", name))
    }

    fn written(tool: Tool, second: i64, owners: &[DeployOwner]) -> Provenance {
        Provenance {
            owners: owners.into(),
            last_write: Some(ToolWrite { tool, at: Time::from_seconds(second) }),
        }
    }

    fn settles_until(object: &Provenance, visible: &[DeployOwner], second: i64) -> Option<Time> {
        settle(&[object], visible, PERIOD, Time::from_seconds(second)).map(|(_, until)| until)
    }

    #[test]
    fn a_write_by_a_tool_that_is_out_of_sight_holds_for_the_whole_period() {
        let object = written(Tool::Terraform, 100, &[]);
        assert_eq!(settles_until(&object, &[], 101), Some(Time::from_seconds(116)));
        assert_eq!(settles_until(&object, &[], 116), None);
    }

    #[test]
    fn a_visible_release_answers_for_its_own_objects_and_for_hooks_but_not_for_another_release() {
        let visible = [release("web")];
        assert_eq!(settles_until(&written(Tool::Helm, 100, &visible), &visible, 101), None);
        assert_eq!(settles_until(&written(Tool::Helm, 100, &[]), &visible, 101), None);
        assert!(settles_until(&written(Tool::Helm, 100, &[release("db")]), &visible, 101).is_some());
    }

    #[test]
    fn a_write_time_in_the_future_holds_nothing() {
        assert_eq!(settles_until(&written(Tool::Kapp, 5000, &[]), &[], 100), None);
    }
}
