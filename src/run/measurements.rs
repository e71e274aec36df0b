//! Adds to an attempt's outcome what its commands and the meters left behind.

use std::path::Path;

use super::evidence;
use super::job::CommandKind;
use super::stop::Stop;
use super::verdict::{self, Verdict};
use crate::engine::{self, ServerSummary};
use crate::meter::{Observed, Recording};
use crate::process::{CONTAINER_LOG, Ending, Report, STDERR_LOG, STDOUT_LOG, Usage};
use crate::record::{Failure, Metrics, NodeStatus, Warning, code, metric};
use crate::stats::Grades;
use crate::store::Outcome;
use crate::study::{Derived, Params, Study};

/// An attempt whose command has ended.
pub struct Measurements<'a> {
    pub report: &'a Report,
    pub dir: &'a Path,
    pub kind: CommandKind,
    /// None unless llem holds its engine.
    pub server: Option<&'a ServerSummary>,
    /// The server was up before the attempt.
    pub had_server: bool,
    /// When the attempt's processes and its server were gone. None if the server stays.
    pub freed_at: Option<f64>,
}

impl Measurements<'_> {
    pub fn add_to(&self, Verdict { outcome, stop, .. }: &mut Verdict, recording: Option<Recording>) {
        let Self { report, dir, .. } = *self;
        let Some(usage) = report.usage else { return };
        let (mut metrics, bad_metrics) = self.of_commands(usage);
        match engine::read_grades(dir) {
            Ok(grades) => outcome.grades = grades,
            Err(fault) => outcome.warnings.push(Warning::new(code::BAD_METRICS, fault.to_string())),
        }
        let notes = evidence::notes(dir);
        outcome.warnings.extend(bad_metrics.into_iter().chain(notes.warnings));
        let ran_its_course = matches!(report.command, Some(Ending::Exited(_) | Ending::Signalled(_)));
        if let Some(recording) = recording.filter(|_| ran_its_course) {
            let findings = recording.finish(&self.observed(usage), &mut metrics);
            outcome.warnings.extend(findings.warnings);
            outcome.meters = findings.meters;
            if let Some(cause) = findings.missing_energy.filter(|_| outcome.status == NodeStatus::Completed) {
                // The meter is to blame and not the experiment, so a resume runs it again.
                let error =
                    format!("`measurement.require_energy` is set, but this run has no energy: {cause}");
                stop.get_or_insert_with(|| Stop::Failing(error.clone()));
                (outcome.status, outcome.error) = (NodeStatus::Interrupted, Some(error));
            }
        }
        metrics.set(metric::ACCURACY, outcome.grades.as_ref().and_then(Grades::accuracy));
        if outcome.failure == Some(Failure::ExitCode) {
            outcome.error = notes.error.or(outcome.error.take());
        }
        outcome.engine_start = self.server.and_then(|server| server.start.clone());
        (outcome.metrics, outcome.engine_version, outcome.served) =
            (metrics, notes.engine_version, notes.served);
    }

    /// The run's metrics as they stand when its command has ended, as the JSON that `score` reads.
    pub fn before_score(&self, recording: Option<&mut Recording>, study: &Study, params: &Params) -> String {
        let usage = self.report.usage.unwrap_or_default();
        let (mut metrics, _) = self.of_commands(usage);
        if let Some(recording) = recording {
            recording.add_metrics(&self.observed(usage), &mut metrics);
        }
        Derived::new(study).apply(params, &mut metrics);
        format!("{}\n", serde_json::json!(metrics))
    }

    fn of_commands(&self, usage: Usage) -> (Metrics, Option<Warning>) {
        let Self { dir, kind, .. } = *self;
        let (mut metrics, bad_metrics) = evidence::written_metrics(dir, kind.is_harness);
        metrics.set(metric::WALL, usage.ended - usage.began);
        // A load that was cut has not said what its server used.
        let of_server = self.server.map_or(Some(Default::default()), |server| server.usage);
        if let Some(of_server) = of_server.filter(|_| !kind.outside_tree) {
            metrics.set("cpu_seconds", usage.cpu_seconds + of_server.cpu_seconds);
            metrics.set("max_rss_bytes", usage.max_rss_bytes.max(of_server.max_rss_bytes) as f64);
        }
        (metrics, bad_metrics)
    }

    fn observed(&self, usage: Usage) -> Observed<'_> {
        let report = self.report;
        Observed {
            began: usage.began,
            ended: usage.ended,
            marks: &report.marks,
            had_server: self.had_server,
            freed_at: self.freed_at,
        }
    }
}

/// The log that says most about a failure, and its last lines.
pub fn failure_log(dir: &Path, log: &'static str) -> (&'static str, Vec<String>) {
    let logs = [log].into_iter().chain((log == STDERR_LOG).then_some(STDOUT_LOG));
    let mut tails = logs.map(|name| (name, evidence::tail(&dir.join(name))));
    tails.find(|(_, tail)| !tail.is_empty()).unwrap_or((log, Vec::new()))
}

/// Adds to a failure's message what its log says of the cause.
pub fn explain_failure(
    outcome: &mut Outcome,
    dir: &Path,
    log: &'static str,
    kind: CommandKind,
    report: &Report,
) {
    let (_, tail) = failure_log(dir, log);
    let said = tail.last().and_then(|line| line.strip_prefix("error: ")).filter(|_| log == CONTAINER_LOG);
    // llem's load generator has already read the engine's whole log.
    let is_explained = kind.is_harness && log == STDERR_LOG;
    let hint = verdict::memory_hint(outcome, &tail, report.saw_oom_kill).filter(|_| !is_explained);
    match (said, hint, &mut outcome.error) {
        (Some(said), _, Some(error)) => *error = said.to_owned(),
        (None, Some(hint), Some(error)) => *error = format!("{error}; {hint}"),
        _ => {}
    }
}
