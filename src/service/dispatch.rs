//! Carries out the controller's outputs. Each request runs as a task, and its answer comes back as an input.

use std::sync::Arc;

use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
};

use crate::{
    cluster::{
        api::Api, decode::Decoder, inspect, lease::Leadership, shared_pod_list::SharedPodLists, write,
    },
    deployers,
    model::{
        notice::{Notice, Reason},
        time::Time,
    },
    protocol::{Failure, Input, Output},
    report::{
        alerts::{AlertSender, Alerts, Message},
        metrics::Metrics,
    },
};

/// Requests of each sort that are under way at once. Writes and owners have their own, so that a decision is carried
/// out while it is young, however many inspections are waiting.
const AT_ONCE: usize = 16;

/// Where notices and counts go.
pub(super) struct Reporter {
    pub metrics: Arc<Metrics>,
    pub events: mpsc::Sender<(Notice, Time)>,
    pub alerts: Option<(AlertSender, Alerts)>,
    pub webhook: Option<AlertSender>,
}

impl Reporter {
    fn tell(&self, notice: Notice, now: Time) {
        let Notice { workload, reason, message, .. } = &notice;
        if reason.is_warning() {
            tracing::warn!(%workload, %reason, "{message}");
        } else if *reason != Reason::Reloaded {
            tracing::info!(%workload, %reason, "{message}");
        }
        if let Some((sender, alerts)) = self.alerts.as_ref().filter(|_| reason.is_alert()) {
            sender.send(Message::alert(alerts.sink, alerts.prefix.as_deref(), &notice));
        }
        if self.events.try_send((notice, now)).is_err() {
            tracing::warn!("an Event was dropped, since too many are waiting for the API server");
        }
    }

    /// Closes the queues, and waits for the alerts in them.
    pub async fn finish(self) {
        drop(self.events);
        for sender in self.alerts.map(|(sender, _)| sender).into_iter().chain(self.webhook) {
            sender.finish().await;
        }
    }
}

pub(super) struct Dispatcher<'a> {
    api: Api,
    decoder: Decoder,
    leadership: watch::Receiver<Leadership>,
    reporter: &'a Reporter,
    inspections: Arc<Semaphore>,
    owners: Arc<Semaphore>,
    writers: Arc<Semaphore>,
    pub reads: JoinSet<Input>,
    pub writes: JoinSet<Input>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        api: Api,
        decoder: Decoder,
        leadership: watch::Receiver<Leadership>,
        reporter: &'a Reporter,
    ) -> Self {
        let [inspections, owners, writers] = [(); 3].map(|()| Arc::new(Semaphore::new(AT_ONCE)));
        Self {
            api,
            decoder,
            leadership,
            reporter,
            inspections,
            owners,
            writers,
            reads: JoinSet::new(),
            writes: JoinSet::new(),
        }
    }

    /// With `stopping`, no further request is made.
    pub fn dispatch(&mut self, outputs: Vec<Output>, stopping: bool) {
        let inspected = outputs.iter().filter_map(|output| match output {
            Output::Inspect { workload, .. } => Some(&**workload),
            _ => None,
        });
        let shared_lists = SharedPodLists::plan(inspected);
        outputs.into_iter().for_each(|output| self.carry_out(output, &shared_lists, stopping));
    }

    fn carry_out(&mut self, output: Output, shared_lists: &SharedPodLists, stopping: bool) {
        let (api, decoder) = (self.api.clone(), self.decoder.clone());
        match output {
            Output::Notice(notice) => self.reporter.tell(notice, api.now()),
            Output::Tally(tally) => self.reporter.metrics.count(&tally),
            Output::Announce(source) => {
                tracing::info!(%source, dry_run = decoder.settings.dry_run, "announcing a change to the webhook");
                self.reporter
                    .webhook
                    .iter()
                    .filter(|_| !decoder.settings.dry_run)
                    .for_each(|sender| sender.send(Message::webhook()));
            }
            _ if stopping => {}
            Output::Inspect { ticket, workload, reread } => {
                let (turn, shared) =
                    (self.inspections.clone().acquire_owned(), shared_lists.of(&workload.id));
                self.reads.spawn(async move {
                    let _turn = turn.await;
                    // Boxed, so that a task that waits for its turn is small.
                    let result = Box::pin(inspect::inspect(
                        &api,
                        &decoder,
                        &workload,
                        reread.as_ref(),
                        shared.as_deref(),
                    ))
                    .await;
                    Input::Inspected(workload.id, ticket, result.map_err(Failure::from))
                });
            }
            Output::ReadOwner { owner, hooks } => {
                let turn = self.owners.clone().acquire_owned();
                self.reads.spawn(async move {
                    let _turn = turn.await;
                    let result =
                        Box::pin(deployers::read(&owner, &api, &decoder.settings.scope, hooks, api.now()))
                            .await;
                    Input::OwnerRead(owner, result)
                });
            }
            Output::Act { ticket, workload, uid, action, expires } => {
                let (turn, leadership) = (self.writers.clone().acquire_owned(), self.leadership.clone());
                self.writes.spawn(async move {
                    let _turn = turn.await;
                    let allowed = leadership.borrow().term().is_some()
                        && api.now() <= expires
                        && !decoder.settings.dry_run;
                    let result = if allowed {
                        Box::pin(write::perform(&api, &workload, &uid, &action)).await
                    } else {
                        Err(Failure::Expired)
                    };
                    Input::Acted(workload, ticket, result)
                });
            }
        }
    }
}
