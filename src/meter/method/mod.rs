//! From readings and marks to joules. Pure: no clock, no file, no thread.

mod conditions;
mod curve;
mod energy;
mod lag;
mod measured;
mod pace;
pub mod phases;
mod spikes;
mod stalls;
mod steps;
mod tracker;

pub use conditions::{AttemptTimes, BUSY_PERCENT, Conditions, MODEL_BYTES};
pub use energy::Integrator;
pub use lag::{MEAN_SECONDS, means_inside};
pub use measured::{Energy, Measured, sum_over};
pub use pace::{Holds, Pace, cadence, lower_median};
pub use tracker::{FROZEN_SECONDS, Sample, Tracker};
