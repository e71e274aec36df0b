//! An experiment's `gpu` settings: checked before the run, set before an attempt and put back after it.

mod change;
mod check;
mod commands;

pub use change::Change;
pub use check::{WantedChange, check};
pub use commands::{GpuCommands, commands, gpu_settings_main};
