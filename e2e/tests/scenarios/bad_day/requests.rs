//! `lull restart`.

use lull_e2e::process::Process;

use super::*;
use crate::commands::cli::command;
use crate::flux::Flux;
use crate::terraform::Module;

/// Restarts a workload, waits as a pipeline would, and checks that each of its pods has been replaced once.
#[track_caller]
fn restart(t: &Scenario, workload: &Object) {
    let (before, had) = (t.pods(workload), t.all_pods(workload).len());
    run(t, &format!("restart {workload}")).expect(0, &[]);
    run(t, &format!("wait {workload}")).expect(0, &[]);
    let after = t.pods(workload);
    assert!(after.iter().all(|pod| pod.ready && before.iter().all(|old| old.uid != pod.uid)), "{after:#?}");
    assert_eq!(t.all_pods(workload).len(), had + before.len());
    wait_request_gone(t, workload);
}

#[track_caller]
fn wait_request_gone(t: &Scenario, workload: &Object) {
    eventually("the request is gone", || {
        t.get(workload)["metadata"]["annotations"]["lull.dev/restart"].is_null()
    });
}

#[test]
fn it_restarts_every_kind_once_stale_or_not_and_past_windows_pacing_and_approval() {
    let t = Scenario::new();
    t.annotate(&namespace_of(&t), "lull.dev/window", &closed_window());
    let held = [
        deployment("web").annotate("lull.dev/mode", "approve").annotate("lull.dev/debounce", "1h"),
        stateful_set("store")
            .annotate("lull.dev/mode", "notify")
            .annotate("lull.dev/after", "deployment/evicted"),
        daemon_set("agent"),
        deployment("evicted").annotate("lull.dev/strategy", "evict"),
    ];
    let all = deploy_all(&t, held.map(|workload| with_secret(&t, workload)));
    let plain = t.deploy(deployment("plain"));
    let mut lull = t.lull().flag("--loop-limit=1").flag("--loop-delay=30m").start();
    run(&t, "restart deployment/plain").expect(1, &["does not watch"]);

    std::thread::scope(|threads| {
        for workload in &all {
            threads.spawn(|| {
                restart(&t, workload);
                set_password(&t, workload, "two");
                restart(&t, workload);
                wait_up_on(&t, workload, "two");
            });
        }
    });
    lull.kill();
    lull.start();
    t.barrier_with(|sentinel| sentinel.auto().annotate("lull.dev/window", "00:00-24:00"));
    assert_eq!(all.each_ref().map(|workload| t.all_pods(workload).len()), [3, 3, 6, 3]);
    t.assert_restarts(&plain, 0);
}

#[test]
fn it_waits_for_a_missing_source() {
    let t = Scenario::new();
    let web = t.deploy(with_secret(&t, recreated("web")));
    let lull = t.lull().start();
    t.delete(&t.object(SECRET, "web"));
    assert_names(&said(&t, "restart deployment/web"), &["missing-source"]);
    lull.wait_hold(&web, "missing-source");
    t.barrier();
    assert_eq!(t.all_pods(&web).len(), 1);

    t.create(secret("web", &[("password", "one")]));
    eventually("it has been restarted", || t.all_pods(&web).len() == 2);
    wait_up_on(&t, &web, "one");
}

fn said(t: &Scenario, line: &str) -> String {
    let ran = run(t, line);
    ran.out + &ran.err
}

#[test]
fn it_waits_for_a_deploy_even_with_force() {
    let t = Scenario::new();
    let lull = t.lull().flag("--settle=10m").start();
    let (helm, web, job) =
        (t.helm(HelmVersion::V4), t.object(DEPLOYMENT, "web"), t.object(JOB, "web-migrate"));
    helm.run(&["install", "web", APP_CHART]);
    t.wait_ready(&web);
    let gate = t.gate(&job, Stage::Ready);
    let mut upgrade = helm.spawn(&["upgrade", "web", APP_CHART, "--set=job.hooks=pre-upgrade"]);
    eventually("the hook runs", || t.pods(&job).iter().any(|pod| pod.started.is_some()));

    let request = Process::spawn(&mut command(&t, "restart deployment/web --force")).unwrap();
    lull.wait_hold(&web, "helm");
    eventually("the command says what holds it", || request.output().contains("helm"));
    t.barrier();
    assert_eq!(t.all_pods(&web).len(), 1);

    drop(gate);
    assert!(upgrade.wait().success(), "{}", upgrade.output());
    let new = eventually("it has been restarted", || t.all_pods(&web).get(1).cloned());
    assert_eq!(helm.status_at("web", new.created).as_deref(), Some("deployed"));
}

#[test]
fn flux_does_not_undo_it_as_it_undoes_kubectl_rollout_restart() {
    let f = Flux::new();
    let revision = f.push(&[("app", &[f.db("one"), f.deployment("app:1")])]);
    let kustomization = f.kustomize("app", json!({}));
    f.wait_applied(&kustomization, &revision);
    f.t.wait_ready(&f.web);
    let _lull = f.start_lull();
    let rollouts_after_a_run = || {
        let request = f.request_run(&kustomization);
        f.wait_done(&kustomization, |status| status["lastHandledReconcileAt"] == request);
        f.t.wait_ready(&f.web);
        f.t.rollouts(&f.web)
    };

    restart(&f.t, &f.web);
    assert_eq!([rollouts_after_a_run(), rollouts_after_a_run()], [1, 1]);

    f.t.kubectl(&["rollout", "restart", "deployment/web"]);
    f.t.wait_ready(&f.web);
    assert_eq!(rollouts_after_a_run(), 3);
}

fn opentofu_sees_nothing(workload: &str) {
    let t = Scenario::new();
    let _lull = t.lull().flag("--settle=1s").start();
    let (module, web) = (Module::new(&t, workload), t.object(DEPLOYMENT, "web"));
    module.apply("one", "app:1");
    t.wait_ready(&web);
    restart(&t, &web);
    module.assert_no_drift();
}

#[test]
fn a_plan_for_kubernetes_deployment_v1_is_empty_afterwards() {
    opentofu_sees_nothing(include_str!("../terraform/deployment.tf"));
}

#[test]
fn a_plan_for_kubernetes_manifest_is_empty_afterwards() {
    opentofu_sees_nothing(include_str!("../terraform/manifest.tf"));
}
