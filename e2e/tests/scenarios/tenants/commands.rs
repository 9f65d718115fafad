//! `status`, `explain`, `wait` and kubectl, as a tenant.

use lull_e2e::fault_proxy::{Fault, FaultProxy};
use lull_e2e::kubelet::faults::CRASH;
use lull_e2e::process::Process;

use super::*;

fn app(t: &Scenario) -> (Object, Object) {
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    (db, web)
}

#[track_caller]
fn assert_up_on(t: &Scenario, workload: &Object, password: &str) {
    let pods = t.pods(workload);
    assert!(matches!(&pods[..], [pod] if pod.ready && pod.value("password") == Some(password)), "{pods:#?}");
}

#[test]
fn with_view_in_one_namespace_all_three_commands_work_and_the_ledger_stays_hidden() {
    let t = Scenario::in_scope(Scope::ClusterWide);
    let (db, web) = app(&t);
    t.create(deployment("plain").replicas(0));
    let (neighbour, ignored) = (t.add_namespace("neighbour"), t.add_namespace("ignored"));
    let vault = neighbour.create(secret("vault", &[("token", "one")]));
    let hidden = deployment("hidden").in_namespace(&neighbour.namespace).annotate("lull.dev/debounce", "20s");
    t.deploy(hidden.auto().env_from(&vault));
    let lull = t.lull().set(&format!("reloader.ignoreNamespaces={}", ignored.namespace)).start();
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");
    let home = &t.state_namespace;
    tenant.kubectl(&format!("get configmaps -n {home}")).expect(1, &["forbidden"]);
    tenant.kubectl(&format!("get lease {} -n {home}", lull.install.name)).expect(1, &["forbidden"]);

    tenant.lull("wait deployment/web").expect(0, &["deployment/web is fresh and ready"]);
    tenant.lull("wait deployment/plain").expect(1, &["does not watch", "opts it in"]);
    t.set(&db, "password", "two");
    tenant.lull("wait --all").expect(0, &["deployment/web is fresh and ready"]);
    assert_up_on(&t, &web, "two");

    t.annotate(&web, "lull.dev/mode", "approve");
    next_second();
    t.set(&db, "password", "three");
    neighbour.set(&vault, "token", "two");
    let status = wait_status(&t, &web, "stale");
    let mut shown = vec![
        tenant.lull("status -o wide").expect(0, &["secret/db"]),
        tenant
            .lull("explain deployment/web")
            .expect(0, &["1 of 1 pod on old config", "changed password", "approve"]),
        tenant.lull("explain deployment/web -o json").expect(0, &[&t.pods(&web)[0].object.name]),
        tenant.kubectl("get configstatus").expect(0, &["STATE", "HOLD"]),
    ];
    assert!(
        matches!(shown[0].row("deployment/web")[..], [_, "stale", "1/1", "1", _, "approval", ..]),
        "{shown:#?}"
    );
    assert_eq!((&*shown[0].err, &shown[3].row("deployment-web")[1..3]), ("", &["stale", "approval"][..]));
    tenant.lull("wait deployment/web --timeout=4s").expect(3, &["timed out"]);
    tenant.kubectl("wait configstatus/deployment-web --for=condition=Ready --timeout=0").expect(1, &[]);

    shown.push(
        tenant
            .kubectl(&format!("get lease {}.heartbeat -n {home} -o yaml", lull.install.name))
            .expect(0, &[]),
    );
    let all = format!("{shown:?}{status}");
    let approval = t.wait_event(&web, "ApprovalNeeded").message;
    let token = approval.rsplit(' ').next().unwrap();
    let marker = t.get(&web)["spec"]["template"]["metadata"]["annotations"]["lull.dev/config-hash"].take();
    let ledger = t.get(&Object::new(CONFIG_MAP, home, &format!("{}-ledger-0", lull.install.name)));
    let ledger: Value = serde_json::from_str(text(&ledger["data"]["ledger.json"])).unwrap();
    let digest =
        &ledger["entries"][format!("source/{}/Secret/db", t.namespace)]["history"]["data"]["password"];
    for secret in
        [&neighbour.namespace, &ignored.namespace, "hidden", "vault", token, text(&marker), text(digest)]
    {
        assert!(!all.contains(secret), "{secret:?} shows in {all}");
    }

    t.annotate(&web, "lull.dev/approved", token);
    tenant.kubectl("wait configstatus/deployment-web --for=condition=Ready --timeout=100s").expect(0, &[]);
    assert_up_on(&t, &web, "three");
    let asked = t.cluster.audit.requests(|it| it.user == tenant.user);
    assert!(asked.iter().all(|it| it.resource != "secrets" && !it.is_write()), "{asked:#?}");
}

