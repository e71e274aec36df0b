//! What an attempt's load and the engine's parent say to each other, as one JSON line each.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::sys;

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// A run begins: the engine's output goes to this file, and its use of the CPU is counted from now.
    Attach { log: PathBuf },
    /// Starts the engine, after ending what is left of an earlier one.
    Start { words: Vec<String>, env: Vec<(String, String)> },
    /// For the runs that follow. It has no reply.
    Remember(ReadyEngine),
    /// The run is over.
    Detach,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The engine that an earlier run left, if it lives.
    Attached(Option<ReadyEngine>),
    /// When, in CLOCK_MONOTONIC seconds.
    Started(f64),
    /// The operating system's number for the error.
    NotStarted(i32),
    Detached(ServerUsage),
    Failed(String),
    /// How it ended. This one comes unasked.
    Died(String),
}

/// An engine that is ready for requests.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReadyEngine {
    /// Names this start of it.
    pub start: String,
    /// The name by which requests ask for the model.
    pub model: String,
    pub version: Option<String>,
}

/// What the engine's processes used during one run.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ServerUsage {
    pub cpu_seconds: f64,
    pub max_rss_bytes: u64,
}

/// An abstract address needs no folder, and leaves nothing behind.
pub fn address(token: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(token)
}

/// The process at the other end. An abstract address has no permissions, so both ends check its user.
pub fn own_peer(socket: &UnixStream) -> io::Result<i32> {
    let (pid, user) = sys::peer_of(socket)?;
    if user == nix::unistd::geteuid().as_raw() {
        Ok(pid)
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}
