//! CSV at full precision, with one header row of distinct names and an empty cell for what is absent.

use std::collections::HashSet;
use std::io::{self, Write};

use serde_json::Value;

use crate::record::{NodeStatus, json_number};
use crate::report::Report;
use crate::report::config::Config;
use crate::report::results::Results;
use crate::stats::{Scale, Summary};

const STATISTICS: [&str; 6] = ["n", "mean", "stddev", "median", "ci95_low", "ci95_high"];

pub fn write_experiments(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let Report { results, answer, .. } = report;
    let metrics = chosen_metrics(report);
    let kind = if answer.model.scale == Scale::Ratio { "ratio" } else { "difference" };
    let statistics =
        metrics.iter().flat_map(|metric| STATISTICS.map(|statistic| format!("{metric}_{statistic}")));
    let last = ["runs", "completed", "failed", "excluded", "warnings", "ranked_by", "verdict", "reference"]
        .map(String::from);
    let last = last.into_iter().chain(["", "_ci95_low", "_ci95_high"].map(|end| format!("{kind}{end}")));
    let last = last.chain(["interval", "energy_scope", "simulated"].map(String::from));
    let mut sheet = Sheet::new(out, header(results, &["name"], statistics.collect(), last.collect()))?;
    let mut references = vec![None; results.configs.len()];
    answer.ranked().for_each(|(config, group)| references[config] = group.reference());
    let measurement = measurement(results);
    for (at, config) in results.configs.iter().enumerate() {
        let mut row: Vec<Value> =
            [config.experiment.name.as_str().into()].into_iter().chain(params(results, config)).collect();
        row.extend(
            metrics.iter().flat_map(|metric| summary(Summary::of(config.values(metric), results.confidence))),
        );
        let excluded = config.trials.iter().filter(|trial| trial.excluded).count();
        let counts = [
            config.asked().count(),
            config.count(NodeStatus::Completed),
            config.count(NodeStatus::Failed),
            excluded,
        ];
        row.extend(counts.map(Value::from));
        row.push(Vec::from_iter(config.warning_codes()).join(" ").into());
        let reference = references[at].map(|reference| results.configs[reference].label.as_str());
        row.extend([
            answer.reading.metric.as_str().into(),
            serde_json::json!(answer.verdicts[at]),
            reference.into(),
        ]);
        let contrast = answer.contrasts[at];
        let is_reference = references[at] == Some(at) && answer.summaries[at].is_some();
        row.push(number(
            contrast.map(|contrast| contrast.value).or(is_reference.then(|| answer.model.scale.neutral())),
        ));
        row.extend(ends(contrast.and_then(|contrast| contrast.ci95)));
        row.push(serde_json::json!(results.confidence));
        sheet.row(row.iter().chain(&measurement))?;
    }
    sheet.0.flush()
}

pub fn write_runs(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let results = &report.results;
    let metrics = chosen_metrics(report);
    let last = "host device started_at run warnings outlier excluded error energy_scope simulated"
        .split(' ')
        .map(String::from);
    let names = metrics.iter().map(|metric| metric.to_string()).collect();
    let mut sheet =
        Sheet::new(out, header(results, &["id", "name", "cycle", "status"], names, last.collect()))?;
    let measurement = measurement(results);
    for config in &results.configs {
        let outliers: HashSet<_> =
            report.answer.outliers(config).iter().map(|trial| (trial.source, trial.id)).collect();
        for trial in &config.trials {
            let (state, outcome) = (trial.state, &trial.state.outcome);
            let mut row: Vec<Value> = vec![
                trial.id.into(),
                config.experiment.name.as_str().into(),
                trial.cycle.into(),
                state.status().name().into(),
            ];
            row.extend(
                params(results, config)
                    .chain(metrics.iter().map(|metric| number(outcome.metrics.get(metric)))),
            );
            row.extend([
                state.host.as_deref().into(),
                state.device.as_deref().into(),
                state.started_at.map(|time| format!("{time:.6}")).into(),
                results.runs[trial.source].dir.to_string_lossy().into(),
                outcome.warnings.iter().map(|warning| &*warning.code).collect::<Vec<_>>().join(" ").into(),
                outliers.contains(&(trial.source, trial.id)).into(),
                trial.excluded.into(),
                outcome.error.as_deref().into(),
            ]);
            sheet.row(row.iter().chain(&measurement))?;
        }
    }
    sheet.0.flush()
}

