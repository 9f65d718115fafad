//! The debounce and the loop breaker, as functions of time.

use std::collections::BTreeSet;
use std::time::Duration;

use lull::model::{Pace, Settings, Time, WorkloadId, WorkloadKind};
use lull::policy::cycles::Cycles;
use lull::policy::pacing::*;

/// The seconds at which a workload restarts whose config changes every `period`, until `end`.
fn restarts(pace: &mut Pace, settings: &Settings, period: usize, seconds: std::ops::Range<i64>) -> Vec<i64> {
    let mut times = Vec::new();
    for second in seconds.step_by(period) {
        let now = Time::from_seconds(second);
        if spaced_until(pace, settings, now).is_none_or(|until| until <= now) {
            note_restart(pace, settings, now);
            times.push(second);
        }
    }
    times
}

#[test]
fn a_loop_is_spaced_out_more_and_more_but_never_stopped_and_is_forgotten_once_over() {
    let (mut pace, settings) = (Pace::default(), Settings::default());
    let times = restarts(&mut pace, &settings, 10, 0..7400);
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(gaps, [10, 10, 10, 10, 30, 60, 120, 240, 480, 960, 1800, 1800, 1800]);
    assert_eq!(restarts(&mut pace, &settings, 1, 10_000..10_030), [10_000, 10_001, 10_002, 10_003, 10_004]);
}

#[test]
fn slow_changes_and_a_limit_of_zero_are_never_spaced() {
    assert_eq!(restarts(&mut Pace::default(), &Settings::default(), 121, 0..12_100).len(), 100);
    let off = Settings { loop_limit: 0, ..Settings::default() };
    assert_eq!(restarts(&mut Pace::default(), &off, 1, 0..100).len(), 100);
}

#[test]
fn no_pattern_of_changes_waits_beyond_the_most_spacing_or_outruns_the_limit() {
    let (mut random, settings) = (fastrand::Rng::with_seed(8), Settings::default());
    let (mut pace, mut now, mut times) = (Pace::default(), Time::default(), Vec::new());
    for _ in 0..20_000 {
        let scale = random.u32(1..13);
        now = now + Duration::from_secs(random.u64(..1 << scale));
        let until = spaced_until(&pace, &settings, now).unwrap_or(now).max(now);
        assert!(until <= now + Duration::from_secs(30 * 60));
        now = until;
        note_restart(&mut pace, &settings, now);
        times.push(now);
        assert!(pace.recent.len() <= settings.loop_limit);
    }
    // Five at once, then one after each of 30, 60, 120 and 240 seconds.
    assert!(times.windows(10).all(|ten| ten[9].since(ten[0]) >= settings.loop_window));
}

#[test]
fn a_trickle_of_changes_cannot_put_a_restart_off_for_ever() {
    let [quiet, most] = [5, 60].map(Duration::from_secs);
    let ends = |last| Burst { first: Time::default(), last: Time::from_seconds(last) }.ends(quiet, most);
    assert_eq!([ends(3), ends(59)], [8, 60].map(Time::from_seconds));
}

/// Lets the readers ask in a random order, wave by wave. Returns who went in each.
fn spread(mut readers: Vec<Reader>, ends: Reader, random: &mut fastrand::Rng) -> Vec<Vec<Reader>> {
    let mut waves = Vec::new();
    loop {
        let mut wave = Vec::new();
        random.shuffle(&mut readers);
        for _ in 0..2 * readers.len() {
            readers.rotate_left(1);
            let waiting = matches!(readers[0], Reader::Healthy | Reader::Unhealthy | Reader::Broken);
            let others: Vec<_> = readers[1..].iter().map(|reader| (*reader, 1)).collect();
            if waiting && matches!(turn(readers[0], &others), Turn::Go { .. }) {
                wave.push(std::mem::replace(&mut readers[0], Reader::Restarting));
            }
        }
        if wave.is_empty() {
            return waves;
        }
        waves.push(wave);
        readers.iter_mut().filter(|reader| **reader == Reader::Restarting).for_each(|reader| *reader = ends);
    }
}

#[test]
fn a_good_value_reaches_all_in_doubling_waves_and_a_bad_one_reaches_one_healthy_reader() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let readers =
            [vec![Reader::Healthy; random.usize(1..40)], vec![Reader::Unhealthy; random.usize(..5)]].concat();
        assert_eq!(spread(readers.clone(), Reader::Failed, &mut random), [[Reader::Healthy]]);
        let waves = spread(readers.clone(), Reader::Done, &mut random);
        assert_eq!(waves.concat(), readers, "all go, the unhealthy last");
        assert!(waves.iter().rev().skip(1).rev().enumerate().all(|(nth, wave)| wave.len() == 1 << nth));
    }
}

#[test]
fn a_correction_goes_first_to_the_reader_that_broke() {
    let readers = vec![Reader::Healthy, Reader::Broken, Reader::Healthy];
    let waves = spread(readers, Reader::Done, &mut fastrand::Rng::with_seed(8));
    assert_eq!(waves, [vec![Reader::Broken], vec![Reader::Healthy; 2]]);
}

#[test]
fn a_path_and_a_cycle_are_found_exactly_where_links_lead() {
    let mut random = fastrand::Rng::with_seed(8);
    let ids: Vec<_> =
        (0..6).map(|n| WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, n.to_string())).collect();
    for _ in 0..500 {
        let links: Vec<Vec<_>> =
            ids.iter().map(|_| ids.iter().filter(|_| random.u8(..5) == 0).cloned().collect()).collect();
        let after = |id: &WorkloadId| &links[id.name.parse::<usize>().unwrap()][..];
        let mut reached: BTreeSet<_> = after(&ids[0]).iter().collect();
        for _ in &ids {
            reached.extend(reached.clone().into_iter().flat_map(after));
        }
        let cycles = Cycles::find(&ids.iter().map(|id| (id, after(id))).collect());
        for goal in &ids {
            let found = path(&ids[0], goal, after);
            assert_eq!(cycles.joins(&ids[0], goal), found.is_some() && path(goal, &ids[0], after).is_some());
            assert_eq!(found.is_some(), reached.contains(goal));
            let steps: Vec<_> = found.into_iter().flatten().chain([goal]).collect();
            assert!(steps.windows(2).all(|pair| after(pair[0]).contains(pair[1])));
        }
    }
}
