//! Drives the real binary in a folder of its own.
#![allow(dead_code, unused_imports)] // Each test file uses its own share.

pub mod scripts;
mod terminal;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
use nix::sys::signal::{SigHandler, SigSet};
use nix::unistd::Pid;
use serde_json::Value;
pub use terminal::{CTRL_C, Terminal};

pub const LLEM: &str = env!("CARGO_BIN_EXE_llem");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process exists and is no zombie.
pub fn is_alive(pid: i32) -> bool {
    let stat = procfs::process::Process::new(pid).and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.state != 'Z')
}

pub fn signal(pid: i32, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid), signal).unwrap();
}

/// `nohup` and a shell's `&` make `cargo test` ignore some signals, and llem would inherit that.
fn restore_default_signals() -> std::io::Result<()> {
    for signal in Signal::iterator().filter(|signal| ![Signal::SIGKILL, Signal::SIGSTOP].contains(signal)) {
        // SAFETY: the default action runs no code of ours.
        unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// The manifest's nodes of one kind, in the order of their cycle and name.
pub fn nodes<'a>(manifest: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = manifest["nodes"].as_object().unwrap().values();
    let mut nodes: Vec<_> = all.filter(|node| node["kind"] == kind).collect();
    nodes.sort_by_key(|node| (node["cycle"].as_u64(), node["name"].as_str()));
    nodes
}

pub fn statuses<'a>(manifest: &'a Value, kind: &str) -> Vec<&'a str> {
    nodes(manifest, kind).iter().map(|node| node["status"].as_str().unwrap()).collect()
}

pub fn warning_codes(node: &Value) -> Vec<&str> {
    let warnings = node["warnings"].as_array().unwrap();
    warnings.iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

/// A temporary working folder, in which llem sees none of the machine's meters.
pub struct Sandbox {
    dir: tempfile::TempDir,
    env: Vec<(OsString, OsString)>,
    launches: AtomicUsize,
}

impl Sandbox {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [sysfs, locks, libraries] = ["sys", ".locks", ".no-driver"].map(|name| dir.path().join(name));
        let sandbox = Self { dir, env: Vec::new(), launches: AtomicUsize::new(0) };
        // The loader stops at this empty file, and so never finds a real driver.
        sandbox.write(".no-driver/libnvidia-ml.so.1", "");
        fs::create_dir(&locks).unwrap();
        sandbox.env("LLEM_SYSFS", sysfs).env("LLEM_LOCK_DIR", locks).env("LD_LIBRARY_PATH", libraries)
    }

    /// A sandbox that holds `study.json`.
    pub fn with_study(study: Value) -> Self {
        let sandbox = Self::new();
        sandbox.write("study.json", study.to_string());
        sandbox
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// The file's text; empty while it does not exist.
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    /// Waits until the file holds a whole line, and returns it trimmed.
    #[track_caller]
    pub fn wait_for_file(&self, relative: &str) -> String {
        wait_until(&format!("{relative} is written"), || self.read(relative).ends_with('\n'));
        self.read(relative).trim().to_owned()
    }

    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.dir.path())
            .env_remove("SLURM_JOB_ID")
            .env_remove("CUDA_VISIBLE_DEVICES");
        command.envs(self.env.iter().cloned()).stdin(Stdio::null());
        // SAFETY: it makes only async-signal-safe calls.
        unsafe { command.pre_exec(restore_default_signals) };
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(LLEM, args)
    }

    /// Starts any command in a process group of its own, with its output in files.
    pub fn launch(&self, mut command: Command) -> Running {
        let launch = self.launches.fetch_add(1, Ordering::Relaxed);
        fs::create_dir_all(self.path(".output")).unwrap();
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(format!(".output/{launch}.{kind}")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Running { child: command.process_group(0).spawn().unwrap(), stdout, stderr }
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        self.launch(self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// Starts `study.json` in the folder `run`.
    pub fn start(&self) -> Running {
        self.spawn(&["exec", "study.json", "--out", "run"])
    }

    #[track_caller]
    pub fn exec(&self) -> Output {
        self.start().wait()
    }

    #[track_caller]
    pub fn resume(&self, flags: &[&str]) -> Output {
        self.run(&[&["resume", "run"], flags].concat())
    }

    /// Starts `study.json` in the folder `run`, on a terminal.
    pub fn start_on_terminal(&self, flags: &[&str]) -> Terminal {
        Terminal::start(self.command(&[&["exec", "study.json", "--out", "run"], flags].concat()))
    }

    #[track_caller]
    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.read("run/manifest.json")).unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.run(&["status", "run", "--json"]).exits(0).json()
    }
}

pub struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn signal(&self, number: Signal) {
        signal(self.pid(), number);
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let what = format!("standard error shows {text:?}");
        wait_until(&what, || self.stderr().contains(text) || !is_alive(self.pid()));
        assert!(self.stderr().contains(text), "never saw {text:?} in:\n{}", self.stderr());
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        wait_until("the command exits", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        Output {
            code: status.code().or(status.signal().map(|signal| -signal)).unwrap(),
            stdout: String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Output {
    /// The exit status, or minus the signal that killed the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard error holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in standard error:\n{}", self.stderr);
        self
    }

    /// Standard output holds the text.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in standard output:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
