//! A ledger of a later lull may name kinds, holds and strategies that this one does not know.

use lull::cluster::ledger::format::{Contents, Flaw};
use lull::model::{WorkloadId, WorkloadKind};
use serde_json::{Value, json};

use crate::generate::sized;
use crate::shelf::{Shelf, mark};

const WEB: &str = "workload/shop/Deployment/web";

fn edited(edit: impl FnOnce(&mut Value)) -> Shelf {
    let mut shelf = Shelf::holding(sized([(0, 1)]));
    let mut document: Value = serde_json::from_str(&shelf.shards[0].json).unwrap();
    edit(&mut document);
    shelf.shards[0].json = document.to_string();
    shelf
}

fn record(hold: &str, method: &str, outcome: &str, kind: &str) -> Value {
    let causes = json!([{"source": {"namespace": "shop", "kind": kind, "name": "db"}, "at": 1}]);
    json!({
        "uid": "u",
        "reverts": 2,
        "pending": {"since": 5, "causes": causes, "held": {"hold": hold, "detail": "", "since": 6}},
        "restart": {"at": 1, "serial": 1, "shape": "AAAAAAAAAAE", "method": method, "outcome": outcome, "causes": causes},
    })
}

#[test]
fn the_part_with_an_unknown_name_is_skipped_and_the_rest_of_its_entry_is_read() {
    let cases = [
        (record("window", "evict", "stuck", "Secret"), None, (true, true, 1)),
        (record("eclipse", "evict", "stuck", "Secret"), Some(r#"hold "eclipse""#), (false, true, 1)),
        (record("window", "teleport", "stuck", "Secret"), Some(r#"strategy "teleport""#), (true, false, 1)),
        (record("window", "evict", "glorious", "Secret"), Some(r#"outcome "glorious""#), (true, false, 1)),
        (record("window", "evict", "stuck", "Vault"), Some(r#"kind "Vault""#), (true, true, 0)),
    ];
    for (record, named, kept) in cases {
        let contents = Contents::read(&edited(|it| it["entries"][WEB] = record).shards).unwrap();
        let web = &contents.ledger.workloads[&WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web")];
        let pending = web.pending.as_ref().unwrap();
        assert_eq!((pending.held.is_some(), web.restart.is_some(), pending.causes.len()), kept, "{named:?}");
        assert_eq!((web.reverts, contents.ledger.jobs.len()), (2, 1));
        assert_eq!(Vec::from_iter(&contents.skipped.0), Vec::from_iter(named));
    }
}

#[test]
fn entries_of_an_unknown_kind_are_named_once_and_outlive_later_writes() {
    let foreign = ["workload/shop/Loom/a", "workload/shop/Loom/b", "source/shop/Vault/c", "freeze/shop/-/d"];
    let mut shelf = edited(|document| {
        foreign.iter().for_each(|name| document["entries"][name] = json!({"anything": [1]}));
        document["settings"]["scope"]["workloads"] = json!(["Loom", "Deployment"]);
        document["settings"]["strategy"] = "teleport".into();
    });
    let contents = Contents::read(&shelf.shards).unwrap();
    assert_eq!(contents.settings.scope.workloads, [WorkloadKind::DEPLOYMENT]);
    let summary = contents.skipped.summary().unwrap();
    assert!(
        summary.contains(r#"(entry "freeze", kind "Loom", kind "Vault", strategy "teleport")"#),
        "{summary}"
    );

    let mut shards = shelf.open();
    shards.apply(sized([(1, 1)]));
    assert_eq!(shelf.save(&mut shards, mark(2)), 1);
    let document: Value = serde_json::from_str(&shelf.shards[0].json).unwrap();
    assert!(foreign.iter().all(|name| document["entries"][name] == json!({"anything": [1]})));
}

#[test]
fn an_entry_of_the_wrong_shape_is_still_damage() {
    let shelf = edited(|it| it["entries"][WEB] = json!({"pending": {"since": 5, "held": {"hold": 7}}}));
    assert_eq!(shelf.read(), Err(Flaw::Damaged(0)));
}
