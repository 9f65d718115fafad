//! Single requests that fail for a while, and credentials that change.

use std::time::Instant;

use lull_e2e::{
    fault_proxy::{Call, Fault, FaultProxy},
    process::scratch_path,
    *,
};

use super::{Reader, assert_pauses};

fn is_restart(call: &Call) -> bool {
    call.method == "PATCH" && call.path.ends_with("/deployments/web")
}

/// Lets lull's first patches meet these faults. The change costs one rollout all the same.
fn patches_after(faults: Vec<Fault>) -> Vec<Call> {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let (proxy, start, mut faults) = (FaultProxy::start(&t.cluster), Instant::now(), faults.into_iter());
    proxy.inject(move |call| if is_restart(call) { faults.next() } else { None });
    let _lull = t.lull().server(&proxy.url).start();

    web.edit(&t);
    web.assert_settles_after(&t, 1);
    proxy.calls(start, is_restart)
}

#[test]
fn a_patch_that_meets_server_errors_is_tried_again_after_ever_longer_pauses() {
    let patches = patches_after([500, 502, 503, 504].map(Fault::Status).into());
    assert_pauses(&patches, &[0.5, 1.0, 2.0, 4.0]);
}

#[test]
fn a_throttled_patch_waits_as_long_as_it_is_asked_to() {
    assert_pauses(&patches_after(vec![Fault::Throttle(4)]), &[4.0]);
}

#[test]
fn a_patch_whose_answer_is_lost_is_not_made_again() {
    assert_eq!(patches_after(vec![Fault::LoseAnswer]).len(), 1);
}

#[test]
fn a_rotated_token_is_used_as_soon_as_the_old_one_is_refused() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let proxy = FaultProxy::start(&t.cluster);
    let mut lull = t.lull().server(&proxy.url).install();
    let (file, old) = (scratch_path("token"), lull.install.token());
    std::fs::write(&file, &old).unwrap();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(&lull.kubeconfig).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = json!({"tokenFile": file});
    std::fs::write(&lull.kubeconfig, kubeconfig.to_string()).unwrap();
    lull.start();

    std::fs::write(&file, lull.install.token()).unwrap();
    let (rotated, revoked) = (Instant::now(), old.clone());
    proxy.inject(move |call| (call.token == revoked).then_some(Fault::Status(401)));
    proxy.end_watches();
    web.edit(&t);
    web.assert_settles_after(&t, 1);
    assert!(!proxy.calls(rotated, |call| call.token == old).is_empty(), "the old token was never refused");
    let refused = proxy.calls(rotated, |call| call.token == old && call.path.contains("/leases"));
    assert!(refused.len() <= 2, "lull kept to the old token: {refused:#?}");
}

#[test]
fn fields_newer_than_lull_are_read_past_and_no_other_field_changes() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let proxy = FaultProxy::start(&t.cluster);
    let newer = r#""teleport":{"modes":[1,{"to":null}]},"containers":[{"quantum":true,"#;
    proxy.inject(move |_| Some(Fault::Rewrite(r#""containers":[{"#, newer)));
    let _lull = t.lull().server(&proxy.url).start();
    let before = t.get(&web.workload)["spec"].take();

    web.edit(&t);
    web.assert_settles_after(&t, 1);
    let mut after = t.get(&web.workload)["spec"].take();
    let marker = after["template"]["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
    assert_eq!(after, before);
    // An apply leaves alone whatever it does not name.
    let sent = t.wait_write(&web.workload, 1);
    assert_eq!(sent.body["spec"], json!({"template": {"metadata": {"annotations": marker}}}));
}
