//! The one way to change a run: a record goes to the journal, and only then into the state.

use std::sync::Arc;

use crate::process;
use crate::record::RunStatus;
use crate::store::{self, Closing, Definition, Journal, Manifest, Record, Role, Run, Session};
use crate::study::Study;
use crate::sys;

/// Rewriting the manifest costs time in proportion to the plan, so it gets this share of the run.
const MANIFEST_SHARE: f64 = 0.02;

pub struct Ledger {
    pub run: Run,
    pub role: Role,
    pub token: String,
    /// Made on the first record, so that a command that changes nothing leaves nothing.
    journal: Option<Journal>,
    is_rehearsal: bool,
    manifest_due: f64,
    manifest_seconds: f64,
}

impl Ledger {
    /// The caller holds the run's lock, or is a job that `submit` has given a part of the run.
    pub fn new(run: Run, role: Role) -> Self {
        Self {
            run,
            role,
            token: process::new_token(),
            journal: None,
            is_rehearsal: false,
            manifest_due: 0.0,
            manifest_seconds: 0.0,
        }
    }

    /// Changes the run in memory alone, to show what would happen.
    pub fn rehearsal(run: Run) -> Self {
        Self { is_rehearsal: true, ..Self::new(run, Role::Whole) }
    }

    pub fn redefine(&mut self, definition: Definition, study: Arc<Study>) -> anyhow::Result<()> {
        if !self.is_rehearsal {
            definition.write(&self.run.dir, &study)?;
        }
        (self.run.definition, self.run.study) = (definition, study);
        self.run.replan();
        Ok(())
    }

    pub fn record(&mut self, record: Record) -> anyhow::Result<()> {
        if self.is_rehearsal {
            self.run.history.apply(record);
            return Ok(());
        }
        let journal = match self.journal.take() {
            Some(journal) => journal,
            None => self.open_journal()?,
        };
        self.journal.insert(journal).append(&record)?;
        self.run.history.apply(record);
        Ok(())
    }

    fn open_journal(&mut self) -> anyhow::Result<Journal> {
        let mut journal = Journal::create(&self.run.dir, self.role)?;
        let opened = Record::Opened(Session {
            format: store::FORMAT,
            llem: env!("CARGO_PKG_VERSION").into(),
            at: jiff::Timestamp::now(),
            role: self.role,
            host: sys::hostname(),
            boot_id: sys::boot_id(),
            pid: std::process::id(),
            token: self.token.clone(),
        });
        journal.append(&opened)?;
        self.run.history.apply(opened);
        self.run.live = true;
        Ok(journal)
    }

    /// Of a cluster's jobs only the last writes it: the others each know only their own share.
    pub fn write_manifest(&mut self) -> anyhow::Result<()> {
        if self.is_rehearsal || matches!(self.role, Role::Setup | Role::Lane(_)) {
            return Ok(());
        }
        let began = sys::monotonic();
        Manifest::of(&self.run).write()?;
        self.manifest_seconds = sys::monotonic() - began;
        self.manifest_due = began + self.manifest_seconds / MANIFEST_SHARE;
        Ok(())
    }

    /// Writes the manifest if that is cheap beside the time gone by, or fits in `spare_seconds`.
    pub fn refresh_manifest(&mut self, spare_seconds: f64) -> anyhow::Result<()> {
        if sys::monotonic() >= self.manifest_due || spare_seconds > 2.0 * self.manifest_seconds {
            self.write_manifest()?;
        }
        Ok(())
    }

    /// Ends the session. With no `closing`, it has done all that was its to do.
    pub fn close(&mut self, closing: Option<Closing>) -> anyhow::Result<()> {
        let closing = closing.unwrap_or(Closing { status: RunStatus::Completed, abort_reason: None });
        let recorded = self.record(Record::Closed(closing.clone()));
        if recorded.is_err() {
            // The manifest can still say why, if it can be written.
            self.run.history.apply(Record::Closed(closing));
        }
        // Only `submit` leaves anything alive behind it.
        let jobs = self.run.history.jobs.iter().map(|job| job.role).filter(|_| self.role == Role::Whole);
        self.run.settle(&jobs.collect::<Vec<_>>());
        recorded.and(self.write_manifest())
    }
}
