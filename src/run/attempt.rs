//! One attempt, from its folder to its last record in the journal.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use super::job::{Order, Whereabouts};
use super::scheduler::{Launch, NodeResult};
use super::stop::Stop;
use super::verdict::{self, Verdict, failed, plainly};
use super::worker::{Worker, lock};
use super::{evidence, recovery};
use crate::meter::{Observed, Recording};
use crate::process::{self, Ending, Job, Keeper, Report, STDERR_LOG, STDOUT_LOG};
use crate::record::{Failure, NodeStatus, Warning};
use crate::store::{Attempt, End, Outcome, Record, Start, Undo, layout};
use crate::study::{Engine, Experiment};
use crate::sys;

/// An attempt that has ended and been recorded.
pub struct Finished {
    pub launch: Launch,
    pub outcome: Outcome,
    pub result: NodeResult,
    /// For a failure: the log to look at, relative to the run's folder, and its last lines.
    pub log: Option<(PathBuf, Vec<String>)>,
    pub stop: Option<Stop>,
}

/// Why an attempt's command is not started.
enum Obstacle {
    Cancelled,
    Failure(String),
    Stop(Stop),
}

fn no_storage(error: anyhow::Error) -> Stop {
    Stop::NoStorage(format!("{error:#}"))
}

/// What a warning of suspension compares before and after an attempt.
fn wakefulness(worker: &Worker) -> (u64, f64) {
    (worker.shared.suspensions.count(), sys::uptime() - sys::monotonic())
}

impl Worker<'_, '_> {
    pub(super) fn attempt(&mut self, launch: Launch) -> Finished {
        self.attempts += 1;
        let mut end = End { node: self.shared.plan[launch.node].id.clone(), ..End::default() };
        let mut log = None;
        let stop = self.try_attempt(launch, &mut end, &mut log).unwrap_or_else(|stop| {
            end.outcome = plainly(NodeStatus::Interrupted);
            Some(stop)
        });
        self.account_for_the_cut(launch, &mut end);
        let retryable =
            !matches!(end.outcome.failure, None | Some(Failure::SkippedByUser | Failure::SlotTooShort));
        end.retry = launch.may_retry && retryable;
        end.at = Some(jiff::Timestamp::now());
        let mut outcome = end.outcome.clone();

        let mut ledger = lock(&self.shared.ledger);
        // With no start on record there is nothing to end, and the node stays as it was.
        let has_started = ledger.run.state(launch.node).status() == NodeStatus::Running;
        let unsaved = if has_started { ledger.record(Record::Ended(end)).err() } else { None };
        if unsaved.is_some() {
            outcome = plainly(NodeStatus::Interrupted);
        }
        let state = ledger.run.state(launch.node);
        let result = NodeResult::new(&state.outcome, state.failures, self.shared.study);
        Finished { launch, outcome, result, log, stop: unsaved.map(no_storage).or(stop) }
    }

    fn try_attempt(
        &mut self,
        launch: Launch,
        end: &mut End,
        log: &mut Option<(PathBuf, Vec<String>)>,
    ) -> Result<Option<Stop>, Stop> {
        let shared = self.shared;
        let node = &shared.plan[launch.node];
        let experiment = node.experiment(shared.study);
        let inputs = self.check_inputs(experiment);
        if let Err(Obstacle::Stop(stop)) = inputs {
            return Err(stop);
        }
        let number = lock(&shared.ledger).run.state(launch.node).attempts.saturating_add(1);
        let relative = layout::create_attempt_dir(&shared.run_dir, &node.id, number).map_err(no_storage)?;
        let (dir, token) = (shared.run_dir.join(&relative), process::new_token());
        let order = Order {
            study: shared.study,
            node,
            root: &shared.root,
            run_dir: &shared.run_dir,
            dir: &dir,
            token: &token,
        };
        let job = inputs
            .and_then(|()| order.job(self.meter).map_err(|error| Obstacle::Failure(format!("{error:#}"))));

        let keeper = self.keeper().map_err(|error| Stop::Failing(format!("{error:#}")))?.identity;
        let attempt = Attempt { token, keeper, undo: job.as_ref().ok().and_then(|(job, _)| undo_of(job)) };
        let device = experiment
            .map(|experiment| self.meter.gpu_uuids(experiment).join("+"))
            .filter(|device| !device.is_empty());
        let start = Start {
            node: node.id.clone(),
            at: jiff::Timestamp::now(),
            dir: Some(relative.clone()),
            device,
            attempt: Some(Box::new(attempt.clone())),
        };
        shared
            .record(Record::Started(start))
            .and_then(|()| lock(&shared.ledger).refresh_manifest(0.0))
            .map_err(no_storage)?;

        let Verdict { outcome, log: log_name, stop } = match job {
            Ok((job, whereabouts)) => self.run_job(launch, job, whereabouts, &attempt, end),
            Err(Obstacle::Failure(why)) => Verdict::of(failed(Failure::NotStarted, why)),
            Err(Obstacle::Cancelled | Obstacle::Stop(_)) => Verdict::of(plainly(NodeStatus::Interrupted)),
        };
        end.outcome = outcome;
        if end.outcome.status == NodeStatus::Failed {
            if evidence::disk_is_full(&dir) {
                return Err(Stop::NoStorage(format!(
                    "the disk that holds {} is full",
                    shared.run_dir.display()
                )));
            }
            let (name, tail) = explain_failure(&dir, log_name, &mut end.outcome);
            *log = dir.join(name).exists().then(|| (Path::new(&relative).join(name), tail));
        }
        Ok(stop)
    }

