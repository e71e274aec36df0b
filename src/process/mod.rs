//! Starts, contains and ends attempts.
//!
//! llem never runs a user's command itself. A keeper does: llem under a hidden subcommand, in a
//! session of its own, that adopts every orphan below it and ends them all when its lifeline closes.

mod activity;
mod client;
mod keeper;
mod marks;
mod presence;
mod protocol;
mod recovery;
mod senses;
mod supervise;
mod sweep;
pub mod tree;

pub use client::{Keeper, Remote, Service};
pub use keeper::keeper_main;
pub use presence::Presence;
pub use protocol::*;
pub use recovery::end_orphans;

/// Every command inherits this variable, whose value proves which attempt a process belongs to.
pub const TOKEN_VARIABLE: &str = "LLEM_ATTEMPT";

/// A name that no other attempt has, and that suits a container.
pub fn new_token() -> String {
    use rand::TryRngCore;
    let clock = || jiff::Timestamp::now().as_nanosecond() as u64;
    format!("llem-{:016x}", rand::rngs::OsRng.try_next_u64().unwrap_or_else(|_| clock()))
}
