//! What the reader asks of a report, and checking it against what the run holds.

use super::config::Config;
use super::metric::Better;
use super::results::Results;
use crate::refuse;
pub use crate::study::Condition;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The question")]
pub struct Question {
    #[command(flatten)]
    pub measure: Measure,
    /// Give ratios to this experiment instead of the best: its name, or params such as `bits=16`
    #[arg(long, value_name = "EXPERIMENT", allow_hyphen_values = true)]
    pub baseline: Option<String>,
    /// Find the best for each value of these params
    #[arg(long, value_name = "PARAM", value_delimiter = ',')]
    pub by: Vec<String>,
    /// A limit on a metric's mean, such as 'tpot_p95_seconds<=0.1', or a choice of params, such as 'model=small'
    #[arg(long = "where", value_name = "CONDITION")]
    pub conditions: Vec<Condition>,
    /// The metrics and params to show; a metric may end in :median or :stddev
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// The other side of the Pareto front [default: a score, latency and throughput, where measured]
    #[arg(long, value_name = "METRIC", value_delimiter = ',')]
    pub against: Vec<String>,
}

/// The part of a question that `report` and `compare` share.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Measure {
    /// The metric to judge by [default: joules per token or request, else energy, else time]
    #[arg(long)]
    pub metric: Option<String>,
    /// Which way the metric is better [default: high for rates and scores, else low]
    #[arg(long)]
    pub better: Option<Better>,
    /// Leave out the runs that carry this warning code
    #[arg(long, value_name = "WARNING", value_delimiter = ',')]
    pub exclude: Vec<String>,
}

impl Question {
    /// Refuses names that the run lacks, and drops the experiments that are not chosen. Returns
    /// the conditions on metrics, and those on params.
    pub fn apply(&self, results: &mut Results) -> anyhow::Result<(Vec<Condition>, Vec<Condition>)> {
        let is_choice =
            |condition: &Condition| condition.name == "name" || results.param(&condition.name).is_some();
        let (choices, limits): (Vec<_>, Vec<_>) = self.conditions.iter().cloned().partition(is_choice);
        for name in self.by.iter().filter(|name| *name != "name" && results.param(name).is_none()) {
            unknown("--by", "param", name, results.params.iter().map(|param| param.name))?;
        }
        self.measure.metric.iter().try_for_each(|name| check_metric("--metric", name, results))?;
        self.against.iter().try_for_each(|name| check_metric("--against", name, results))?;
        for column in self.columns.iter().filter(|name| *name != "name" && results.param(name).is_none()) {
            check_metric_or_param("--columns", Statistic::split(column).0, results)?;
        }
        for limit in &limits {
            check_metric_or_param("--where", &limit.name, results)?;
            if limit.number().is_none() {
                refuse!(
                    "--where {limit}: give one plain number, in the unit that ends the metric's name (0.1, not 100ms)"
                );
            }
        }
        if !choices.is_empty() {
            results.retain(|config| choices.iter().all(|choice| choice.selects(config.experiment)));
        }
        if results.configs.is_empty() {
            refuse!("--where: no experiment has {}; `llem report` lists them", join(&choices));
        }
        Ok((limits, choices))
    }

    /// Whether `--baseline` names this experiment.
    pub fn is_baseline(&self, config: &Config) -> bool {
        let Some(wanted) = self.baseline.as_deref() else { return false };
        let matches = |part: &str| match part.parse::<Condition>() {
            Ok(condition) => condition.selects(config.experiment),
            Err(_) => part == config.experiment.name,
        };
        let mut parts = wanted.split([',', ' ']).filter(|part| !part.is_empty()).peekable();
        [&config.label, &config.experiment.name, &config.experiment.label()]
            .iter()
            .any(|name| *name == wanted)
            || (wanted.contains('=') && matches(wanted))
            || (parts.peek().is_some() && parts.all(matches))
    }
}

pub fn join(conditions: &[Condition]) -> String {
    conditions.iter().map(Condition::to_string).collect::<Vec<_>>().join(" and ")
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

/// Until a run has completed, any metric may still come.
fn may_have(metric: &str, results: &Results) -> bool {
    results.metrics.contains(metric) || !results.trials().any(|(_, trial)| trial.counts())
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
    let likeness = |other: &str| strsim::jaro_winkler(name, other);
    let nearest =
        known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|near| likeness(near) > 0.85);
    let hint = nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or(".".to_owned());
    let all = if known.is_empty() { "none".to_owned() } else { super::document::list(&known, 60) };
    refuse!("{flag}: this run has no {kind} `{name}`{hint} It has {all}")
}