    fn keeper(&mut self) -> anyhow::Result<&mut Keeper> {
        let keeper = match self.keeper.take().filter(Keeper::is_alive) {
            Some(keeper) => keeper,
            None => Keeper::start(&self.shared.run_dir.join(layout::KEEPERS_LOCK), &self.reins.remote)?,
        };
        Ok(self.keeper.insert(keeper))
    }

    fn run_job(
        &mut self,
        launch: Launch,
        job: Job,
        whereabouts: Whereabouts,
        attempt: &Attempt,
        end: &mut End,
    ) -> Verdict {
        let experiment = self.shared.plan[launch.node].experiment(self.shared.study);
        let (dir, limits, before) = (job.dir.clone(), job.limits, wakefulness(self));
        let recording = experiment.map(|experiment| self.meter.record(Some(experiment), &dir));
        let Some(mut report) = self.keeper.as_mut().and_then(|keeper| keeper.run(job)) else {
            self.keeper = None;
            let recovered = recovery::recover_attempt(attempt, &dir, &self.shared.run_dir, limits);
            (end.uptime, end.survivors) = (Some(sys::uptime()), recovered.report.survivors.clone());
            let lost = failed(
                Failure::KeeperLost,
                "its keeper process was killed; llem has ended what it had started",
            );
            let outcome = if self.reins.remote.is_ending() { plainly(NodeStatus::Interrupted) } else { lost };
            return Verdict { outcome, ..verdict::judge(&recovered.report) };
        };
        end.uptime = Some(sys::uptime());
        let mut verdict = verdict::judge(&report);
        end.survivors = std::mem::take(&mut report.survivors);
        if verdict.outcome.status != NodeStatus::Interrupted {
            measure(&report, &dir, whereabouts, recording, &mut verdict.outcome);
            if let Some(experiment) = experiment {
                let doubts = self.doubts(experiment, launch, &verdict.outcome, before);
                verdict.outcome.warnings.extend(doubts);
            }
        }
        verdict
    }

    /// Hashes the inputs, and compares each with what earlier attempts used.
    fn check_inputs(&self, experiment: Option<&Experiment>) -> Result<(), Obstacle> {
        let cancelled = || self.reins.remote.is_ending();
        for path in experiment.into_iter().flat_map(Experiment::input_files) {
            let hashed = lock(&self.shared.hashes).of(&self.shared.root.join(path), &cancelled);
            let mut ledger = lock(&self.shared.ledger);
            match (hashed, ledger.run.history.inputs.get(path)) {
                (Err(_), _) if cancelled() => return Err(Obstacle::Cancelled),
                (Ok(hash), Some(known)) if hash == *known => {}
                (Ok(hash), None) => {
                    let record = Record::Input { path: path.clone(), sha256: Some(hash) };
                    ledger.record(record).map_err(|error| Obstacle::Stop(no_storage(error)))?;
                }
                (Err(error), None) => {
                    return Err(Obstacle::Failure(format!(
                        "cannot read the input {}: {error}",
                        path.display()
                    )));
                }
                (_, Some(_)) => {
                    let advice = "put it back, or resume with --replan to repeat what used it";
                    return Err(Obstacle::Stop(Stop::Failing(format!(
                        "The input {} has changed; {advice}",
                        path.display()
                    ))));
                }
            }
        }
        Ok(())
    }

