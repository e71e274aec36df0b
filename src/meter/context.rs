//! What a recording covers, and what its results are judged against.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::idle::Idle;
use super::lane_gpus::Charge;
use super::sampling::Feed;
use super::scope::Scope;
use crate::record::{Warning, code};
use crate::study::GpuSettings;

/// The same for every lane of a run.
#[derive(Clone)]
pub struct Rules {
    pub scope: Arc<Scope>,
    pub interval_seconds: f64,
    pub requires_energy: bool,
    /// How far above its idle temperature a device may start without a warning.
    pub warm_celsius: f64,
    /// How long a temperature must stand still to count as the idle one with a model loaded.
    pub settling_seconds: f64,
    /// The study rests on the idle state, so the baseline looks for slow drift too.
    pub needs_true_idle: bool,
    /// The study names its scope, and so vouches that its outside meters measure the engine's host.
    pub scope_is_named: bool,
    /// Whether it has been said that a time series is not whole.
    pub lost_a_series: Arc<AtomicBool>,
}

impl Rules {
    /// A lost series is said once in a run, since the metrics stand. Pass only warnings that will be recorded.
    pub fn drop_repeated_notes(&self, warnings: &mut Vec<Warning>) {
        warnings.retain(|warning| {
            !warning.is(code::SERIES_LOST) || !self.lost_a_series.swap(true, Ordering::Relaxed)
        });
    }
}

pub struct RecordingContext {
    pub rules: Rules,
    /// As it was when the recording began.
    pub idle: Idle,
    pub feeds: Vec<Arc<Feed>>,
    pub asked: GpuSettings,
    /// The experiment talks to a server that llem did not start.
    pub has_url: bool,
    pub charge: Charge,
    /// The share of its model that the engine says it has on the GPUs.
    pub model_on_gpu: Option<f64>,
    /// Why the GPUs that are charged cannot be those that did the work.
    pub other_gpus: Option<Warning>,
    /// Why the scope's parts must not be added up.
    pub counted_twice: Option<Warning>,
    /// Those that were known before the attempt.
    pub warnings: Vec<Warning>,
}

/// What some devices show at this moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Live {
    pub watts: Option<f64>,
    pub celsius: Option<f64>,
    pub gpu_busy: bool,
}

impl Live {
    pub fn of(feeds: &[Arc<Feed>], scope: &Scope) -> Self {
        let samples: Vec<_> = feeds.iter().map(|feed| (&feed.device, feed.latest())).collect();
        let mut loads = samples.iter().filter_map(|(_, sample)| sample.as_ref()?.occupancy?.busy_percent);
        Self {
            watts: scope.watts(samples.iter().copied()),
            celsius: scope.celsius(samples.iter().copied()),
            gpu_busy: loads.any(|percent| percent > 0.0),
        }
    }
}
