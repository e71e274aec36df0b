//! The warnings that a measurement can earn, each with its cause and its fix. Pure.

mod conditions;
mod energy;

pub use conditions::*;
pub use energy::*;

/// A baseline's warnings that every result resting on it gets too.
pub const UNSTEADY_BASELINE: &str = "unsteady_baseline";
pub const BUSY_BASELINE: &str = "busy_baseline";
