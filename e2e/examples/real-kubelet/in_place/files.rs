//! The proof has to find each file where the kubelet puts it. A wrong path would end in `unverified`, or in a restart.

use lull_e2e::lull::commands::run;
use lull_e2e::*;

use super::app::App;
use super::setup::{self, granted};
use super::tenant;

pub fn the_proof_follows_each_kind_of_volume_and_keys_that_come_and_go(t: &Scenario) {
    let whole = t.create(config_map("whole", &[("a", "1")]));
    let picked = t.create(secret("picked", &[("used", "2"), ("unused", "x")]));
    let projected = t.create(secret("projected", &[("c", "3")]));
    let renamed =
        json!({"secret": {"secretName": "picked", "items": [{"key": "used", "path": "it's a & b.txt"}]}});
    let manifest = tenant::manifest("web", "PUT :web/cgi-bin/app/reload");
    let manifest = manifest.volume(&whole, &[]).mount(renamed).projected(&projected, &[]);
    let app = App::deploy(t, manifest, tenant::loaded, "123");
    let _lull = setup::start(granted(t).set("loopLimit=0"));

    let changes = [
        (&whole, json!({"binaryData": {"b": "NA=="}}), "1423"),
        (&whole, json!({"data": {"a": null}}), "423"),
        (&picked, json!({"stringData": {"used": "5"}}), "453"),
        (&projected, json!({"stringData": {"c": "6"}}), "456"),
    ];
    for (round, (source, patch, loaded)) in changes.into_iter().enumerate() {
        t.patch(source, patch);
        run(t, "wait deployment/web").expect(0, &["is fresh and ready"]);
        app.serves(loaded).expect("wait ends only after the reload");
        assert_eq!(app.calls().len(), round + 1, "{:#?}", app.calls());
    }
    app.assert_never_restarted();
}
