//! Names a process in a way that a reused pid cannot match.

use serde::{Deserialize, Serialize};

/// Good for one boot of one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    /// Clock ticks from boot to the start of the process.
    pub start: u64,
}

/// A process that could not be ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survivor {
    pub identity: Identity,
    /// Which it is, why it lives and what to do.
    pub message: String,
}
