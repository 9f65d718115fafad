//! A certificate rotates under steady requests.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use lull_e2e::lull::commands::run;
use lull_e2e::process::progress;
use lull_e2e::wait::patience;
use lull_e2e::*;

use super::app::App;
use super::{nginx, setup};

const BETWEEN_REQUESTS: Duration = Duration::from_millis(10);

pub fn nginx_serves_a_new_certificate_and_fails_no_request(t: &Scenario) {
    let tls = t.create(nginx::tls("first"));
    let app = App::deploy(t, nginx::manifest().volume(&tls, &[]), nginx::certificate, "first");
    let _lull = setup::start(t.lull().set("inPlace.exec=true"));

    let (address, is_over) = (app.address(), AtomicBool::new(false));
    let request = || nginx::certificate(&address).unwrap_or_else(|error| format!("failed: {error:#}"));
    let mut answers = vec![request()];
    thread::scope(|threads| {
        threads.spawn(|| {
            let start = Instant::now();
            while !is_over.load(Ordering::Relaxed) {
                assert!(start.elapsed() < patience(), "the rotation has not ended");
                answers.push(request());
                thread::sleep(BETWEEN_REQUESTS);
            }
        });
        t.replace(nginx::tls("second"));
        app.wait_serves("second");
        run(t, "wait deployment/nginx").expect(0, &["is fresh and ready"]);
        is_over.store(true, Ordering::Relaxed);
    });
    progress(&format!("in-place: nginx got {} requests during the rotation", answers.len()));
    // The old worker and the new one both take connections for a moment, so the order is open.
    answers.sort();
    answers.dedup();
    assert_eq!(answers, ["first", "second"]);

    let execs = app.execs();
    assert_eq!(execs.iter().filter(|it| it.uri.contains("command=sh&")).count(), 1, "{execs:#?}");
    app.assert_never_restarted();
}
