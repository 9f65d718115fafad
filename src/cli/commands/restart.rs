//! `lull restart`: asks the controller for a restart by an annotation, with the user's own rights, and stays until
//! that has begun.

use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::fleet_report::{Depth, FleetReport};
use super::freezable::{Freezable, Frozen};
use super::instance::{self, Instance, Liveness};
use super::page::{self, Page, Warnings};
use super::report::Report;
use super::selection::Selection;
use super::session::{Error, Exit, Session, annotate};
use crate::cluster::api::{self, Api};
use crate::cluster::resources::Path;
use crate::controller::holds;
use crate::model::{Held, Time, WorkloadId, WorkloadKind, WorkloadRecord, list};
use crate::policy::annotation::RESTART;
use crate::policy::duration;
use crate::policy::freeze::Freeze;

/// Not the controller's, whose next apply would take the annotation for its own, and not one that Flux cleans up after.
const FIELD_MANAGER: &str = "lull-restart";
const POLL: Duration = Duration::from_millis(500);
/// The ledger is stored once a second, so a hold in it may date from before the request until it has lasted this long.
const SETTLED: Duration = Duration::from_secs(2);
/// The holds that wait for a person, so that there is no use in staying.
const LASTING: [&str; 4] = ["freeze", "manual", "missing-source", "paused"];

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 the restart has begun, 1 refused, 2 bad usage, 3 it is held, or timed out"
)]
pub struct Options {
    /// Such as deployment/web
    #[arg(value_name = "WORKLOAD", required = true)]
    workload: Vec<String>,
    /// Restart in spite of a freeze. It takes the right to lift that freeze
    #[arg(long)]
    force: bool,
    /// How long to wait for the restart to begin; 0 is for ever
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = duration::parse)]
    timeout: Duration,
}

/// What the ledger says of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Standing {
    Unseen,
    Recorded(Option<Held>),
    /// With the strategy's name.
    Begun(String),
    /// The workload has no pod from before the request.
    Needless,
}

impl Standing {
    fn of(record: Option<&WorkloadRecord>, token: Time) -> Self {
        let request = record.and_then(|it| it.request).filter(|request| request.token >= token);
        let Some((record, request)) = record.zip(request) else { return Self::Unseen };
        match record.restart.as_ref().filter(|restart| request.is_served_by(restart)) {
            Some(restart) => Self::Begun(restart.method.to_string()),
            None if request.done => Self::Needless,
            None => Self::Recorded(record.pending.as_ref().and_then(|pending| pending.held.clone())),
        }
    }
}

struct Request<'a> {
    api: &'a Api,
    instance: &'a Instance,
    id: WorkloadId,
    token: Time,
    /// The frozen objects that have its pass.
    passed: Vec<&'a Freezable>,
    /// `None` until the annotation has been sent.
    standing: Option<Standing>,
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let selection = Selection::new(session, &options.workload, None).await?;
    if !matches!(&selection, Selection::Named { targets, .. } if targets.len() == 1) {
        return Err(Error::Usage("name one workload, such as deployment/web".into()));
    }
    let (fleet, _) = FleetReport::first(session, &selection, Depth::Full).await?;
    let (report, instance) = subject(&fleet)?;
    let freezes = report.plan.as_ref().map_or(&[][..], |plan| &plan.freezes);
    refuse_early(report, instance, if options.force { &[] } else { freezes })?;
    Warnings::default().set(fleet.warnings());

    let (api, id) = (&session.api, report.id());
    let mut request = Request {
        api,
        instance,
        token: token(instance, &id, api.now()),
        id,
        passed: Vec::new(),
        standing: None,
    };
    let limit = if options.timeout.is_zero() { Duration::MAX } else { options.timeout };
    let result = tokio::select! {
        result = request.make(freezes) => result,
        () = sleep(limit) => Ok(()),
        Ok(()) = tokio::signal::ctrl_c() => Ok(()),
    };
    request.clean_up().await;
    result?;
    let (exit, text) = request.outcome();
    if exit == Exit::Success {
        say(&text)?
    } else {
        page::tell("error", &text)
    }
    Ok(exit)
}

fn say(line: &str) -> Result<(), Error> {
    let mut page = Page::default();
    page.line(line);
    Ok(page.flush().map(drop)?)
}

