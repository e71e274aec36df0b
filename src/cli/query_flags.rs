//! The flags with which a reader changes a study's question.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::judge::Filter;
use crate::record::Code;
use crate::record::metric::Better;
use crate::report::{Factor, Query};
use crate::study::Condition;

#[derive(clap::Args)]
#[command(next_help_heading = "The question (each flag replaces that part of the study's own)")]
pub struct QueryFlags {
    #[command(flatten)]
    measure: MetricFlags,
    /// Give ratios to this experiment instead of the best: its name, or params such as `bits=16`
    #[arg(long, value_name = "EXPERIMENT", allow_hyphen_values = true)]
    baseline: Option<String>,
    /// Find the best for each value of these params, or for each gpu (its model), host or run; '' for none
    #[arg(long, value_name = "PARAM", value_delimiter = ',')]
    by: Vec<String>,
    /// A limit on a metric, such as 'tpot_p95_seconds<=0.1', or a choice of params, such as
    /// 'model=small'; '' for none, not even a workload's slo
    #[arg(long = "where", value_name = "CONDITION", value_parser = condition)]
    conditions: Vec<String>,
    /// The metrics and params to show; a metric may end in :median or :stddev
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    columns: Vec<String>,
    /// The other side of the Pareto front [default: a score, latency and throughput, where measured]
    #[arg(long, value_name = "METRIC", value_delimiter = ',')]
    against: Vec<String>,
}

/// The part of a question that `report` and `compare` share.
#[derive(clap::Args)]
pub struct MetricFlags {
    /// The metric, or numeric param, to judge by [default: the study's, else joules per token or
    /// request, else energy, else time]
    #[arg(long)]
    metric: Option<String>,
    /// Which way the metric is better [default: high for rates and scores, else low]
    #[arg(long, value_parser = better())]
    better: Option<Better>,
    /// Leave out the runs that carry this warning code
    #[arg(long, value_name = "WARNING", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Count the runs that this warning code spoiled
    #[arg(long, value_name = "WARNING", value_delimiter = ',', value_parser = spoiling_code)]
    include: Vec<String>,
    /// Add a metric, such as 'tokens_per_joule=output_tokens/energy_joules'
    #[arg(long, value_name = "NAME=FORMULA", value_parser = definition)]
    define: Vec<(String, String)>,
    /// Set usd_per_kwh, usd_per_gpu_hour, grams_per_kwh or pue
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = factor)]
    cost: Vec<(Factor, f64)>,
}

impl From<MetricFlags> for Query {
    fn from(MetricFlags { metric, better, exclude, include, define, cost }: MetricFlags) -> Self {
        Self { metric, better, filter: Filter { include, exclude }, define, cost, ..Self::default() }
    }
}

impl From<QueryFlags> for Query {
    fn from(QueryFlags { measure, baseline, by, conditions, columns, against }: QueryFlags) -> Self {
        Self { baseline, by, conditions, columns, against, ..measure.into() }
    }
}

fn better() -> impl TypedValueParser<Value = Better> {
    PossibleValuesParser::new(["low", "high"])
        .map(|word| if word == "low" { Better::Low } else { Better::High })
}

fn condition(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { text.parse::<Condition>().map(|_| text.to_owned()) }
}

fn spoiling_code(text: &str) -> Result<String, String> {
    let codes = Code::all().filter(|code| code.effect.spoils()).map(|code| code.name);
    match Code::named(text) {
        Some(_) => Ok(text.to_owned()),
        None => Err(format!(
            "there is no such code; those that spoil a run are {}",
            Vec::from_iter(codes).join(", ")
        )),
    }
}

fn definition(text: &str) -> Result<(String, String), String> {
    let (name, formula) =
        text.split_once('=').ok_or("write NAME=FORMULA, such as 'kwh=energy_joules/3.6e6'")?;
    Ok((name.trim().to_owned(), formula.trim().to_owned()))
}

fn factor(text: &str) -> Result<(Factor, f64), String> {
    let keys = "the keys are usd_per_kwh, usd_per_gpu_hour, grams_per_kwh and pue";
    let (key, value) =
        text.split_once('=').ok_or(format!("write KEY=VALUE, such as usd_per_kwh=0.15; {keys}"))?;
    let factor = match key.trim().replace('-', "_").to_lowercase().as_str() {
        "usd_per_kwh" => Factor::UsdPerKwh,
        "usd_per_gpu_hour" => Factor::UsdPerGpuHour,
        "grams_per_kwh" => Factor::GramsPerKwh,
        "pue" => Factor::Pue,
        _ => return Err(keys.into()),
    };
    let least = if factor == Factor::Pue { 1.0 } else { 0.0 };
    let number = value.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= least);
    Ok((factor, number.ok_or(format!("give a plain number of at least {least}, with no unit"))?))
}
