//! Times that mislead: a node's clock, a write that commits late, and a kubelet's cache after an outage.

use lull::model::{ChangeSeq, History, NodeTime, Outage, Pod};
use lull::policy::recording::note_outage;
use lull::policy::staleness::{Evidence, Proof};

use crate::judging::*;
use crate::{after_gap, at, live, secret, version, watched};

/// How many seconds a node's clock is ahead.
const SKEWS: [i64; 7] = [-600, -60, -5, 0, 5, 60, 600];

fn skewed(created: i64, started: i64, skew: i64) -> Pod {
    let start = Some(NodeTime(at(started + skew)));
    Pod { first_start: start, last_start: start, ..pod(created, started) }
}

#[test]
fn a_pod_that_was_installed_with_its_source_is_stale_for_the_first_edit_on_any_clock() {
    for skew in SKEWS {
        assert!(is_stale(&changed(), skewed(100, 101, skew)), "{skew}");
        assert!(!is_stale(&changed(), skewed(201, 202, skew)), "{skew}");
    }
}

#[test]
fn a_node_s_clock_neither_hides_a_restart_in_place_nor_costs_a_spare_one() {
    for skew in SKEWS {
        assert!(is_stale(&changed_back(), skewed(150, 202, skew)), "{skew}");
        assert!(!is_stale(&changed_back(), skewed(150, 198, skew)), "{skew}");
    }
}

#[test]
fn without_a_timely_report_a_start_counts_only_with_ten_minutes_to_spare() {
    let history = watched(&[(100, &[("a", 1)]), (1000, &[("a", 2)]), (1100, &[("a", 1)])]);
    for reported in [None, Some(at(1050))] {
        assert!(!is_stale(&history, Pod { reported, ..pod(150, 399) }));
        assert!(is_stale(&history, Pod { reported, ..pod(150, 400) }));
    }
}

#[test]
fn a_pod_created_between_a_write_s_time_and_its_commit_is_stale() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    live(203).observe(&mut history, &secret(200, &[("a", 2)]));
    assert!((200..=203).all(|created| is_stale(&history, pod(created, created))));
    assert!(!is_stale(&history, pod(204, 204)));

    // The watch may only have been slow, which a list as of the write shows.
    for (existed, stale) in [("pod", true), ("other", false)] {
        let earlier_pods = &listed(version(200), &[(202, existed)]);
        assert_eq!(is_stale_given(&history, pod(202, 202), Evidence { earlier_pods, ..ordered() }), stale);
    }
}

#[test]
fn a_write_that_nobody_watched_may_have_taken_until_the_api_server_s_limit_or_the_list() {
    for (list, last_stale) in [(300, 234), (210, 210)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        after_gap(150, list).observe(&mut history, &secret(200, &[("a", 2)]));
        assert!(is_stale(&history, pod(last_stale, last_stale)));
        assert!(!is_stale(&history, pod(last_stale + 1, last_stale + 1)));
    }
}

#[test]
fn a_write_with_a_time_before_the_watermark_may_have_committed_after_it() {
    let mut source = secret(200, &[("a", 2)]);
    source.version = Some(version(203));
    assert!(is_stale(&after_gap(202, 300).first(&source), pod(201, 201)));
}

#[test]
fn the_watermark_does_not_order_the_creation_of_a_source_that_the_ledger_lacks() {
    // The pod started on what the source was created with, and was last written before the watermark.
    let started = Pod { version: Some(version(101)), ..pod(101, 101) };
    let listed = |source| after_gap(110, 130).first(&source);
    assert!(is_stale_given(&listed(secret(120, &[("a", 2)])), started.clone(), ordered()));
    assert!(!is_stale_given(&listed(secret(100, &[("a", 1)])), started, ordered()));
}

/// [`changed`], with an outage. The flag says whether that concerns the change.
fn with_outage(from: i64, until: i64) -> (History, bool) {
    let mut history = watched(&[(100, &[("a", 1)]), (200, &[("a", 2)])]);
    let is_news = note_outage(&mut history, Outage { from: at(from), until: at(until) }, ChangeSeq(9000));
    (history, is_news)
}

#[test]
fn no_proof_clears_a_pod_that_a_kubelet_may_have_started_from_its_cache() {
    let (history, _) = with_outage(180, 285);
    let (earlier_pods, marked_for) = (&listed(version(200), &[]), ChangeSeq(9000));
    let every_proof = Evidence { earlier_pods, marked_for, ..template_at(version(200) + 1) };
    for created in [200, 201, 285] {
        assert_eq!(proof(&history, pod(created, created), every_proof), None);
        assert!(verdict(&history, pod(created, created), ordered()).open_ties.is_empty());
    }
    assert_eq!(proof(&history, pod(286, 286), ordered()), Some(Proof::CreatedAfter));
}

#[test]
fn an_outage_concerns_the_changes_from_just_before_it_until_its_grace_ends() {
    for (from, until, concerns) in [(110, 199, false), (110, 200, true), (202, 300, true), (203, 300, false)]
    {
        let (history, is_news) = with_outage(from, until);
        assert_eq!(
            (is_news, history.past[1].end.cached.is_some()),
            (concerns, concerns),
            "{from} to {until}"
        );
    }
}

#[test]
fn an_outage_is_news_again_only_if_it_lasts_longer() {
    let (mut history, _) = with_outage(180, 285);
    let mut note =
        |until| note_outage(&mut history, Outage { from: at(180), until: at(until) }, ChangeSeq(9001));
    assert_eq!([285, 250, 300].map(&mut note), [false, false, true]);
    assert!(is_stale(&history, pod(300, 300)));
}
