//! Secrets Store CSI rotation, with the test in the driver's role.

use lull_e2e::*;

use super::batch::wait_runs;
use super::csi_driver::*;
use super::{deploy_all, stand_ins::*, wait_restart};

/// Keeps a status from the garbage collector, which is often slower than a StatefulSet.
fn outlive_its_pod(t: &Scenario, status: &Object) {
    t.patch(status, json!({"metadata": {"finalizers": ["stand-in.test/slow-collector"]}}));
}

fn collect(t: &Scenario, status: &Object) {
    t.delete(status);
    t.patch(status, json!({"metadata": {"finalizers": null}}));
}

fn start(t: &Scenario) -> Lull {
    t.lull().set("reloader.enableCSIIntegration=true").start()
}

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
    old_mounts.iter().for_each(|status| outlive_its_pod(&t, status));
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
    collect(&t, &old_mounts[0]);
    report_mount(&t, &old_pods[1], &vault, "v2");
    collect(&t, &old_mounts[1]);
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

#[test]
fn a_pod_that_mounted_the_new_version_first_is_spared_by_that_rotation_and_not_by_the_next() {
    for is_down in [false, true] {
        let t = Scenario::new();
        define(&t, &[CLASS, MOUNT]);
        let vault = t.create(manifest(CLASS, "vault"));
        let db = t.create(secret("db", &[]).label("secrets-store.csi.k8s.io/managed", "true"));
        let reader = deployment("reader")
            .annotate("secretproviderclass.reloader.stakater.com/auto", "true")
            .env_from(&db);
        // `held` is not looked at again until after both rotations.
        let held = deployment("held").auto().annotate("lull.dev/debounce", "1h");
        let apps = [deployment("old").auto(), deployment("new").auto(), held, reader];
        let [old, new, held, reader] = deploy_all(&t, apps.map(|app| mounting(app, &vault)));
        let mount = |workload, version| report_mount(&t, &t.pods(workload)[0], &vault, version);
        mount(&old, "v1");
        let mut lull = start(&t);
        t.barrier();
        if is_down {
            lull.stop();
        }
        next_second();
        [&new, &held, &reader].into_iter().for_each(|workload| drop(mount(workload, "v2")));
        mount(&old, "v2");
        if is_down {
            lull.start();
        }
        wait_restart(&t, &old, 1);
        // It may have started before the driver updated the Secret, which it does not follow.
        wait_restart(&t, &reader, 1);
        t.barrier();
        t.assert_restarts(&new, 0);

        lull.stop();
        lull.start();
        t.barrier();
        mount(&new, "v3");
        t.annotate(&held, "lull.dev/debounce", "0s");
        wait_restart(&t, &new, 1);
        wait_restart(&t, &held, 1);
    }
}

#[test]
fn a_stateful_sets_new_pod_that_takes_over_a_status_is_no_rotation() {
    let t = Scenario::new();
    define(&t, &[CLASS, MOUNT]);
    let vault = t.create(manifest(CLASS, "vault"));
    let store = stateful_set("store").replicas(2).auto().annotate("lull.dev/strategy", "evict");
    let store = t.deploy(mounting(store, &vault));
    let pod = |name: &str| t.pods(&store).into_iter().find(|pod| pod.object.name == name && pod.ready);
    let mount = |name, version| report_mount(&t, &pod(name).unwrap(), &vault, version);
    let wait_pods = |count| {
        eventually(&format!("it has had {count} pods"), || t.all_pods(&store).len() == count);
        t.wait_ready(&store);
    };
    ["store-0", "store-1"].into_iter().for_each(|name| outlive_its_pod(&t, &mount(name, "v1")));
    let _lull = start(&t);

    t.delete(&t.object(POD, "store-1"));
    wait_pods(3);
    mount("store-1", "v2");
    t.barrier();
    t.assert_no_writes();

    let spared = pod("store-1").unwrap().uid;
    mount("store-0", "v2");
    wait_pods(4);
    mount("store-0", "v2");
    t.barrier();
    assert_eq!((t.all_pods(&store).len(), pod("store-1").unwrap().uid), (4, spared));

    mount("store-1", "v3");
    wait_pods(6);
}

#[test]
fn a_synced_secret_that_comes_and_goes_with_a_cron_jobs_runs_is_neither_missing_nor_a_change() {
    for integrates in [true, false] {
        let t = Scenario::new();
        define(&t, &[CLASS, MOUNT]);
        let syncs = json!([{"secretName": "db", "type": "Opaque", "data": [{"objectName": "db", "key": "password"}]}]);
        let vault = t.create(manifest(CLASS, "vault").merge(json!({"spec": {"secretObjects": syncs}})));
        let (db, settings) = (t.object(SECRET, "db"), t.create(config_map("settings", &[("level", "0")])));
        let report = t.create(mounting(cron_job("report").auto().env_from(&db).env_from(&settings), &vault));
        let _lull = t.lull().set(&format!("reloader.enableCSIIntegration={integrates}")).start();
        let pods = || {
            let mut pods = t.cluster.kubelet.pods(&t.namespace);
            pods.retain(|pod| pod.metadata["labels"]["app"] == "report");
            pods
        };
        let mut runs = Vec::new();
        let mut expect_run = |password| {
            let pod = eventually("a run has begun", || pods().get(runs.len()).cloned());
            report_mount(&t, &pod, &vault, password);
            sync_secret(&t, &pod, password);
            runs.push(password);
            wait_runs(&t, &report, &runs);
            t.barrier();
            assert_eq!(pods().len(), runs.len());
        };
        let clean_up = || {
            t.list(JOB, "").iter().for_each(|job| t.delete(&Object::of(job)));
            eventually("the Secret has gone with its Job", || t.find(&db).is_none());
            t.barrier();
            assert_eq!(t.list(JOB, "").len(), 0);
        };

        for (level, password) in [("1", "one"), ("2", "one"), ("3", "two")] {
            t.set(&settings, "level", level);
            expect_run(password);
            if level != "3" {
                clean_up();
            }
        }
        sync_secret(&t, &pods()[2], "three");
        expect_run("three");
        clean_up();
        assert_eq!(t.events_with_reason(&report, "SourceMissing").len(), 0);
    }
}

#[test]
fn a_secret_that_the_class_does_not_sync_is_still_missing() {
    let t = Scenario::new();
    define(&t, &[CLASS, MOUNT]);
    let vault = t.create(manifest(CLASS, "vault"));
    let (db, settings) = (t.object(SECRET, "db"), t.create(config_map("settings", &[("level", "0")])));
    let report = t.create(mounting(cron_job("report").auto().env_from(&db).env_from(&settings), &vault));
    let _lull = start(&t);

    t.set(&settings, "level", "1");
    assert!(t.wait_event(&report, "SourceMissing").message.contains("Secret db"));
    assert_eq!(t.list(JOB, "").len(), 0);
}
