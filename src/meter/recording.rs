//! The recording of one attempt or gap, and the step from its samples to an attempt's metrics.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lane::Rules;
use super::method::Frame;
use super::method::phases::{MEASURE, Phases, Span, total_seconds};
use super::results::Results;
use super::sampling::{self, Feed, Recorder};
use crate::record::{Baseline, Mark, Metrics, Warning};
use crate::sys;

pub struct Observed<'a> {
    /// When the command itself began and ended, in CLOCK_MONOTONIC seconds.
    pub began: f64,
    pub ended: f64,
    pub marks: &'a [Mark],
    /// The work was done on another host, so this one's energy says nothing of it.
    pub remote: bool,
}

/// What is recorded, and what the result is to be judged against.
pub(super) struct Plan {
    pub rules: Rules,
    pub idle: Baseline,
    pub feeds: Vec<Arc<Feed>>,
    pub cap_was_asked: bool,
    /// The experiment talks to a server that was already running.
    pub expects_company: bool,
    pub sees_no_gpu: bool,
    pub warnings: Vec<Warning>,
}

impl Plan {
    pub fn new(rules: Rules, idle: Baseline) -> Self {
        let (feeds, warnings) = (Vec::new(), Vec::new());
        Self {
            rules,
            idle,
            feeds,
            cap_was_asked: false,
            expects_company: false,
            sees_no_gpu: false,
            warnings,
        }
    }
}

/// Dropping it ends the recording.
pub struct Recording {
    plan: Plan,
    dir: PathBuf,
    origin: f64,
    recorder: Option<io::Result<Recorder>>,
}

impl Recording {
    pub(super) fn start(plan: Plan, dir: &Path) -> Self {
        let origin = sys::monotonic();
        let Rules { scope, interval_seconds, .. } = &plan.rules;
        let start = || Recorder::start(&plan.feeds, dir, scope, origin, *interval_seconds);
        let recorder = (!plan.feeds.is_empty()).then(start);
        Self { plan, dir: dir.to_owned(), origin, recorder }
    }

    /// Adds the attempt's metrics to those of its command. Waits for the counters' next steps.
    pub fn finish(mut self, observed: &Observed, metrics: &mut Metrics) -> Vec<Warning> {
        let attempt = Span { begin: observed.began, end: observed.ended };
        let phases = Phases::pair(observed.marks, attempt);
        let window = phases.window(attempt);
        let mut warnings = phases.warnings();
        for (name, phase) in &phases.by_name {
            metrics.set(&format!("phase.{name}.seconds"), total_seconds(&phase.spans));
            metrics.set(&format!("phase.{name}.count"), phase.count as f64);
        }
        if self.plan.feeds.iter().any(|feed| feed.device.part.is_some())
            || phases.by_name.contains_key(MEASURE)
        {
            metrics.set("window_seconds", total_seconds(&window));
        }
        if self.recorder.is_some() && !phases.by_name.is_empty() {
            warnings.extend(sampling::write_phases(&self.dir, &phases, self.origin).err().map(series_lost));
        }
        if observed.remote {
            return warnings;
        }
        let spans = phases.by_name.values().flat_map(|phase| &phase.spans).chain(&window);
        let frame = Frame { attempt, window: &window, cap_was_asked: self.plan.cap_was_asked };
        let found = self.analyse(spans.copied(), frame, |results| {
            results.add_metrics(&phases, metrics);
            results.warnings(&phases, metrics)
        });
        warnings.extend(found);
        warnings.append(&mut self.plan.warnings);
        warnings
    }

    /// Ends the recording, and hands over what the devices did in these spans.
    pub(super) fn analyse(
        &mut self,
        spans: impl Iterator<Item = Span>,
        frame: Frame,
        judge: impl FnOnce(&Results) -> Vec<Warning>,
    ) -> Vec<Warning> {
        let mut edges: Vec<_> = spans.flat_map(|span| [span.begin, span.end]).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let plan = &self.plan;
        let Some(recorder) = self.recorder.take() else {
            return judge(&Results { plan, devices: &[], window: frame.window });
        };
        sampling::catch_up(&plan.feeds, frame.attempt.end);
        let warnings = recorder.and_then(|mut recorder| recorder.stop()).and_then(|mut recorded| {
            let lost = recorded.series_error.take().map(series_lost);
            let devices = recorded.measure(&plan.feeds, &edges, frame)?;
            Ok(judge(&Results { plan, devices: &devices, window: frame.window })
                .into_iter()
                .chain(lost)
                .collect())
        });
        warnings.unwrap_or_else(|error| {
            let message =
                format!("the samples could not be kept ({error}), so energy is absent. Free some disk space");
            vec![Warning::new("samples_lost", message)]
        })
    }
}

fn series_lost(error: io::Error) -> Warning {
    let message = format!(
        "the time series could not be written whole ({error}); the metrics stand. Free some disk space"
    );
    Warning::new("series_lost", message)
}
