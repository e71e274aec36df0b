//! What the experiments ran, in enough detail to run it again.
//!
//! A setting that follows a param is said once, with `{param}` where its value stands.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::record::metric;
use crate::record::text::{self, list, plain};
use crate::report::config::Config;
use crate::report::params::Param;
use crate::report::results::Results;
use crate::study::Step;

const MOST_VALUES: usize = 12;
const LONGEST_CHARS: usize = 600;
const UNSET: &str = "not set";
/// The fields of an experiment that decide what is measured, each with its heading.
const PARTS: [(&str, &str); 11] = [
    ("engine", "Engine"),
    ("workload", "Workload"),
    ("command", "Command"),
    ("container", "Container"),
    ("gpu", "GPU settings"),
    ("env", "Environment"),
    ("cwd", "Working folder"),
    ("prepare", "Before each run"),
    ("score", "Scored by"),
    ("cleanup", "After each run"),
    ("inputs", "Inputs"),
];

/// By part and by field within it, each experiment's setting.
type Settings = BTreeMap<(usize, String), Vec<Option<String>>>;

pub fn setup(results: &Results) -> String {
    let mut sentences = Vec::from_iter(params(results));
    let settings = Vec::from_iter(settings(results));
    for fields in settings.chunk_by(|((one, _), _), ((next, _), _)| one == next) {
        let field = |((_, name), values): &((usize, String), Vec<Option<String>>)| {
            format!("{name} {}", describe(results, values)).trim_start().to_owned()
        };
        let ((part, _), _) = fields[0];
        sentences.push(format!(
            "{}: {}.",
            PARTS[part].1,
            fields.iter().map(field).collect::<Vec<_>>().join("; ")
        ));
    }
    if results.first.study.has_engine() {
        sentences.push("Other settings had llem's defaults.".into());
        sentences.extend(requests(results));
    }
    let step = |step: &Step| shortened(&text::shell_words(&step.command));
    let steps: Vec<String> = results.first.study.setup.iter().map(step).collect();
    sentences.extend((!steps.is_empty()).then(|| format!("Set up by: {}.", list(&steps, MOST_VALUES))));
    let inputs =
        results.first.history.inputs.iter().map(|(path, hash)| format!("{} {hash:.12}", path.display()));
    let inputs: Vec<String> = inputs.collect();
    sentences.extend(
        (!inputs.is_empty()).then(|| format!("SHA-256 of the inputs: {}.", list(&inputs, MOST_VALUES))),
    );
    sentences.join(" ")
}

fn params(results: &Results) -> Option<String> {
    let one = |param: &Param| {
        let shown: Vec<_> = param.levels.iter().map(|level| param.show(level)).collect();
        let numbers: Vec<f64> = param.levels.iter().filter_map(|level| level.as_f64()).collect();
        let steps = || numbers.windows(2).map(|pair| pair[1] - pair[0]);
        let step = steps().next().filter(|first| steps().all(|step| (step / first - 1.0).abs() < 1e-6));
        let values = match (step, &shown[..]) {
            (Some(step), [first, _, _, _, .., last]) if param.is_numeric() => {
                format!("{first} to {last} in steps of {}", step as f32)
            }
            _ => list(&shown, 4 * MOST_VALUES),
        };
        format!("{} ({})", param.name, shortened(&values))
    };
    let own = results.params.iter().filter(|param| !results.places.contains(&param.name));
    let each: Vec<String> = own.map(one).collect();
    (!each.is_empty()).then(|| format!("Params: {}.", list(&each, 4 * MOST_VALUES)))
}

/// What was really sent and received, whichever setting or default decided it.
fn requests(results: &Results) -> Option<String> {
    let range = |value: &dyn Fn(&Config) -> Option<f64>| {
        let values =
            || results.configs.iter().filter_map(value).filter(|value| value.is_finite()).map(f64::round);
        let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        Some(if least == most { least.to_string() } else { format!("{least} to {most}") })
    };
    let each =
        |name: &str| range(&|config| Some(config.mean(name)? / config.mean(metric::ANSWERED_REQUESTS)?));
    let (count, input, output) = (
        range(&|config| config.mean(metric::REQUESTS))?,
        each(metric::INPUT_TOKENS)?,
        each(metric::OUTPUT_TOKENS)?,
    );
    Some(format!("A run measured {count} requests, of {input} input and {output} output tokens on average."))
}

