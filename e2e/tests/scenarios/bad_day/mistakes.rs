//! A safeguard that lull cannot use must not pass for one that works.

use super::*;

/// Waits for a `BadAnnotation` Warning about the workload that holds these words, and checks that `doctor` has them too.
#[track_caller]
fn assert_reported(t: &Scenario, workload: &Object, words: &str, doctor: &str) {
    let warning = eventually(&format!("{workload} has a Warning about {words}"), || {
        t.events_with_reason(workload, "BadAnnotation")
            .into_iter()
            .find(|event| event.message.contains(words))
    });
    assert_eq!(warning.severity, "Warning");
    assert!(doctor.lines().any(|line| line.contains(words) && !line.starts_with("ok")), "{words}: {doctor}");
}

/// A place in an object's metadata, a key and a value, and the words by which a report names the mistake.
const MISTAKES: [(&str, &str, &str, &str); 9] = [
    ("annotations", "lull.dev/mod", "approve", "lull.dev/mod"),
    ("annotations", "lull.dev/mode", "aprove", "aprove"),
    ("labels", "lull.dev/mode", "approve", "label"),
    ("annotations", "lull.dev/windows", "22:00-06:00", "lull.dev/windows"),
    ("annotations", "lull.dev/window", "Mnday 22:00-06:00", "Mnday"),
    ("labels", "lull.dev/window", "nights", "label"),
    ("annotations", "lull.dev/freez", "true", "lull.dev/freez"),
    ("annotations", "lull.dev/freeze", "yes please", "lull.dev/freeze"),
    ("labels", "lull.dev/freeze", "true", "label"),
];

/// Makes each mistake in a namespace of its own. `make` gets that namespace, a workload and the wrong metadata.
fn each_mistake_is_reported(scope: Scope, make: impl Fn(&Api, Manifest, Value) -> Manifest) {
    let t = Scenario::in_scope(scope);
    let cases = MISTAKES.iter().enumerate().map(|(n, (place, key, value, words))| {
        let api = t.add_namespace(&n.to_string());
        let db = api.create(secret("db", &[("password", "one")]));
        let web =
            make(&api, deployment("web").auto().env_from(&db), json!({"metadata": {*place: {*key: value}}}));
        (api.create(web), db, *words)
    });
    let cases: Vec<_> = cases.collect();
    cases.iter().for_each(|(web, ..)| drop(t.wait_ready(web)));
    let _lull = t.lull().start();
    cases.iter().for_each(|(_, db, _)| t.set(db, "password", "two"));
    for (web, _, words) in &cases {
        let mut doctor = t.cluster.command(lull::binary());
        doctor.args(["doctor", "--state-namespace", &t.state_namespace, "-n", &web.namespace]);
        assert_reported(&t, web, words, &crate::commands::cli::Ran::of(&mut doctor).out);
    }
}

#[test]
fn a_mistake_on_a_workload_is_reported() {
    each_mistake_is_reported(Scope::Namespaced, |_, web, wrong| web.merge(wrong));
}

#[test]
fn a_mistake_on_a_pod_template_is_reported() {
    each_mistake_is_reported(Scope::Namespaced, |_, web, wrong| {
        web.merge(json!({"spec": {"template": wrong}}))
    });
}

fn a_mistake_on_a_namespace_is_reported(scope: Scope) {
    each_mistake_is_reported(scope, |api, web, wrong| {
        api.patch(&namespace_of(api), wrong);
        web
    });
}

fn a_namespace_that_lull_may_not_read_is_reported(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let web = t.deploy(with_secret(&t, deployment("web")));
    let mut lull = t.lull().expect_forbidden().install();
    for role in lull.install.objects.iter().filter(|object| object["rules"].is_array()) {
        let mut role = role.clone();
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "namespaces");
        t.apply(role);
    }
    let verb = if scope == Scope::Namespaced { "get" } else { "list" };
    let attributes =
        json!({"verb": verb, "resource": "namespaces", "namespace": t.namespace, "name": t.namespace});
    let review = json!({"spec": {"user": lull.install.user, "resourceAttributes": attributes}});
    let reviews = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview").path("");
    eventually("the right is gone", || {
        t.request(api::Verb::Post, &reviews, &review)["status"]["allowed"] == false
    });
    lull.spawn();
    assert_shown(&t, &web, "fresh", None);

    set_password(&t, &web, "two");
    let warning = t.wait_event(&web, "NamespaceUnreadable");
    assert_eq!(warning.severity, "Warning");
    run(&t, "doctor").expect(1, &["may not", "namespaces"]);
    match scope {
        // Roles from an earlier chart may lack this right, and their workloads must not stay stale for it.
        Scope::Namespaced => wait_up_on(&t, &web, "two"),
        Scope::ClusterWide => t.assert_no_writes(),
    }
}

in_both_scopes! { a_mistake_on_a_namespace_is_reported, a_namespace_that_lull_may_not_read_is_reported }
