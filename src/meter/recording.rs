//! The recording of one attempt or gap, and the step from its samples to an attempt's metrics.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::context::{Live, RecordingContext, Rules};
use super::idle::{Idle, LoadedIdle};
use super::method::phases::{Phases, Span, total_seconds};
use super::method::{AttemptTimes, means_inside};
use super::results::DeviceResults;
use super::sampling::{self, Recorder};
use super::screening;
use crate::record::phase::{LOADED_IDLE, MEASURE};
use crate::record::{Mark, MeterUse, Metrics, Warning, code, metric};
use crate::sys;

/// What the keeper saw of an attempt. Times are CLOCK_MONOTONIC seconds.
pub struct Observed<'a> {
    /// When the command itself began and ended.
    pub began: f64,
    pub ended: f64,
    pub marks: &'a [Mark],
    /// Our kept server was on the GPUs before the attempt.
    pub had_server: bool,
    /// When the attempt's processes and its server were gone. None if the server stays.
    pub freed_at: Option<f64>,
}

#[derive(Default)]
pub struct Findings {
    pub warnings: Vec<Warning>,
    pub meters: Vec<MeterUse>,
    /// Why the attempt has no energy, if the study requires it.
    pub missing_energy: Option<String>,
}

/// Dropping it ends the recording.
pub struct Recording {
    context: RecordingContext,
    /// Brought up to date when an attempt is finished.
    lane_idle: Arc<Mutex<Idle>>,
    /// The idle state of the attempt's server, measured now or by an earlier attempt.
    loaded: Option<LoadedIdle>,
    dir: PathBuf,
    origin: f64,
    recorder: Option<io::Result<Recorder>>,
    /// Those that the engine saw and did not use.
    unused_gpus: Vec<String>,
}

impl Recording {
    pub(super) fn start(context: RecordingContext, lane_idle: Arc<Mutex<Idle>>, dir: &Path) -> Self {
        let origin = sys::monotonic();
        let Rules { scope, interval_seconds, .. } = &context.rules;
        let start = || Recorder::start(&context.feeds, dir, scope, origin, *interval_seconds);
        let recorder = (!context.feeds.is_empty()).then(start);
        Self {
            context,
            lane_idle,
            loaded: None,
            dir: dir.to_owned(),
            origin,
            recorder,
            unused_gpus: Vec::new(),
        }
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.context.rules
    }

    pub(super) fn live(&self) -> Live {
        Live::of(&self.context.feeds, &self.context.rules.scope)
    }

    /// Adds the attempt's metrics to those of its command. Waits for the counters' next steps.
    pub fn finish(mut self, observed: &Observed, metrics: &mut Metrics) -> Findings {
        let mut findings = self.add_metrics(observed, metrics);
        self.context.rules.drop_repeated_notes(&mut findings.warnings);
        let mut idle = self.lane_idle.lock();
        idle.loaded = observed.freed_at.is_none().then(|| self.loaded.take().unwrap_or_default());
        idle.unused_gpus = std::mem::take(&mut self.unused_gpus);
        idle.since = observed.freed_at.unwrap_or_else(sys::monotonic);
        findings
    }

