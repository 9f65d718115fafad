//! The time from the end of the debounce until Prometheus serves a new rule, with proof. Nothing here judges it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lull_e2e::lull::commands::run as lull;
use lull_e2e::process::progress;
use lull_e2e::wait::patience;

use super::prometheus::{self, RULES, rule, rule_names};
use super::setup::{self, granted};
use crate::image;
use crate::node::Node;

const CHANGES: usize = 21;
/// The default.
const DEBOUNCE: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

pub fn run() -> Result<()> {
    let node = Node::start(&[&image::busybox()?, &prometheus::image()?])?;
    let t = setup::scenario(&node, "shop");
    let (rules, app) = prometheus::deploy(&t, 1);
    let _lull = setup::start(granted(&t).set(&format!("loopLimit=0,debounce={DEBOUNCE:?}")));
    let address = app.address();

    let mut times = Vec::new();
    for change in 1..=CHANGES {
        // lull's debounce begins a little later, when it sees the write. That counts against it.
        let (name, written) = (format!("change_{change}"), Instant::now());
        t.set(&rules, RULES, &rule(&name));
        while rule_names(&address)? != name {
            ensure!(written.elapsed() < patience(), "Prometheus has not got change {change}");
            sleep(BETWEEN_LOOKS);
        }
        let time = written.elapsed().as_secs_f64() - DEBOUNCE.as_secs_f64();
        progress(&format!("change {change} of {CHANGES}: {time:.2} s"));
        times.push(time);
        lull(&t, "wait deployment/prometheus").expect(0, &["is fresh and ready"]);
    }
    app.assert_never_restarted();
    ensure!(app.calls().len() == CHANGES, "each change should take one call: {:#?}", app.calls());

    times.sort_by(f64::total_cmp);
    let (least, median, most) = (times[0], times[CHANGES / 2], times[CHANGES - 1]);
    println!(
        "From the end of the debounce to the new rule: median {median:.2} s, {least:.2} to {most:.2} s, in {CHANGES} changes"
    );
    Ok(())
}
