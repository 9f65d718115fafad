//! The ways of restarting a workload. Each is one file, behind [`Remedy`].

pub mod evict;
pub(crate) mod in_place;
mod interface;
mod marker;
pub(crate) mod operator;
mod recreate;
mod restart_at;
pub(crate) mod template;
mod trigger;

pub(crate) use self::interface::{Choice, Observed, Order, Remedy, Replacer, Standing, Wishes, Write};
use crate::model::Strategy;

/// The first that suits a workload is used.
const REMEDIES: &[&Remedy] = &[
    &recreate::REMEDY,
    &trigger::REMEDY,
    &restart_at::REMEDY,
    &evict::REMEDY,
    &template::ENV_VARS,
    &template::ANNOTATIONS,
    &template::REMEDY,
    &operator::ANNOTATE_OWNER,
    &operator::ANNOTATE_POD,
    &operator::LABEL_POD,
    &operator::REPORT,
    &in_place::REMEDY,
];

pub(crate) fn choose(wishes: &Wishes<'_>) -> Choice {
    // Only the administrator says how an operator's pods may be replaced.
    if let Some(remedy) = wishes.workload.id.kind.operated.and_then(|row| find(row.way.into())) {
        return Choice { remedy, strategy: Strategy::Auto, why: "that is the way set for its kind" };
    }
    let suitable = REMEDIES.iter().find_map(|remedy| Some((*remedy, (remedy.suits)(wishes)?)));
    let why = if wishes.workload.template.needs_label {
        "its deploy tool may delete a template annotation, and keeps a label"
    } else {
        "nothing that owns it objects to a template annotation"
    };
    let (remedy, why) = suitable.unwrap_or((&template::REMEDY, why));
    Choice { remedy, strategy: wishes.strategy, why }
}

pub(crate) fn find(name: &str) -> Option<&'static Remedy> {
    REMEDIES.iter().copied().find(|remedy| remedy.name == name)
}
