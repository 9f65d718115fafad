//! The ledger's stored form, without a cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "test helpers fail by panicking")]

mod compatibility;
mod damage;
mod full;
mod generate;
mod packing;
mod shelf;
mod storing;
mod unknown_names;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
fn seeded(cases: u32) -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    Config { cases, rng_seed, ..config }
}
