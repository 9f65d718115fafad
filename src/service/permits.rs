//! Bounds the requests of one sort that are under way, so that one namespace cannot fill the queue for all.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::model::Name;

/// A request first needs one of its namespace's permits, and only then joins the common queue.
pub(super) struct Permits {
    common: Arc<Semaphore>,
    lanes: BTreeMap<Name, Arc<Semaphore>>,
    each: usize,
    /// The number of lanes at which the empty ones are dropped.
    sweep_at: usize,
}

impl Permits {
    pub fn new(all: usize, each: usize) -> Self {
        Self { common: Arc::new(Semaphore::new(all)), lanes: BTreeMap::new(), each, sweep_at: 0 }
    }

    /// The request's future is made and boxed only once it has a permit, so that a task that waits for one is small.
    pub fn in_turn<F: Future, R: FnOnce() -> F>(
        &mut self,
        namespace: &Name,
        request: R,
    ) -> impl Future<Output = F::Output> + use<F, R> {
        if self.lanes.len() >= self.sweep_at {
            self.lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
            self.sweep_at = 2 * self.lanes.len() + 16;
        }
        let lane = self.lanes.entry(namespace.clone()).or_insert_with(|| Arc::new(Semaphore::new(self.each)));
        let (lane, common) = (lane.clone(), self.common.clone());
        async move {
            let _permits = (lane.acquire().await, common.acquire().await);
            Box::pin(request()).await
        }
    }
}

#[tokio::test]
async fn a_request_waits_for_one_round_of_a_busy_namespace_and_not_for_all_of_it() {
    let (mut permits, order) = (Permits::new(4, 4), std::sync::Mutex::new(Vec::new()));
    let requests = std::iter::repeat_n("busy", 100).chain(["other"]).map(|namespace| {
        let order = &order;
        permits.in_turn(&namespace.into(), move || async move {
            order.lock().unwrap().push(namespace);
            tokio::task::yield_now().await;
        })
    });
    futures::future::join_all(requests).await;
    assert!(order.lock().unwrap()[..=8].contains(&"other"));
}
