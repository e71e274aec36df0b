//! What the command line changes in a study.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::source::shorten;
use super::{Experiment, Goal, Order, Study, suggest};
use crate::record::text::plain;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub cycles: Option<u32>,
    pub order: Option<Order>,
    pub seed: Option<u64>,
    /// An experiment is kept if any of these picks it.
    pub only: Vec<String>,
}

impl Overrides {
    /// These overrides, with the earlier ones where they say nothing.
    pub fn after(self, earlier: &Self) -> Self {
        Self {
            cycles: self.cycles.or(earlier.cycles),
            order: self.order.or(earlier.order),
            seed: self.seed.or(earlier.seed),
            only: if self.only.is_empty() { earlier.only.clone() } else { self.only },
        }
    }

    pub(super) fn apply(&self, study: &mut Study) -> Result<(), String> {
        let execution = &mut study.execution;
        execution.cycles = self.cycles.unwrap_or(execution.cycles);
        execution.order = self.order.unwrap_or(execution.order);
        execution.seed = self.seed.or(execution.seed);
        if let Some(until) = &mut execution.until {
            until.max_cycles = until.max_cycles.max(execution.cycles);
        }
        let experiments = &mut study.experiments;
        if let Some(idle) = self.only.iter().find(|only| !experiments.iter().any(|each| picks(only, each))) {
            return Err(format!("--only {idle:?} matches no experiment{}", advice(idle, experiments)));
        }
        experiments.retain(|each| self.only.is_empty() || self.only.iter().any(|only| picks(only, each)));
        let narrows_search = !self.only.is_empty() && study.execution.search.is_some();
        if narrows_search && Goal::of(study).is_some_and(|goal| !goal.admits_any(study)) {
            return Err(
                "--only leaves the search no experiment that meets question.where; widen one of them".into(),
            );
        }
        Ok(())
    }
}

/// The whole of `only` fits, or else each of its parts between commas does.
fn picks(only: &str, experiment: &Experiment) -> bool {
    let fits = |term: &str| {
        let param =
            term.split_once('=').and_then(|(key, wanted)| Some((experiment.params.get(key.trim())?, wanted)));
        matches(term, &experiment.name)
            || param.is_some_and(|(value, wanted)| has_value(value, wanted.trim()))
    };
    fits(only) || only == experiment.label() || only.split(',').map(str::trim).all(fits)
}

fn has_value(value: &Value, wanted: &str) -> bool {
    matches(wanted, &plain(value)) || value.as_f64().is_some_and(|number| wanted.parse() == Ok(number))
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some(((first, _), (_, last))) = pattern.split_once('*').zip(pattern.rsplit_once('*')) else {
        return pattern == text;
    };
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let mut parts = pattern.split('*').skip(1).take(pattern.matches('*').count() - 1);
    between.is_some_and(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some())
}

fn advice(only: &str, experiments: &[Experiment]) -> String {
    let mut terms = only.split(',').map(str::trim);
    let Some(term) = terms.find(|term| !experiments.iter().any(|each| picks(term, each))) else {
        return ": none fits all the parts at once; repeat --only to keep those that fit either".into();
    };
    let (word, what, mut choices): (_, _, Vec<String>) = match term.split_once('=') {
        Some((key, wanted)) if experiments.iter().any(|each| each.params.contains_key(key)) => {
            let values = experiments.iter().filter_map(|each| each.params.get(key));
            (wanted, format!("values of `{key}`"), values.map(|value| plain(value).into_owned()).collect())
        }
        Some((key, _)) => {
            (key, "params".into(), experiments.iter().flat_map(|each| each.params.keys().cloned()).collect())
        }
        None => (term, "names".into(), experiments.iter().map(|each| each.name.clone()).collect()),
    };
    let mut seen = std::collections::HashSet::new();
    choices.retain(|choice| seen.insert(choice.clone()));
    if choices.is_empty() {
        return format!(": the study has no {what}");
    }
    let is_number = word.parse::<f64>().is_ok();
    let guess = suggest::did_you_mean(word, choices.iter().map(String::as_str).filter(|_| !is_number));
    format!(": the {what} are {}{guess}", shorten(&choices.join(", "), 160))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text) in [("*", ""), ("a*", "abc"), ("*c", "abc"), ("a*b*c", "abc"), ("*b*", "abc")] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a", "ab"), ("ab*bc", "abc"), ("*c*b*", "abc"), ("b*", "abc")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
