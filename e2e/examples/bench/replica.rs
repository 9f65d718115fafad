//! One lull with default flags, under the usual limit of 1,024 open files.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use lull_e2e::lull::{Metrics, http_get};
use lull_e2e::{eventually_within, port::Port, process::Process};

use crate::observer::PATIENCE;

pub struct Replica {
    pub process: Process,
    pub address: Port,
    started: Instant,
}

impl Replica {
    pub fn start(lull: &Path, kubeconfig: &Path, flags: &[&str]) -> Self {
        let (address, mut command) = (Port::reserve(), Command::new("/bin/sh"));
        command.args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh"]).arg(lull).env_clear();
        command
            .args(["--instance=lull", "--state-namespace=lull", &format!("--listen={address}")])
            .args(flags);
        command.env("KUBECONFIG", kubeconfig).env("POD_NAME", format!("lull-{}", address.number));
        Self { started: Instant::now(), process: Process::spawn(&mut command).expect("start lull"), address }
    }

    pub fn is_ready(&self) -> bool {
        http_get(&self.address.to_string(), "/readyz").is_ok_and(|(code, _)| code == 200)
    }

    /// Says what that took.
    pub fn await_ready(&mut self) -> String {
        let cpu = eventually_within(PATIENCE, "lull is ready", || {
            // Each probe has lull count its workloads.
            std::thread::sleep(Duration::from_millis(200));
            let is_ready = self.is_ready();
            Some(self.cpu()).filter(|_| is_ready)
        });
        format!("{:.1} s; {cpu:.1} s of CPU", self.started.elapsed().as_secs_f64())
    }

    pub fn await_fresh(&self) {
        eventually_within(PATIENCE, "all is fresh", || {
            self.metric("lull_stale_workloads") + self.metric("lull_rollouts_in_progress") == 0.0
        });
    }

    pub fn cpu(&mut self) -> f64 {
        self.process.cpu()
    }

    pub fn memory(&mut self) -> String {
        format!("{:.1} MiB; {:.1} MiB", self.process.memory("VmRSS"), self.process.memory("VmHWM"))
    }

    pub fn metric(&self, name: &str) -> f64 {
        Metrics(http_get(&self.address.to_string(), "/metrics").expect("scrape lull").1).sum(name, &[])
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let log = self.process.output();
        let troubles =
            log.lines().filter(|line| ["warn", "error"].iter().any(|it| line.to_lowercase().contains(it)));
        troubles.take(10).for_each(|line| eprintln!("lull logged: {line}"));
    }
}