fn settings(results: &Results) -> Settings {
    let mut settings = Settings::new();
    for (at, config) in results.configs.iter().enumerate() {
        let mut whole = serde_json::json!(config.experiment);
        // A study leaves out one stream, which is the default, but a reader must be told the load.
        if let Some(load) =
            config.experiment.workload.as_ref().filter(|load| load.rate.is_none() && load.trace.is_none())
        {
            whole["workload"]["concurrency"] = load.concurrency.unwrap_or(1).into();
        }
        for (part, (name, _)) in PARTS.iter().enumerate() {
            let mut set = |field: String, value: String| {
                let key = (part, if field == "kind" { String::new() } else { field });
                settings.entry(key).or_insert_with(|| vec![None; results.configs.len()])[at] = Some(value);
            };
            if let Some(value) = whole.get(name) {
                flatten(String::new(), value, &mut set);
            }
        }
    }
    settings
}

fn flatten(path: String, value: &Value, set: &mut impl FnMut(String, String)) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, inner)| {
            flatten(if path.is_empty() { name.clone() } else { format!("{path}.{name}") }, inner, set)
        }),
        Value::Array(items) => {
            set(path, text::shell_words(&Vec::from_iter(items.iter().map(|item| plain(item).into_owned()))))
        }
        Value::Number(number) if number.is_f64() => {
            set(path, number.as_f64().unwrap_or_default().to_string())
        }
        other => set(path, plain(other).into_owned()),
    }
}

fn shortened(text: &str) -> String {
    console::truncate_str(&text::printable(text), LONGEST_CHARS, "… (whole in run.json)").into_owned()
}

/// One setting across all experiments: its one value, its pattern, or who has which value.
fn describe(results: &Results, values: &[Option<String>]) -> String {
    let shown = |value: &Option<String>| shortened(value.as_deref().unwrap_or(UNSET));
    if values.iter().all(|value| *value == values[0]) {
        return shown(&values[0]);
    }
    if let Some(pattern) = pattern(results, values) {
        let is_partial = values.contains(&None);
        return shortened(&pattern) + if is_partial { " (where set)" } else { "" };
    }
    let decides = |param: &&Param| {
        let mut by_level = HashMap::new();
        param
            .level_of
            .iter()
            .zip(values)
            .all(|(level, value)| *by_level.entry(level).or_insert(value) == value)
    };
    let decider = results.varying().filter(decides).min_by_key(|param| param.levels.len());
    let owner = |at: usize| match decider.and_then(|param| Some((param, param.value_of(at)?))) {
        Some((param, value)) => format!("{}={}", param.name, param.show(value)),
        None => results.configs[at].label.clone(),
    };
    let mut seen = HashSet::new();
    let firsts = (0..values.len())
        .filter(|&at| decider.and_then(|param| param.level_of[at]).is_none_or(|level| seen.insert(level)));
    list(&Vec::from_iter(firsts.map(|at| format!("{} for {}", shown(&values[at]), owner(at)))), MOST_VALUES)
}

/// The value with `{param}` for each word that is that param in every experiment, if no other word varies.
fn pattern(results: &Results, values: &[Option<String>]) -> Option<String> {
    let set = values
        .iter()
        .enumerate()
        .filter_map(|(at, value)| Some((at, Vec::from_iter(value.as_ref()?.split(' ')))));
    let set: Vec<(usize, Vec<&str>)> = set.collect();
    let (_, first) = set.first()?;
    let varies = set.iter().any(|(_, words)| words != first)
        && set.iter().all(|(_, words)| words.len() == first.len());
    let word = |(place, word): (usize, &&str)| {
        let is_word = |param: &&Param| {
            set.iter()
                .all(|(at, words)| param.value_of(*at).is_some_and(|value| plain(value) == words[place]))
        };
        let is_constant = set.iter().all(|(_, words)| words[place] == *word);
        if is_constant {
            Some(word.to_string())
        } else {
            results.varying().find(is_word).map(|param| format!("{{{}}}", param.name))
        }
    };
    varies
        .then(|| first.iter().enumerate().map(word).collect::<Option<Vec<_>>>())?
        .map(|words| words.join(" "))
}
