//! `cargo demo`: five Helm deploys on a local control plane, and what lull did about each.

use std::io::{IsTerminal, stdout};

fn main() -> std::io::Result<()> {
    let color = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    lull_e2e::demo::run(&mut stdout(), color)
}
