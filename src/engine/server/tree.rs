//! The harness's descendants: whether the listener is among them, and ending them all.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use crate::engine::launcher;
use crate::process::tree::{self, Member};
use crate::sys::{self, Reaped, monotonic};

/// llama.cpp sometimes hangs on SIGTERM; by then the results are safe.
const GRACE_SECONDS: f64 = 3.0;
/// Whatever outlasts this is left to the keeper.
const KILL_SECONDS: f64 = 10.0;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

fn descendants() -> Vec<Member> {
    tree::descendants(tree::own_pid())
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
    let may_hold =
        |process: &Member| match Process::new(process.identity.pid).and_then(|process| process.fd()) {
            Ok(files) => files
                .flatten()
                .any(|file| matches!(file.target, FDTarget::Socket(it) if inodes.contains(&it))),
            Err(error) => matches!(error, procfs::ProcError::PermissionDenied(_)) && !process.is_zombie(),
        };
    let descendants = descendants();
    if inodes.is_empty() || descendants.iter().any(may_hold) {
        return Listener::Ours;
    }
    let client = descendants.into_iter().find(|process| launcher::is_client(&process.name));
    client.map_or(Listener::Stranger, |client| Listener::Behind(client.name))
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
        let _ = kill(Pid::from_raw(process.identity.pid), signal);
    }
}
