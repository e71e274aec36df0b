//! Sends a workload's requests, in closed or open loop, from one thread, and judges what comes back.

mod answer;
mod checks;
mod client;
mod events;
mod exchange;
mod files;
mod gauges;
mod histogram;
mod monitor;
mod outcome;
mod overload;
mod pace;
mod queueing;
mod sender;
mod steady;
mod totals;
mod truncation;

pub use checks::RequestChecks;
pub use client::{Client, has_running_usage};
pub use files::RequestFiles;
pub use gauges::Gauges;
pub use monitor::Monitor;
pub use outcome::RequestOutcome;
pub use overload::EarlyEnd;
pub use sender::{Load, RequestCounts};
pub use steady::Span;
pub use totals::WindowTotals;
