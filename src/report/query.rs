//! What the reader asks of a report: the flags, over the study's own question.

use crate::judge::Filter;
use crate::record::metric::Better;
use crate::refuse;
use crate::store::RunFolder;
use crate::study::{self, Cost, Derived, MetricDefinition, Study};

/// Each part is empty where the reader has not given it. An empty text among `by` or `conditions` clears the study's.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub metric: Option<String>,
    pub better: Option<Better>,
    pub conditions: Vec<String>,
    pub by: Vec<String>,
    pub against: Vec<String>,
    pub baseline: Option<String>,
    pub columns: Vec<String>,
    pub filter: Filter,
    /// Names, each with its formula.
    pub define: Vec<(String, String)>,
    pub cost: Vec<(Factor, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor {
    UsdPerKwh,
    UsdPerGpuHour,
    GramsPerKwh,
    Pue,
}

impl Query {
    /// These flags, with the study's question for each that is not given.
    pub fn over(&self, study: &Study) -> Self {
        let either = |flags: &[String], own: &[String]| {
            let chosen = if flags.is_empty() { own } else { flags };
            chosen.iter().filter(|text| !text.is_empty()).cloned().collect()
        };
        // The study's `better` is about its own metric, and says nothing of another.
        let is_same = self.metric.is_none() || self.metric == study.question.metric;
        Self {
            metric: self.metric.clone().or(study.question.metric.clone()),
            better: self.better.or(study.question.better.filter(|_| is_same)),
            by: either(&self.by, &study.question.by),
            conditions: either(&self.conditions, &study.question.conditions),
            against: either(&self.against, study.question.against.as_slice()),
            ..self.clone()
        }
    }

    pub fn asked(&self) -> study::Question {
        let Self { metric, better, by, conditions, against, .. } = self.clone();
        let against = against.into_iter().next();
        study::Question { metric, better, conditions, by, against }
    }

    /// One set of formulas and prices for all the runs: the flags', else those of the first run that has them.
    pub fn derived(&self, runs: &[RunFolder]) -> anyhow::Result<Derived> {
        let mentions = self.conditions.iter().chain(&self.columns).chain(&self.against);
        let mut definitions: Vec<MetricDefinition> = Vec::new();
        for own in runs.iter().flat_map(|run| &run.study.metrics) {
            if definitions.iter().all(|known| known.name != own.name) {
                definitions.push(own.clone());
            }
        }
        for (name, formula) in &self.define {
            if runs.iter().any(|run| run.study.has_param(name)) {
                refuse!("--define {name}: `{name}` is a param; choose another name");
            }
            let formula = Some(formula.clone());
            match definitions.iter_mut().find(|known| known.name == *name) {
                Some(known) => known.formula = formula,
                None => {
                    definitions.push(MetricDefinition { name: name.clone(), formula, ..Default::default() })
                }
            }
        }
        let until =
            runs.iter().filter_map(|run| run.study.execution.until.as_ref()).map(|until| &until.metric);
        let (derived, bad) =
            Derived::checked(definitions, self.prices(runs), mentions.chain(&self.metric).chain(until));
        match bad.first() {
            Some(bad) => refuse!("--define {}: {}", derived.definitions[bad.index].name, bad.message),
            None => Ok(derived),
        }
    }

    fn prices(&self, runs: &[RunFolder]) -> Cost {
        let mut cost =
            runs.iter().map(|run| run.study.cost).find(|cost| *cost != Cost::default()).unwrap_or_default();
        for &(factor, value) in &self.cost {
            match factor {
                Factor::UsdPerKwh => cost.usd_per_kwh = Some(value),
                Factor::UsdPerGpuHour => cost.usd_per_gpu_hour = Some(value),
                Factor::GramsPerKwh => cost.grams_per_kwh = Some(value),
                Factor::Pue => cost.pue = value,
            }
        }
        cost
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Mean,
    Median,
    Stddev,
}

impl Statistic {
    /// The metric and the statistic that a column's name asks for.
    pub fn split(column: &str) -> (&str, Self) {
        match column.rsplit_once(':') {
            Some((metric, "median")) => (metric, Self::Median),
            Some((metric, "stddev")) => (metric, Self::Stddev),
            _ => (column, Self::Mean),
        }
    }
}
