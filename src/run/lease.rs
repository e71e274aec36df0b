//! A lane's server, held under a keeper of its own for one attempt or for many.
//!
//! Taking the lease starts no engine. The first attempt's load asks for that, so the start follows that
//! attempt's GPU settings and `prepare`, and lies within its limits.

use std::fs;
use std::path::{Path, PathBuf};

use super::job::ServerJob;
use super::recovery;
use crate::engine::Placeholders;
use crate::process::{Job, Keeper, Limits, Report};
use crate::store::{Attempt, HeldServer};

/// Dropping it ends the server, and waits until nothing of it is left.
pub struct Lease {
    /// What the journal needs to end the server after a crash.
    pub record: HeldServer,
    pub placeholders: Placeholders,
    keeper: Keeper,
    /// Held back until the record is in the journal.
    job: Option<Job>,
    dir: PathBuf,
    limits: Limits,
}

impl Lease {
    /// `relative_dir` is the job's folder, from the run's. It must exist before `begin`.
    pub fn new(keeper: Keeper, server: ServerJob, relative_dir: String) -> Self {
        let ServerJob { job, placeholders } = server;
        let holder = Attempt {
            token: placeholders.attempt.clone(),
            keeper: keeper.identity,
            undo: recovery::undo_of(&job),
            server: None,
        };
        let (record, dir, limits) = (HeldServer { dir: relative_dir, holder }, job.dir.clone(), job.limits);
        Self { record, placeholders, keeper, job: Some(job), dir, limits }
    }

    /// Whether no attempt has used it yet.
    pub fn is_new(&self) -> bool {
        self.job.is_some()
    }

    pub fn is_alive(&self) -> bool {
        self.keeper.is_alive()
    }

    /// Call it once the record is in the journal. It does nothing the second time.
    pub fn begin(&mut self) {
        if let Some(job) = self.job.take() {
            self.keeper.begin(job);
        }
    }

    /// Ends the server and removes its container, even if its keeper has been killed.
    pub fn release(self, run_dir: &Path) -> Report {
        let recover =
            || recovery::recover_attempt(&self.record.holder, &self.dir, run_dir, self.limits).report;
        let report =
            if self.job.is_some() { Report::default() } else { self.keeper.end().unwrap_or_else(recover) };
        remove_if_unused(&self.dir);
        report
    }
}

/// The folder's logs are empty unless something went wrong. One that stays does no harm.
fn remove_if_unused(dir: &Path) {
    let is_empty = |file: std::io::Result<fs::DirEntry>| file?.metadata().map(|file| file.len() == 0);
    if fs::read_dir(dir).is_ok_and(|mut files| files.all(|file| is_empty(file).unwrap_or(false))) {
        let _ = fs::remove_dir_all(dir);
    }
}
