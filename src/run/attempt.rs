//! Makes one attempt, on a worker's thread: from its folder to what it measured.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use parking_lot::Mutex;

use super::inputs::Hashes;
use super::job::{Order, Whereabouts};
use super::message::{Assignment, Finished, Message, Prepared, ToMainLoop};
use super::stop::Stop;
use super::suspensions::Suspensions;
use super::verdict::{self, Verdict, failed, plainly};
use super::{evidence, panics, recovery};
use crate::meter::{self, Observed, Recording};
use crate::process::{self, Ending, Job, Keeper, Remote, Report, STDERR_LOG, STDOUT_LOG};
use crate::record::{Failure, NodeStatus, Warning};
use crate::store::{Attempt, End, Outcome, Start, Undo, layout};
use crate::study::{Experiment, Study};
use crate::sys;

/// What all lanes of a session share. None of it is the run's state, which is the main loop's alone.
pub struct SessionContext<'a> {
    pub study: &'a Study,
    pub root: PathBuf,
    /// Absolute.
    pub run_dir: PathBuf,
    pub hashes: Mutex<Hashes>,
    pub suspensions: Suspensions,
}

/// Why an attempt's command is not started.
enum Obstacle {
    Cancelled,
    Failure(String),
    Stop(Stop),
}

/// Makes a lane's attempts in turn. Dropping it ends every process that they started.
pub struct AttemptRunner<'a> {
    lane: usize,
    context: &'a SessionContext<'a>,
    meter: &'a meter::Lane,
    remote: Remote,
    main_loop: ToMainLoop,
    keeper: Option<Keeper>,
}

impl<'a> AttemptRunner<'a> {
    pub fn new(
        lane: usize,
        context: &'a SessionContext<'a>,
        meter: &'a meter::Lane,
        remote: Remote,
        main_loop: ToMainLoop,
    ) -> Self {
        Self { lane, context, meter, remote, main_loop, keeper: None }
    }

    pub fn attempt(&mut self, assignment: &Assignment) -> Finished {
        let mut finished = Finished::default();
        if let Err(stop) = self.try_attempt(assignment, &mut finished) {
            (finished.end.outcome, finished.stop) = (plainly(NodeStatus::Interrupted), Some(stop));
        }
        panics::if_a_test_asks();
        finished
    }

    fn try_attempt(&mut self, assignment: &Assignment, finished: &mut Finished) -> Result<(), Stop> {
        let (SessionContext { study, root, run_dir, .. }, node) = (self.context, &assignment.node);
        let experiment = node.experiment(study);
        let (inputs, obstacle) = match self.hash_inputs(&assignment.inputs) {
            Ok(inputs) => (inputs, None),
            Err(Obstacle::Stop(stop)) => return Err(stop),
            Err(obstacle) => (Vec::new(), Some(obstacle)),
        };
        let relative =
            layout::create_attempt_dir(run_dir, &node.id, assignment.number).map_err(Stop::no_storage)?;
        let (dir, token) = (run_dir.join(&relative), process::new_token());
        let order = Order { study, node, root, run_dir, dir: &dir, token: &token };
        let make_job = || order.job(self.meter).map_err(|error| Obstacle::Failure(format!("{error:#}")));
        let job = obstacle.map_or_else(make_job, Err);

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
        let job = if self.announce(start, inputs.clone()) { job } else { Err(Obstacle::Cancelled) };

        let Verdict { mut outcome, log, stop } = match job {
            Ok((job, whereabouts)) => {
                let before = self.context.suspensions.checkpoint();
                let mut verdict = self.run_job(experiment, job, whereabouts, &attempt, &mut finished.end);
                if experiment.is_some() && verdict.outcome.status != NodeStatus::Interrupted {
                    let suspended = self.context.suspensions.any_since(before);
                    verdict.outcome.warnings.extend(self.doubts(suspended, inputs));
                }
                verdict
            }
            Err(Obstacle::Failure(why)) => Verdict::of(failed(Failure::NotStarted, why)),
            Err(Obstacle::Cancelled | Obstacle::Stop(_)) => Verdict::of(plainly(NodeStatus::Interrupted)),
        };
        if outcome.status == NodeStatus::Failed {
            if evidence::disk_is_full(&dir) {
                return Err(Stop::NoStorage(format!("the disk that holds {} is full", run_dir.display())));
            }
            let (name, tail) = explain_failure(&dir, log, &mut outcome);
            finished.log = dir.join(name).exists().then(|| (Path::new(&relative).join(name), tail));
        }
        (finished.end.outcome, finished.stop) = (outcome, stop);
        Ok(())
    }

