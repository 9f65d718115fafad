//! Each named proof: the case that it clears, and the nearest ones that it must not.

use lull::model::{ChangeSeq, Pod, PodsAtWrite};
use lull::policy::staleness::{Evidence, Proof};

use crate::judging::*;
use crate::version;

#[test]
fn started_before_needs_every_start_reported_in_an_earlier_second() {
    let proof = |pod| proof(&changed_back(), pod, ordered());
    assert_eq!(proof(pod(150, 199)), Some(Proof::StartedBefore));
    assert_eq!(proof(pod(150, 200)), None);
    assert_eq!(proof(Pod { last_start: None, ..pod(150, 199) }), None);
}

#[test]
fn created_after_needs_a_later_second() {
    assert_eq!(proof(&changed(), pod(201, 201), ordered()), Some(Proof::CreatedAfter));
    assert_eq!(proof(&changed(), pod(200, 201), ordered()), None);
}

#[test]
fn written_before_needs_a_lower_resource_version_that_can_be_compared() {
    let written = |version| Pod { version, ..pod(150, 200) };
    let proof = |pod, evidence| proof(&changed_back(), pod, evidence);
    let earlier = written(Some(version(200) - 1));
    assert_eq!(proof(earlier.clone(), ordered()), Some(Proof::WrittenBefore));
    assert_eq!(proof(written(Some(version(200) + 1)), ordered()), None);
    assert_eq!(proof(written(None), ordered()), None);
    assert_eq!(proof(earlier.clone(), Evidence::default()), None);
    assert_eq!(
        proof(Pod { last_start: None, ..earlier }, ordered()),
        None,
        "a container may be starting now"
    );
}

#[test]
fn template_after_needs_a_template_write_that_follows_the_source_s() {
    let proof = |version| proof(&changed(), pod(200, 201), template_at(version));
    assert_eq!(proof(version(200) + 1), Some(Proof::TemplateAfter));
    assert_eq!(proof(version(200) - 1), None);
}

#[test]
fn a_marker_needs_to_know_of_the_change_and_to_be_on_the_pod() {
    let marked = |seq| Evidence { marked_for: ChangeSeq(seq), ..Evidence::default() };
    let (tie, seq) = (pod(200, 201), version(200));
    assert_eq!(proof(&changed(), tie.clone(), marked(seq)), Some(Proof::Marker));
    assert_eq!(proof(&changed(), tie.clone(), marked(seq - 1)), None);
    assert_eq!(proof(&changed(), Pod { current: false, ..tie }, marked(seq)), None);
    assert_eq!(proof(&changed(), pod(199, 201), marked(seq)), None);
}

#[test]
fn not_yet_listed_needs_a_list_as_of_the_very_write_that_lacks_the_pod() {
    let given = |earlier_pods: &[PodsAtWrite], versions_agree| {
        proof(&changed(), pod(200, 201), Evidence { earlier_pods, versions_agree, ..Evidence::default() })
    };
    let write = version(200);
    for others in [&[][..], &[(150, "old")], &[(150, "old"), (200, "twin")]] {
        assert_eq!(given(&listed(write, others), true), Some(Proof::NotYetListed), "{others:?}");
    }
    assert_eq!(given(&listed(write, &[(150, "old"), (200, "pod")]), true), None);
    assert_eq!(given(&listed(write, &[(200, "pod"), (201, "younger")]), true), None);
    assert_eq!(given(&listed(write - 1, &[]), true), None);
    assert_eq!(given(&listed(write, &[]), false), None);
    assert_eq!(given(&[PodsAtWrite::new(write, None)], true), None, "the API server no longer had the list");
}

#[test]
fn a_list_is_asked_for_once_and_only_where_it_could_clear_a_pod() {
    let asks = |pod, evidence| Vec::from_iter(verdict(&changed(), pod, evidence).open_ties);
    assert_eq!(asks(pod(200, 201), ordered()), [version(200)]);
    let earlier_pods = &[PodsAtWrite::new(version(200), None)];
    for (pod, evidence) in [
        (pod(199, 201), ordered()),
        (pod(201, 201), ordered()),
        (pod(200, 201), Evidence::default()),
        (pod(200, 201), template_at(version(200) + 1)),
        (pod(200, 201), Evidence { earlier_pods, ..ordered() }),
    ] {
        assert_eq!(asks(pod, evidence), [0; 0]);
    }
}
