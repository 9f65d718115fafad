//! Short scripts that must keep every promise. A failing run prints its shrunk script in the form used here.

mod kinds;
mod memory;
mod reloads;
mod repairs;
mod takeovers;
mod ties;

use lull::model::UpdateStyle;
use lull::model::UpdateStyle::Recreate;

use crate::promises::Tally;
use crate::script::Kind::*;
// A printed script may name any of these.
#[allow(unused_imports)]
use crate::script::Mishap::*;
use crate::script::Op::*;
use crate::script::Read::*;
use crate::script::Reload::*;
use crate::script::{App, BROKEN, Deploy, Read, SOURCES, Script, Setup};
use crate::shrink::narrate;
use crate::world::play;

fn default<T: Default>() -> T {
    T::default()
}

fn app(replicas: u32, style: UpdateStyle, reads: [Read; SOURCES]) -> App {
    App { replicas, style, reads }
}

fn rolling(surge: u32, unavailable: u32) -> UpdateStyle {
    UpdateStyle::Rolling { surge, unavailable }
}

#[track_caller]
fn keeps(script: Script) -> Tally {
    let report = play(&script, None, false);
    assert!(report.breaches.is_empty(), "\n{}", narrate(&script, None));
    report.tally
}
