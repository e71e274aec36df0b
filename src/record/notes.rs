//! What an attempt tells llem besides its metrics.

use serde::{Deserialize, Serialize};

use super::Warning;

/// One `begin NAME` or `end NAME` line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub begins: bool,
    pub name: String,
    /// CLOCK_MONOTONIC seconds.
    pub at: f64,
}

/// Left in the attempt's folder by llem's own commands, such as the engine harness.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub warnings: Vec<Warning>,
    /// Why the attempt failed, in one line.
    pub error: Option<String>,
    pub engine_version: Option<String>,
}

impl Notes {
    pub const FILE: &str = "llem-notes.json";
}
