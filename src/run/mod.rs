//! Runs a plan: a pure scheduler, the loop that drives it, and a worker per lane.

mod attempt;
mod ctrl_c;
mod driver;
mod evidence;
mod forecast;
mod inputs;
mod job;
mod ledger;
mod narrator;
mod placing;
mod recovery;
mod revision;
mod scheduler;
mod session;
mod signals;
mod stop;
mod verdict;
mod worker;

pub use ledger::Ledger;
pub use placing::{place_due_runs, place_runs};
pub use recovery::recover;
pub use revision::{Revision, Wishes};
pub use session::{Options, Session};
pub use signals::{Inbox, LOOK_FOR_REQUEST, accept_signals};
pub use stop::Stop;
