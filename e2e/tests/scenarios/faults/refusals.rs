//! Writes that the API server refuses until someone steps in.

use lull_e2e::{api::Verb, *};

use super::Reader;

/// lull reports the refusal, restarts another workload meanwhile, tries again slowly, and gets through in the end.
fn assert_patient(t: &Scenario, locked: &Reader, cause: &str, unlock: impl FnOnce()) {
    let web = Reader::deploy(t, "web");
    locked.edit(t);
    let event = t.wait_event(&locked.workload, "ReloadFail");
    assert!(event.severity == "Warning" && event.message.contains(cause), "{event:?}");
    web.edit(t);
    web.assert_settles_after(t, 1);

    let attempts =
        || t.writes().into_iter().filter(|write| write.is_about(&locked.workload)).collect::<Vec<_>>();
    eventually("lull tries again", || attempts().len() >= 2);
    unlock();
    locked.assert_settles_after(t, 1);
    for (pair, least) in attempts().windows(2).zip([5, 10]) {
        // lull's estimate of the API server's clock may be corrected meanwhile.
        let least = SignedDuration::from_secs(least) - SignedDuration::from_millis(100);
        assert!(pair[1].received.duration_since(pair[0].received) >= least, "{pair:#?}");
    }
    assert_eq!(t.events_with_reason(&locked.workload, "ReloadFail").len(), 1);
}

#[test]
fn a_patch_that_an_admission_policy_denies_is_reported_and_blocks_no_other() {
    const API: &str = "admissionregistration.k8s.io/v1";
    let t = Scenario::new();
    let locked = Reader::deploy(&t, "locked");
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]});
    t.create(manifest(Kind::new(API, "ValidatingAdmissionPolicy"), &t.namespace).merge(json!({"spec": {
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
        },
        "validations": [{"expression": "object.metadata.name != 'locked'", "message": "a change freeze"}],
    }})));
    let binding = manifest(Kind::new(API, "ValidatingAdmissionPolicyBinding"), &t.namespace);
    let binding =
        t.create(binding.merge(json!({"spec": {"policyName": t.namespace, "validationActions": ["Deny"]}})));
    eventually("the policy is in force", || {
        t.try_request(Verb::MergePatch, &format!("{}?dryRun=All", locked.workload.path()), &json!({}))
            .is_err()
    });
    let _lull = t.lull().start();

    assert_patient(&t, &locked, "a change freeze", || t.delete(&binding));
}

#[test]
fn a_patch_that_rbac_forbids_is_reported_and_blocks_no_other() {
    let t = Scenario::new();
    let other = t.add_namespace("locked");
    let locked = Reader::deploy_in(&t, &other, "locked");
    let mut lull = t.lull().expect_forbidden().install();
    let is_role =
        |object: &&Value| object["kind"] == "Role" && object["metadata"]["namespace"] == other.namespace;
    let granted = lull.install.objects.iter().find(is_role).unwrap().clone();
    let narrowed: Value = serde_json::from_str(&granted.to_string().replace("\"patch\"", "\"get\"")).unwrap();
    t.apply(narrowed);
    lull.start();

    assert_patient(&t, &locked, "cannot patch", || drop(t.apply(granted)));
}
