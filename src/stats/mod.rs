//! Statistics. Pure: numbers in, numbers out.

#[cfg(test)]
mod noise;
mod student;
mod summary;
pub mod until;

pub use student::{Confidence, Estimate};
pub use summary::{Summary, mean, outliers, quantile};
