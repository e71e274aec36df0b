//! From results and a question to findings, as numbers. Pure.

mod answer;
mod checks;
mod effects;
mod fronts;
mod places;
mod savings;

pub use answer::{Answer, Group, Verdict};
pub use checks::{Checks, Where};
pub use effects::Effect;
pub use fronts::Front;
pub use places::Places;
pub use savings::Savings;

use super::question::Question;
use super::results::Results;

/// What follows the answer in a full report.
pub struct Findings {
    pub effects: Vec<Effect>,
    pub fronts: Vec<Front>,
    pub checks: Checks,
}

impl Findings {
    pub fn new(results: &Results, question: &Question, answer: &Answer) -> Self {
        Self {
            effects: Effect::all(results, &answer.model),
            fronts: Front::all(results, question, answer),
            checks: Checks::new(results, &answer.reading.metric),
        }
    }
}
