//! Sends a workload's requests, in closed or open loop, from one thread, and judges what comes back.

mod answer;
mod balance;
mod checks;
mod chunk;
mod client;
mod exchange;
mod files;
mod gauges;
mod histogram;
mod kind;
mod lead_in;
mod limits;
mod monitor;
mod outcome;
mod overload;
mod pace;
mod queueing;
mod schedule;
mod sender;
mod steady;
mod think_tags;
mod totals;
mod truncation;

pub use checks::RequestChecks;
pub use client::{Client, has_running_usage};
pub use files::{REQUESTS_FILE, RESPONSES_FILE, RequestFiles};
pub use gauges::Gauges;
pub use kind::neutral_sampling;
pub use limits::Limits;
pub use monitor::Monitor;
pub use outcome::{GIVEN_UP, RequestOutcome};
pub use schedule::{Haste, Part, Schedule, Sources};
pub use sender::{RequestCounts, Sender};
pub use steady::Span;
pub use totals::WindowTotals;
