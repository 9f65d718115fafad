//! A Secret's values stay where they are.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use lull_e2e::{process::scratch_path, *};
use sha2::{Digest, Sha256, Sha512};

/// Writes the Secret with kubectl, which also copies the value into an annotation.
fn apply_password(t: &Scenario, password: &str) {
    let file = scratch_path("secret.json");
    std::fs::write(&file, secret("db", &[("password", password)]).0.to_string()).unwrap();
    t.kubectl(&["apply", "--validate=false", "--filename", file.to_str().unwrap()]);
}

/// The value, and the beginning of each usual unkeyed hash of it, in hexadecimal and base64.
fn giveaways(password: &str) -> Vec<String> {
    let encoded = BASE64_STANDARD.encode(password);
    let bytes = format!("{:?}", password.as_bytes()).replace(['[', ']'], "");
    let mut found = vec![password.to_owned(), encoded.replace('=', ""), hex::encode(password), bytes];
    for input in [password, &encoded, &format!("password={password}"), &format!("password{password}")] {
        for hash in [Sha256::digest(input).to_vec(), Sha512::digest(input).to_vec()] {
            found.extend([hex::encode(&hash[..6]), BASE64_STANDARD.encode(&hash[..6])]);
        }
    }
    found
}

fn ledger(t: &Scenario) -> String {
    let shards = t.in_namespace(&t.state_namespace).list(CONFIG_MAP, "lull.dev/instance");
    shards.iter().map(|shard| text(&shard["data"]["ledger.json"])).collect()
}

#[test]
fn neither_a_value_nor_an_unkeyed_hash_of_it_appears_in_any_object_log_or_metric() {
    let t = Scenario::new();
    apply_password(&t, "hunter2");
    let web = t.deploy(deployment("web").auto().env_from(&t.object(SECRET, "db")));
    let mut lull = t.lull().flag("--log-level=trace").env("RUST_LOG", "trace").start();
    for password in ["hunter3", "hunter2"] {
        apply_password(&t, password);
        t.wait_fresh(&web);
    }
    t.wait_event(&web, "Reloaded");
    let mut places = vec![("the metrics".to_owned(), lull.metrics().0)];
    lull.stop();

    places.push(("the log".to_owned(), lull.log()));
    for namespace in [&t.namespace, &t.state_namespace] {
        for kind in [SECRET, CONFIG_MAP, LEASE, EVENT, DEPLOYMENT, REPLICA_SET, POD] {
            let objects = t.in_namespace(namespace).list(kind, "");
            for object in objects.iter().filter(|object| object["metadata"]["name"] != "db") {
                places.push((
                    Object::of(object).to_string(),
                    format!("{object} {:?}", kubelet::data(kind, object)),
                ));
            }
        }
    }
    assert!(ledger(&t).contains("password"), "the ledger must be among the places searched");
    for giveaway in ["hunter2", "hunter3"].into_iter().flat_map(giveaways) {
        for (place, content) in &places {
            assert!(!content.contains(&giveaway), "{giveaway} is in {place}");
        }
    }
}

/// No list of hashes can be complete. But any unkeyed one would be the same wherever it is computed.
#[test]
fn two_installs_share_no_digest_of_the_same_value() {
    // The annotation is hexadecimal. The ledger has 64 bits in base64, which end in one of a few characters.
    let digest = regex::Regex::new(r#"[0-9a-f]{64}|"[0-9A-Za-z+/]{10}[AEIMQUYcgkosw048]"[,}\]]"#).unwrap();
    let [first, second, unrelated] = ["hunter", "hunter", "other"].map(|word| {
        let t = Scenario::new();
        let db = t.create(secret("db", &[("password", &format!("{word}1"))]));
        let web = t.deploy(deployment("web").auto().env_from(&db));
        let mut lull = t.lull().start();
        t.set(&db, "password", &format!("{word}2"));
        t.wait_fresh(&web);
        lull.stop();
        let stored = format!("{} {}", ledger(&t), t.get(&web)["spec"]["template"]["metadata"]);
        digest.find_iter(&stored).map(|found| found.as_str().to_owned()).collect::<BTreeSet<_>>()
    });
    assert!(first.len() >= 3, "the annotation, the key and the value each have a digest: {first:?}");
    // What an install with other values has too, such as a digest of the pod template, says nothing about them.
    let telling = &(&first & &second) - &unrelated;
    assert!(telling.is_empty(), "{telling:?}");
}

#[test]
fn the_ledger_forgets_a_source_that_nothing_refers_to() {
    let t = Scenario::new();
    let db = t.create(secret("short-lived", &[("password", "one")]));
    t.create(secret("unread", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let _lull = t.lull().start();
    eventually("the ledger has the source", || ledger(&t).contains("short-lived"));
    assert!(!ledger(&t).contains("unread"));

    t.delete(&web);
    eventually("the ledger has dropped it", || !ledger(&t).contains("short-lived"));
}