/// The one workload, with the one instance that watches it.
fn subject(fleet: &FleetReport) -> Result<(&Report, &Instance), Error> {
    let [report] = &fleet.reports[..] else {
        let found: Vec<_> = fleet.reports.iter().map(|it| it.id().short()).collect();
        return Err(Error::Usage(format!(
            "that is {}; write kind/name, and give --instance if several instances watch it",
            list(&found)
        )));
    };
    let instance = fleet.instances.iter().find(|it| report.instance == Some(it.to_string()));
    instance.filter(|_| report.ignored.is_none()).map(|instance| (report, instance)).ok_or_else(|| {
        let why = report.ignored.as_deref().unwrap_or_default();
        Error::Refused(format!("lull does not watch {}: {why}", report.id()))
    })
}

pub(super) fn refuse_early(report: &Report, instance: &Instance, freezes: &[Frozen]) -> Result<(), Error> {
    // One that is behind, as it is just after a failover, is given until the timeout to catch up.
    let why = if let Some(doubt) =
        instance.doubt().filter(|_| matches!(instance.liveness, Liveness::Stopped | Liveness::Hidden))
    {
        format!("{doubt}; to learn more, run: lull doctor")
    } else if instance.settings.dry_run {
        format!("lull ({instance}) runs with --dry-run, and restarts nothing")
    } else if !freezes.is_empty() {
        format!("{}; to restart it in spite of the freeze, add --force", list(freezes))
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("{} was not restarted: {why}", report.id().short())))
}

/// lull takes a token for news only if it is later than the last, and two users' estimates of the time may differ.
fn token(instance: &Instance, id: &WorkloadId, now: Time) -> Time {
    let last = instance.ledger.workloads.get(id).and_then(|record| record.request);
    last.map_or(now, |last| now.max(last.token + Duration::from_millis(1)))
}

impl<'a> Request<'a> {
    fn value(&self) -> String {
        format!("{:.3}", self.token.timestamp())
    }

    /// Ends when the restart has begun, or when only a person can let it.
    async fn make(&mut self, freezes: &'a [Frozen]) -> Result<(), Error> {
        let Self { api, instance, .. } = *self;
        for Frozen { of, .. } in freezes {
            let written = of.set_pass(api, &Freeze::pass(&self.id, self.token), true).await?;
            self.passed.push(of);
            // A request that overtook its pass would be reported as held. It goes on all the same once the pass is seen.
            of.is_seen(api, &instance.location, &written).await;
        }
        self.standing = Some(Standing::Unseen);
        let metadata = json!({ "annotations": { RESTART: self.value() } });
        let written = annotate(api, &Path::workload(&self.id), FIELD_MANAGER, metadata).await;
        let uid = written.map_err(|error| self.refusal(error))?["metadata"]["uid"].take();

        let (mut warnings, mut since, mut told) = (Warnings::default(), Instant::now(), false);
        loop {
            sleep(POLL).await;
            match self.read(&uid).await {
                Ok(standing) if self.standing.as_ref() == Some(&standing) => {}
                Ok(standing) => (self.standing, since, told) = (Some(standing), Instant::now(), false),
                Err(error) if error.may_pass() => warnings.set(vec![error.to_string()]),
                Err(error) => return Err(error),
            }
            match &self.standing {
                Some(Standing::Begun(_) | Standing::Needless) => return Ok(()),
                Some(Standing::Recorded(Some(Held { hold, detail, .. })))
                    if !told && since.elapsed() >= SETTLED =>
                {
                    // A pass goes when this command does.
                    if LASTING.contains(&&**hold) && self.passed.is_empty() {
                        return Ok(());
                    }
                    say(&format!("{} waits for {hold}: {detail}", self.id.short()))?;
                    told = true;
                }
                _ => {}
            }
        }
    }

    fn refusal(&mut self, error: api::Error) -> Error {
        let name = self.id.short();
        self.standing.take_if(|_| matches!(error.code(), Some(400..500)));
        if error.code() == Some(403) {
            return Error::Refused(format!("cannot restart {name}: {error}; ask for the right to patch it"));
        }
        Error::during(format!("restart {name}"))(error)
    }

