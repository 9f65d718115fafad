//! Reloads in place, judged by what each app serves, by its pods and by the audit log.
//!
//! The checks mostly wait, so they run side by side on one node. Each has a namespace and a lull of its own, which runs
//! with the chart's account and rights.

mod admission;
mod answers;
mod app;
pub mod benchmark;
mod fallbacks;
mod files;
pub mod in_cluster;
mod kills;
mod nginx;
pub mod outage;
pub mod prometheus;
mod reloads;
mod rootfs;
mod rotation;
mod setup;
pub mod tenant;
mod unproven;

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use lull_e2e::process::progress;
use lull_e2e::*;

use crate::image;
use crate::node::Node;

type Check = fn(&Scenario);

/// Each name is also a namespace. The longest checks come first, since they start in this order.
const CHECKS: [(&str, Check); 15] = [
    ("unverified", unproven::an_image_without_sha256sum_is_called_five_times_and_stays_unverified),
    ("no-answer", answers::an_app_that_never_answers_is_restarted),
    ("kills", kills::a_reload_ends_without_a_restart_wherever_lull_is_killed),
    ("bad-file", reloads::a_bad_file_stops_at_the_first_pod_until_it_is_corrected),
    ("rule-file", reloads::prometheus_serves_a_new_rule_from_the_same_container),
    ("file-and-env", reloads::a_file_and_a_variable_together_cost_one_restart_and_no_reload),
    ("certificate", rotation::nginx_serves_a_new_certificate_and_fails_no_request),
    ("files", files::the_proof_follows_each_kind_of_volume_and_keys_that_come_and_go),
    ("out-of-bounds", fallbacks::a_pod_that_lull_must_not_or_cannot_call_is_restarted),
    ("not-granted", fallbacks::a_mode_that_the_chart_has_not_granted_is_a_restart),
    ("forbidden", fallbacks::a_right_that_the_roles_lack_is_a_restart),
    ("endless", answers::lull_reads_only_the_start_of_an_endless_answer),
    ("secrecy", answers::no_answer_and_no_file_is_quoted),
    ("watch", unproven::an_app_that_watches_gets_its_files_without_a_new_right),
    ("admission", admission::the_policy_holds_lulls_account_to_its_fixed_commands),
];

/// Runs the checks whose names contain `filter`.
pub fn run(filter: &str) -> Result<()> {
    let checks: Vec<_> = CHECKS.into_iter().filter(|(name, _)| name.contains(filter)).collect();
    ensure!(!checks.is_empty(), "there is no such check; choose from {}", CHECKS.map(|it| it.0).join(", "));
    let images = [image::busybox()?, prometheus::image()?, nginx::image()?];
    let images = [&images[..], &tenant::images()?].concat();
    // This kubelet does not sync by itself, so a new file in a pod is lull's doing.
    let node =
        Node::start_with(&Vec::from_iter(images.iter().map(|it| &**it)), json!({"syncFrequency": "1h"}))?;

    let mut running = Vec::new();
    for (name, check) in checks {
        let t = setup::scenario(&node, name);
        let timed = move || {
            let start = Instant::now();
            check(&t);
            progress(&format!("in-place: {name} passed in {} s", start.elapsed().as_secs()));
        };
        running.push((name, thread::Builder::new().name(name.to_owned()).spawn(timed)?));
    }
    let failed: Vec<_> =
        running.into_iter().filter_map(|(name, check)| check.join().err().map(|_| name)).collect();
    assert!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}
