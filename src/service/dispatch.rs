//! Carries out the controller's outputs. Each request runs as a task, and its answer comes back as an input.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::context::Context;
use super::permits::Permits;
use crate::cluster::decode::Decoder;
use crate::cluster::inspect::{self, Shortcut, inspect};
use crate::cluster::lease::Leadership;
use crate::cluster::pod_feed::PodFeeds;
use crate::cluster::shared_pod_list::SharedPodLists;
use crate::cluster::{statuses, write};
use crate::deployers;
use crate::protocol::{Action, Failure, Input, Output, StatusWrite};
use crate::report::alerts::Message;

/// Requests of each sort that are under way at once. Writes and owners have their own, so that a decision is carried
/// out while it is young, however many inspections are waiting.
const AT_ONCE: usize = 32;
const VISITS_AT_ONCE: usize = 16;
/// One cause, such as a lacking right, fails the status of every workload.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

pub(super) struct Dispatcher<'a> {
    context: &'a Context,
    decoder: Decoder,
    leadership: watch::Receiver<Leadership>,
    inspections: Permits,
    owners: Permits,
    writers: Permits,
    /// A visit waits for an app, which must not keep any restart waiting.
    visitors: Permits,
    feeds: PodFeeds,
    pub reads: JoinSet<Input>,
    pub writes: JoinSet<Input>,
    pub statuses: JoinSet<Input>,
    /// When a failed write of a status was last logged.
    warned: Arc<Mutex<Option<Instant>>>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(context: &'a Context, decoder: Decoder, leadership: watch::Receiver<Leadership>) -> Self {
        let [inspections, owners, writers, visitors] =
            [AT_ONCE, AT_ONCE, AT_ONCE, VISITS_AT_ONCE].map(Permits::new);
        let (feeds, reads, writes, statuses, warned) = Default::default();
        Self {
            context,
            decoder,
            leadership,
            inspections,
            owners,
            writers,
            visitors,
            feeds,
            reads,
            writes,
            statuses,
            warned,
        }
    }

    /// With `stopping`, no further request is made.
    pub fn dispatch(&mut self, outputs: Vec<Output>, stopping: bool) {
        let inspected = outputs.iter().filter_map(|output| match output {
            Output::Inspect { workload, may_lag: false, .. } => Some(&**workload),
            _ => None,
        });
        self.feeds.drop_unused();
        let shared_lists = SharedPodLists::plan(inspected);
        outputs.into_iter().for_each(|output| self.carry_out(output, &shared_lists, stopping));
    }

    /// Whether a request for a restart may be waiting for its turn.
    pub fn is_busy(&self) -> bool {
        self.reads.len().max(self.writes.len()) > AT_ONCE / 2
    }

    pub fn publish(&mut self, writes: Vec<StatusWrite>) {
        for write in writes {
            let (api, own) = (self.context.api.clone(), self.context.location.clone());
            let (leadership, warned) = (self.leadership.clone(), self.warned.clone());
            self.statuses.spawn(async move {
                let workload = write.workload().clone();
                if leadership.borrow().term().is_none() {
                    return Input::Published(workload, Err(Failure::Expired));
                }
                let result = statuses::perform(&api, &own, &write).await;
                let mut warned = warned.lock().unwrap_or_else(PoisonError::into_inner);
                if let Err(error) = &result
                    && error.code() != Some(409)
                    && warned.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS)
                {
                    *warned = Some(Instant::now());
                    tracing::warn!(%workload, %error, "its ConfigStatus cannot be written; restarts go on, and lull will try again");
                }
                Input::Published(workload, result.map_err(Failure::from))
            });
        }
    }

    fn carry_out(&mut self, output: Output, shared_lists: &SharedPodLists, stopping: bool) {
        let (api, decoder) = (self.context.api.clone(), self.decoder.clone());
        let (reporter, dry_run) = (&self.context.reporter, decoder.settings.dry_run);
        match output {
            Output::Notice(notice) => reporter.tell(notice, api.now()),
            Output::Tally(tally) => reporter.metrics.count(&tally),
            Output::Announce(source) => {
                tracing::info!(%source, dry_run, "announcing a change to the webhook");
                reporter
                    .webhook
                    .iter()
                    .filter(|_| !dry_run)
                    .for_each(|sender| sender.send(Message::webhook()));
            }
            _ if stopping => {}
            Output::Inspect { ticket, workload, reread, as_of, may_lag } => {
                let shortcut = match may_lag {
                    true => self.feeds.claim(&workload.id).map(Shortcut::Feed),
                    false => shared_lists.of(&workload.id).map(Shortcut::Shared),
                };
                self.reads.spawn(self.inspections.in_turn(
                    &workload.id.namespace.clone(),
                    move || async move {
                        let result =
                            inspect(&api, &decoder, &workload, reread.as_ref(), &as_of, shortcut).await;
                        Input::Inspected(workload.id, ticket, result.map_err(Failure::from))
                    },
                ));
            }
            Output::ReadOwner(owner) => {
                self.reads.spawn(self.owners.in_turn(&owner.namespace(), move || async move {
                    let result = deployers::read(&owner, &api, &decoder.settings.scope, api.now()).await;
                    Input::OwnerRead(owner, result)
                }));
            }
            Output::ReadNamespace(name) => {
                self.reads.spawn(self.owners.in_turn(&name.clone(), move || async move {
                    let result = inspect::namespace(&api, &decoder, &name).await;
                    Input::NamespaceRead(name, result.map(|(read, _)| read).map_err(Failure::from))
                }));
            }
            Output::Act { ticket, workload, uid, action, expires } => {
                let (leadership, feed) = (self.leadership.clone(), self.feeds.get(&workload));
                let permits =
                    if matches!(*action, Action::Reload(_)) { &mut self.visitors } else { &mut self.writers };
                self.writes.spawn(permits.in_turn(&workload.namespace.clone(), move || async move {
                    if dry_run || leadership.borrow().term().is_none() || api.now() > expires {
                        return Input::Acted(workload, ticket, Err(Failure::Expired));
                    }
                    let result = write::perform(&api, &decoder, &workload, &uid, &action).await;
                    if let Some(feed) = feed {
                        feed.note(&action, &result).await;
                    }
                    // The controller waits for none of these, so nothing else tells of a failure.
                    match (&*action, &result) {
                        (Action::LabelRevision { .. }, Err(error)) => {
                            tracing::debug!(%workload, %error, "the revision could not be given its cause");
                        }
                        (Action::ClearAnnotation { key, .. }, Err(error)) => {
                            tracing::debug!(%workload, %error, "{key} could not be removed");
                        }
                        (Action::RewordTimeout { .. }, Err(Failure::Refused(error))) => {
                            tracing::warn!(%workload, %error, "Helm 4 will need --wait=legacy to repair it, since lull may not patch deployments/status");
                        }
                        (Action::DisownContainers, Err(error)) => {
                            tracing::warn!(%workload, %error, "lull still owns a container, so a server-side apply may fail");
                        }
                        _ => {}
                    }
                    Input::Acted(workload, ticket, result)
                }));
            }
        }
    }
}
