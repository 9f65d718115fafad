//! Helm 4 gives up on a Deployment that is marked as past its deadline, so lull rewords the mark that its own restart has caused.

use lull::protocol::Failure;

use crate::kit::*;

/// The Deployment controller's verdict.
fn time_out(kit: &mut Kit, web: Ref) {
    let condition = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    kit.report_status(web, json!({"conditions": [condition]}));
}

fn failing(settings: Settings, web: Manifest) -> (Kit, Ref) {
    let (mut kit, _, web) = restarting(settings, web.replicas(2), "bad");
    crash(&mut kit, web);
    (kit, web)
}

#[test]
fn the_mark_is_reworded_once_each_time_under_helm_and_under_a_helm_release() {
    let by_flux = deployment("web").released().label("helm.toolkit.fluxcd.io/name", "web");
    for web in [deployment("web").released(), by_flux.label("helm.toolkit.fluxcd.io/namespace", "shop")] {
        let (mut kit, web) = failing(no_hold_events(), web);
        for _ in 0..2 {
            time_out(&mut kit, web);
            kit.expect_write(web, "reword");
            kit.pass(HOUR);
            kit.restart();
        }
    }
}

#[test]
fn a_mark_that_came_while_lull_was_down_is_reworded_when_it_starts() {
    let (mut kit, web) = failing(no_hold_events(), deployment("web").released());
    kit.stop();
    time_out(&mut kit, web);
    kit.start();
    kit.expect_write(web, "reword");
}

#[test]
fn a_write_that_fails_is_made_again_at_growing_intervals() {
    let (mut kit, web) = failing(no_hold_events(), deployment("web").released());
    (0..3).for_each(|_| kit.fail_next_write(Failure::Refused("forbidden".into())));
    time_out(&mut kit, web);
    for pause in [5, 10, 20] {
        kit.expect_write(web, "failed reword");
        kit.pass(pause);
    }
    kit.expect_write(web, "reword");
    kit.pass(HOUR);
}

#[test]
fn the_mark_stays_without_helm() {
    let (mut kit, web) = failing(no_hold_events(), deployment("web"));
    time_out(&mut kit, web);
    kit.pass(HOUR);
    kit.expect_nothing();
}

#[test]
fn the_mark_stays_on_a_rollout_that_lull_did_not_begin() {
    let (mut kit, _, [web]) = started(no_hold_events(), [deployment("web").released()]);
    kit.set_image(web, "app:bad");
    time_out(&mut kit, web);
    kit.pass(HOUR);
    kit.expect_nothing();
}
