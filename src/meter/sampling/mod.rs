//! The threads that read devices, and the files that their samples stream into.

mod feed;
mod recorder;
mod sampler;
mod series;
mod spool;

pub use feed::{Feed, catch_up};
pub use recorder::Recorder;
pub use sampler::Samplers;
pub use series::write_phases;
