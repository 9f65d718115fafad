//! The loop that feeds the controller. One session lasts as long as one key, which is usually for ever.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::context::Context;
use super::dispatch::Dispatcher;
use super::ledger_writer::LedgerWriter;
use crate::cluster::decode::Decoder;
use crate::cluster::lease::{Behind, Elector};
use crate::cluster::{heartbeat, scope};
use crate::controller::Controller;
use crate::protocol::{Input, StatusSnapshot};
use crate::report::http::Question;

/// Watch events that may wait for the controller. A full queue slows the watches down, and loses nothing.
const QUEUE: usize = 256;
/// The controller runs at least this often, for its housekeeping.
const IDLE: Duration = Duration::from_secs(10);
/// On a stop: how long writes under way are waited for, how long all of it may take, and then the Lease.
const FINISH_WRITES: Duration = Duration::from_secs(1);
const FINISH_ALL: Duration = Duration::from_secs(4);
const RELEASE: Duration = Duration::from_secs(2);

pub(super) async fn run(context: &Context, questions: &mut mpsc::Receiver<Question>) {
    let Context { api, location, identity, settings, .. } = context;
    let mut stopping = context.stopping.clone();
    let opening = async {
        let key = context.key().await;
        let (store, ledger) = context.open_ledger(&key).await;
        (key, store, ledger)
    };
    let unready = async {
        while let Some(question) = questions.recv().await {
            let _ = question.send(None);
        }
    };
    let (key, store, ledger) = tokio::select! {
        opened = opening => opened,
        () = unready => return,
        _ = stopping.wait_for(|stop| *stop) => return,
    };

    // A standby starts from the ledger too, so that its first lists are judged against the last watermark.
    let mut controller = Controller::new(settings.clone(), key.clone());
    let freeze = ledger.instance.clone();
    controller.handle(Input::Lead(Box::new(ledger)), api.now());
    if identity.is_some() {
        controller.handle(Input::StandBy, api.now());
    }
    let decoder = Decoder { key: key.clone(), settings: settings.clone() };
    let (inputs, mut queued) = mpsc::channel(QUEUE);
    let mut watches = JoinSet::new();
    watches.spawn(scope::watch(api.clone(), decoder.clone(), location.clone(), inputs.clone()));

    let (watermark, marks) = watch::channel(None);
    let elector = Elector::new(api, location.clone(), identity.clone(), marks, freeze);
    let mut freeze = elector.freeze.subscribe();
    let (leadership, behind) = (elector.leadership.subscribe(), elector.behind.clone());
    let election = tokio::spawn(elector.run());
    let (beat, beats) = watch::channel(None);
    watches.spawn(heartbeat::keep(
        api.clone(),
        location.clone(),
        settings.public(),
        leadership.clone(),
        beats,
    ));
    let mut dispatcher = Dispatcher::new(context, decoder, leadership.clone());
    let (requests, mut save_requests) = mpsc::channel(1);
    let (nudge, nudges) = watch::channel(());
    let has_saved = &Cell::new(false);
    // A leader that crashed before its first save would miss the changes made until it is back, so it is not ready yet.
    let leader = leadership.clone();
    let answer = |status: StatusSnapshot| {
        let status = StatusSnapshot { watches: scope::summary(status.watches), ..status };
        let listed = status.watches.iter().all(|(_, lag)| lag.is_none());
        (!listed || has_saved.get() || leader.borrow().term().is_none()).then_some(status)
    };
    let writer = LedgerWriter { context, key, leadership, watermark, inputs, requests, nudges, has_saved };

    {
        let mut keeping = pin!(writer.run(identity.is_none().then_some(store)));
        let (mut nudge, mut stopped_at, mut batch) = (Some(nudge), None::<Instant>, Vec::new());
        loop {
            let pause = controller.next_wake().map_or(IDLE, |at| at.since(api.now()).min(IDLE));
            let next_step =
                stopped_at.map(|at| at + if nudge.is_some() { FINISH_WRITES } else { FINISH_ALL });
            let mut save_request = None;
            tokio::select! {
                _ = queued.recv_many(&mut batch, QUEUE) => {}
                Some(Ok(input)) = dispatcher.writes.join_next() => batch.push(input),
                Some(Ok(input)) = dispatcher.reads.join_next() => batch.push(input),
                Some(Ok(input)) = dispatcher.statuses.join_next() => batch.push(input),
                Ok(()) = freeze.changed() => batch.push(Input::Instance(freeze.borrow().clone())),
                Some(request) = save_requests.recv() => save_request = Some(request),
                Some(question) = questions.recv() => drop(question.send(answer(controller.status(api.now())))),
                () = sleep(pause) => {}
                () = &mut keeping => break,
                _ = stopping.wait_for(|stop| *stop), if stopped_at.is_none() => stopped_at = Some(Instant::now()),
                () = sleep_until(next_step.unwrap_or_else(Instant::now)), if next_step.is_some() => {
                    if nudge.take().is_none() {
                        break;
                    }
                }
            }
            let now = api.now();
            if save_request.is_some() {
                // The watermark must not pass an event that is still in the queue.
                batch.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(QUEUE));
            }
            // Before the changes that the lists after an outage bring, and before any further write.
            batch.splice(..0, api.take_outage().map(Input::Reconnected));
            batch.drain(..).for_each(|input| controller.handle(input, now));
            dispatcher.dispatch(controller.run(now), stopped_at.is_some());
            dispatcher.publish(controller.publish(now, dispatcher.is_busy() || stopped_at.is_some()));
            if let Some(request) = save_request {
                behind.send_replace(Behind::new(controller.behind(now)));
                let (updates, mark) = controller.take_updates(now);
                beat.send_replace(mark.and_then(|mark| controller.heartbeat(mark.at, now)));
                let _ = request.send((updates, mark));
            }
            if stopped_at.is_some() && dispatcher.writes.is_empty() {
                nudge = None;
            }
            nudge.iter().filter(|_| controller.wants_saving()).for_each(|nudge| nudge.send_replace(()));
        }
    }
    // Once the Lease is released another replica may lead, so no write of this one may still be under way.
    dispatcher.writes.shutdown().await;
    dispatcher.statuses.shutdown().await;
    let _ = timeout(RELEASE, election).await;
}
