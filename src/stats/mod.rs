//! Statistics. Pure: numbers in, numbers out.

mod fit;
mod model;
#[cfg(test)]
mod noise;
mod nuisance;
mod pool;
mod shape;
mod student;
mod summary;
pub mod until;

pub use fit::{Blocks, Observation};
pub use model::{Contrast, Model, Scale};
pub use nuisance::{place_effect, trend};
pub use shape::{pareto_front, thin};
pub use student::Confidence;
use student::Estimate;
pub use summary::{Summary, mean, outliers, quantile};
