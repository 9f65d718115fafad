//! Large objects are handled, and one that is past a limit is refused alone.

use lull_e2e::{chaos::wait_remembered, *};

use super::{Reader, state};

fn secret_with_keys(name: &str, keys: impl Iterator<Item = String>) -> Manifest {
    let data: Value = keys.map(|key| (key, "eA==")).collect();
    manifest(SECRET, name).merge(json!({"data": data}))
}

#[test]
fn a_secret_of_a_mebibyte_and_one_of_ten_thousand_keys_are_followed_across_a_restart() {
    const MEBIBYTE: usize = 1 << 20;
    let t = Scenario::new();
    let large = t.create(secret("large", &[("blob", &"a".repeat(MEBIBYTE))]));
    let many = t.create(secret_with_keys("many", (0..10_000).map(|number| format!("k{number}"))));
    let of_large = t.deploy(deployment("large").auto().volume(&large, &[]));
    let [of_first, of_last] = ["k0", "k9999"].map(|key| t.deploy(deployment(key).auto().env(&many, key)));
    let mut lull = t.lull().start();

    t.set(&many, "k9999", "y");
    t.wait_fresh(&of_last);
    assert!(lull.stop().success());
    t.set(&large, "blob", &format!("{}b", "a".repeat(MEBIBYTE - 1)));
    lull.start();
    t.wait_fresh(&of_large);
    t.barrier();
    for (workload, restarts) in [(&of_large, 1), (&of_first, 0), (&of_last, 1)] {
        t.assert_restarts(workload, restarts);
    }
    assert_eq!(lull.metrics().sum("lull_ledger_writable", &[]), 1.0);
}

#[test]
fn an_annotation_past_a_limit_is_reported_on_its_workload_and_disturbs_no_other() {
    const RELOAD: &str = "secret.reloader.stakater.com/reload";
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let names: Vec<_> = (0..257).map(|number| format!("s{number}")).collect();
    let cases = [
        ("long", RELOAD, "a".repeat(1025), "longer than 1024 bytes"),
        ("intricate", RELOAD, "(a{999}){999}".to_owned(), "is left out"),
        ("numerous", RELOAD, names.join(","), "only the first 256 patterns"),
        ("patient", "lull.dev/debounce", "9000h".to_owned(), "9000h"),
    ]
    .map(|(name, key, value, message)| {
        (t.create(deployment(name).replicas(0).auto().annotate(key, &value)), message)
    });
    let _lull = t.lull().start();

    for (workload, message) in &cases {
        let event = t.wait_event(workload, "BadAnnotation");
        assert!(event.message.contains(message), "{workload}: {}", event.message);
    }
    web.edit(&t);
    web.assert_settles_after(&t, 1);
}

#[test]
fn a_workload_with_too_many_references_is_reported_and_one_at_the_limit_is_not() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let [at_limit, past_limit] = [1000, 1001].map(|count| {
        let others = (1..count).map(|number| t.object(SECRET, &format!("s{number}")));
        let reader = deployment(&format!("reads{count}")).replicas(0).auto().env_from(&web.source);
        t.create(others.fold(reader, |reader, source| reader.optional_env_from(&source)))
    });
    let _lull = t.lull().start();

    assert!(t.wait_event(&past_limit, "LimitExceeded").message.contains("more than 1000 sources"));
    web.edit(&t);
    web.assert_settles_after(&t, 1);
    assert!(t.events_with_reason(&at_limit, "LimitExceeded").is_empty());
}

