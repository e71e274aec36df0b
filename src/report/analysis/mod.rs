//! From results and a question to findings, as numbers. Pure.

mod answer;
mod checks;
mod effects;
mod findings;
mod fronts;
mod places;
mod report;
mod savings;
mod search;
mod slo;
mod time;

pub use answer::{Answer, Group, Verdict};
pub use checks::{Checks, Where};
pub use effects::Effect;
pub use findings::Findings;
pub use fronts::Front;
pub use places::Places;
pub use report::Report;
pub use savings::Savings;
pub use search::{SWEEP_CYCLES, SearchSummary, Step};
pub use slo::{ENOUGH_ATTAINMENT, MissedSlo};
pub use time::Time;
