//! What follows the answer in a full report.

use super::checks::Checks;
use super::effects::Effect;
use super::fronts::Front;
use super::report::Report;

pub struct Findings {
    pub effects: Vec<Effect>,
    pub fronts: Vec<Front>,
    pub checks: Checks,
}

impl Report<'_> {
    pub(in crate::report) fn findings(&self) -> Findings {
        let Self { results, question, answer, .. } = self;
        let fronts = Front::all(results, question, answer);
        // A param is set, so nothing has an effect on it.
        if answer.is_param {
            return Findings { effects: Vec::new(), fronts, checks: Checks::default() };
        }
        Findings {
            effects: Effect::all(results, &answer.model),
            fronts,
            checks: Checks::new(results, &answer.reading.metric),
        }
    }
}
