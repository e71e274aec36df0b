//! Runs that nobody watches: being told of their end, faults of the host, and edits that lose nothing.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)] // Only its simulated GPUs are used here.
#[path = "../energy/rig.rs"]
mod rig;

mod assume;
mod every_fault;
mod faulty_host;
mod host;
mod inputs;
mod no_locks;
mod notify;
mod status;

mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::support::scripts::*;
    pub use crate::support::*;
}
