//! Annotations as large as the API server allows. Each is refused in part or whole, and the workload goes on.

use crate::kit::*;

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(",")
}

#[test]
fn after_has_at_most_256_entries_and_those_still_hold() {
    let (mut kit, db, [first, last, web]) =
        started(Settings::default(), [deployment("0"), deployment("24999"), deployment("web")]);
    kit.annotate(web, "lull.dev/after", &*list(25_000, |number| format!("deploy/{number}")));
    kit.expect_event(web, "BadAnnotation").says(&["lull.dev/after", "first 256", "name fewer"]);
    let before = kit.work();
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(first);
    kit.expect_restart(last);
    kit.roll_out(first);
    kit.expect_restart(web);
    assert!(kit.work() - before < 2000);
}

#[test]
fn keys_past_the_limit_are_not_ignored() {
    for ignored in [list(40_000, |number| format!("k{number}")), format!("k0,{},k1000", "x".repeat(200_000))]
    {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        kit.annotate(db, "lull.dev/ignore-keys", &*ignored);
        kit.expect_event(web, "BadAnnotation").says(&["Secret db", "not ignored", "1000 keys"]);
        kit.set(db, "k0", "two");
        kit.pass(MINUTE);
        kit.set(db, "k1000", "two");
        kit.pass(5);
        kit.expect_restart(web);
    }
}

#[test]
fn a_window_that_is_too_long_holds_the_restart_and_stays_out_of_the_ledger() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.annotate(SHOP, "lull.dev/window", &*format!("{} 22:00-23:00", list(60_000, |_| "Mon".into())));
    kit.expect_event(web, "BadAnnotation").says(&["lull.dev/window", "2048 bytes"]);
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.expect_hold(web, "bad-annotation");
    assert!(kit.ledger.bytes() < 4096);
}

#[test]
fn thousands_of_unknown_keys_hide_no_known_one() {
    let keys: serde_json::Value = (0..10_000).map(|number| (format!("lull.dev/a{number}"), "")).collect();
    let metadata = json!({"annotations": keys, "labels": keys});
    for place in ["workload", "template", "source", "namespace"] {
        let web = deployment("web").annotate("lull.dev/debounce", "20s");
        let (mut kit, db, [web]) = started(Settings::default(), [web]);
        match place {
            "workload" => kit.patch(web, json!({"metadata": metadata})),
            "template" => kit.patch(web, json!({"spec": {"template": {"metadata": metadata}}})),
            "source" => kit.patch(db, json!({"metadata": metadata})),
            _ => kit.patch(SHOP, json!({"metadata": metadata})),
        }
        kit.expect_event(web, "BadAnnotation").says(&["10000 annotations", "16 are checked"]);
        assert_eq!(kit.take_writes(), []);
        kit.roll_out(web);
        kit.pass(1);
        kit.set(db, "password", "two");
        kit.pass(20);
        kit.expect_restart(web);
    }
}

#[test]
fn patterns_that_are_slow_to_compile_are_left_out_unread() {
    for slow in [r"(?i)\p{Any}".repeat(90), format!("(?iu){}", r"[\S]".repeat(250))] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        kit.annotate(web, "secret.reloader.stakater.com/reload", &*list(250, |_| slow.clone()));
        kit.expect_event(web, "BadAnnotation").says(&["64 bytes", "Unicode"]);
        assert_eq!(kit.take_writes(), []);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(web);
    }
}

#[test]
fn long_lists_of_exclusions_and_of_passes_need_no_limit() {
    let names = list(30_000, |number| format!("s{number}"));
    let excluding =
        deployment("other").annotate("secrets.exclude.reloader.stakater.com/reload", &format!("{names},db"));
    let (mut kit, db, [web, other]) = started(Settings::default(), [deployment("web"), excluding]);
    kit.annotate_instance(&[("lull.dev/freeze", "true"), ("lull.dev/freeze-except", &names)]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_event(web, "RestartHeld").says(&["frozen"]);
    kit.expect_fresh(other);
}