#[test]
fn a_history_past_its_limit_is_merged_and_still_tells_a_stale_pod_from_a_fresh_one() {
    let t = Scenario::new();
    let shared = t.create(config_map("shared", &[("once", "0"), ("noisy", "0"), ("still", "0")]));
    let [once, noisy, still] =
        ["once", "noisy", "still"].map(|key| t.deploy(deployment(key).auto().env(&shared, key)));
    let mut lull = t.lull().flag("--debounce=1m").start();

    t.set(&shared, "once", "1");
    (1..=40).for_each(|round| t.set(&shared, "noisy", &round.to_string()));
    let ledger = state(&t, &lull, CONFIG_MAP, "-ledger-0");
    let stored = || {
        let document: Value = serde_json::from_str(t.find(&ledger)?["data"]["ledger.json"].as_str()?).ok()?;
        Some(
            items(
                &document["entries"][format!("source/{}/ConfigMap/shared", t.namespace)]["history"]["past"],
            )
            .to_vec(),
        )
    };
    let version: u64 = text(&t.get(&shared)["metadata"]["resourceVersion"]).parse().unwrap();
    let changes = eventually("the last change is stored", || {
        stored().filter(|changes| changes.last().is_some_and(|last| last["end"]["bounds"]["by"] == version))
    });
    assert_eq!(changes.len(), 32);

    lull.kill();
    lull.flags.clear();
    lull.start();
    t.wait_fresh(&once);
    t.wait_fresh(&noisy);
    t.barrier();
    for (workload, restarts) in [(&once, 1), (&noisy, 1), (&still, 0)] {
        t.assert_restarts(workload, restarts);
    }
}

#[test]
fn changes_to_an_ignored_key_are_not_written_to_the_ledger() {
    let t = Scenario::new();
    let shared = config_map("shared", &[("heartbeat", "0"), ("url", "0")]);
    let shared = t.create(shared.annotate("lull.dev/ignore-keys", "heartbeat"));
    let web = t.deploy(deployment("web").auto().env_from(&shared));
    let mut lull = t.lull().start();
    wait_remembered(&t, &lull, &shared);
    let ledger = state(&t, &lull, CONFIG_MAP, "-ledger-0");
    let entry = || {
        let document: Value = serde_json::from_str(text(&t.get(&ledger)["data"]["ledger.json"])).unwrap();
        document["entries"][format!("source/{}/ConfigMap/shared", t.namespace)].clone()
    };
    // The ledger notes that a source has changed at all, once.
    t.set(&shared, "heartbeat", "1");
    let before = eventually("the ledger has the first change", || {
        Some(entry()).filter(|entry| !entry["history"]["first"].is_null())
    });

    (2..=40).for_each(|round| t.set(&shared, "heartbeat", &round.to_string()));
    t.barrier();
    // A lull that stops stores all that it has yet to.
    assert!(lull.stop().success());
    assert_eq!(entry(), before);

    t.set(&shared, "url", "1");
    lull.start();
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

#[test]
fn a_source_too_large_for_the_ledger_is_reported_and_loses_no_change() {
    let t = Scenario::new();
    let key = |number: usize| format!("{number:x>253}");
    let huge = t.create(secret_with_keys("huge", (0..3500).map(key)));
    let reader = t.deploy(deployment("reader").auto().env(&huge, &key(0)));
    let web = Reader::deploy(&t, "web");
    let mut lull = t.lull().start();

    assert!(
        t.wait_event(&reader, "LimitExceeded").message.contains("no room for the digests of Secret huge")
    );
    wait_remembered(&t, &lull, &web.source);
    assert_eq!(lull.metrics().get("lull_ledger_writable", &[]), Some(0.0));
    t.set(&huge, &key(0), "y");
    t.wait_fresh(&reader);
    t.assert_restarts(&reader, 1);

    // The next lull has no digests to compare this change with.
    assert!(lull.stop().success());
    next_second();
    t.set(&huge, &key(0), "z");
    lull.start();
    t.wait_fresh(&reader);
    t.barrier();
    t.assert_restarts(&reader, 2);
    t.assert_restarts(&web.workload, 0);

    t.delete(&reader);
    lull.wait_metric("lull_ledger_writable", &[], 1.0);
}

#[test]
fn a_job_too_large_to_copy_is_reported_and_never_deleted() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let mut large = job("large").auto().env_from(&web.source);
    large.template()["spec"]["containers"][0]["args"] = json!(["x".repeat(256 * 1024)]);
    let large = t.create(large);
    let _lull = t.lull().start();

    web.edit(&t);
    assert!(t.wait_event(&large, "ReloadFail").message.contains("larger than"));
    web.assert_settles_after(&t, 1);
    assert!(t.writes().iter().all(|write| write.resource != "jobs"));
}
