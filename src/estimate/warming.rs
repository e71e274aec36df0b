//! How warm a load makes the device, which then takes more energy for the same work.

use crate::stats;

/// A sensor's whole degrees say little of a smaller rise.
const LEAST_RISE_CELSIUS: f64 = 10.0;
/// Of the runs' degrees per watt, the one taken for a settled temperature: those after a start lie below it.
const SETTLED_QUANTILE: f64 = 0.8;

/// Degrees and watts count from those of the idle device.
#[derive(Clone, Copy)]
pub struct Warming {
    celsius_per_watt: f64,
    /// The runs' mean, at which the fitted costs hold.
    pub usual_celsius: f64,
}

impl Warming {
    /// From each run's degrees and watts.
    pub fn of(runs: &[[f64; 2]]) -> Option<Self> {
        let warm = runs.iter().filter(|[celsius, watts]| *celsius >= LEAST_RISE_CELSIUS && *watts > 0.0);
        let mut slopes: Vec<f64> = warm.map(|[celsius, watts]| celsius / watts).collect();
        slopes.sort_by(f64::total_cmp);
        Some(Self {
            celsius_per_watt: stats::quantile(&slopes, SETTLED_QUANTILE)?,
            usual_celsius: stats::mean(&Vec::from_iter(runs.iter().map(|[celsius, _]| *celsius)))?,
        })
    }

    /// The degrees above the usual at which these watts leave it.
    pub fn settled(self, watts: f64) -> f64 {
        self.celsius_per_watt * watts - self.usual_celsius
    }
}
