//! A winner that misses the study's own SLO, and the best that meets it.

use super::answer::{Answer, Group, Verdict};
use crate::record::metric::{ATTAINMENT, GOODPUT};
use crate::report::config::Config;
use crate::report::results::Results;

/// The share of requests that must meet the SLO, where the question does not say.
pub const ENOUGH_ATTAINMENT: f64 = 0.95;

pub struct MissedSlo {
    /// The winner's.
    pub attainment: f64,
    pub best_meeting: Option<usize>,
}

impl MissedSlo {
    /// `None` where the winner meets it, or the question sets its own limit on attainment.
    pub fn of(results: &Results, answer: &Answer, group: &Group) -> Option<Self> {
        if answer.limits.iter().any(|limit| limit.name == ATTAINMENT) {
            return None;
        }
        let of = |config: usize| attainment(&results.configs[config]);
        let attainment = of(group.best?).filter(|&share| share < ENOUGH_ATTAINMENT)?;
        let meets = |&config: &usize| {
            answer.verdicts[config] < Verdict::OutsideLimit
                && of(config).is_some_and(|share| share >= ENOUGH_ATTAINMENT)
        };
        Some(Self { attainment, best_meeting: group.ranked.iter().copied().find(meets) })
    }
}

/// Runs from before `slo_attainment` have the rates and counts that it comes from.
fn attainment(config: &Config) -> Option<f64> {
    let from_rates = || {
        config.experiment.workload.as_ref()?.slo?;
        let answered = config.mean("answered_requests").zip(config.mean("requests"));
        let answered = answered.map_or(1.0, |(answered, all)| answered / all);
        Some(config.mean(GOODPUT)? / config.mean("requests_per_second")? * answered)
    };
    config.mean(ATTAINMENT).or_else(from_rates).filter(|share| share.is_finite())
}
