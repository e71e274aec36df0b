//! Batch scripts, submitting, requeueing. Slurm does all the scheduling.

mod allocation;
mod commands;
mod queue;
mod script;

pub use allocation::shares_host;
pub use commands::{cancel, requeue};
pub use queue::{JobState, SeenJob, observe};
pub use script::{Submission, check_arguments};
