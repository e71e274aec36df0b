//! A lane's thread: does whatever blocks, so that the main loop always hears a signal.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::attempt::Finished;
use super::inputs::Hashes;
use super::ledger::Ledger;
use super::scheduler::Launch;
use super::signals::Suspensions;
use crate::meter::{self, BaselineProgress};
use crate::plan::Plan;
use crate::process::{Keeper, Remote};
use crate::record::{Baseline, Warning};
use crate::store::{Record, layout};
use crate::study::Study;

/// What reaches the main loop from other threads.
pub enum Message {
    Signal(i32),
    Finished(Box<Finished>),
    BaselineProgress { lane: usize, progress: BaselineProgress },
    BaselineEnded { lane: usize, baseline: anyhow::Result<Option<Baseline>> },
}

pub enum Task {
    Attempt(Launch),
    Baseline,
}

/// What all lanes of a session share.
pub struct Shared<'a> {
    pub study: &'a Study,
    pub plan: &'a Plan,
    pub root: PathBuf,
    /// Absolute.
    pub run_dir: PathBuf,
    pub ledger: Mutex<&'a mut Ledger>,
    pub hashes: Mutex<Hashes>,
    /// The first version that each engine reported.
    pub engine_versions: Mutex<HashMap<String, String>>,
    /// Given to every experiment of the session.
    pub standing_warning: Option<Warning>,
    pub suspensions: Suspensions,
    pub slot_is_ending: AtomicBool,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared<'_> {
    pub fn record(&self, record: Record) -> anyhow::Result<()> {
        lock(&self.ledger).record(record)
    }
}

/// The main loop's hold on a worker.
#[derive(Default)]
pub struct Reins {
    pub remote: Remote,
    /// The attempt is being ended by `llem stop --skip`.
    pub skipped: AtomicBool,
}

pub struct Worker<'a, 'run> {
    pub index: usize,
    pub shared: &'a Shared<'run>,
    pub meter: &'a meter::Lane,
    pub reins: &'a Reins,
    pub keeper: Option<Keeper>,
    pub attempts: u32,
}

impl Worker<'_, '_> {
    pub fn serve(mut self, tasks: Receiver<Task>, messages: Sender<Message>) {
        for task in tasks {
            let message = match task {
                Task::Attempt(launch) => Message::Finished(Box::new(self.attempt(launch))),
                Task::Baseline => {
                    Message::BaselineEnded { lane: self.index, baseline: self.baseline(&messages) }
                }
            };
            let _ = messages.send(message);
        }
    }

    fn baseline(&self, messages: &Sender<Message>) -> anyhow::Result<Option<Baseline>> {
        let (lane, seconds) = (self.index, self.shared.study.measurement.baseline_seconds);
        if !self.meter.has_meter() || seconds <= 0.0 {
            self.meter.note_idle();
            return Ok(None);
        }
        let at = jiff::Timestamp::now();
        let dir = layout::create_attempt_dir(&self.shared.run_dir, "baseline", 1)?;
        let mut shown = None;
        let mut keep_going = |progress| {
            let progress = match progress {
                BaselineProgress::Measuring { remaining_seconds } => {
                    BaselineProgress::Measuring { remaining_seconds: remaining_seconds.ceil() }
                }
                settling => settling,
            };
            if shown.replace(progress) != Some(progress) {
                let _ = messages.send(Message::BaselineProgress { lane, progress });
            }
            !self.reins.remote.is_ending()
        };
        let measured = self.meter.measure_baseline(seconds, &self.shared.run_dir.join(&dir), &mut keep_going);
        if let Some(baseline) = &measured {
            self.shared.record(Record::Baseline { lane, at, dir, baseline: Box::new(baseline.clone()) })?;
        }
        Ok(measured)
    }
}