/// All of them, unless `--columns` chooses.
fn chosen_metrics(report: &Report) -> Vec<&'static str> {
    let columns = &report.question.columns;
    let is_asked = |metric: &str| {
        columns.iter().any(|column| crate::report::question::Statistic::split(column).0 == metric)
    };
    let is_chosen =
        |metric: &&str| columns.is_empty() || *metric == report.answer.reading.metric || is_asked(metric);
    report.results.metrics.iter().copied().filter(is_chosen).collect()
}

/// A param or metric whose name is taken gets `param.` or `metric.` before it.
fn header(results: &Results, first: &[&str], metrics: Vec<String>, last: Vec<String>) -> Vec<String> {
    let first = first.iter().map(|name| name.to_string());
    let mut taken: HashSet<String> = first.clone().chain(last.iter().cloned()).collect();
    let mut distinct = |mut name: String, prefix: &str| {
        while !taken.insert(name.clone()) {
            name.insert_str(0, prefix);
        }
        name
    };
    let metrics: Vec<String> = metrics.into_iter().map(|name| distinct(name, "metric.")).collect();
    let params: Vec<String> =
        results.params.iter().map(|param| distinct(param.name.to_owned(), "param.")).collect();
    first.chain(params).chain(metrics).chain(last).collect()
}

fn params(results: &Results, config: &Config) -> impl Iterator<Item = Value> {
    results.params.iter().map(|param| config.experiment.params.get(param.name).cloned().unwrap_or_default())
}

fn measurement(results: &Results) -> [Value; 2] {
    [results.scope().join("+").into(), results.is_simulated().into()]
}

fn number(value: Option<f64>) -> Value {
    value.map(json_number).unwrap_or_default()
}

fn ends(interval: Option<[f64; 2]>) -> [Value; 2] {
    [0, 1].map(|end| number(interval.map(|ends| ends[end])))
}

fn summary(summary: Option<Summary>) -> [Value; 6] {
    let [low, high] = ends(summary.and_then(|summary| summary.ci95));
    let pick = |pick: fn(Summary) -> Option<f64>| number(summary.and_then(pick));
    let n = summary.map_or(0, |summary| summary.n).into();
    [
        n,
        pick(|summary| Some(summary.mean)),
        pick(|summary| summary.stddev),
        pick(|summary| Some(summary.median)),
        low,
        high,
    ]
}

struct Sheet<'a>(::csv::Writer<&'a mut dyn Write>);

impl<'a> Sheet<'a> {
    fn new(out: &'a mut dyn Write, header: Vec<String>) -> io::Result<Self> {
        let mut sheet = Self(::csv::Writer::from_writer(out));
        sheet.row(header.into_iter().map(Value::from).collect::<Vec<_>>().iter())?;
        Ok(sheet)
    }

    fn row<'v>(&mut self, cells: impl Iterator<Item = &'v Value>) -> io::Result<()> {
        // The writer's own conversion would hide a closed pipe from the caller.
        self.0.write_record(cells.map(cell)).map_err(|error| match error.into_kind() {
            ::csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let is_formula =
                text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
            let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
            // Line breaks and tabs are safe inside quotes; other controls could drive a terminal.
            let safe = |c: char| {
                if c.is_control() && !c.is_whitespace() {
                    c.escape_default().collect()
                } else {
                    c.to_string()
                }
            };
            let text =
                if text.contains(char::is_control) { text.chars().map(safe).collect() } else { text.clone() };
            if is_formula && !is_number { format!("'{text}") } else { text }
        }
        other => other.to_string(),
    }
}