    /// Waits until the attempt's start is in the journal. False if it could not be put there.
    fn announce(&self, start: Start, inputs: Vec<(PathBuf, String)>) -> bool {
        let (go_ahead, answer) = mpsc::channel();
        let prepared = Box::new(Prepared { start, inputs, go_ahead });
        self.main_loop.send(Message::Prepared { lane: self.lane, prepared });
        answer.recv().unwrap_or(false)
    }

    fn keeper(&mut self) -> anyhow::Result<&mut Keeper> {
        let keeper = match self.keeper.take().filter(Keeper::is_alive) {
            Some(keeper) => keeper,
            None => Keeper::start(&self.context.run_dir.join(layout::KEEPERS_LOCK), &self.remote)?,
        };
        Ok(self.keeper.insert(keeper))
    }

    fn run_job(
        &mut self,
        experiment: Option<&Experiment>,
        job: Job,
        whereabouts: Whereabouts,
        attempt: &Attempt,
        end: &mut End,
    ) -> Verdict {
        let (dir, limits) = (job.dir.clone(), job.limits);
        let recording = experiment.map(|experiment| self.meter.record(Some(experiment), &dir));
        let Some(mut report) = self.keeper.as_mut().and_then(|keeper| keeper.run(job)) else {
            self.keeper = None;
            let recovered = recovery::recover_attempt(attempt, &dir, &self.context.run_dir, limits);
            (end.uptime, end.survivors) = (Some(sys::uptime()), recovered.report.survivors.clone());
            let lost = failed(
                Failure::KeeperLost,
                "its keeper process was killed; llem has ended what it had started",
            );
            let outcome = if self.remote.is_ending() { plainly(NodeStatus::Interrupted) } else { lost };
            return Verdict { outcome, ..verdict::judge(&recovered.report) };
        };
        end.uptime = Some(sys::uptime());
        let mut verdict = verdict::judge(&report);
        end.survivors = std::mem::take(&mut report.survivors);
        if verdict.outcome.status != NodeStatus::Interrupted {
            measure(&report, &dir, whereabouts, recording, &mut verdict);
        }
        verdict
    }

    /// Hashes the inputs, and compares each with what earlier attempts used.
    fn hash_inputs(&self, inputs: &[(PathBuf, Option<String>)]) -> Result<Vec<(PathBuf, String)>, Obstacle> {
        let cancelled = || self.remote.is_ending();
        let hash = |(path, known): &(PathBuf, Option<String>)| {
            let hashed = self.context.hashes.lock().of(&self.context.root.join(path), &cancelled);
            match hashed {
                Err(_) if cancelled() => Err(Obstacle::Cancelled),
                Ok(hash) if known.as_ref().is_none_or(|known| *known == hash) => Ok((path.clone(), hash)),
                Err(error) if known.is_none() => {
                    Err(Obstacle::Failure(format!("cannot read the input {}: {error}", path.display())))
                }
                _ => Err(Obstacle::Stop(Stop::input_changed(path))),
            }
        };
        inputs.iter().map(hash).collect()
    }

    /// Warnings about what happened around the command while it ran.
    fn doubts(&self, suspended: bool, inputs: Vec<(PathBuf, String)>) -> impl Iterator<Item = Warning> {
        let again = |code, cause: &str| {
            Warning::new(code, format!("{cause}; repeat it with `llem resume --redo {code}`"))
        };
        let inputs: Vec<_> = inputs.into_iter().map(|(path, hash)| (path, Some(hash))).collect();
        let input_changed = matches!(self.hash_inputs(&inputs), Err(Obstacle::Stop(_)));
        let doubts = [
            suspended.then(|| again("suspended", "llem or the machine was suspended during this attempt")),
            input_changed.then(|| again("input_changed", "one of its inputs changed while it ran")),
        ];
        doubts.into_iter().flatten()
    }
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
    Verdict { outcome, stop, .. }: &mut Verdict,
) {
    let Some(usage) = report.usage else { return };
    let (mut metrics, bad_metrics) = evidence::written_metrics(dir, whereabouts.is_harness);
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
            had_server: false,
            freed_at: Some(sys::monotonic()),
        };
        let findings = recording.finish(&observed, &mut metrics);
        outcome.warnings.extend(findings.warnings);
        outcome.meters = findings.meters;
        if let Some(cause) = findings.missing_energy.filter(|_| outcome.status == NodeStatus::Completed) {
            // The meter is to blame and not the experiment, so a resume runs it again.
            let error = format!("`measurement.require_energy` is set, but this run has no energy: {cause}");
            stop.get_or_insert_with(|| Stop::Failing(error.clone()));
            (outcome.status, outcome.error) = (NodeStatus::Interrupted, Some(error));
        }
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
