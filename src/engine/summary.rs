//! What an attempt tells llem about its server, in a file beside its metrics.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::server::ServerUsage;

const FILE: &str = "llem-server.json";

#[derive(Default, Serialize, Deserialize)]
pub struct ServerSummary {
    /// Names the start that served the run.
    pub start: Option<String>,
    /// True from the engine's start until it is ready, and so for good if it never is.
    pub is_starting: bool,
    /// It has drained, holds nothing in its cache, and can serve another run.
    pub is_reusable: bool,
    pub usage: Option<ServerUsage>,
    /// Why the host could not start it.
    pub host_fault: Option<String>,
}

impl ServerSummary {
    /// An attempt that was cut before it wrote one leaves a server that nothing vouches for.
    pub fn read(attempt_dir: &Path) -> Self {
        let bytes = fs::read(attempt_dir.join(FILE)).ok();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub(super) fn write(&self, attempt_dir: &Path) -> Result<()> {
        fs::write(attempt_dir.join(FILE), serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {FILE}"))
    }
}
