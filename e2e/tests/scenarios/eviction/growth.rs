//! What lull reads of a workload's pods grows with their number, and not with its square.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use futures::TryStreamExt;

use super::*;

/// The bytes of every list and watch of its pods.
fn bytes_to_evict(replicas: u32) -> usize {
    let (t, bytes) = (Scenario::new(), Arc::new(AtomicUsize::new(0)));
    let counted = bytes.clone();
    let proxy = Proxy::start(&t.cluster, move |request, upstream| {
        let uri = request.uri();
        let counted = Some(counted.clone())
            .filter(|_| uri.path().ends_with("/pods") && !uri.to_string().contains("released"));
        async move {
            let count = move |chunk: &axum::body::Bytes| {
                counted.iter().for_each(|it| _ = it.fetch_add(chunk.len(), Ordering::Relaxed))
            };
            upstream
                .forward(request)
                .await
                .map(|body| Body::from_stream(body.into_data_stream().inspect_ok(count)))
        }
    });
    let lull = t.lull().server(&proxy.url);
    let it = Evicted::under(t, lull, deployment("web").replicas(replicas));
    it.set_password("two");
    let limit = std::time::Duration::from_secs(60 + u64::from(replicas));
    eventually_within(limit, "every pod has been replaced", || it.t.stale_pods(&it.app).is_empty());
    it.assert_replaced_once();
    assert!(it.min_ready() >= replicas as usize * 3 / 4);
    bytes.load(Ordering::Relaxed)
}

#[test]
fn four_times_the_replicas_cost_at_most_six_times_the_bytes() {
    let replicas = std::env::var("LULL_E2E_REPLICAS").map_or(10, |number| number.parse().expect("a number"));
    let [few, many] = [replicas, 4 * replicas].map(bytes_to_evict);
    println!("{replicas} replicas cost {few} bytes, and four times as many {many}");
    assert!(many <= 6 * few);
}
