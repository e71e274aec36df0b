//! Doubts about a result. Each cause has its own code, which `--redo` and `--exclude` take.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: Cow<'static, str>,
    /// The cause and the fix.
    pub message: String,
}

impl Warning {
    // Codes that change what llem does next.
    pub const OVERLOADED: &str = "engine_overloaded";
    pub const SAMPLES_LOST: &str = "samples_lost";
    pub const BAD_METRICS: &str = "bad_metrics";

    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}
