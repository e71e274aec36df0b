//! How often devices are read, and how often they really give a new value.

use std::collections::VecDeque;

const GAPS_KEPT: usize = 9;

/// Devices are read a little more often than the interval says, so that the readings drift across a
/// counter's steps and show where those are.
pub fn cadence(interval_seconds: f64) -> f64 {
    0.85 * interval_seconds.clamp(0.001, 1.0)
}

/// Always one of the values, so that a wild one is never averaged in.
pub fn lower_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}

/// The usual time between recent events.
#[derive(Default)]
pub struct Pace {
    last: Option<f64>,
    gaps: VecDeque<f64>,
}

impl Pace {
    pub fn note(&mut self, at: f64) {
        if let Some(last) = self.last.replace(at) {
            self.gaps.truncate(GAPS_KEPT - 1);
            self.gaps.push_front(at - last);
        }
    }

    /// None before the second event.
    pub fn seconds(&self) -> Option<f64> {
        lower_median(self.gaps.iter().copied())
    }
}
