//! Child processes and scratch folders that never outlive the harness, even after Ctrl-C or `kill -9`.

use std::{
    fs::File,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result, ensure};

/// A shell that ends every registered process group, and removes the scratch folder, when its pipe closes.
struct Reaper {
    shell: Mutex<Child>,
    scratch: PathBuf,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let scratch =
        tempfile::Builder::new().prefix("lull-e2e-").tempdir().expect("make a scratch folder").keep();
    let mut command = Command::new("sh");
    command.args(["-c", include_str!("reaper.sh"), "lull-e2e-reaper"]).arg(&scratch);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Reaper { shell: Mutex::new(command.spawn().expect("start sh")), scratch }
});

fn tell_reaper(verb: &str, group: u32) {
    if let Some(pipe) = &mut REAPER.shell.lock().unwrap().stdin {
        // Without a reaper, `Drop` still covers every ordinary exit.
        let _ = pipe.write_all(format!("{verb} {group}\n").as_bytes());
    }
}

/// A path that nothing uses yet, in a folder that is removed when this process ends.
pub fn scratch_path(name: &str) -> PathBuf {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    REAPER.scratch.join(format!("{}-{name}", NEXT.fetch_add(1, Ordering::Relaxed)))
}

/// A new, empty folder that is removed when this process ends.
pub fn scratch_dir(name: &str) -> PathBuf {
    let path = scratch_path(name);
    std::fs::create_dir(&path).expect("make a scratch folder");
    path
}

/// A running program, in a process group of its own. Dropping it kills the group.
pub struct Process {
    child: Child,
    status: Option<ExitStatus>,
    log: Option<PathBuf>,
}

impl Process {
    /// Starts a program, with its output in a scratch file.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::spawn_logging_to(command, &scratch_path("output.log"))
    }

    /// Starts a program, with its output appended to `log`.
    pub fn spawn_logging_to(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let mut process = Self::spawn_as_is(command.stdout(file.try_clone()?).stderr(file))?;
        process.log = Some(log.to_owned());
        Ok(process)
    }

    /// Starts a program, with its output going wherever `command` sends it.
    pub fn spawn_as_is(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::null()).process_group(0).spawn();
        let child = spawned.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        tell_reaper("add", child.id());
        Ok(Self { child, status: None, log: None })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that the program has printed so far.
    pub fn output(&self) -> String {
        self.log.as_deref().map(read_lossy).unwrap_or_default()
    }

    fn proc_file(&mut self, name: &str) -> String {
        assert!(self.exited().is_none(), "the program has ended:\n{}", self.output());
        std::fs::read_to_string(format!("/proc/{}/{name}", self.id())).expect("read /proc")
    }

    /// Seconds of CPU so far, in user and kernel mode.
    pub fn cpu(&mut self) -> f64 {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = self.proc_file("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        after_name
            .split_whitespace()
            .skip(11)
            .take(2)
            .filter_map(|ticks| ticks.parse::<f64>().ok())
            .sum::<f64>()
            / TICKS_PER_SECOND
    }

    /// A line of `/proc/PID/status`, such as `VmRSS`, in MiB.
    pub fn memory(&mut self, field: &str) -> f64 {
        let status = self.proc_file("status");
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        line.and_then(|line| line.split_whitespace().next()?.parse::<f64>().ok()).expect("a size in kB")
            / 1024.0
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id())).expect("read /proc").count()
    }

    /// Sends a signal, named as for `kill -s` (`TERM`, `STOP`), to the program and its children.
    pub fn signal(&self, name: &str) {
        // Once the exit has been collected, the id may be another program's.
        if self.status.is_none() {
            let mut kill = Command::new("sh");
            kill.args(["-c", r#"kill -s "$0" -- "-$1""#, name, &self.id().to_string()]);
            let _ = kill.stderr(Stdio::null()).status();
        }
    }

    /// How the program ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("ask about a child process")?;
        Some(self.ended(status))
    }

    /// Waits for the program to end by itself, within the usual patience.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        crate::eventually("a program has ended", || self.exited().ok_or_else(|| self.output()))
    }

    /// Waits for the program to end, however long that takes.
    pub fn join(&mut self) -> ExitStatus {
        let status = self.child.wait().expect("wait for a child process");
        self.ended(status)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.signal("KILL");
        self.join();
    }

    fn ended(&mut self, status: ExitStatus) -> ExitStatus {
        if self.status.replace(status).is_none() {
            tell_reaper("remove", self.id());
        }
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program to its end, whatever its exit status.
pub fn output(command: &mut Command) -> Result<Output> {
    let (stdout, stderr) = (scratch_path("stdout"), scratch_path("stderr"));
    let status =
        Process::spawn_as_is(command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?))?.join();
    Ok(Output { status, stdout: read_lossy(&stdout), stderr: read_lossy(&stderr) })
}

/// Runs a program that must succeed, and returns its standard output.
pub fn run(command: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = output(command)?;
    let (program, args) = (command.get_program().display(), command.get_args().collect::<Vec<_>>());
    ensure!(status.success(), "{program} {args:?} failed ({status}):\n{stdout}{stderr}");
    Ok(stdout)
}

/// Tells the user about slow work. Unlike `eprintln!`, this is not swallowed by the test runner.
pub fn progress(message: &str) {
    let _ = writeln!(std::io::stderr(), "[lull-e2e] {message}");
}

pub(crate) fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}
