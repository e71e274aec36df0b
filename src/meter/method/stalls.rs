//! Finds a counter that stands still for less time than makes it frozen, and may lose the energy of that time.

use super::curve::Flaw;
use super::pace::Pace;
use super::steps::CounterStep;
use crate::meter::sensor::Fault;

/// A counter has stalled once it has stood still for two of its usual steps and this much more.
const SLACK_SECONDS: f64 = 0.05;
/// After a stall it has caught up if it shows this share of its earlier power.
const CAUGHT_UP: f64 = 0.55;

#[derive(Default)]
pub struct StallCheck {
    pace: Pace,
    /// The last step, and the power up to it.
    last: Option<(CounterStep, f64)>,
}

impl StallCheck {
    /// Where power readings can stand in, there is no need to guess whether it caught up.
    pub fn flaw(&mut self, step: &CounterStep, has_power: bool) -> Option<Flaw> {
        let usual = self.pace.seconds();
        self.pace.note(step.seen);
        let watts = self.last.map_or(0.0, |(last, _)| (step.joules - last.joules) / (step.seen - last.seen));
        let (last, watts_before) = self.last.replace((*step, watts))?;
        let has_stalled = step.flaw.is_none() && step.after - last.seen > 2.0 * usual? + SLACK_SECONDS;
        let has_caught_up = !has_power && watts >= CAUGHT_UP * watts_before;
        (has_stalled && !has_caught_up).then_some(Flaw::Broken(Fault::Frozen))
    }
}
