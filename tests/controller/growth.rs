//! Four times the job costs at most six times as much. Costs are counted, not timed.

use crate::kit::*;

const RELOAD: &str = "secret.reloader.stakater.com/reload";

/// Runs a job at two sizes. It returns its costs.
#[track_caller]
fn grows_with_the_job<const N: usize>(size: usize, job: impl Fn(usize) -> [u64; N]) {
    let (small, large) = (job(size), job(4 * size));
    println!("{size} cost {small:?}, and {} cost {large:?}", 4 * size);
    assert!(
        small.iter().zip(large).all(|(small, large)| *small > 0 && large <= 6 * small),
        "{small:?} {large:?}"
    );
}

fn fleet(settings: Settings, size: usize, app: impl Fn(usize, Manifest) -> Manifest) -> (Kit, Ref) {
    let mut kit = Kit::new();
    kit.settings = settings;
    let db = kit.create(secret("db", &[("password", "one")]));
    for number in 0..size {
        kit.deploy(app(number, deployment(&format!("app{number}")).env_from(db)));
    }
    kit.start();
    (kit, db)
}

/// Changes the Secret, and brings each restart up by itself. Returns the work and the reads of pods.
fn restart_all((mut kit, db): (Kit, Ref), size: usize) -> [u64; 2] {
    let before = kit.work();
    kit.set(db, "password", "two");
    kit.pass(5);
    let mut restarted = kit.take_writes();
    for next in 0..size {
        kit.roll_out(restarted[next]);
        restarted.extend(kit.take_writes());
    }
    assert_eq!((restarted.len(), kit.status().stale.len()), (size, 0));
    assert!(restarted.iter().all(|app| kit.runs_on(*app, db, "password", "two")));
    [kit.work() - before, kit.pod_reads as u64]
}

#[test]
fn a_staged_secret() {
    let settings = Settings { staged: true, ..Settings::default() };
    grows_with_the_job(40, |size| restart_all(fleet(settings.clone(), size, |_, app| app), size));
}

#[test]
fn a_cap() {
    let settings = Settings { max_concurrent: 3, ..Settings::default() };
    grows_with_the_job(30, |size| restart_all(fleet(settings.clone(), size, |_, app| app), size));
}

#[test]
fn evict_lists_the_pods_no_more_often_for_more_of_them_and_ends_on_a_list() {
    let lists = |replicas| {
        let app = workload("DaemonSet", "app").replicas(replicas).annotate("lull.dev/strategy", "evict");
        let (mut kit, db, app) = restarting(Settings::default(), app, "two");
        for _ in 0..replicas {
            kit.take_writes();
            kit.roll_out(app);
            kit.pass(1);
        }
        kit.expect_fresh(app);
        assert!(kit.runs_on(app, db, "password", "two") && !kit.last_read_lagged);
        kit.pod_lists
    };
    assert_eq!(lists(10), lists(40));
}

#[test]
fn a_chain_a_star_and_a_ring_of_after() {
    let shapes: [fn(usize, usize) -> usize; 3] =
        [|own, _| own + 1, |own, size| if own == 0 { size } else { 0 }, |own, size| (own + 1) % size];
    for first in shapes {
        grows_with_the_job(20, |size| {
            let link = |own, app: Manifest| {
                app.annotate("lull.dev/after", &format!("deploy/app{}", first(own, size)))
            };
            restart_all(fleet(Settings::default(), size, link), size)
        });
    }
}

#[test]
fn a_pattern_for_each_workload() {
    let at_an_end = ["tls-#-.*", ".*-#-key", "tls-.*-#-key", "(tls|ca)-#-[a-z]+-#-key", "tls.#.of.#-key"];
    for pattern in at_an_end.into_iter().chain([".*-#-.*", "tls-.*-of-#-.*key", "[a-z]+-(#|ca)-of-.*-key"]) {
        grows_with_the_job(40, |size| {
            let mut kit = Kit::new();
            let own = |number: usize| {
                let name = format!("tls-{number}-of-{number}-key");
                let app = deployment(&format!("app{number}"));
                let app = app.annotate(RELOAD, &pattern.replace('#', &number.to_string()));
                // With no pods, which in the kit would each copy every Secret.
                (kit.create(secret(&name, &[("key", "one")])), kit.deploy(app.replicas(0)))
            };
            let pairs: Vec<_> = (0..size).map(own).collect();
            kit.start();
            kit.set(pairs[1].0, "key", "two");
            kit.expect_hold(pairs[1].1, "debounce");
            assert_eq!(kit.held("debounce"), 1, "{pattern}");
            pairs.iter().for_each(|(source, _)| kit.set(*source, "key", "three"));
            assert_eq!(kit.held("debounce"), size, "{pattern}");
            [kit.work()]
        });
    }
}

