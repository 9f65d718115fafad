//! Which pods are stale: the ordinary cases, the traps and the ties.

use lull::model::{
    ChangeSeq, History, Pod, Settings, Sighting, Source, SourceAnnotations, TemplateStamp, Tool, Use,
};
use lull::policy::staleness;
use lull::policy::staleness::{Evidence, StaleInterval, Verdict};
use lull::policy::subscription::Subscription;

use crate::{after_gap_from, at, secret, version, watched};

fn everything() -> Use {
    Use { all: true, required: true, ..Use::default() }
}

fn key(name: &str) -> Use {
    Use { all: false, keys: vec![name.into()], needs: vec![name.into()], required: true }
}

fn pod(created: i64, started: i64) -> Pod {
    let start = Some(at(started));
    Pod { created: at(created), first_start: start, last_start: start, current: true, ..Pod::default() }
}

fn intervals(history: &History, usage: Use) -> Vec<StaleInterval> {
    let subscription = Subscription {
        id: secret(0, &[]).id,
        history,
        annotations: &SourceAnnotations::default(),
        uses: vec![usage],
    };
    staleness::intervals(&[subscription], ChangeSeq(0), &Settings::default())
}

fn is_stale_given(history: &History, pod: Pod, evidence: Evidence) -> bool {
    Verdict::judge(&[pod], &intervals(history, everything()), &evidence).stale().count() == 1
}

fn is_stale(history: &History, pod: Pod) -> bool {
    is_stale_given(history, pod, Evidence::default())
}

/// Key `a` changed in second 200.
fn changed() -> History {
    watched(&[(100, &[("a", 1), ("b", 1)]), (200, &[("a", 2), ("b", 1)])])
}

/// A template that was seen to be written in second 200, at this resourceVersion.
fn template_at(version: u64) -> Evidence {
    let template =
        TemplateStamp { written: at(200), version: Some(version), exact: true, ..TemplateStamp::default() };
    Evidence { template, versions_agree: true, ..Evidence::default() }
}

#[test]
fn a_pod_is_stale_if_it_was_created_before_the_change() {
    assert!(is_stale(&changed(), pod(150, 151)));
    assert!(is_stale(&changed(), pod(199, 205)), "an init container may have read the old value");
    assert!(!is_stale(&changed(), pod(201, 202)));
}

#[test]
fn a_terminating_pod_is_never_stale() {
    assert!(!is_stale(&changed(), Pod { terminating: true, ..pod(150, 151) }));
}

#[test]
fn only_the_keys_that_a_pod_reads_count() {
    assert_eq!(intervals(&changed(), key("a")).len(), 1);
    assert_eq!(intervals(&changed(), key("b")), []);
}

#[test]
fn time_before_a_required_source_or_key_existed_does_not_count() {
    let history = watched(&[(100, &[("a", 1)]), (200, &[("a", 1), ("late", 1)])]);
    assert_eq!(intervals(&history, key("late")), []);
    assert_eq!(intervals(&history, Use { needs: Vec::new(), ..key("late") }).len(), 1);
    assert!(!is_stale(&watched(&[(100, &[("a", 1)])]), pod(50, 101)));
}

#[test]
fn a_value_that_changes_back_matters_only_to_a_container_that_started_in_between() {
    let history = watched(&[(100, &[("a", 1)]), (200, &[("a", 2)]), (300, &[("a", 1)])]);
    assert!(!is_stale(&history, pod(150, 151)));
    assert!(is_stale(&history, pod(150, 250)));
    assert!(is_stale(&history, pod(250, 251)));
    assert!(is_stale(&history, Pod { last_start: None, ..pod(150, 151) }));
}

#[test]
fn a_write_in_a_gap_makes_the_pods_of_that_gap_stale_even_if_the_digests_match() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    history.observe(&secret(300, &[("a", 1)]), after_gap_from(200), at(400), ChangeSeq(2));
    assert!(!is_stale(&history, pod(150, 151)));
    assert!(is_stale(&history, pod(250, 251)));
    assert!(!is_stale(&history, pod(350, 351)));
}

#[test]
fn a_source_created_again_is_a_change_only_with_other_data() {
    for (value, stale) in [(1, false), (2, true)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        history.delete(Some(version(200)), Sighting::Live, at(200), ChangeSeq(2));
        history.observe(
            &Source { created: at(300), ..secret(300, &[("a", value)]) },
            Sighting::Live,
            at(300),
            ChangeSeq(3),
        );
        assert_eq!(is_stale(&history, pod(110, 111)), stale);
    }
}

#[test]
fn a_source_deleted_in_a_gap_may_have_been_changed_first() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    history.delete(None, after_gap_from(200), at(300), ChangeSeq(2));
    history.observe(
        &Source { created: at(400), ..secret(400, &[("a", 1)]) },
        Sighting::Live,
        at(400),
        ChangeSeq(3),
    );
    assert!(is_stale(&history, pod(250, 251)));
    assert!(!is_stale(&history, pod(150, 151)));
}

