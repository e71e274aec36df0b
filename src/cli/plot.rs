//! `llem plot`: one figure, as a file.

use std::path::PathBuf;

use clap::builder::PossibleValue;

use super::output;
use super::query_flags::QueryFlags;
use super::runs::open_all;
use super::traffic_flags::TrafficFlags;
use crate::record::Exit;
use crate::refuse;
use crate::report::{AxisChoice, FigureKind, Frame, Plot, Query, Report, parse_width};

/// Draw one figure as SVG or PDF, and print a caption for it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  llem plot --output answer.pdf
  llem plot --output map.svg --kind heatmap --x clock --y streams
  llem plot --output trade.pdf --kind pareto --x tpot_p95_seconds --width 7in
  llem plot --output clock.pdf --x clock --x-label 'GPU clock (MHz)' --y-range 0:200
  llem plot results/mine results/theirs --by gpu --output gpus.pdf")]
pub struct Args {
    /// Runs' folders; several runs of one study are pooled [default: the newest under results/]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// The file to write, ending in .svg or .pdf
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// [default: by --x and --y, else what best answers the question]
    #[arg(long, ignore_case = true)]
    kind: Option<FigureKind>,
    /// What the horizontal axis shows
    #[arg(long, value_name = "NAME")]
    x: Option<String>,
    /// What the vertical axis shows
    #[arg(long, value_name = "NAME")]
    y: Option<String>,
    /// In mm, cm, in or pt; the text is 8 points high at any width
    #[arg(long, value_name = "LENGTH", default_value = "85mm", value_parser = parse_width)]
    width: f64,
    /// The horizontal axis's title
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    x_label: Option<String>,
    /// The vertical axis's title
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    y_label: Option<String>,
    /// The horizontal axis's ends, in the unit that it shows; either may be left out
    #[arg(long, value_name = "LOW:HIGH", allow_hyphen_values = true, value_parser = range)]
    x_range: Option<[Option<f64>; 2]>,
    /// The vertical axis's ends, likewise
    #[arg(long, value_name = "LOW:HIGH", allow_hyphen_values = true, value_parser = range)]
    y_range: Option<[Option<f64>; 2]>,
    /// [default: log where the values span a wide range]
    #[arg(long, value_name = "SCALE", ignore_case = true)]
    x_scale: Option<Scale>,
    /// [default: log where the values span a wide range]
    #[arg(long, value_name = "SCALE", ignore_case = true)]
    y_scale: Option<Scale>,
    #[command(flatten)]
    question: QueryFlags,
    #[command(flatten)]
    traffic: TrafficFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Scale {
    Linear,
    Log,
}

impl clap::ValueEnum for FigureKind {
    fn value_variants<'a>() -> &'a [Self] {
        use FigureKind::*;
        &[Intervals, Lines, Heatmap, Pareto, Power, Latency, Search, Fit, Estimate]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let value = |name: &'static str, help: &'static str| PossibleValue::new(name).help(help);
        Some(match self {
            Self::Intervals => value("intervals", "Each experiment's mean and interval; --x is a metric"),
            Self::Lines => value("lines", "A metric (--y) against a param (--x)").alias("line"),
            Self::Heatmap => value("heatmap", "The metric over two params, --x and --y").alias("heat-map"),
            Self::Pareto => value("pareto", "The trade between two metrics, --x and --y"),
            Self::Power => value("power", "Over time; --x is study or run, and --y is power or temperature"),
            Self::Latency => value("latency", "The spread of single requests; --x is ttft, tpot or latency"),
            Self::Search => {
                value("search", "Each run in the order in which it was chosen, and the best mean so far")
            }
            Self::Fit => value("fit", "What `llem fit` finds"),
            Self::Estimate => value("estimate", "What `llem estimate` finds for --trace"),
        })
    }
}

fn range(text: &str) -> Result<[Option<f64>; 2], &'static str> {
    const FORM: &str = "write LOW:HIGH, such as 0:200, or leave one end out, as in 0:";
    let end = |word: &str| match word.trim() {
        "" => Ok(None),
        word => word.parse().ok().filter(|end: &f64| end.is_finite()).map(Some).ok_or(FORM),
    };
    let (low, high) = text.split_once(':').ok_or(FORM)?;
    match [end(low)?, end(high)?] {
        [Some(low), Some(high)] if low >= high => Err("LOW must be less than HIGH"),
        ends => Ok(ends),
    }
}

fn axis(label: Option<String>, range: Option<[Option<f64>; 2]>, scale: Option<Scale>) -> AxisChoice {
    AxisChoice { label, range: range.unwrap_or_default(), is_log: scale.map(|scale| scale == Scale::Log) }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let path = args.output.as_path();
    let is_pdf = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "pdf" => true,
        "svg" => false,
        _ => refuse!("--output {}: a figure's name ends in .svg or .pdf", path.display()),
    };
    let runs = open_all(&args.dirs)?;
    let query = Query::from(args.question);
    let report = Report::new(&runs, &query)?;
    let (x, y) =
        (axis(args.x_label, args.x_range, args.x_scale), axis(args.y_label, args.y_range, args.y_scale));
    let plot = Plot { kind: args.kind, x: args.x, y: args.y, frame: Frame { width: args.width, x, y } };
    let figure = plot.draw(&report, &query, &args.traffic.into())?;
    report.caveats().iter().for_each(|caveat| output::note(caveat));
    let bytes = if is_pdf {
        let pdf = figure.pdf()?;
        if pdf.lacks_glyphs {
            output::warn(
                "no font here has some of the figure's characters, so they show as boxes; write .svg, or install a font that has them",
            );
        }
        pdf.bytes
    } else {
        figure.svg().into_bytes()
    };
    output::file(path, false, |out| out.write_all(&bytes))?;
    output::print(&format!("{}\n", figure.caption))?;
    output::note(&format!("Wrote {}", path.display()));
    Ok(Exit::SUCCESS)
}
