//! `llem fit` and `llem estimate`: what a token costs, and what a trace would.

use std::path::PathBuf;

use super::output;
use super::query_flags::QueryFlags;
use super::runs::open_all;
use super::traffic_flags::TrafficFlags;
use super::values::text_format;
use crate::record::Exit;
use crate::report::{Budget, Costs, Format, Query, Report};

#[derive(clap::Args)]
#[command(mut_args = |flag: clap::Arg| {
    let ranks = ["better", "baseline", "columns", "against"].contains(&flag.get_id().as_str());
    flag.hide(ranks)
})]
pub struct Runs {
    /// Runs' folders; several runs of one study are pooled [default: the newest under results/]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    #[arg(long, default_value = "table", ignore_case = true, value_parser = text_format())]
    format: Format,
    #[command(flatten)]
    question: QueryFlags,
}

/// Split energy or time over requests and kinds of token
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  llem fit\n  llem fit --metric window_seconds --format json")]
#[command(mut_arg("metric", |flag| flag.help("The total to split [default: energy_joules, else window_seconds]")))]
pub struct FitArgs {
    #[command(flatten)]
    runs: Runs,
}

/// Price a trace on each measured setting: replicas, GPU-hours, kWh and dollars
#[derive(clap::Args)]
#[command(after_help = "Example:
  llem init --engine vllm --trace monday.csv && llem exec
  llem estimate --trace monday.csv --cost usd_per_gpu_hour=2.5")]
#[command(mut_arg("trace", |flag| flag.required(true)), mut_arg("metric", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    traffic: TrafficFlags,
}

pub fn fit(FitArgs { runs: args }: FitArgs) -> anyhow::Result<Exit> {
    let runs = open_all(&args.dirs)?;
    let query = Query::from(args.question);
    let report = Report::new(&runs, &query)?;
    let costs = Costs::new(&report, query.metric.as_deref())?;
    output::stream(|out| costs.write(args.format, out)).map(|()| Exit::SUCCESS)
}

pub fn run(Args { runs: args, traffic }: Args) -> anyhow::Result<Exit> {
    let runs = open_all(&args.dirs)?;
    let report = Report::new(&runs, &args.question.into())?;
    let traffic = traffic.into();
    let budget = Budget::new(&report, &traffic)?;
    output::stream(|out| budget.write(args.format, out)).map(|()| Exit::SUCCESS)
}
