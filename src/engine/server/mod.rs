//! The engine's process. `host` is its parent, and the other files are an attempt's side of it.

mod host;
mod link;
mod listener;
mod log;
pub mod ollama;
mod output;
mod protocol;
mod ready;
mod settle;
mod start;
mod version;

pub use host::{HostSettings, host_main};
pub use link::Server;
pub use log::{Cause, LOG_FILE};
pub use protocol::{Loaded, Usage};
pub use ready::{still_answers, wait_until_ready};
pub use settle::settle;
pub use start::{HostShortage, file_that_leaves_cache_on, start, with_model_located};
pub use version::{ask_version, print_version};
