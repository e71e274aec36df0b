//! Batch scripts, submitting, requeueing. Slurm does all the scheduling.

mod commands;
mod queue;
mod script;

pub use commands::{cancel, requeue};
pub use queue::{JobState, Sighting, observe};
pub use script::{Submission, check_arguments};
