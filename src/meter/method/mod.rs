//! From readings and marks to joules. Pure: no clock, no file, no thread.

mod conditions;
mod curve;
pub mod doubts;
mod energy;
pub mod phases;
mod steps;
mod tracker;

pub use conditions::{Conditions, Frame};
pub use energy::{Energy, Integrator, Measured, sum_over};
pub use tracker::{FROZEN_SECONDS, Sample, Tracker};

/// Devices are read a little more often than the interval says, so that the readings drift across a
/// counter's steps and show where those are: see [`steps`].
pub fn cadence(interval_seconds: f64) -> f64 {
    0.85 * interval_seconds.clamp(0.001, 1.0)
}

/// The lower of the two middle values, where there are two.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}
