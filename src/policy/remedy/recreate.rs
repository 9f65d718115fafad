//! Running a Job again. This write only copies it; the controller replaces it once that copy is in the ledger.

use super::interface::{Remedy, Replacer, Standing, Write};
use super::marker;
use crate::protocol::Action;

pub(super) const REMEDY: Remedy = Remedy {
    name: "recreate",
    replacer: Replacer::Controller,
    suits: |wishes| wishes.kind_offers(&REMEDY).then_some("a Job's template cannot change"),
    next: |order| {
        let announcement = format!("Running the Job again, since it was created before {}", order.occasion());
        Ok(Write { announcement, ..order.write(Action::CopyJob(marker::of(order).0)) })
    },
    // How the run goes is the Job's own affair. The old Job stays stale until it has really been replaced.
    follow: |_, _| Standing::Done { proves_fresh: false },
};
