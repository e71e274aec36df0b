//! From readings and marks to joules. Pure: no clock, no file, no thread.

mod conditions;
mod curve;
mod energy;
mod pace;
pub mod phases;
mod spikes;
mod steps;
mod tracker;

pub use conditions::{AttemptTimes, Conditions};
pub use energy::{Energy, Integrator, Measured, sum_over};
pub use pace::{Pace, cadence, lower_median};
pub use tracker::{FROZEN_SECONDS, Sample, Tracker};
