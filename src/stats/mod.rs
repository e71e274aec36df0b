//! Statistics. Pure: numbers in, numbers out.

mod binomial;
mod fit;
mod gains;
mod grades;
mod model;
#[cfg(test)]
pub mod noise;
mod nuisance;
mod pool;
mod shape;
#[cfg(test)]
mod simulations;
#[cfg(test)]
mod simulations_of_starts;
mod starts;
mod student;
mod summary;
pub mod until;

pub use binomial::shows_share;
pub use fit::{Blocks, Observation};
pub use gains::{SENSOR_TOLERANCE, Shares};
pub use grades::{Grades, Reliance};
pub use model::{Contrast, Model, Scale};
pub use nuisance::{place_effect, trend, trend_within_starts};
pub use shape::{pareto_front, thin};
pub use student::{Confidence, Estimate};
pub use summary::{Summary, mean, median, outliers, quantile};

/// Where in the range `holds` stops holding.
pub fn bisect([mut low, mut high]: [f64; 2], holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..56 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    high
}
