//! What a change would do to a source's readers, and how a person can replace one. No I/O.

use std::collections::BTreeSet;

use super::super::report::{Read, Report};
use super::owners::Owner;
use super::view::{Action, Effect};
use crate::cluster::decode::reader::Reader;
use crate::model::{Mode, Name, OperatedRow, SourceId, UpdateStyle, Way, api_group, list};
use crate::policy::flagger;

/// Whose a pod is, and what lull makes of that.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    /// `None` is a bare pod.
    pub owner: Option<&'a Owner>,
    pub report: Option<&'a Report>,
    /// Why lull would do nothing in this namespace, whatever the owner.
    pub idle: Option<&'a Effect>,
}

pub fn nothing(why: impl Into<String>) -> Effect {
    Effect { action: Action::Nothing, detail: why.into() }
}

fn is_only_reported(report: &Report) -> bool {
    report.kind.operated.is_some_and(|row| row.way == Way::Report)
}

/// How a workload refers to a source.
pub fn read_of<'a>(report: &'a Report, source: &SourceId) -> Option<&'a Read> {
    let name = source.short();
    report.sources.iter().find(|read| read.source == name)
}

impl Standing<'_> {
    /// `key` is the one that would change, and `ignored` the keys that the source tells lull to pass over.
    pub fn effect(&self, source: &SourceId, key: Option<&Name>, ignored: &[Name]) -> Effect {
        let report = match (self.idle, self.report, self.owner) {
            (_, _, None) => return nothing("it has no owner that would replace it"),
            (Some(idle), ..) => return idle.clone(),
            (None, Some(report), _) => report,
            (None, None, Some(Owner { reference, .. })) => {
                return nothing(format!("lull does not watch the kind {}", reference.kind));
            }
        };
        let Some(plan) = &report.plan else { return nothing(report.ignored.clone().unwrap_or_default()) };
        let Some(read) = read_of(report, source) else {
            return nothing("its present template does not read the source");
        };
        if !read.followed {
            return nothing(format!("lull does not follow the source for it: {}", read.notes.join("; ")));
        }
        let keys: Option<BTreeSet<_>> = match (&read.keys, key) {
            (Some(keys), _) => Some(keys.iter().filter(|it| key.is_none_or(|key| key == *it)).collect()),
            (None, key) => key.map(|key| [key].into()),
        };
        match keys {
            Some(keys) if keys.is_empty() => return nothing("its present template does not read that key"),
            Some(keys) if keys.iter().all(|key| ignored.contains(key)) => {
                return nothing(format!("the source tells lull to ignore {}", list(&Vec::from_iter(keys))));
            }
            _ if is_only_reported(report) => return nothing("its kind is set to restart: report"),
            _ if plan.mode == Some(Mode::Notify) => {
                return nothing("it is in notify mode, so lull only announces it");
            }
            _ => {}
        }
        let workload = self.owner.and_then(|owner| owner.workload.as_deref());
        let pinning = workload.map(|it| &it.spec).filter(|_| !plan.evicts_by_name);
        let except = read.in_place.as_ref().map(|it| &it.except);
        let is_fixed = |except: &Vec<Name>| key.map_or(!except.is_empty(), |key| except.contains(key));
        let in_place = plan.in_place.as_ref().filter(|it| it.obstacle.is_none());
        let reload = in_place.filter(|_| except.is_some_and(|except| !is_fixed(except)));
        if reload.is_none() && pinning.is_some_and(|spec| spec.style == UpdateStyle::OnDelete) {
            return nothing("its update strategy replaces no pod, so lull only reports it");
        } else if workload.is_some_and(flagger::is_primary) {
            return nothing("it is a Flagger primary, so lull only reports it");
        }
        let is_paused = workload.is_some_and(|it| it.spec.paused);
        let waits = [
            is_paused.then(|| "it to be resumed".into()),
            (!plan.freezes.is_empty()).then(|| format!("the end of a freeze ({})", list(&plan.freezes))),
            (plan.mode == Some(Mode::Approve)).then(|| "approval".into()),
            plan.window.as_ref().map(|window| format!("its window ({window})")),
            (!plan.after.is_empty()).then(|| list(&plan.after)),
            read.notes.iter().any(|note| note == "staged").then(|| "its wave of the staged change".into()),
        ];
        let how = match report.counts {
            Some(_) if let Some(reload) = reload => format!("lull reloads it in place by {}", reload.how),
            Some(_) if let Some(except) = except.filter(|_| in_place.is_some() && key.is_none()) => {
                format!(
                    "lull restarts it by {} for {}, and reloads any other key in place",
                    plan.strategy,
                    list(except)
                )
            }
            Some(_) if pinning.is_some_and(|spec| spec.partition > 0) => {
                format!("lull restarts it by {}, apart from the pods below its partition", plan.strategy)
            }
            Some(_) => format!("lull restarts it by {}", plan.strategy),
            None => format!("lull runs it again by {}", plan.strategy),
        };
        match &waits.into_iter().flatten().collect::<Vec<String>>()[..] {
            [] => Effect {
                action: if reload.is_some() { Action::Reload } else { Action::Restart },
                detail: how,
            },
            waits => Effect {
                action: Action::Wait,
                detail: format!("{how}, after waiting for {}", waits.join(", and for ")),
            },
        }
    }

    /// The command that gives this pod's place to a new one. A pod that is terminating needs none.
    pub fn replacement(&self, Reader { source, pod, owner: parent, .. }: &Reader) -> Option<String> {
        let (namespace, name) = (&source.namespace, &pod.name);
        let watched = self
            .report
            .filter(|report| report.ignored.is_none() && self.idle.is_none() && !is_only_reported(report));
        // A CronJob's restart is a further run, and leaves the pods of the one under way.
        let is_parent =
            |report: &&Report| parent.as_ref().is_some_and(|parent| parent.kind == report.kind.name);
        let workload = self.owner.and_then(|owner| owner.workload.as_deref());
        let reaches = |report: &&Report| {
            let by_name = report.plan.as_ref().is_some_and(|plan| plan.evicts_by_name);
            workload.is_none_or(|it| !it.spec.paused && (by_name || !it.pins(pod)))
        };
        let restarts = watched.filter(|report| report.counts.is_some() || is_parent(report)).filter(reaches);
        let rolls = workload.filter(|it| !it.pins(pod) && !it.spec.paused && it.fragility.is_none());
        Some(match (restarts, rolls) {
            _ if pod.terminating => return None,
            _ if parent.is_none() => {
                format!("kubectl get pod {name} -n {namespace} -o yaml | kubectl replace --force -f -")
            }
            (Some(report), _) => format!("lull restart {} -n {namespace}", report.id().short()),
            (None, Some(workload)) => {
                format!("kubectl rollout restart {} -n {namespace}", workload.id.short())
            }
            (None, None) => {
                let asks = self.owner.and_then(|owner| ask_operator(owner, name));
                format!("kubectl {} -n {namespace}", asks.unwrap_or_else(|| format!("delete pod {name}")))
            }
        })
    }
}

/// kubectl's arguments for an operator's own way of restarting. Deleting a database's pod could take its primary down.
fn ask_operator(owner: &Owner, pod: &str) -> Option<String> {
    let kind = owner.kind()?;
    let OperatedRow { way, key, value, .. } = kind.operated?;
    let (name, group) = (&owner.reference.name, api_group(kind.api));
    // Whoever writes a pod chooses its owner's name, and a person will paste this into a shell.
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-'));
    match way {
        Way::AnnotateOwner => is_plain
            .then(|| format!("annotate {}.{group}/{name} {key}=$(date -u +%FT%TZ) --overwrite", kind.plural)),
        Way::AnnotatePod => Some(format!("annotate pod {pod} '{key}={}'", value.replace('\'', r"'\''"))),
        Way::LabelPod => Some(format!("label pod {pod} {key}={value}")),
        Way::Evict | Way::Report => None,
    }
}