#[test]
fn a_tenants_wait_never_answers_from_before_its_start() {
    let t = Scenario::new();
    let (db, web) = app(&t);
    let proxy = FaultProxy::start(&t.cluster);
    let mut lull = t.lull().publishing().server(&proxy.url).start();
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");
    tenant.lull("wait deployment/web").expect(0, &[]);

    // The status says fresh, and the pods are ready. Only the heartbeat shows that this proves nothing.
    lull.stop();
    t.set(&db, "password", "two");
    tenant.lull("wait deployment/web --timeout=4s").expect(3, &["to catch up"]);

    // Now the heartbeat is new, but the status cannot be corrected.
    proxy.inject(|call| {
        (call.path.contains("/configstatuses/") && call.method == "PUT").then_some(Fault::Status(500))
    });
    let gate = t.gate(&web, Stage::Ready);
    lull.start();
    t.wait_write(&web, 1);
    drop(gate);
    t.wait_fresh(&web);
    t.annotate(&web, "lull.dev/mode", "notify");
    t.set(&db, "password", "three");
    tenant.lull("wait deployment/web --timeout=6s").expect(3, &[]);
    tenant.lull("status").expect(0, &["is behind"]);
    wait_status(&t, &web, "fresh");

    proxy.inject(|_| None);
    let mut wait = Process::spawn(&mut tenant.command("wait deployment/web")).unwrap();
    eventually("wait shows the hold", || wait.output().contains("notify"));
    t.annotate(&web, "lull.dev/mode", "auto");
    assert!(wait.wait().success(), "{}", wait.output());
    assert_up_on(&t, &web, "three");
}

#[test]
fn a_tenants_wait_fails_on_a_bad_value_and_passes_on_its_correction() {
    let t = Scenario::new();
    let (db, web) = app(&t);
    let _lull = t.lull().publishing().flag("--debounce=3s").flag("--soak=2s").start();
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");
    let _gate = t.gate(&web, Stage::Restart);

    t.set(&db, "password", CRASH);
    tenant
        .lull("wait deployment/web")
        .expect(4, &["did not come up on Secret db (key password", "CrashLoopBackOff"]);
    tenant.kubectl("wait configstatus/deployment-web --for=condition=Stalled --timeout=0").expect(0, &[]);

    // The status stays stuck through the debounce.
    t.set(&db, "password", "two");
    tenant.lull("wait deployment/web").expect(0, &[]);
    assert_up_on(&t, &web, "two");
    assert_eq!(t.get(&status_of(&web))["status"]["lastRestart"]["outcome"], "succeeded");
}

#[test]
fn an_error_that_rbac_causes_says_so() {
    let t = Scenario::new();
    let (db, web) = app(&t);
    let elsewhere = t.add_namespace("elsewhere").namespace;
    let _lull = t.lull().publishing().set("configStatus.readers={platform}").start();
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");
    wait_status(&t, &web, "fresh");

    tenant.lull("wait deployment/web").expect(1, &["RBAC", ".heartbeat"]);
    tenant.lull("status").expect(0, &["RBAC", "deployment/web"]);
    tenant.lull(&format!("status -n {elsewhere}")).expect(1, &["RBAC forbids you to list configstatuses"]);
    tenant.lull("status -A").expect(1, &["RBAC", "name one namespace"]);
    tenant.lull("restart deployment/web").expect(1, &["RBAC forbids you to list ConfigMaps"]);
    t.set(&db, "password", "two");
    t.wait_fresh(&web);
}

#[test]
fn a_tenant_sees_a_pod_that_missed_a_write_before_lull_came_as_unknown() {
    let t = Scenario::new();
    let (db, web) = app(&t);
    next_second();
    t.set(&db, "password", "two");
    let _lull = t.lull().publishing().start();
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");

    tenant.lull("wait deployment/web").expect(0, &["is unknown and ready", "warning:", "has no history"]);
    assert_eq!(tenant.lull("status").row("deployment/web")[1], "unknown");
    let plugins = lull_e2e::process::scratch_dir("plugins");
    std::os::unix::fs::symlink(lull::binary(), plugins.join("kubectl-lull")).unwrap();
    let mut kubectl = t.cluster.command(tools::KUBECTL.path());
    kubectl.env("PATH", plugins).env("KUBECONFIG", &tenant.kubeconfig).args([
        "lull",
        "wait",
        "deployment/web",
    ]);
    Ran::of(&mut kubectl)
        .expect(0, &["of which lull has no history", "run: kubectl lull restart deployment/web"]);
    tenant.kubectl("get configstatus -o wide").expect(0, &["unless it started before"]);
    crate::commands::cli::run(&t, "restart deployment/web").expect(0, &[]);
    tenant.lull("wait deployment/web").expect(0, &["is fresh and ready"]);
    assert_up_on(&t, &web, "two");
    assert!(t.get(&status_of(&web))["status"]["knownFrom"].is_null());
}
