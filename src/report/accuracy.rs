//! How the metrics of a report rest on graded answers.

use std::sync::Arc;

use super::config::Config;
use super::results::Results;
use crate::judge::{Filter, SharedGrades};
use crate::record::metric;
use crate::stats::{Grades, Reliance};
use crate::store::RunFolder;

pub fn shared_grades(runs: &[RunFolder], filter: &Filter) -> SharedGrades {
    let graded = runs.iter().flat_map(|run| run.graded(filter));
    SharedGrades::new(runs.iter().flat_map(|run| &run.study.experiments), graded.collect())
}

impl Results<'_> {
    /// None if a change in accuracy leaves the metric as it is. Trying one also covers the study's formulas.
    pub fn reliance(&self, config: &Config, name: &str) -> Option<(Arc<Grades>, Reliance)> {
        const STEP: f64 = 0.999;
        let (trial, grades) = config.trials.iter().find_map(|trial| Some((trial, trial.grades.clone()?)))?;
        if name == metric::ACCURACY && self.derived.inputs(name).is_empty() {
            return Some((grades, Reliance::Whole));
        }
        let mut changed = trial.state.outcome.metrics.clone();
        changed.set(metric::ACCURACY, grades.accuracy()? * STEP);
        self.derived.apply(&config.experiment.params, &mut changed);
        let power = (changed.get(name)? / trial.metrics.get(name)?).log(STEP);
        (power.is_finite() && power != 0.0).then_some((grades, Reliance::Power(power)))
    }
}