    async fn read(&self, uid: &Value) -> Result<Standing, Error> {
        // A Job runs again as a new object, and the old one's record goes with it.
        if self.id.kind == WorkloadKind::JOB {
            let job = api::found(self.api.get_value(&Path::workload(&self.id)).await);
            if job.map_err(Error::during("get the Job"))?.is_some_and(|job| job["metadata"]["uid"] != *uid) {
                return Ok(Standing::Begun("recreate".into()));
            }
        }
        let (read, flaws) =
            instance::read_all(self.api, std::slice::from_ref(&self.instance.location)).await?;
        let ledger = &read.first().ok_or_else(|| Error::Ledger(flaws.join("; ")))?.ledger;
        Ok(Standing::of(ledger.workloads.get(&self.id), self.token))
    }

    /// Removes the passes, and the annotation where lull will not: it has not seen it, or may not write the kind.
    async fn clean_up(&self) {
        let is_left = |it: &Standing| *it == Standing::Unseen || !self.id.kind.is_writable();
        if self.standing.as_ref().is_some_and(is_left) {
            let path = format!("/metadata/annotations/{}", RESTART.replace('/', "~1"));
            let patch = json!([{ "op": "test", "path": path, "value": self.value() }, { "op": "remove", "path": path }]);
            let (path, header) = (Path::workload(&self.id), (CONTENT_TYPE, "application/json-patch+json"));
            // The test fails if the annotation has gone, or is someone else's by now.
            if let Err(error) = self.api.call(Method::PATCH, &path, header, patch.to_string()).await
                && !matches!(error.code(), Some(404 | 422))
            {
                page::tell("warning", &format!("{RESTART} may be left on {}: {error}", self.id.short()));
            }
        }
        for object in &self.passed {
            if let Err(error) = object.set_pass(self.api, &Freeze::pass(&self.id, self.token), false).await {
                page::tell("warning", &format!("{error}; the pass lets no other restart through"));
            }
        }
    }

    fn outcome(&self) -> (Exit, String) {
        outcome(&self.id, self.standing.as_ref().unwrap_or(&Standing::Unseen), !self.passed.is_empty())
    }
}

fn outcome(id: &WorkloadId, standing: &Standing, forced: bool) -> (Exit, String) {
    let (name, namespace) = (id.short(), &id.namespace);
    let text = match standing {
        Standing::Begun(strategy) => {
            format!("{name} is restarting by {strategy}; to follow it, run: lull wait {name} -n {namespace}")
        }
        Standing::Needless => {
            format!("{name} has no pod from before the request, so there is nothing to restart")
        }
        Standing::Unseen => {
            format!(
                "lull has not recorded the request for {name}, so it is withdrawn; to learn why, run: lull doctor"
            )
        }
        Standing::Recorded(held) => {
            let why =
                held.as_ref().map_or("has not begun to restart".into(), |Held { hold, detail, .. }| {
                    format!("waits for {hold}: {detail}")
                });
            let next = match held.as_ref().and_then(|held| holds::find(&held.hold)) {
                _ if forced => "it now waits for the freeze too, unless you run this again",
                Some(hold) => hold.next,
                None => "lull is about to decide",
            };
            format!("{name} {why}. The request stands: {next}")
        }
    };
    (
        if matches!(standing, Standing::Begun(_) | Standing::Needless) {
            Exit::Success
        } else {
            Exit::TimedOut
        },
        text,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_restart_that_came_after_this_request_counts_as_its_own() {
        let restart =
            |at: i64| json!({ "at": at, "serial": 1, "shape": "AAAAAAAAAAE", "method": "template" });
        let request = |token: i64, done: bool| json!({ "token": token, "at": 1200, "done": done });
        let held = json!({ "hold": "paused", "detail": "the Deployment is paused", "since": 1200 });
        let paused = json!({ "request": request(1000, false), "pending": { "since": 1200, "held": held } });
        let cases = [
            (json!({ "request": request(999, false), "restart": restart(1300) }), false),
            (json!({ "request": request(1000, false), "restart": restart(1200) }), false),
            (paused.clone(), false),
            (paused, true),
            (json!({ "request": request(1000, false), "restart": restart(1201) }), false),
            (json!({ "request": request(1001, true) }), false),
        ];
        let lines = cases.map(|(record, forced)| {
            let standing = Standing::of(Some(&serde_json::from_value(record).unwrap()), Time(1000));
            let (exit, text) =
                outcome(&WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web"), &standing, forced);
            format!("{} {text}", exit as u8)
        });
        insta::assert_snapshot!("restart", lines.join("\n"));
    }

    #[test]
    fn every_lasting_hold_exists() {
        assert_eq!(LASTING.iter().find(|name| holds::find(name).is_none()), None);
    }
}
