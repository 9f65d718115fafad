//! Runs lull's commands, such as `wait` and `explain`, in a test's namespace.

use std::path::Path;
use std::process::Command;

use super::binary;
use crate::{Scenario, eventually, process};

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = process::output(command).expect("run a command");
        Self { code: output.status.code().expect("an exit code"), out: output.stdout, err: output.stderr }
    }

    /// Asserts the exit code, and that these words were printed.
    #[track_caller]
    pub fn expect(self, code: i32, words: &[&str]) -> Self {
        let said = |word: &&str| self.out.contains(word) || self.err.contains(word);
        assert!(self.code == code && words.iter().all(said), "expected {code} and {words:?}: {self:#?}");
        self
    }

    /// The words of the row that starts with `first`.
    pub fn row(&self, first: &str) -> Vec<&str> {
        let mut rows = self.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.find(|row| row.first() == Some(&first)).unwrap_or_default()
    }
}

/// `lull <line>` in the test's namespace. It is told where the ledger is, since the cluster has many.
pub fn command(t: &Scenario, line: &str) -> Command {
    command_of(binary(), t, line)
}

/// [`command`] for another lull than the one under test.
pub fn command_of(binary: &Path, t: &Scenario, line: &str) -> Command {
    let mut command = t.cluster.command(binary);
    command.env("LULL_STATE_NAMESPACE", &t.state_namespace).args(["-n", &t.namespace]).args(line.split(' '));
    command
}

pub fn run(t: &Scenario, line: &str) -> Ran {
    Ran::of(&mut command(t, line))
}

/// Runs a `wait` that must not succeed, until it has got far enough within its time to say these words.
#[track_caller]
pub fn times_out(t: &Scenario, line: &str, words: &[&str]) -> Ran {
    eventually(&format!("lull {line} says {words:?}"), || {
        let ran = run(t, &format!("{line} --timeout=5s")).expect(3, &[]);
        if words.iter().all(|word| ran.out.contains(word)) { Ok(ran) } else { Err(format!("{ran:#?}")) }
    })
}