#[test]
fn a_pattern_that_is_found_by_its_end_notices_a_source_that_comes_later() {
    let mut kit = Kit::new();
    (0..40).for_each(|number| _ = kit.create(secret(&format!("other-{number}"), &[])));
    let web = kit.deploy(deployment("web").annotate(RELOAD, ".*-tls"));
    kit.start();
    let tls = kit.create(secret("web-tls", &[("key", "one")]));
    kit.pass(10);
    kit.set(tls, "key", "two");
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn among_many_names_a_pattern_follows_just_those_that_it_matches() {
    let names: Vec<_> =
        (2..64_u32).map(|bits| format!("{bits:b}")[1..].replace('0', "a").replace('1', "b")).collect();
    let patterns =
        [".*", "a.*", ".*ab", ".*bab.*", "a.*a.*a", ".*ab.*ba.*", "aa|bbb", "(a|bb).*b.", "b.a", "(?i)A.*B"];
    let mut kit = Kit::new();
    let sources: Vec<_> = names.iter().map(|name| kit.create(secret(name, &[("key", "one")]))).collect();
    let app = |number| deployment(&format!("app{number}")).annotate(RELOAD, patterns[number]).replicas(0);
    (0..patterns.len()).for_each(|number| _ = kit.deploy(app(number)));
    let expressions = patterns.map(|it| regex::Regex::new(&format!("^{it}$")).unwrap());
    kit.start();
    for (name, source) in names.iter().zip(sources) {
        kit.set(source, "key", "two");
        assert_eq!(kit.held("debounce"), expressions.iter().filter(|it| it.is_match(name)).count(), "{name}");
        kit.pass(10);
    }
}

#[test]
fn patterns_that_are_made_to_prolong_the_search_are_still_followed() {
    let mut kit = Kit::new();
    let long = kit.create(secret(&"a".repeat(250), &[("key", "one")]));
    let list: Vec<_> = (1..100).map(|length| format!(".*{}.*b", "a".repeat(length))).collect();
    let web = kit.deploy(deployment("web").annotate(RELOAD, &format!("{},.*a.*a.*a", list.join(","))));
    kit.start();
    kit.set(long, "key", "two");
    kit.expect_hold(web, "debounce");
}

#[test]
fn one_run_does_only_so_much_and_another_namespace_does_not_wait_for_a_large_one() {
    let mut kit = Kit::new();
    let [db, own] = ["shop", "zoo"].map(|it| kit.create(secret("db", &[("password", "one")]).namespace(it)));
    (0..600).for_each(|number| _ = kit.deploy(deployment(&format!("app{number}")).env_from(db)));
    let lone = kit.deploy(deployment("lone").namespace("zoo").env_from(own));
    kit.start();
    kit.set(db, "password", "two");
    kit.set(own, "password", "two");
    let before = kit.work();
    kit.pass(5);
    let restarted = kit.take_writes();
    assert_eq!(restarted.len(), 601);
    assert!(restarted.iter().position(|it| *it == lone) < Some(100));
    let work = kit.work() - before;
    assert!(kit.longest_run < 7000 && work > 2 * kit.longest_run, "{} of {work}", kit.longest_run);
}

fn under_roles(namespaces: &[&'static str], each: usize) -> Kit {
    let mut kit = Kit::new();
    kit.settings = no_hold_events();
    kit.settings.scope.namespaces = namespaces.iter().map(|name| name.to_string()).collect();
    let create = |name: &&'static str| {
        let db = kit.create(secret("db", &[("password", "one")]).namespace(name));
        kit.annotate(Ref::namespace(name), "lull.dev/window", "22:00-23:00");
        for number in 0..each {
            kit.deploy(deployment(&format!("app{number}")).namespace(name).env_from(db));
        }
        db
    };
    let sources: Vec<_> = namespaces.iter().map(create).collect();
    kit.start();
    sources.into_iter().for_each(|db| kit.set(db, "password", "two"));
    kit.pass(MINUTE);
    kit
}

#[test]
fn under_roles_500_workloads_wait_for_a_window_on_under_200_reads_a_minute() {
    for (count, noticed) in [(1, 10), (50, 30)] {
        let namespaces: Vec<_> = (0..count).map(|number| &*format!("team{number}").leak()).collect();
        let mut kit = under_roles(&namespaces, 500 / count);
        assert_eq!(kit.held("window"), 500);
        let before = kit.pod_reads + kit.namespace_reads;
        kit.pass(15 * MINUTE);
        let reads = (kit.pod_reads + kit.namespace_reads - before) / 15;
        println!("in {count} namespaces: {reads} reads a minute");
        assert!(reads < 200, "{reads}");

        kit.annotate(Ref::namespace(namespaces[0]), "lull.dev/window", None);
        assert!(kit.pass_until_write() <= seconds(noticed));
        assert_eq!(kit.take_writes().len(), 500 / count);
    }
}

#[test]
fn the_poll_of_a_namespace_outlasts_failures_and_ends_with_the_last_wait() {
    let mut kit = under_roles(&["shop"], 1);
    kit.pod_read_failure = Some(lull::protocol::Failure::Refused("no".into()));
    kit.annotate(SHOP, "lull.dev/window", None);
    kit.pass(MINUTE);
    kit.expect_nothing();
    kit.pod_read_failure = None;
    assert!(kit.pass_until_write() <= seconds(10));
    let app = kit.expect_restarts(1)[0];
    kit.roll_out(app);
    let before = kit.namespace_reads;
    kit.pass(HOUR);
    assert_eq!(kit.namespace_reads, before);
}

#[test]
fn a_namespace_that_enters_the_selection_costs_the_others_nothing_and_loses_no_status() {
    let work = |size| {
        let mut kit = Kit::new();
        kit.statuses.is_served = true;
        (0..size).for_each(|number| _ = kit.deploy(deployment(&format!("app{number}"))));
        kit.start();
        kit.select_empty("early");
        kit.pass(10);
        assert_eq!(kit.published().len(), size);
        let before = kit.work();
        kit.select_empty("late");
        kit.work() - before
    };
    assert_eq!(work(10), work(40));
}

#[test]
fn more_readers_than_one_run_can_mark_all_restart_while_the_clock_moves() {
    let (mut kit, db) = fleet(Settings::default(), 2000, |_, app| app);
    kit.between_runs = std::time::Duration::from_millis(20);
    kit.set(db, "password", "two");
    kit.pass(10);
    assert_eq!(kit.take_writes().len(), 2000);
}
