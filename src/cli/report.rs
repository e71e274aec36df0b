//! `llem report`: the answer that one or more runs give.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::output;
use super::query_flags::QueryFlags;
use super::runs::{open_all, open_all_whole};
use crate::record::Exit;
use crate::refuse;
use crate::report::{Format, Report};

/// Say which experiment is best, by how much, and how sure that is
#[derive(clap::Args)]
#[command(after_help = "Examples:
  llem report
  llem report --output report.html
  llem report --by model --where 'tpot_p95_seconds<=0.1' --format latex
  llem report --format command > serve.sh
  llem report results/a results/b --runs --format csv")]
pub struct Args {
    /// Runs' folders; several runs of one study are pooled [default: the newest under results/]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// [default: by the extension of --output, else table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Give each run a row, instead of each experiment
    #[arg(long)]
    runs: bool,
    /// Show every row and finding in a table, instead of one screenful
    #[arg(long)]
    all: bool,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    question: QueryFlags,
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        use Format::*;
        &[Table, Csv, Parquet, Json, Markdown, Latex, Html, Command]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Table => PossibleValue::new("table"),
            Self::Csv => PossibleValue::new("csv"),
            Self::Parquet => PossibleValue::new("parquet"),
            Self::Json => PossibleValue::new("json"),
            Self::Markdown => PossibleValue::new("markdown").alias("md"),
            Self::Latex => PossibleValue::new("latex").alias("tex"),
            Self::Html => PossibleValue::new("html").alias("htm"),
            Self::Command => PossibleValue::new("command").alias("sh").help("The winner, as a shell script"),
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let file = args.output.as_deref().filter(|path| *path != Path::new("-"));
    let format = args.format.map_or_else(|| format_of(file), Ok)?;
    if args.output.is_none() && std::io::stdout().is_terminal() {
        match format {
            Format::Html => refuse!("a page is no use in a terminal; add --output report.html"),
            Format::Parquet => refuse!("Parquet is no use in a terminal; add --output report.parquet"),
            _ => {}
        }
    }
    let runs = if format == Format::Command { open_all_whole(&args.dirs)? } else { open_all(&args.dirs)? };
    let report = Report::new(&runs, &args.question.into())?;
    let write = report.writer(format, args.runs)?;
    if matches!(format, Format::Csv | Format::Parquet) {
        // A sheet has no place for sentences.
        report.caveats().iter().for_each(|caveat| output::note(caveat));
    }
    let Some(path) = file else {
        if format == Format::Table && !args.all && !args.runs {
            return output::print(&report.screen()).map(|()| Exit::SUCCESS);
        }
        return output::stream(write).map(|()| Exit::SUCCESS);
    };
    output::file(path, format == Format::Command, write)?;
    output::note(&format!("Wrote {}", path.display()));
    Ok(Exit::SUCCESS)
}

/// Plain text under the name of a picture or a workbook would open in nothing.
fn format_of(file: Option<&Path>) -> anyhow::Result<Format> {
    let extension = file.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase();
    let instead = match extension.as_str() {
        "pdf" | "docx" => "write an .html page and print it, or .tex or .md; `llem plot` draws a figure",
        "png" | "svg" | "jpg" | "jpeg" | "eps" => {
            "`llem plot` draws a figure, and an .html page holds them all"
        }
        "xlsx" | "xls" | "ods" | "tsv" => "write .csv",
        "yaml" | "yml" | "jsonl" => "write .json",
        other => return Ok(Format::from_str(other, true).unwrap_or(Format::Table)),
    };
    refuse!("--output: a report is never a .{extension} file; {instead}")
}
