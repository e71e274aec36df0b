//! What tokens cost, and what a trace would. Pure.
//!
//! A run's total is a sum of `terms`, whose costs `regression` finds. `replica` turns the costs in
//! seconds into latencies, `fleet` sizes and prices a trace with it, and `design` chooses what to measure.

mod design;
mod fleet;
mod regression;
mod replica;
mod setting;
mod terms;
mod warming;

pub use design::{BURST_SECONDS, Profile};
pub use fleet::{Fleet, HOUR, PERIOD_SECONDS, Period, Policy, periods};
pub use regression::{Cost, Fit};
pub use replica::Request;
pub use setting::{Load, Measured, Setting, Span, Total};
pub use terms::{Kind, Lengths};
