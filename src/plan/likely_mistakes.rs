//! Studies that are valid, and yet cannot be what their author meant.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::record::{Warning, code, secrets};
use crate::study::{Experiment, Study};

const MOST_OF_A_KIND: usize = 5;

pub fn likely_mistakes(study: &Study) -> impl Iterator<Item = Warning> {
    joined_flags(study).chain(idle_params(study)).chain(lookalike_params(study))
}

/// `["--dtype float16"]`, which the program gets as one unknown flag.
fn joined_flags(study: &Study) -> impl Iterator<Item = Warning> {
    let mut by_flag = BTreeMap::new();
    for (words, _) in study.commands() {
        // What follows `-c` is a script.
        for word in words.iter().take_while(|word| *word != "-c").filter(|word| word.starts_with('-')) {
            let Some((flag, value)) = word.split_once(' ') else { continue };
            let is_flag =
                flag.trim_start_matches('-').starts_with(char::is_alphabetic) && !flag.contains('=');
            if is_flag && !value.trim().is_empty() {
                by_flag.entry(flag).or_insert(word);
            }
        }
    }
    by_flag.into_values().take(MOST_OF_A_KIND).map(|word| {
        let word = secrets::hide(word);
        let apart =
            shlex::split(&word).unwrap_or_else(|| word.split_whitespace().map(String::from).collect());
        let apart: Vec<_> = apart.iter().map(|part| format!("{part:?}")).collect();
        let message =
            format!("{word:?} is passed as one word, since no shell splits it; write {}", apart.join(", "));
        Warning::new(code::JOINED_FLAG, message)
    })
}

fn hash(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// Equal for experiments that do the same.
fn behaviour(experiment: &Experiment) -> u64 {
    let Experiment { command, env, cwd, needs, prepare, score, cleanup, inputs, .. } = experiment;
    let Experiment { engine, workload, container, gpu, timeout_seconds, stall_seconds, retries, .. } =
        experiment;
    let rest =
        serde_json::to_vec(&(engine, workload, container, gpu, timeout_seconds, stall_seconds, retries));
    hash((command, env, cwd, needs, prepare, score, cleanup, inputs, rest.ok()))
}

fn values_by_param(study: &Study) -> BTreeMap<&String, HashSet<&Value>> {
    let mut values: BTreeMap<_, HashSet<_>> = BTreeMap::new();
    for (name, value) in study.experiments.iter().flat_map(|experiment| &experiment.params) {
        values.entry(name).or_default().insert(value);
    }
    values
}

/// A param is idle if the same thing runs at all its values, and changing it alone never changes what runs.
fn idle_params(study: &Study) -> impl Iterator<Item = Warning> {
    let behaviours: Vec<u64> = study.experiments.iter().map(behaviour).collect();
    let has_repeats = behaviours.iter().collect::<HashSet<_>>().len() < behaviours.len();
    let is_idle = move |name: &String, count: usize| {
        let mut by_other_params = HashMap::new();
        let mut values_by_behaviour: HashMap<u64, HashSet<&Value>> = HashMap::new();
        for (experiment, &behaviour) in study.experiments.iter().zip(&behaviours) {
            let Some(value) = experiment.params.get(name) else { continue };
            let others: Vec<_> = experiment.params.iter().filter(|(other, _)| *other != name).collect();
            if *by_other_params.entry(hash(others)).or_insert(behaviour) != behaviour {
                return false;
            }
            values_by_behaviour.entry(behaviour).or_default().insert(value);
        }
        values_by_behaviour.values().any(|values| values.len() == count)
    };
    let swept = has_repeats.then(|| values_by_param(study)).into_iter().flatten();
    let idle = swept.filter(move |(name, values)| values.len() > 1 && is_idle(name, values.len()));
    idle.take(MOST_OF_A_KIND).map(|(name, values)| {
        let message = format!(
            "the param `{name}` changes nothing that runs, so its {} values measure the same thing; use it in \
             the command, the engine or the workload, or read it from LLEM_PARAMS",
            values.len()
        );
        Warning::new(code::IDLE_PARAM, message)
    })
}

/// `1` and `"1"`.
fn lookalike_params(study: &Study) -> impl Iterator<Item = Warning> {
    let lookalikes = values_by_param(study).into_iter().filter_map(|(name, values)| {
        let texts: BTreeSet<_> = values.iter().filter_map(|value| value.as_str()).collect();
        let is_twin = |text: &&str| text.parse().is_ok_and(|other: Value| !other.is_string() && values.contains(&other));
        let text = texts.into_iter().find(is_twin)?;
        let message = format!(
            "the param `{name}` is both {text} and the string {text:?}, which count as two values; if they are \
             one, write both alike"
        );
        Some(Warning::new(code::LOOKALIKE_PARAMS, message))
    });
    lookalikes.take(MOST_OF_A_KIND)
}
