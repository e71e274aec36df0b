//! A param across experiments: its values, and which experiment has which.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use crate::study::Experiment;

pub struct Param<'a> {
    pub name: &'a str,
    /// Numbers in their own order, anything else in the study's.
    pub levels: Vec<&'a Value>,
    /// By experiment, the position of its value in `levels`.
    pub level_of: Vec<Option<usize>>,
}

impl<'a> Param<'a> {
    pub fn all(experiments: &[&'a Experiment]) -> Vec<Self> {
        let names: BTreeSet<&String> =
            experiments.iter().flat_map(|experiment| experiment.params.keys()).collect();
        names.into_iter().map(|name| Self::new(name, experiments)).collect()
    }

    fn new(name: &'a str, experiments: &[&'a Experiment]) -> Self {
        let values = || experiments.iter().map(|experiment| experiment.params.get(name));
        let mut seen = HashSet::new();
        let mut levels: Vec<&Value> = values().flatten().filter(|value| seen.insert(*value)).collect();
        let rank = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
        levels.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        let positions: HashMap<&Value, usize> = levels.iter().copied().zip(0..).collect();
        Self { name, levels, level_of: values().map(|value| positions.get(value?).copied()).collect() }
    }

    pub fn varies(&self) -> bool {
        self.levels.len() > 1 || self.level_of.contains(&None)
    }

    pub fn is_numeric(&self) -> bool {
        self.levels.iter().all(|level| level.is_number())
    }

    pub fn value_of(&self, config: usize) -> Option<&'a Value> {
        self.level_of[config].map(|level| self.levels[level])
    }
}

/// A value without JSON's quotes.
pub fn plain(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}
