//! A param across experiments: its values, and which experiment has which.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use crate::record::text::plain;
use crate::study::Experiment;

pub struct Param<'a> {
    pub name: &'a str,
    /// Numbers in their own order, anything else in the study's.
    pub levels: Vec<&'a Value>,
    /// By experiment, the position of its value in `levels`.
    pub level_of: Vec<Option<usize>>,
    /// One of its values is text that reads like another, as "1" does like 1.
    pub is_ambiguous: bool,
    varies: bool,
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
        let has_twin = |text: &str| {
            text.parse().is_ok_and(|twin: Value| !twin.is_string() && positions.contains_key(&twin))
        };
        let is_ambiguous = levels.iter().filter_map(|level| level.as_str()).any(has_twin);
        let level_of: Vec<_> = values().map(|value| positions.get(value?).copied()).collect();
        let varies = levels.len() > 1 || level_of.contains(&None);
        Self { name, levels, level_of, is_ambiguous, varies }
    }

    /// One of its values. Text has quotes only where it could be taken for a number.
    pub fn show<'v>(&self, value: &'v Value) -> Cow<'v, str> {
        if self.is_ambiguous { value.to_string().into() } else { plain(value) }
    }

    pub fn varies(&self) -> bool {
        self.varies
    }

    pub fn is_numeric(&self) -> bool {
        self.levels.iter().all(|level| level.is_number())
    }

    pub fn value_of(&self, config: usize) -> Option<&'a Value> {
        self.level_of[config].map(|level| self.levels[level])
    }
}
