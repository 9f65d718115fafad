//! No deploy tool takes a ConfigStatus for its own. Helm's scenarios show that in the scope `cluster_wide`.

use super::*;
use crate::argocd::server::{HOME, SERVER};
use crate::argocd::{App, lull_that_sees};

#[test]
fn argo_cd_stays_in_sync_and_prunes_no_status() {
    SERVER.tracking_by_label(|| {
        let t = Scenario::new();
        let lull = lull_that_sees(&t, HOME).publishing().start();
        let (db, web) = (t.create(secret("db", &[("password", "one")])), t.object(DEPLOYMENT, "web"));
        let policy = json!({"automated": {"prune": true, "selfHeal": true}});
        let app = App::create(&t, HOME, policy, &[deployment("web").auto().env_from(&db)]);
        t.wait_ready(&web);
        let uid = wait_status(&t, &web, "fresh")["metadata"]["uid"].take();

        t.set(&db, "password", "two");
        t.wait_fresh(&web);
        wait_published(&t, &lull);
        let status = app.refreshed();
        assert!(status["sync"]["status"] == "Synced" && items(&status["resources"]).len() == 1, "{status:#}");
        assert_eq!(wait_status(&t, &web, "fresh")["metadata"]["uid"], uid);
        t.assert_restarts(&web, 1);
    });
}

#[test]
fn opentofu_plans_no_change() {
    let t = Scenario::new();
    let lull = t.lull().publishing().start();
    let module = crate::terraform::Module::new(&t, include_str!("../terraform/manifest.tf"));
    let web = t.object(DEPLOYMENT, "web");
    module.apply("one", "app:1");
    wait_status(&t, &web, "fresh");
    module.apply("two", "app:1");
    t.wait_fresh(&web);
    wait_published(&t, &lull);
    module.assert_no_drift();
}
