//! Runs a plan: a pure scheduler, the main loop that drives it, a worker per lane and a writer.

mod attempt;
mod choosing;
mod circumstances;
mod ctrl_c;
mod driver;
mod evidence;
mod forecast;
mod inbox;
mod inputs;
mod job;
mod lease;
mod ledger;
mod measurements;
mod message;
mod narrator;
mod news;
mod panics;
mod placing;
mod recovery;
mod revision;
mod scheduler;
mod session;
mod stalled_disk;
mod stop;
mod suspensions;
mod verdict;
mod worker;
mod writer;

pub use forecast::Forecast;
pub use inbox::{Inbox, LOOK_FOR_REQUEST, accept_signals};
pub use ledger::Ledger;
pub use placing::place_on_cluster;
pub use recovery::recover;
pub use revision::{Assumptions, Revision, Wanted};
pub use session::{Options, Session};
pub use stop::Stop;
