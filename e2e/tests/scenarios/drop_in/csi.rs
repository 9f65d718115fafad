//! Secrets Store CSI rotation, with the test in the driver's role.

use lull_e2e::*;

use super::{deploy_all, stand_ins::*, wait_restart};

#[test]
fn a_rotation_costs_one_rollout_however_many_pods_report_it_and_also_after_downtime() {
    let t = Scenario::new();
    define(&t, &[CLASS, MOUNT]);
    let vault = t.create(manifest(CLASS, "vault"));
    let ignored = t.create(manifest(CLASS, "ignored").annotate("reloader.stakater.com/ignore", "true"));
    let typed =
        deployment("web").replicas(2).annotate("secretproviderclass.reloader.stakater.com/auto", "true");
    let [web, other] =
        deploy_all(&t, [mounting(typed, &vault), mounting(deployment("other").auto(), &ignored)]);
    let mount_all = |workload, class, version| {
        t.pods(workload).iter().map(|pod| report_mount(&t, pod, class, version)).collect::<Vec<_>>()
    };
    let (old_pods, old_mounts) = (t.pods(&web), mount_all(&web, &vault, "v1"));
    mount_all(&other, &ignored, "v1");
    let mut lull = t.lull().set("reloader.enableCSIIntegration=true").start();
    next_second();

    t.patch(&vault, json!({"spec": {"provider": "vault"}}));
    mount_all(&other, &ignored, "v2");
    t.barrier();
    t.assert_no_writes();

    report_mount(&t, &old_pods[0], &vault, "v2");
    wait_restart(&t, &web, 1);
    // The second pod's report comes when the first pod's is gone, and before a new pod has made one.
    t.delete(&old_mounts[0]);
    report_mount(&t, &old_pods[1], &vault, "v2");
    t.delete(&old_mounts[1]);
    mount_all(&web, &vault, "v2");
    t.barrier();
    t.assert_restarts(&web, 1);

    lull.stop();
    next_second();
    mount_all(&web, &vault, "v3");
    lull.start();
    wait_restart(&t, &web, 2);
    t.barrier();
    t.assert_restarts(&web, 2);
    t.assert_restarts(&other, 0);
}

#[test]
fn a_pod_that_rotates_back_to_what_other_pods_still_have_is_restarted() {
    let t = Scenario::new();
    define(&t, &[CLASS, MOUNT]);
    let vault = t.create(manifest(CLASS, "vault"));
    let [old, new] =
        deploy_all(&t, [deployment("old"), deployment("new").auto()].map(|app| mounting(app, &vault)));
    report_mount(&t, &t.pods(&old)[0], &vault, "v1");
    let _lull = t.lull().set("reloader.enableCSIIntegration=true").start();

    let pod = &t.pods(&new)[0];
    report_mount(&t, pod, &vault, "v2");
    report_mount(&t, pod, &vault, "v1");
    wait_restart(&t, &new, 1);
    t.assert_restarts(&new, 1);
}