    /// Warnings that come of the circumstances of an attempt.
    fn doubts(
        &self,
        experiment: &Experiment,
        launch: Launch,
        outcome: &Outcome,
        before: (u64, f64),
    ) -> Vec<Warning> {
        let after = wakefulness(self);
        let again = |code, cause: &str| {
            Warning::new(code, format!("{cause}; repeat it with `llem resume --redo {code}`"))
        };
        let suspended = after.0 != before.0 || after.1 - before.1 > 0.5;
        let still_hot = "the devices had not cooled when the gap reached cool_down.max_seconds; raise it, or within_celsius";
        let input_changed =
            matches!(self.check_inputs(Some(experiment)), Err(Obstacle::Stop(Stop::Failing(_))));
        let doubts = [
            suspended.then(|| again("suspended", "llem or the machine was suspended during this attempt")),
            launch.still_hot.then(|| Warning::new("cool_down_timeout", still_hot)),
            input_changed.then(|| again("input_changed", "one of its inputs changed while it ran")),
            self.version_change(experiment, outcome),
            self.shared.standing_warning.clone(),
        ];
        doubts.into_iter().flatten().collect()
    }

    fn version_change(&self, experiment: &Experiment, outcome: &Outcome) -> Option<Warning> {
        let version = outcome.engine_version.as_ref()?;
        let mut versions = lock(&self.shared.engine_versions);
        let first = versions
            .entry(installation(experiment.engine.as_ref()?, experiment))
            .or_insert_with(|| version.clone());
        let message = format!(
            "the engine is version {version}, and was {first} earlier in this run; compare results within one version"
        );
        (first != version).then(|| Warning::new("engine_version_changed", message))
    }

    /// Two kinds of cut are the attempt's failure, and not the run's interruption.
    fn account_for_the_cut(&self, launch: Launch, end: &mut End) {
        if end.outcome.status != NodeStatus::Interrupted {
            return;
        }
        end.filled_slot = self.attempts == 1 && self.shared.slot_is_ending.load(SeqCst);
        let warnings = std::mem::take(&mut end.outcome.warnings);
        if self.reins.skipped.load(SeqCst) {
            end.outcome = failed(Failure::SkippedByUser, "ended by `llem stop --skip`");
        } else if end.filled_slot && lock(&self.shared.ledger).run.state(launch.node).has_filled_slot {
            let why = "it does not fit in a slot: twice it had a Slurm job's whole time limit; submit with a longer --time and --retry-failed";
            end.outcome = failed(Failure::SlotTooShort, why);
        }
        end.outcome.warnings = warnings;
    }
}

/// The same for experiments that start one installation of an engine.
pub fn installation(engine: &Engine, experiment: &Experiment) -> String {
    format!(
        "{:?}",
        (engine.kind, &engine.launcher, engine.command.first(), &engine.url, experiment.env.get("PATH"))
    )
}

fn undo_of(job: &Job) -> Option<Undo> {
    let undo = || Undo {
        cleanup: job.cleanup.clone(),
        restore: job.restore.clone(),
        cwd: job.cwd.clone(),
        env: job.env.clone(),
    };
    (!job.cleanup.is_empty() || !job.restore.is_empty()).then(undo)
}

fn measure(
    report: &Report,
    dir: &Path,
    whereabouts: Whereabouts,
    recording: Option<Recording>,
    outcome: &mut Outcome,
) {
    let Some(usage) = report.usage else { return };
    let (mut metrics, bad_metrics) = evidence::own_metrics(dir);
    metrics.set("wall_seconds", usage.ended - usage.began);
    if !whereabouts.outside_tree {
        metrics.set("cpu_seconds", usage.cpu_seconds);
        metrics.set("max_rss_bytes", usage.max_rss_bytes as f64);
    }
    let notes = evidence::notes(dir);
    outcome.warnings.extend(bad_metrics.into_iter().chain(notes.warnings));
    let ran_its_course = matches!(report.command, Some(Ending::Exited(_) | Ending::Signalled(_)));
    if let Some(recording) = recording.filter(|_| ran_its_course) {
        let observed = Observed {
            began: usage.began,
            ended: usage.ended,
            marks: &report.marks,
            remote: whereabouts.remote,
        };
        outcome.warnings.extend(recording.finish(&observed, &mut metrics));
    }
    if outcome.failure == Some(Failure::ExitCode) {
        outcome.error = notes.error.or(outcome.error.take());
    }
    (outcome.metrics, outcome.engine_version) = (metrics, notes.engine_version);
}

/// The log that says most about a failure, and its last lines.
fn explain_failure(dir: &Path, log: &'static str, outcome: &mut Outcome) -> (&'static str, Vec<String>) {
    let logs = [log].into_iter().chain((log == STDERR_LOG).then_some(STDOUT_LOG));
    let mut tails = logs.map(|name| (name, evidence::tail(&dir.join(name))));
    let (name, tail) = tails.find(|(_, tail)| !tail.is_empty()).unwrap_or((log, Vec::new()));
    if let (Some(hint), Some(error)) = (verdict::memory_hint(outcome, &tail), &mut outcome.error) {
        *error = format!("{error}; {hint}");
    }
    (name, tail)
}
