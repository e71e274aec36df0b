//! The study's question, resolved against its params and metrics.

use super::condition::Condition;
use super::derived::Derived;
use super::{Experiment, Params, Study};
use crate::record::metric::{self, Better};
use crate::record::{Metrics, guess};

/// What `by` takes besides params and `name`: where a run took place. A param of the same name wins.
pub const PLACES: [&str; 3] = ["gpu", "host", "run"];

#[derive(Clone, Debug)]
pub struct Goal {
    pub metric: String,
    /// The metric is a numeric param, so its value is known without a run, and has no noise.
    pub is_param: bool,
    pub better: Better,
    /// The conditions on the means of metrics. Each has a `number`.
    pub limits: Vec<Condition>,
    /// The conditions on params, which choose among the experiments.
    pub choices: Vec<Condition>,
    pub by: Vec<String>,
}

impl Goal {
    /// `None` if the question names no metric.
    pub fn of(study: &Study) -> Option<Self> {
        let (question, derived) = (&study.question, Derived::new(study));
        let metric = question.metric.clone()?;
        let is_param = study.has_numeric_param(&metric) && !study.always_measures(&metric, &derived);
        let usual = if is_param { better_param(&metric) } else { derived.better(&metric) };
        let (choices, limits) = study.conditions().partition(|condition| study.is_choice(condition));
        let better = question.better.unwrap_or(usual);
        Some(Self { metric, is_param, better, limits, choices, by: question.by.clone() })
    }

    /// Of one run, whose metrics have been through `Derived::apply`.
    pub fn value(&self, params: &Params, metrics: &Metrics) -> Option<f64> {
        if self.is_param { params.get(&self.metric)?.as_f64() } else { metrics.get(&self.metric) }
    }

    /// Whether the experiment is among those that the question is about.
    pub fn admits(&self, experiment: &Experiment) -> bool {
        self.choices.iter().all(|choice| choice.selects(experiment))
    }

    pub(super) fn admits_any(&self, study: &Study) -> bool {
        study.experiments.iter().any(|experiment| self.admits(experiment))
    }

    /// The same for the experiments that compete with each other.
    pub fn group(&self, experiment: &Experiment) -> Params {
        group(&self.by, experiment)
    }
}

/// The experiment's values of the names in `by`; null for one that it lacks.
pub fn group(by: &[String], experiment: &Experiment) -> Params {
    let value = |name: &String| match experiment.params.get(name) {
        None if name == "name" => experiment.name.as_str().into(),
        value => value.cloned().unwrap_or_default(),
    };
    by.iter().map(|name| (name.clone(), value(name))).collect()
}

/// Which way a param is better, where the question does not say: the most load, the least of all else.
pub fn better_param(name: &str) -> Better {
    if guess::is_load(name) { Better::High } else { Better::of(name) }
}

impl Study {
    /// The question's conditions. The study's checks refuse one that cannot be read.
    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.question.conditions.iter().filter_map(|text| text.parse().ok())
    }

    pub fn is_choice(&self, condition: &Condition) -> bool {
        condition.name == "name" || self.has_param(&condition.name)
    }

    pub fn has_param(&self, name: &str) -> bool {
        self.experiments.iter().any(|experiment| experiment.params.contains_key(name))
    }

    pub fn has_numeric_param(&self, name: &str) -> bool {
        self.experiments
            .iter()
            .any(|experiment| experiment.params.get(name).is_some_and(|value| value.is_number()))
    }

    pub fn has_engine(&self) -> bool {
        self.experiments.iter().any(|experiment| experiment.engine.is_some())
    }

    fn always_measures(&self, name: &str, derived: &Derived) -> bool {
        metric::is_measured_by_llem(name)
            || (metric::is_from_harness(name) && self.has_engine())
            || derived.definition(name).is_some()
    }
}
