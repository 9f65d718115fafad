//! Bounds the requests of one sort that are under way, so that one namespace cannot fill the queue for all.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::model::Name;

/// A request first needs one of its namespace's permits, and only then joins the common queue. So a namespace whose
/// requests are slow, as behind a slow admission webhook, leaves permits to the others.
pub(super) struct Permits {
    common: Arc<Semaphore>,
    lanes: BTreeMap<Name, Arc<Semaphore>>,
    each: usize,
    /// The number of lanes at which the empty ones are dropped.
    sweep_at: usize,
}

impl Permits {
    /// One namespace may have a quarter of them.
    pub fn new(all: usize) -> Self {
        let (common, each) = (Arc::new(Semaphore::new(all)), all.div_ceil(4));
        Self { common, lanes: BTreeMap::new(), each, sweep_at: 0 }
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
    let (mut permits, order) = (Permits::new(4), std::sync::Mutex::new(Vec::new()));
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

#[tokio::test]
async fn three_namespaces_whose_requests_hang_keep_no_other_waiting() {
    let mut permits = Permits::new(8);
    let hung = ["a", "b", "c"]
        .repeat(100)
        .into_iter()
        .map(|it| permits.in_turn(&it.into(), std::future::pending::<()>));
    let mut hung = futures::future::join_all(Vec::from_iter(hung.map(tokio::task::unconstrained)));
    assert!(futures::poll!(&mut hung).is_pending());
    let other = tokio::task::unconstrained(permits.in_turn(&"other".into(), async || ()));
    assert!(futures::poll!(std::pin::pin!(other)).is_ready());
}
