//! The harness's descendants: whether the listener is among them, and ending them all.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::net::TcpState;
use procfs::process::{FDTarget, Process, Stat};

use crate::engine::launcher;
use crate::sys::{self, Reaped, monotonic};

/// llama.cpp sometimes hangs on SIGTERM; by then the results are safe.
const GRACE_SECONDS: f64 = 3.0;
/// Whatever outlasts this is left to the keeper.
const KILL_SECONDS: f64 = 10.0;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

fn descendants() -> Vec<Stat> {
    let all = procfs::process::all_processes().into_iter().flatten();
    let mut others: Vec<Stat> = all.filter_map(|process| process.ok()?.stat().ok()).collect();
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id() as i32]);
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.ppid == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

pub enum Listener {
    /// Or there is no telling, as with a port that the kernel forwards.
    Ours,
    Stranger,
    /// No descendant, but one of them is a client such as `docker`.
    Behind(String),
}

pub fn listener(port: u16) -> Listener {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let listening =
        sockets.filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port);
    let inodes: Vec<u64> = listening.map(|socket| socket.inode).collect();
    let may_hold = |process: &Stat| match Process::new(process.pid).and_then(|process| process.fd()) {
        Ok(files) => {
            files.flatten().any(|file| matches!(file.target, FDTarget::Socket(it) if inodes.contains(&it)))
        }
        Err(error) => matches!(error, procfs::ProcError::PermissionDenied(_)) && process.state != 'Z',
    };
    let descendants = descendants();
    if inodes.is_empty() || descendants.iter().any(may_hold) {
        return Listener::Ours;
    }
    let client = descendants.into_iter().find(|process| launcher::is_client(&process.comm));
    client.map_or(Listener::Stranger, |client| Listener::Behind(client.comm))
}

pub fn end_descendants() {
    signal_descendants(Signal::SIGTERM);
    let began = monotonic();
    while monotonic() < began + KILL_SECONDS {
        match sys::reap() {
            Reaped::NoChildren => return,
            Reaped::Child { .. } => continue,
            Reaped::NoneEnded if monotonic() > began + GRACE_SECONDS => signal_descendants(Signal::SIGKILL),
            Reaped::NoneEnded => {}
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn signal_descendants(signal: Signal) {
    for process in descendants() {
        let _ = kill(Pid::from_raw(process.pid), signal);
    }
}
