//! The controller by itself, on a clock that the test moves. `kit/mod.rs` shows how to write a test.

mod cap;
mod debounce;
mod deploys;
mod holds;
mod jobs;
mod kinds;
#[expect(dead_code, unused_imports)]
mod kit;
mod late_sources;
mod ledger;
mod long_holds;
mod loops;
mod modes;
mod order;
mod outages;
mod staged;
mod unwatched;
mod upgrade;
mod windows;
mod writes;
