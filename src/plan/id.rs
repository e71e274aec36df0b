//! Node IDs: a readable slug, then a hash of what the node runs.
//!
//! Run folders hold these IDs, so nothing here may change what it gives for an existing study.

use std::collections::HashMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{GapKind, Stage};
use crate::record::json_number;
use crate::study::{Experiment, Step};

const SLUG_LENGTH: usize = 48;

/// Lower-case letters, digits and single hyphens; never empty.
pub fn slug(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut slug = words.join("-").to_ascii_lowercase();
    slug.truncate(SLUG_LENGTH);
    match slug.trim_end_matches('-') {
        "" => "x".into(),
        slug => slug.into(),
    }
}

/// The part of an ID that all of an experiment's cycles share.
pub fn experiment_stem(experiment: &Experiment) -> String {
    format!("{}-{}", slug(&experiment.label()), hash(identifying_fields(experiment)))
}

/// The stem in the ID of a run or of its gap, and what follows it.
pub fn split_stem(id: &str) -> Option<(&str, &str)> {
    let run = id.strip_suffix("-cycle-gap").or(id.strip_suffix("-gap")).unwrap_or(id);
    let (stem, cycle) = run.rsplit_once('-')?;
    cycle.strip_prefix(['c', 'p'])?.parse::<u32>().is_ok().then(|| id.split_at(stem.len()))
}

/// The ID under its stem's new name, if `stems` gives it one.
pub fn with_new_stem(id: &str, stems: &HashMap<String, String>) -> Option<String> {
    let (stem, rest) = split_stem(id)?;
    Some(format!("{}{rest}", stems.get(stem)?))
}

/// The fields of an experiment that its ID follows from.
pub fn identifying_fields(experiment: &Experiment) -> Value {
    let mut value = json!(experiment);
    keep(&mut value, &["name", "params", "command", "engine", "workload", "container", "env", "cwd", "gpu"]);
    for (part, limit) in [("engine", "ready_timeout_seconds"), ("workload", "request_timeout_seconds")] {
        if let Some(Value::Object(fields)) = value.get_mut(part) {
            fields.remove(limit);
        }
    }
    value
}

/// A probe has an ID of its own, so that no sweep takes it for that cycle.
pub fn run(stem: &str, cycle: u32, is_probe: bool) -> String {
    format!("{stem}-{}{cycle}", if is_probe { 'p' } else { 'c' })
}

pub fn is_probe(id: &str) -> bool {
    split_stem(id).is_some_and(|(_, rest)| rest.starts_with("-p"))
}

/// A run's stem and cycle. None for a gap, and for a step.
pub fn split_run(id: &str) -> Option<(&str, u32)> {
    let (stem, rest) = split_stem(id)?;
    Some((stem, rest.get(2..)?.parse().ok()?))
}

pub fn step(stage: Stage, step: &Step) -> String {
    let mut value = json!(step);
    keep(&mut value, &["name", "command", "env", "cwd"]);
    let stage = match stage {
        Stage::Setup => "setup",
        Stage::Finish => "finish",
    };
    format!("{stage}-{}-{}", slug(&step.name), hash(value))
}

pub fn gap(kind: GapKind, run: &str) -> String {
    match kind {
        GapKind::Config => format!("{run}-gap"),
        GapKind::Cycle => format!("{run}-cycle-gap"),
    }
}

fn keep(value: &mut Value, names: &[&str]) {
    if let Value::Object(fields) = value {
        fields.retain(|name, _| names.contains(&name.as_str()));
    }
}

fn hash(mut value: Value) -> String {
    write_whole_floats_as_integers(&mut value);
    value.sort_all_objects();
    format!("{:.12x}", Sha256::digest(value.to_string()))
}

fn write_whole_floats_as_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = number.as_f64().map_or(Value::Null, json_number),
        Value::Array(items) => items.iter_mut().for_each(write_whole_floats_as_integers),
        Value::Object(fields) => fields.values_mut().for_each(write_whole_floats_as_integers),
        _ => {}
    }
}
