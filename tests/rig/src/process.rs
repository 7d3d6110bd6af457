//! Child processes that never outlive their test.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};

use crate::wait::holds_within;

/// Generous, because many servers may be starting or stopping on few cores.
const LIMIT: Duration = Duration::from_secs(90);

pub(crate) struct Process {
    name: String,
    log: PathBuf,
    child: Mutex<Child>,
    /// Leads the child's process group and kills all of it when its input closes, which happens
    /// on drop, and also when the test process is interrupted or killed.
    warden: Child,
}

/// Lets the tests open as many files as the system allows, which is often more than at first.
pub fn allow_many_files() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).expect("raise the limit on open files");
}

impl Process {
    /// Starts `command` with all its output appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        Self::spawn_redirected(command.stdin(Stdio::null()).stdout(append_to(log)), log)
    }

    /// Starts a `command` whose input and output are set, with its errors appended to `log`.
    pub fn spawn_redirected(command: &mut Command, log: &Path) -> Self {
        let warden = Command::new("sh")
            .args(["-c", "trap '' HUP; read -r _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .expect("start sh");
        let name = command.get_program().display().to_string();
        let child = command
            .stderr(append_to(log))
            .process_group(warden.id() as i32)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name,
            log: log.to_owned(),
            child: Mutex::new(child),
            warden,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Does nothing once the process has exited, since its id may then be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if let Ok(None) = child.try_wait() {
            kill_process(Pid::from_child(&child), signal).expect("send a signal");
        }
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.child.lock().unwrap().wait().expect("reap a child");
    }

    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_exit()
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        holds_within(LIMIT, || !self.is_running());
        match self.status() {
            Some(status) => status,
            None => self.fail(&format!("did not exit within {LIMIT:?}")),
        }
    }

    #[track_caller]
    pub fn wait_ready(&self, mut is_ready: impl FnMut() -> bool) {
        let in_time = holds_within(LIMIT, || !self.is_running() || is_ready());
        if let Some(status) = self.status() {
            self.fail(&format!("ended before it was ready ({status})"));
        }
        if !in_time {
            self.fail(&format!("was not ready within {LIMIT:?}"));
        }
    }

    pub fn peak_memory(&self) -> u64 {
        let status = self.proc_file("status");
        let mut words = status.split_whitespace();
        let kilobytes = words.find(|word| *word == "VmHWM:").and(words.next());
        kilobytes.expect("VmHWM").parse::<u64>().expect("a size") * 1024
    }

    pub fn cpu_time(&self) -> Duration {
        let stat = self.proc_file("stat");
        let (_, fields) = stat.rsplit_once(") ").expect("the fields after the name");
        let times = fields.split(' ').skip(11).take(2);
        let ticks: u64 = times.map(|time| time.parse::<u64>().expect("ticks")).sum();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid())).expect("a running process")
    }

    fn status(&self) -> Option<ExitStatus> {
        let status = self.child.lock().unwrap().try_wait();
        status.expect("poll a child")
    }

    #[track_caller]
    fn fail(&self, problem: &str) -> ! {
        panic!("{} {problem}:\n{}", self.name, tail(&self.log))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // Waiting closes the warden's input first.
        let _ = self.warden.wait();
    }
}

/// Runs `command`, which must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot start {command:?}: {error}"),
    };
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}:\n{stdout}{stderr}");
    stdout
}

/// The text of a log; empty if there is none yet.
pub(crate) fn read(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}

pub(crate) fn tail(log: &Path) -> String {
    let text = read(log);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(60)..].join("\n")
}

pub(crate) fn append_to(log: &Path) -> File {
    let file = File::options().create(true).append(true).open(log);
    file.unwrap_or_else(|error| panic!("cannot open {}: {error}", log.display()))
}
