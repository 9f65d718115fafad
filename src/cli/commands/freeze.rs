//! `lull freeze` and `lull unfreeze`: annotate a Namespace or an instance's Lease, with the user's own rights.

use std::time::Duration;

use serde_json::{Value, json};

use super::freezable::{Freezable, Frozen, PATIENCE};
use super::instance::{self, Instance, Liveness};
use super::namespaces::Namespaces;
use super::page::{self, Page};
use super::rights;
use super::session::{Error, Exit, Session};
use crate::cluster::api::{Api, allowed};
use crate::model::{Time, span};
use crate::policy::annotation::{FREEZE, FREEZE_EXCEPT};
use crate::policy::duration;

#[derive(clap::Args)]
pub struct Reach {
    /// The whole instance, in place of one namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

#[derive(clap::Args)]
#[command(
    after_help = "Without an end, the freeze lasts until lull unfreeze. A restart that has begun goes on."
)]
pub struct Options {
    #[command(flatten)]
    reach: Reach,
    /// When the freeze ends, such as 2027-01-04T08:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "length")]
    until: Option<Time>,
    /// How long it lasts, such as 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    length: Option<Duration>,
}

fn time(text: &str) -> Result<Time, &'static str> {
    Time::parse(text).ok_or("write a date, a time and an offset, such as 2027-01-04T08:00:00Z")
}

/// The end that the flags give, which must still be to come.
fn end(until: Option<Time>, length: Option<Duration>, now: Time) -> Result<Option<Time>, Error> {
    match until.or(length.map(|length| now + length)) {
        Some(end) if end <= now => Err(Error::Usage(format!(
            "the freeze would end at {end}, and the cluster's time is {now} already; give a later end"
        ))),
        end => Ok(until.or(end.map(Time::next_second))),
    }
}

/// An object to annotate, with the instances that obey it.
struct Target<'a>(Freezable, Vec<&'a Instance>);

pub async fn freeze(session: &Session, options: Options) -> Result<Exit, Error> {
    let (api, instances) = (&session.api, instances(session).await?);
    let until = end(options.until, options.length, api.now())?;
    let value = until.map_or("true".into(), |end| end.timestamp().to_string());
    let mut exit = Exit::Success;
    for target in targets(session, &instances, &options.reach, &format!("{FREEZE}={value}"))? {
        let Target(object, obeying) = &target;
        if let Freezable::Namespace(name) = object {
            for instance in obeying {
                refuse_if_unread(api, instance, name).await?;
            }
        }
        let frozen = Frozen { of: object.clone(), until };
        if let Some(former) = in_force(api, &target).await?.filter(|former| *former != frozen) {
            page::tell("note", &format!("this replaces an earlier freeze: {former}"));
        }
        let written = object.annotate(api, "freeze", json!({ FREEZE: value })).await?;
        if !confirm(api, &target, &written, &frozen.to_string()).await? {
            exit = Exit::TimedOut;
        }
    }
    Ok(exit)
}

pub async fn unfreeze(session: &Session, reach: Reach) -> Result<Exit, Error> {
    let (api, instances) = (&session.api, instances(session).await?);
    let mut exit = Exit::Success;
    for target in targets(session, &instances, &reach, &format!("{FREEZE}-"))? {
        let Target(object, obeying) = &target;
        let written = object.annotate(api, "unfreeze", json!({ FREEZE: null, FREEZE_EXCEPT: null })).await?;
        if !confirm(api, &target, &written, &format!("{object} has no freeze now")).await? {
            exit = Exit::TimedOut;
        }
        for instance in obeying {
            let mut others = Vec::new();
            if let Freezable::Instance(_) = object {
                let namespaces = Namespaces::of(api, instance, None).await?;
                others.extend(namespaces.frozen(api.now()));
                if namespaces.incomplete {
                    page::tell("note", "you may not read every Namespace, and one may have its own freeze");
                }
            } else {
                others.extend(instance.frozen(api.now()));
            }
            for other in others {
                page::tell(
                    "warning",
                    &format!("{other}, and that still holds; to lift it, run: {}", other.lift()),
                );
            }
        }
    }
    Ok(exit)
}

