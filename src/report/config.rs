//! An experiment with its runs.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::judge::{Evidence, Standing};
use crate::record::{Metrics, NodeStatus, Purpose};
use crate::stats::{self, Grades};
use crate::store::{NodeState, traces};
use crate::study::{Experiment, Window, describe_params};

/// One run of one experiment.
pub struct Trial<'a> {
    pub id: &'a str,
    pub state: &'a NodeState,
    /// Those of the journal, with formulas and costs added.
    pub metrics: Cow<'a, Metrics>,
    /// The position of its run's folder among those pooled.
    pub source: usize,
    pub cycle: u32,
    pub standing: Standing,
    /// How an earlier llem measured it, if not as this one would.
    pub former_method: Option<&'static str>,
    /// Its run's folder.
    pub root: &'a Path,
    /// A further cycle that `until` has not asked for.
    pub unasked: bool,
    /// A probe, or a run of a search's winner from before it won, which flatters it. Neither counts.
    pub chose_winner: bool,
    /// Where its engine was kept between runs.
    pub start: Option<Start>,
    /// Of all runs that must answer as this one does. Its `accuracy` is theirs.
    pub grades: Option<Arc<Grades>>,
}

#[derive(Clone, Copy)]
pub struct Start {
    /// The same for all runs that one start of an engine served.
    pub number: usize,
    /// How many runs it had served before this one.
    pub age: usize,
}

impl Trial<'_> {
    pub fn counts(&self) -> bool {
        self.is_measured() && !self.chose_winner
    }

    pub fn is_measured(&self) -> bool {
        self.standing.counts()
    }

    /// Why a search chose it.
    pub fn purpose(&self) -> Option<Purpose> {
        self.state.choice?.purpose
    }

    /// What this one run measured, whether or not it counts.
    pub fn measured(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric).filter(|_| self.is_measured())
    }

    /// Its part in the statistics.
    pub fn value(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric).filter(|_| self.counts())
    }
}

impl Evidence for Trial<'_> {
    fn standing(&self) -> Standing {
        self.standing
    }

    fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    fn grades(&self) -> Option<&Grades> {
        self.grades.as_deref()
    }

    fn request_times(&self, column: &str) -> Vec<f64> {
        let of_dir = |dir: &String| traces::request_times(&self.root.join(dir), column);
        self.state.dir.as_ref().map(of_dir).unwrap_or_default()
    }
}

/// An experiment, with its runs.
pub struct Config<'a> {
    pub experiment: &'a Experiment,
    /// No more than tells it from the others.
    pub label: String,
    /// Whether its name says more than its params.
    is_named: bool,
    pub trials: Vec<Trial<'a>>,
    /// The counted runs' values, sorted by metric. Looking them up run by run would be most of a
    /// large report's time.
    values: Vec<(&'static str, Vec<f64>)>,
}

impl<'a> Config<'a> {
    pub fn new(experiment: &'a Experiment) -> Self {
        let is_named = experiment.name != describe_params(&experiment.params);
        Self { experiment, label: String::new(), is_named, trials: Vec::new(), values: Vec::new() }
    }

    /// Gathers the values, once all trials are there.
    pub fn close(&mut self) {
        self.values.clear();
        for trial in self.trials.iter().filter(|trial| trial.counts()) {
            let mut at = 0;
            for (name, value) in trial.metrics.iter() {
                at += self.values[at..].iter().take_while(|(known, _)| *known < name).count();
                match self.values.get_mut(at) {
                    Some((known, values)) if *known == name => values.push(value),
                    _ => self.values.insert(at, (name, vec![value])),
                }
                at += 1;
            }
        }
    }

    pub fn values(&self, metric: &str) -> &[f64] {
        self.values.binary_search_by_key(&metric, |(name, _)| name).map_or(&[], |at| &self.values[at].1)
    }

    /// Each metric that a counted run has, with its values.
    pub fn measured(&self) -> impl Iterator<Item = (&'static str, &[f64])> {
        self.values.iter().map(|(name, values)| (*name, values.as_slice()))
    }

    pub fn counted(&self) -> usize {
        self.trials.iter().filter(|trial| trial.counts()).count()
    }

    pub fn mean(&self, metric: &str) -> Option<f64> {
        stats::mean(self.values(metric))
    }

    pub fn asked(&self) -> impl Iterator<Item = &Trial<'a>> {
        self.trials.iter().filter(|trial| !trial.unasked)
    }

    pub fn count(&self, status: NodeStatus) -> usize {
        self.asked().filter(|trial| trial.state.status() == status).count()
    }

    pub fn warning_codes(&self) -> BTreeSet<&'a str> {
        self.trials
            .iter()
            .flat_map(|trial| &trial.state.outcome.warnings)
            .map(|warning| &*warning.code)
            .collect()
    }

    pub fn with(&self, standing: Standing) -> impl Iterator<Item = &Trial<'a>> {
        self.trials.iter().filter(move |trial| trial.standing == standing)
    }

    /// What its spoiled runs gave, for a row that has nothing else to show.
    pub fn spoiled_values(&self, metric: &str) -> Vec<f64> {
        self.with(Standing::Spoiled).filter_map(|trial| trial.metrics.get(metric)).collect()
    }

    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// Whether its window is of a length that the work does not set.
    pub fn has_set_duration(&self) -> bool {
        let workload = self.experiment.workload.as_ref();
        workload
            .is_some_and(|workload| workload.duration_seconds.is_some() || workload.window == Window::Steady)
    }

    /// What matches it with itself in another run's folder.
    pub fn key(&self) -> String {
        key(self.experiment)
    }
}

pub fn key(experiment: &Experiment) -> String {
    serde_json::json!([experiment.name, experiment.params]).to_string()
}
