//! The engine's process. `parent` starts and holds it, with `output` and `shared_memory`;
//! the other files are an attempt's side.

mod link;
mod listener;
mod log;
pub mod ollama;
mod output;
mod parent;
mod protocol;
mod ready;
mod settle;
mod shared_memory;
mod start;
mod version;

pub use link::Server;
pub use log::{Cause, LOG_FILE};
pub use parent::{ParentSettings, parent_main};
pub use protocol::{ReadyEngine, ServerUsage};
pub use ready::{still_answers, wait_until_ready};
pub use settle::settle;
pub use start::{HostShortage, file_that_leaves_cache_on, start, with_model_located};
pub use version::{ask_version, print_version};
