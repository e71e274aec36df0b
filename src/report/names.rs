//! Whether the runs have the metrics and params that a question names, and why not.

use super::query::{Query, Statistic};
use super::results::Results;
use crate::record::{metric, text};
use crate::refuse;
use crate::study::goal::PLACES;
use crate::study::missing_metric::hint;

/// Refuses what the flags name and the runs lack. The study's own question is never refused, since
/// `report` must show whatever was measured.
pub fn check_flags(flags: &Query, results: &Results) -> anyhow::Result<()> {
    if let Some(name) = flags.by.iter().find(|name| !name.is_empty() && !results.is_key(name)) {
        unknown("--by", "param", name, results.params.iter().map(|param| param.name).chain(PLACES))?;
    }
    check_formulas(flags, results)?;
    match flags.metric.as_deref() {
        Some(name) if is_numeric_param(name, results) => {}
        Some(name) if results.param(name).is_some() && !results.metrics.contains(name) => {
            refuse!("--metric: the param `{name}` is not a number; to compare its values, use --by {name}")
        }
        name => name.map_or(Ok(()), |name| check_metric("--metric", name, results))?,
    }
    flags.against.iter().try_for_each(|name| check_metric("--against", name, results))?;
    for column in flags.columns.iter().filter(|name| !results.is_key(name)) {
        check_metric_or_param("--columns", Statistic::split(column).0, results)?;
    }
    for limit in flags.asked().parsed_conditions().filter(|condition| !results.is_key(&condition.name)) {
        check_metric_or_param("--where", &limit.name, results)?;
        if let Some(mistake) = limit.mistake_as_limit() {
            refuse!("--where {mistake}");
        }
    }
    Ok(())
}

fn check_formulas(flags: &Query, results: &Results) -> anyhow::Result<()> {
    for (name, _) in &flags.define {
        for input in results.derived.inputs(name).iter().filter(|input| !is_numeric_param(input, results)) {
            check_metric(&format!("--define {name}"), input, results)?;
        }
    }
    Ok(())
}

pub fn is_numeric_param(name: &str, results: &Results) -> bool {
    results.param(name).is_some_and(|param| param.levels.iter().any(|level| level.is_number()))
}

/// Until a run has completed, any metric may still come.
fn may_have(name: &str, results: &Results) -> bool {
    results.metrics.contains(name)
        || results.derived.names().any(|known| known == name)
        || results.counted().next().is_none()
}

pub fn check_metric(flag: &str, name: &str, results: &Results) -> anyhow::Result<()> {
    if may_have(name, results) {
        return Ok(());
    }
    unknown(flag, "metric", name, results.metrics.iter().copied())
}

fn check_metric_or_param(flag: &str, name: &str, results: &Results) -> anyhow::Result<()> {
    if may_have(name, results) {
        return Ok(());
    }
    let params = results.params.iter().map(|param| param.name);
    unknown(flag, "metric or param", name, params.chain(results.metrics.iter().copied()))
}

fn unknown<'a>(
    flag: &str,
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> anyhow::Result<()> {
    let known: Vec<&str> = known.collect();
    let all = if known.is_empty() { "none".to_owned() } else { text::list(&known, 60) };
    refuse!("{flag}: this run has no {kind} `{name}`{} It has {all}", hint(name, &known))
}

/// A sentence for each metric that is asked about or worked out, and that no run has.
pub fn absences<'a>(asked: impl Iterator<Item = &'a str>, results: &'a Results) -> Vec<String> {
    let has = |name: &str| results.metrics.contains(name) || is_numeric_param(name, results);
    let known: Vec<&str> = results.metrics.iter().copied().collect();
    let unknown = asked.filter(|name| !has(name) && !may_have(name, results));
    let mut lines: Vec<String> = unknown
        .map(|name| format!("The study's question needs `{name}`, which no run gave{}", hint(name, &known)))
        .collect();
    let has_results = results.counted().next().is_some();
    for name in results.derived.names().filter(|name| has_results && !has(name)) {
        let cost = results.derived.cost;
        let lacking = match name {
            metric::USD if cost.usd_per_kwh.is_none() || has(metric::ENERGY) => {
                lines.push("There is no `usd`: no GPU was measured, so its hours are unknown.".into());
                continue;
            }
            metric::USD | metric::CARBON => Some(metric::ENERGY),
            metric::USD_PER_MILLION if has(metric::USD) => Some(metric::OUTPUT_TOKENS),
            metric::CARBON_PER_MILLION if has(metric::CARBON) => Some(metric::OUTPUT_TOKENS),
            _ if results.derived.definition(name).is_none() => continue,
            _ => results.derived.inputs(name).iter().map(String::as_str).find(|input| !has(input)),
        };
        lines.push(match lacking {
            Some(input) => format!("There is no `{name}`: no run gave `{input}`{}", hint(input, &known)),
            None => format!("There is no `{name}`: in no run does its formula give a finite number."),
        });
    }
    lines
}
