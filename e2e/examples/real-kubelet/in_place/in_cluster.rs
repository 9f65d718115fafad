//! A reload by the lull that Helm has installed, which runs from its image and reaches the API server as a pod does.

use lull_e2e::*;

use super::tenant::{self, manifest, post};

/// What that lull has to be installed with.
pub const VALUES: &str = "--set=inPlace.http=true,inPlace.exec=true";

pub fn an_app_is_reloaded_with_proof(t: &Scenario) {
    let (config, [app]) = tenant::deploy(t, [manifest("reloading", &post("reload"))]);
    t.set(&config, "value", "second");

    app.wait_serves("second");
    lull::commands::run(t, "wait deployment/reloading").expect(0, &["is fresh and ready"]);
    assert_eq!(app.calls().len(), 1, "{:#?}", app.calls());
    app.assert_never_restarted();
}
