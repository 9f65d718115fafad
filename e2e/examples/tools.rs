//! `cargo e2e-tools`: provides the programs that the tests need (all, or those named), and prints their paths.

use anyhow::{Result, ensure};
use lull_e2e::tools::{ALL, Toolbox};

fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = ALL.map(|tool| tool.name);
    for name in &wanted {
        ensure!(names.contains(&name.as_str()), "there is no tool {name}; choose from {}", names.join(", "));
    }
    let toolbox = Toolbox::from_env()?;
    for tool in ALL.iter().filter(|tool| wanted.is_empty() || wanted.iter().any(|name| name == tool.name)) {
        println!("{}", toolbox.provide(tool)?.display());
    }
    Ok(())
}
