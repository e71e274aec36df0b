//! The study's question, resolved against its params and metrics.

use super::condition::Condition;
use super::derived::Derived;
use super::{Experiment, Params, Question, Study};
use crate::record::metric::{self, Better};
use crate::record::{Metrics, guess};

/// What `by` takes besides params and `name`: where a run took place. A param of the same name wins.
pub const PLACES: [&str; 3] = ["gpu", "host", "run"];

/// The share of requests that a workload's `slo` is for, unless a limit names another.
pub const IMPLIED_ATTAINMENT: f64 = 0.95;

#[derive(Clone, Debug)]
pub struct Goal {
    pub metric: String,
    /// The metric is a numeric param, so its value is known without a run, and has no noise.
    pub is_param: bool,
    pub better: Better,
    /// Nothing says which end is best, and `better` is low for want of knowing.
    pub is_direction_guessed: bool,
    /// The conditions on metrics, with the one that an `slo` implies. Each has a `number`.
    pub limits: Vec<Condition>,
    /// The conditions on params, which choose among the experiments.
    pub choices: Vec<Condition>,
    pub by: Vec<String>,
    /// The second metric of a front.
    pub against: Option<String>,
    has_implied_limit: bool,
}

impl Goal {
    /// `None` if the question names no metric.
    pub fn of(study: &Study) -> Option<Self> {
        let (question, derived) = (&study.question, Derived::new(study));
        let metric = question.metric.clone()?;
        let is_param = study.has_numeric_param(&metric) && !study.always_measures(&metric, &derived);
        let has_slo = study.experiments.iter().any(Experiment::has_slo);
        Some(Self::new(question, metric, is_param, &derived, has_slo, |condition| study.is_choice(condition)))
    }

    /// `metric` stands in for the question's. With `implies_limit`, a workload's `slo` is one.
    pub fn new(
        question: &Question,
        metric: String,
        is_param: bool,
        derived: &Derived,
        implies_limit: bool,
        is_choice: impl FnMut(&Condition) -> bool,
    ) -> Self {
        let (choices, mut limits): (Vec<_>, Vec<_>) = question.parsed_conditions().partition(is_choice);
        let has_implied_limit = implies_limit && limits.iter().all(|limit| limit.name != metric::ATTAINMENT);
        let implied = format!("{}>={IMPLIED_ATTAINMENT}", metric::ATTAINMENT);
        limits.extend(implied.parse().ok().filter(|_| has_implied_limit));
        let declared = question.better.or(derived.definition(&metric).and_then(|own| own.better));
        // A deployment should sustain the most load.
        let of_load = (is_param && guess::is_load(&metric)).then_some(Better::High);
        let better = declared.or(of_load).or_else(|| derived.guess_better(&metric));
        Self {
            is_direction_guessed: better.is_none(),
            better: better.unwrap_or(Better::Low),
            by: question.by.clone(),
            against: question.against.clone(),
            metric,
            is_param,
            limits,
            choices,
            has_implied_limit,
        }
    }

    /// An `slo` implies a limit only for the experiments that have it.
    pub fn binds(&self, limit: &Condition, experiment: &Experiment) -> bool {
        !self.has_implied_limit || limit.name != metric::ATTAINMENT || experiment.has_slo()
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
        let value = |name: &String| match experiment.params.get(name) {
            None if name == "name" => experiment.name.as_str().into(),
            value => value.cloned().unwrap_or_default(),
        };
        self.by.iter().map(|name| (name.clone(), value(name))).collect()
    }
}

impl Experiment {
    pub fn has_slo(&self) -> bool {
        self.workload.as_ref().is_some_and(|workload| workload.slo.is_some())
    }
}

impl Question {
    /// The study's checks and the flag's parser refuse a condition that cannot be read.
    pub fn parsed_conditions(&self) -> impl Iterator<Item = Condition> {
        self.conditions.iter().filter_map(|text| text.parse().ok())
    }
}

impl Study {
    /// The texts in which its question and `until` name metrics.
    pub fn metric_mentions(&self) -> impl Iterator<Item = &String> {
        let Question { metric, against, conditions, .. } = &self.question;
        let until = self.execution.until.iter().map(|until| &until.metric);
        metric.iter().chain(against).chain(conditions).chain(until)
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
