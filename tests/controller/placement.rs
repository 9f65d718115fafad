//! Settings on the pod template, and settings that are misspelt or written as labels.

use crate::kit::*;

const MODE: &str = "lull.dev/mode";

#[test]
fn a_setting_that_holds_counts_on_the_template_and_the_workload_s_own_wins() {
    let settings = [
        (MODE, "approve", "approval", "auto"),
        ("lull.dev/window", "22:00-23:00", "window", "12:00-13:00"),
        ("lull.dev/debounce", "1h", "debounce", "1s"),
        ("lull.dev/after", "deployment/a", "after", ""),
    ];
    for (key, value, hold, own) in settings {
        let readers = [deployment("a"), deployment("b").annotate_template(key, value)];
        let (mut kit, db, [a, b]) = started(no_hold_events(), readers);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(a);
        kit.expect_hold(b, hold);
        assert_eq!(kit.allow_event(b, "ApprovalNeeded"), key == MODE);
        kit.annotate(b, key, own);
        kit.expect_restart(b);
    }
}

#[test]
fn the_strategy_the_soak_the_canary_and_the_longest_hold_count_on_the_template() {
    let settings = [("strategy", "evict"), ("soak", "1m"), ("canary", "true"), ("max-hold", "20s")];
    let z = settings.iter().fold(deployment("z").released(), |z, (name, value)| {
        z.annotate_template(&format!("lull.dev/{name}"), value)
    });
    let (mut kit, db, [a, z]) = started(Settings { staged: true, ..no_hold_events() }, [deployment("a"), z]);
    kit.upgrade(lull::model::Stage::Writing);
    kit.set(db, "password", "two");
    kit.pass(20);
    kit.expect_event(z, "HoldExpired");
    kit.expect_begin(z).says(&["Strategy evict"]);
    kit.finish(z);
    assert!(kit.pass_until_write() > seconds(50));
    kit.expect_restart(a);
}

#[test]
fn a_request_on_the_template_does_nothing() {
    let (mut kit, db, []) = started(Settings::default(), []);
    let web = kit
        .create(deployment("web").env_from(db).annotate_template("lull.dev/restart", "2027-03-22T12:00:00Z"));
    kit.expect_event(web, "BadAnnotation").says(&["does nothing here"]);
    kit.pass(MINUTE);
    kit.expect_fresh(web);
}

#[test]
fn a_guard_that_is_misspelt_or_a_label_is_told_wherever_it_stands() {
    let guards = [(MODE, "notify"), ("lull.dev/window", "22:00-23:00"), ("lull.dev/freeze", "true")];
    for (key, value) in guards {
        let (short, foreign) = (&key[..key.len() - 1], key.replace("lull.dev", "lul.dev"));
        let slips = [
            ("annotations", short, value),
            ("annotations", &foreign, value),
            ("annotations", key, "nonsense"),
            ("labels", key, value),
            ("labels", short, value),
        ];
        for (map, written, value) in slips {
            for place in ["workload", "template", "namespace"] {
                println!("{map} {written}={value} on the {place}");
                let (mut kit, _, [web]) = started(Settings::default(), [deployment("web")]);
                let patch = json!({"metadata": {map: {written: value}}});
                match place {
                    "workload" => kit.patch(web, patch),
                    "template" => kit.patch(web, json!({"spec": {"template": patch}})),
                    _ => kit.patch(SHOP, patch),
                }
                assert!(kit.expect_event(web, "BadAnnotation").says(&[key]).warning);
                kit.pass(MINUTE);
            }
        }
    }
}

#[test]
fn a_label_beside_its_annotation_or_for_a_selector_is_no_mistake() {
    let (mut kit, _, [web]) = started(Settings::default(), [deployment("web").annotate(MODE, "auto")]);
    let labels = json!({"metadata": {"labels": {MODE: "auto", "reloader": "enabled", "lull.dev/team": "a"}}});
    kit.patch(web, labels.clone());
    kit.patch(web, json!({"spec": {"template": labels}}));
    kit.annotate(SHOP, MODE, "auto");
    kit.patch(SHOP, labels);
    kit.expect_nothing();
}