#[test]
fn a_template_is_no_evidence_for_a_pod_that_is_older_than_its_write() {
    let later = template_at(version(230));
    let revival = Evidence { template: TemplateStamp { written: at(230), ..later.template }, ..later };
    assert!(is_stale_given(&changed(), pod(200, 201), revival));
}

#[test]
fn the_old_data_of_an_immutable_source_may_outlive_it() {
    let mut history =
        History::first(&Source { immutable: true, ..secret(100, &[("a", 1)]) }, Sighting::Live, ChangeSeq(1));
    history.delete(Some(version(200)), Sighting::Live, at(200), ChangeSeq(2));
    history.observe(
        &Source { created: at(300), ..secret(300, &[("a", 2)]) },
        Sighting::Live,
        at(300),
        ChangeSeq(3),
    );
    assert!(intervals(&history, everything())[0].cached);
    assert!(!intervals(&changed(), everything())[0].cached);
}

#[test]
fn a_tie_without_evidence_is_stale() {
    assert!(is_stale(&changed(), pod(200, 201)));
}

#[test]
fn a_tie_is_decided_by_whether_the_template_was_written_after_the_source() {
    assert!(!is_stale_given(&changed(), pod(200, 201), template_at(version(200) + 1)));
    assert!(is_stale_given(&changed(), pod(200, 201), template_at(version(200) - 1)));
}

#[test]
fn the_order_of_versions_is_no_evidence_where_it_could_mislead() {
    let sound = template_at(version(200) + 1);
    let tie = |evidence| is_stale_given(&changed(), pod(200, 201), evidence);
    assert!(tie(Evidence { versions_agree: false, ..sound }));
    assert!(tie(Evidence { template: TemplateStamp { revived: true, ..sound.template }, ..sound }));
    assert!(tie(Evidence { template: TemplateStamp { exact: false, ..sound.template }, ..sound }));
    assert!(is_stale_given(&changed(), Pod { current: false, ..pod(200, 201) }, sound));
}

#[test]
fn after_a_gap_a_tie_is_decided_by_one_tool_that_writes_config_first() {
    let cases =
        [("helm", Tool::Helm, false), ("kubectl", Tool::Helm, true), ("Terraform", Tool::Terraform, true)];
    for (manager, tool, stale) in cases {
        let mut history = watched(&[(100, &[("a", 1)])]);
        let source = Source { writer: Some(manager.into()), ..secret(200, &[("a", 2)]) };
        history.observe(&source, after_gap_from(150), at(300), ChangeSeq(2));
        let listed = template_at(version(250));
        let evidence = Evidence {
            template: TemplateStamp { exact: false, ..listed.template },
            writer: Some(tool),
            ..listed
        };
        assert_eq!(is_stale_given(&history, pod(200, 201), evidence), stale, "{manager}");
    }
}

#[test]
fn lulls_own_marker_for_todays_config_decides_a_tie() {
    assert!(!is_stale_given(
        &changed(),
        pod(200, 201),
        Evidence { marked: Some(at(200)), ..Evidence::default() }
    ));
}

#[test]
fn a_marker_does_not_vouch_for_config_that_left_and_came_back_after_it() {
    let marked = Evidence { marked: Some(at(200)), ..Evidence::default() };
    let mut history = changed();
    history.delete(Some(version(250)), Sighting::Live, at(250), ChangeSeq(3000));
    let back = Source { created: at(300), ..secret(300, &[("a", 1), ("b", 1)]) };
    history.observe(&back, Sighting::Live, at(300), ChangeSeq(3001));
    assert!(is_stale_given(&history, pod(240, 241), marked));
    let revived = TemplateStamp { revived: true, ..TemplateStamp::default() };
    assert!(is_stale_given(&changed(), pod(200, 201), Evidence { template: revived, ..marked }));
}

#[test]
fn one_tool_on_both_is_no_evidence_if_the_source_was_written_after_the_template() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    history.observe(&secret(200, &[("a", 2)]), after_gap_from(150), at(300), ChangeSeq(2));
    let by_helm = |version| Evidence { writer: Some(Tool::Helm), ..template_at(version) };
    assert!(is_stale_given(&history, pod(200, 201), by_helm(version(200) - 1)));
    assert!(!is_stale_given(&history, pod(200, 201), by_helm(version(200) + 1)));
}

#[test]
fn a_source_that_returns_in_a_gap_spares_a_pod_from_the_watched_second_of_its_deletion() {
    for (watched_until, stale) in [(200, true), (201, false)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        history.delete(Some(version(200)), Sighting::Live, at(200), ChangeSeq(2));
        let back = Source { created: at(300), ..secret(300, &[("a", 1)]) };
        history.observe(&back, after_gap_from(watched_until), at(400), ChangeSeq(3));
        assert_eq!(is_stale(&history, pod(200, 200)), stale, "watched until {watched_until}");
    }
}