async fn instances(session: &Session) -> Result<Vec<Instance>, Error> {
    let (instances, flaws) = instance::read_all(&session.api, &instance::find(session).await?).await?;
    if instances.is_empty() {
        return Err(Error::Ledger(flaws.join("; ")));
    }
    flaws.iter().for_each(|flaw| page::tell("warning", flaw));
    Ok(instances)
}

/// `change` is the argument with which `kubectl annotate` would do the same.
fn targets<'a>(
    session: &Session,
    instances: &'a [Instance],
    reach: &Reach,
    change: &str,
) -> Result<Vec<Target<'a>>, Error> {
    let namespace = session.namespace();
    let targets = if reach.all_namespaces {
        let own = |it: &'a Instance| Target(Freezable::Instance(it.location.clone()), vec![it]);
        instance::without_leftovers(instances.iter().collect()).into_iter().map(own).collect()
    } else {
        vec![Target(Freezable::Namespace(namespace.into()), instance::in_charge(instances, namespace))]
    };
    for Target(object, obeying) in &targets {
        if obeying.is_empty() {
            return Err(Error::Refused(format!("no lull has {object} in its scope; check -n")));
        }
        let is_silent = |it: &&&Instance| matches!(it.liveness, Liveness::Stopped | Liveness::Hidden);
        if let Some(doubt) = obeying.iter().find(is_silent).and_then(|it| it.doubt()) {
            return Err(Error::Refused(format!(
                "{doubt}; to go ahead unconfirmed, run: kubectl annotate --overwrite {} {change}",
                object.for_kubectl()
            )));
        }
    }
    Ok(targets)
}

/// A freeze that lull cannot read would only look like one. Not every user may ask about lull's rights.
async fn refuse_if_unread(api: &Api, instance: &Instance, namespace: &str) -> Result<(), Error> {
    let mut is_unread = instance.behind.hides_namespaces();
    if let Some(account) = rights::account_of(api, instance).await? {
        let needed = rights::on_namespace(instance, namespace)?;
        let missing = allowed(rights::missing(api, Some(&account), needed).await);
        is_unread |=
            missing.map_err(Error::during("review lull's permissions"))?.is_some_and(|it| !it.is_empty());
    }
    if is_unread {
        return Err(Error::Refused(format!(
            "lull ({instance}) cannot read namespace {namespace}, so it would not see the freeze; see lull doctor, or \
             freeze the whole instance with -A"
        )));
    }
    Ok(())
}

async fn in_force(api: &Api, Target(object, obeying): &Target<'_>) -> Result<Option<Frozen>, Error> {
    let Some(instance) = obeying.first() else { return Ok(None) };
    Ok(match object {
        Freezable::Namespace(name) => {
            Namespaces::of(api, instance, Some(name)).await?.frozen(api.now()).next()
        }
        Freezable::Instance(_) => instance.frozen(api.now()),
    })
}

/// Prints `result` once lull has seen the write. Returns whether it has.
async fn confirm(
    api: &Api,
    Target(object, obeying): &Target<'_>,
    written: &Value,
    result: &str,
) -> Result<bool, Error> {
    for instance in obeying {
        if !object.is_seen(api, &instance.location, written).await {
            let unseen = format!("lull ({instance}) has not shown within {} that it knows", span(PATIENCE));
            page::tell("error", &format!("{result}, but {unseen}; to learn why, run: lull doctor"));
            return Ok(false);
        }
    }
    let mut page = Page::default();
    page.line(result);
    page.flush()?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freeze_lasts_at_least_as_long_as_was_asked_and_cannot_end_in_the_past() {
        let now = Time(100_500);
        assert_eq!(end(None, None, now).unwrap(), None);
        assert_eq!(end(None, Some(Duration::from_secs(60)), now).unwrap(), Some(Time(161_000)));
        assert_eq!(end(Some(Time(200_000)), None, now).unwrap(), Some(Time(200_000)));
        assert!(matches!(end(Some(Time(100_000)), None, now), Err(Error::Usage(_))));
        assert!(matches!(end(None, Some(Duration::ZERO), now), Err(Error::Usage(_))));
    }
}
