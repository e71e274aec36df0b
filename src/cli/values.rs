//! Values that the flags of several commands take.

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::report::Format;
use crate::study::{self, TraceUnit};

/// A field of `slo` without its `_seconds`, and its value.
pub type Limit = (&'static str, f64);

const SLO_KEYS: [&str; 4] = ["ttft", "tpot", "latency", "first_answer"];

pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or("give a number from 0")
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|number| *number > 0.0).ok_or("give a number above 0")
}

pub fn limit(text: &str) -> Result<Limit, String> {
    let form = || format!("write KEY=SECONDS, such as tpot=0.03; the keys are {}", SLO_KEYS.join(", "));
    let (key, seconds) = text.split_once('=').ok_or_else(form)?;
    let key = key.trim().to_lowercase().replace('-', "_");
    let key = SLO_KEYS.into_iter().find(|known| *known == key.trim_end_matches("_seconds"));
    key.zip(positive(seconds).ok()).ok_or_else(form)
}

pub fn trace_unit(word: &str) -> Result<TraceUnit, String> {
    study::parse_choice("experiments.workload.trace_unit", word)
}

/// The formats of a command that prints one table.
pub fn text_format() -> impl TypedValueParser<Value = Format> {
    let names = [Format::Table, Format::Json, Format::Markdown].map(|format| format.to_possible_value());
    PossibleValuesParser::new(names.into_iter().flatten()).try_map(|name| Format::from_str(&name, true))
}
