//! Apps that reload in place.

use super::*;

#[test]
fn a_refusal_of_the_old_file_does_not_stop_the_correction_for_good() {
    keeps(Script::of(
        2535,
        Setup {
            evict: true,
            debounce_ms: 5000,
            in_place: Some(Http { proof: false }),
            apps: vec![app(2, Recreate, [Everything, A])],
            ..default()
        },
        &[(15293, Deploy(Deploy { value: Some((0, 0, Some(9))), image: true, ..default() }), 670462)],
    ));
}
