//! Commands that run beside the experiments, such as outside meters, and are contained like them.

use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::client::Keeper;
use super::protocol::{Job, Limits};
use super::recovery::end_service_orphans;

/// Dropping it ends them.
pub struct Services {
    token: String,
    log_dir: PathBuf,
    keepers: Vec<Keeper>,
}

impl Services {
    const GRACE_SECONDS: f64 = 1.0;

    pub fn new(token: &str, log_dir: &Path) -> Self {
        Self { token: token.to_owned(), log_dir: log_dir.to_owned(), keepers: Vec::new() }
    }

    /// Returns the command's standard output. `stderr_log` must be in the folder of logs.
    pub fn start(&mut self, command: &[String], cwd: &Path, stderr_log: &Path) -> anyhow::Result<PipeReader> {
        let (output, output_end) = io::pipe().context("cannot make a pipe")?;
        let job = Job {
            command: command.to_vec(),
            cwd: cwd.to_owned(),
            env: [(super::TOKEN_VARIABLE.to_owned(), self.token.clone())].into(),
            limits: Limits { grace_seconds: Self::GRACE_SECONDS, ..Limits::default() },
            ..Job::default()
        };
        self.keepers.push(Keeper::serve(job, stderr_log, output_end)?);
        Ok(output)
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        self.keepers.clear();
        // A keeper that was killed has left its command running.
        end_service_orphans(&self.token, &self.log_dir, Self::GRACE_SECONDS);
    }
}
