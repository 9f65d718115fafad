//! Which pods are stale: the ordinary cases, the traps and the ties.

use lull::model::{ChangeSeq, Pod, Settings, Source, TemplateStamp, Use};
use lull::policy::staleness::{Evidence, Verdict};

use crate::judging::*;
use crate::{after_gap, at, live, secret, version, watched};

fn key(name: &str) -> Use {
    Use { all: false, keys: vec![name.into()], needs: vec![name.into()], required: true }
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
    let history = changed_back();
    assert!(!is_stale(&history, pod(150, 151)));
    assert!(is_stale(&history, pod(150, 250)));
    assert!(is_stale(&history, pod(250, 251)));
    assert!(is_stale(&history, Pod { last_start: None, ..pod(150, 151) }));
}

#[test]
fn a_write_in_a_gap_makes_the_pods_of_that_gap_stale_even_if_the_digests_match() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    after_gap(200, 400).observe(&mut history, &secret(300, &[("a", 1)]));
    assert!(!is_stale(&history, pod(150, 151)));
    assert!(is_stale(&history, pod(250, 251)));
    assert!(!is_stale(&history, pod(350, 351)));
}

#[test]
fn a_source_created_again_is_a_change_only_with_other_data() {
    for (value, stale) in [(1, false), (2, true)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        live(200).delete(&mut history, Some(version(200)));
        live(300).observe(&mut history, &Source { created: at(300), ..secret(300, &[("a", value)]) });
        assert_eq!(is_stale(&history, pod(110, 111)), stale);
    }
}

#[test]
fn a_source_deleted_in_a_gap_may_have_been_changed_first() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    after_gap(200, 300).delete(&mut history, None);
    live(400).observe(&mut history, &Source { created: at(400), ..secret(400, &[("a", 1)]) });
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
    let mut history = live(100).first(&Source { immutable: true, ..secret(100, &[("a", 1)]) });
    live(200).delete(&mut history, Some(version(200)));
    live(300).observe(&mut history, &Source { created: at(300), ..secret(300, &[("a", 2)]) });
    assert!(intervals(&history, everything())[0].immutable);
    assert!(!intervals(&changed(), everything())[0].immutable);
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
fn after_a_gap_a_tie_is_decided_by_a_list_of_pods_and_never_by_who_wrote() {
    for manager in ["helm", "kubectl", "Terraform"] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        let source = Source { writer: Some(manager.into()), ..secret(200, &[("a", 2)]) };
        after_gap(150, 300).observe(&mut history, &source);
        let template = TemplateStamp { exact: false, ..template_at(version(250)).template };
        let evidence = Evidence { template, ..ordered() };
        assert!(is_stale_given(&history, pod(200, 201), evidence), "{manager}");
        let earlier_pods = &listed(version(200), &[(120, "old")]);
        assert!(!is_stale_given(&history, pod(200, 201), Evidence { earlier_pods, ..evidence }), "{manager}");
    }
}

#[test]
fn lulls_own_marker_for_todays_config_decides_a_tie() {
    assert!(!is_stale_given(
        &changed(),
        pod(200, 201),
        Evidence { marked_for: ChangeSeq(version(200)), ..Evidence::default() }
    ));
}

#[test]
fn a_marker_does_not_vouch_for_config_that_left_and_came_back_after_it() {
    let marked = Evidence { marked_for: ChangeSeq(version(200)), ..Evidence::default() };
    let mut history = changed();
    live(250).delete(&mut history, Some(version(250)));
    let back = Source { created: at(300), ..secret(300, &[("a", 1), ("b", 1)]) };
    live(300).observe(&mut history, &back);
    assert!(is_stale_given(&history, pod(240, 241), marked));
    // An older marker that has come back vouches only for what lull knew when it wrote that one.
    let template = TemplateStamp { revived: true, ..TemplateStamp::default() };
    let revived = Evidence { template, marked_for: ChangeSeq(version(150)), ..marked };
    assert!(is_stale_given(&changed(), pod(200, 201), revived));
}

#[test]
fn after_a_gap_a_template_is_no_evidence_if_the_source_was_written_after_it() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    after_gap(150, 300).observe(&mut history, &secret(200, &[("a", 2)]));
    assert!(is_stale_given(&history, pod(200, 201), template_at(version(200) - 1)));
    assert!(!is_stale_given(&history, pod(200, 201), template_at(version(200) + 1)));
}

#[test]
fn a_source_that_returns_in_a_gap_spares_a_pod_from_the_watched_second_of_its_deletion() {
    // A start after the deletion can only have been on a node's old copy.
    for (last_written, stale) in [(version(200) + 1, true), (version(200) - 1, false)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        live(200).delete(&mut history, Some(version(200)));
        let back = Source { created: at(300), ..secret(300, &[("a", 1)]) };
        after_gap(201, 400).observe(&mut history, &back);
        let pod = Pod { version: Some(last_written), ..pod(200, 200) };
        assert_eq!(
            is_stale_given(&history, pod, Evidence { versions_agree: true, ..Evidence::default() }),
            stale
        );
    }
}

#[test]
fn a_pod_that_started_without_an_optional_source_is_stale_for_its_first_edit_and_not_for_its_creation() {
    let (created, optional) = (watched(&[(100, &[("a", 1)])]), Use { required: false, ..everything() });
    let is_stale = |reload_on_create, history| {
        let settings = Settings { reload_on_create, ..Settings::default() };
        let intervals = intervals_under(&settings, history, optional.clone());
        Verdict::judge(vec![pod(50, 51)], &intervals, &Evidence::default()).pods[0].stale
    };
    let edited = changed();
    assert!(!is_stale(false, &created));
    assert!(is_stale(true, &created));
    assert!(is_stale(false, &edited));
}

#[test]
fn a_summary_calls_every_pod_from_before_the_latest_change_stale() {
    let summary = changed_back().summary();
    assert!(is_stale(&summary, pod(250, 251)) && is_stale(&summary, pod(150, 151)));
    assert!(!is_stale(&summary, pod(301, 302)));
}

#[test]
fn resource_versions_from_before_a_restore_clear_no_pod() {
    for is_lost in [true, false] {
        // After the restore, the store counts on from 500.
        let restored =
            |version, second, value| Source { version: Some(version), ..secret(second, &[("a", value)]) };
        let mut history = watched(&[(100, &[("a", 1)]), (150, &[("a", 2)]), (160, &[("a", 1)])]);
        if is_lost {
            after_gap(200, 300).delete(&mut history, None);
            live(310).observe(&mut history, &Source { created: at(310), ..restored(510, 310, 1) });
        } else {
            after_gap(200, 300).observe(&mut history, &restored(500, 100, 1));
        }
        live(400).observe(&mut history, &restored(530, 400, 3));
        let pod = Pod { version: Some(520), ..pod(350, 351) };
        assert!(is_stale_given(&history, pod, Evidence { versions_agree: true, ..Evidence::default() }));
    }
}