    /// As `finish`, but the recording goes on, so that `finish` still sees what follows the command.
    pub fn add_metrics(&mut self, observed: &Observed, metrics: &mut Metrics) -> Findings {
        let attempt = Span { begin: observed.began, end: observed.ended };
        let phases = Phases::pair(observed.marks, attempt);
        let window = phases.window(attempt);
        let mut findings = Findings { warnings: self.add_phases(&phases, metrics), ..Findings::default() };
        if self.context.feeds.iter().any(|feed| feed.device.part.is_some())
            || phases.by_name.contains_key(MEASURE)
        {
            metrics.set(metric::WINDOW, total_seconds(&window));
        }

        // Power takes a moment to fall after loading, so the first third is left out.
        let idling = phases.by_name.get(LOADED_IDLE).and_then(|phase| phase.spans.last());
        let idling = idling.map(|span| Span { begin: span.begin + span.seconds() / 3.0, end: span.end });
        let times = AttemptTimes {
            attempt,
            window: &window,
            loaded_idle: idling,
            free_since: (!observed.had_server).then_some(self.context.idle.since),
            freed_at: observed.freed_at,
        };
        let mut loaded = self.context.idle.loaded.clone().filter(|_| observed.had_server);
        self.context.model_on_gpu =
            metrics.get(metric::MODEL_ON_GPU).or_else(|| loaded.as_ref()?.model_on_gpu);
        metrics.set(metric::MODEL_ON_GPU, self.context.model_on_gpu);
        let spans = phases.by_name.values().flat_map(|phase| &phase.spans).chain(&window).chain(&idling);
        let mut cause = None;
        let found = self.analyse(spans.copied(), times, |results| {
            results.add_metrics(&phases, metrics);
            loaded = idling.map(|span| results.loaded_idle(span)).or(loaded.take());
            findings.meters = results.meters();
            let mut unmeasured = results.charged().filter(|measured| measured.joules(&window).is_none());
            cause = unmeasured.find_map(|measured| results.why_absent(measured, &window));
            results.warnings(&phases, metrics)
        });
        let found: Vec<_> =
            self.context.counted_twice.iter().chain(&found).chain(&self.context.warnings).cloned().collect();
        metrics.set(metric::LOADED_IDLE_POWER, loaded.as_ref().and_then(|loaded| loaded.watts));
        if metrics.get(metric::ENERGY).is_none() {
            findings.meters.clear();
            let cause = cause
                .as_ref()
                .or(found.first())
                .map_or("a part of the scope was not measured", |cause| &cause.message);
            findings.missing_energy = self.context.rules.requires_energy.then(|| cause.to_owned());
        }
        findings.warnings.extend(found);
        self.loaded =
            Some(LoadedIdle { model_on_gpu: self.context.model_on_gpu, ..loaded.unwrap_or_default() });
        findings
    }

    fn add_phases(&self, phases: &Phases, metrics: &mut Metrics) -> Vec<Warning> {
        for (name, phase) in &phases.by_name {
            metrics.set(&format!("phase.{name}.seconds"), total_seconds(&phase.spans));
            metrics.set(&format!("phase.{name}.count"), phase.count as f64);
        }
        let mut warnings = phases.warnings();
        if self.recorder.is_some() && !phases.by_name.is_empty() {
            warnings.extend(
                sampling::write_phases(&self.dir, phases, self.origin).as_ref().err().map(series_lost),
            );
        }
        warnings
    }

    /// Hands over what the devices did in these spans.
    pub(super) fn analyse(
        &mut self,
        spans: impl Iterator<Item = Span>,
        times: AttemptTimes,
        judge: impl FnOnce(&DeviceResults) -> Vec<Warning>,
    ) -> Vec<Warning> {
        let mut edges: Vec<_> = spans
            .flat_map(|span| [span, means_inside(span)])
            .flat_map(|span| [span.begin, span.end])
            .collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let context = &self.context;
        let Some(recorder) = self.recorder.as_ref() else {
            return judge(&DeviceResults { context, devices: &[], window: times.window });
        };
        let may_lag = context.feeds.iter().any(|feed| feed.device.power_may_lag);
        let last_edge = if may_lag { means_inside(times.attempt).end } else { times.attempt.end };
        sampling::catch_up(&context.feeds, last_edge, times.attempt.seconds());
        let mut unused_gpus = Vec::new();
        let warnings = recorder.as_ref().map_err(ToString::to_string).and_then(|recorder| {
            let recorded = recorder.so_far();
            let lost = recorded.series.as_ref().err().map(series_lost);
            let mut devices =
                recorded.measure(&context.feeds, &edges, times).map_err(|error| error.to_string())?;
            unused_gpus = screening::screen(&mut devices, context, times.window);
            Ok(judge(&DeviceResults { context, devices: &devices, window: times.window })
                .into_iter()
                .chain(lost)
                .collect())
        });
        self.unused_gpus = unused_gpus;
        warnings.unwrap_or_else(|error| {
            let message =
                format!("the samples could not be kept ({error}), so energy is absent. Free some disk space");
            vec![Warning::new(code::SAMPLES_LOST, message)]
        })
    }
}

fn series_lost(error: &io::Error) -> Warning {
    let message = format!(
        "a time series could not be written whole ({error}); the metrics stand. Free some disk space"
    );
    Warning::new(code::SERIES_LOST, message)
}
