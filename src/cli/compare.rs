//! `llem compare`: one run against another, as a gate for CI.

use std::path::PathBuf;

use super::output;
use super::query_flags::MetricFlags;
use super::runs::open_for_sharing;
use super::values::text_format;
use crate::record::Exit;
use crate::report::{Comparison, Format};

/// Compare two runs, experiment by experiment
#[derive(clap::Args)]
#[command(after_help = "Example:\n  llem compare results/before results/after --fail-above 5%")]
pub struct Args {
    /// The folder of the run to compare against
    a: PathBuf,
    /// The folder of the run to judge
    b: PathBuf,
    /// Exit 0 only if B is shown to be no more than this worse, such as 5%; 1 if it is worse, has left a limit
    /// or has lost results; 2 if the runs are unlike; 3 if they are too few to tell
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    fail_above: Option<f64>,
    #[arg(long, default_value = "table", ignore_case = true, value_parser = text_format())]
    format: Format,
    #[command(flatten)]
    measure: MetricFlags,
}

/// A bare 0.05 or 5 could be meant either way, so the sign is required.
fn share(text: &str) -> Result<f64, String> {
    let percent = text.trim().strip_suffix('%').or((text == "0").then_some(text));
    let percent = percent.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent
        .map(|percent| percent / 100.0)
        .ok_or_else(|| "give a percentage with its sign, such as 5% or 0.5%".to_owned())
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let runs = [open_for_sharing(&args.a)?, open_for_sharing(&args.b)?];
    let comparison = Comparison::new(&runs, &args.measure.into(), args.fail_above)?;
    output::stream(|out| comparison.write(args.format, out))?;
    Ok(comparison.exit())
}
