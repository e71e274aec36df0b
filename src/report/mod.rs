//! From runs to an answer.
//!
//! `results` gathers runs by experiment, `analysis` finds the numbers, `document` puts them into
//! words and tables, and `format` and `html` write them out.

mod accuracy;
mod analysis;
mod compare;
mod config;
mod document;
mod estimates;
mod figure;
mod format;
mod html;
mod names;
mod params;
mod query;
mod reading;
mod results;
mod screen;
mod sensors;
mod split;

use std::io::{self, Write};

use crate::store::RunFolder;
pub use analysis::Report;
pub use compare::Comparison;
use document::{Document, Medium};
pub use estimates::{Budget, Costs, Traffic, read_trace};
pub use figure::{AxisChoice, FigureKind, Frame, Plot, parse_width};
pub use format::json::write_document;
use format::sheet;
pub use query::{Factor, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    Parquet,
    Json,
    Markdown,
    Latex,
    Html,
    /// The winner, as a shell script that runs it
    Command,
}

impl Report<'_> {
    /// What a reader must know before trusting any number.
    pub fn caveats(&self) -> Vec<String> {
        document::report_caveats(self)
    }

    /// The answer and what bears on it, in 40 lines.
    pub fn screen(&self) -> String {
        screen::render(self, false)
    }

    /// `per_run` gives a row to each run instead of each experiment. A script is refused here, before anything
    /// is written, where there is no one winner that llem started.
    pub fn writer(
        &self,
        format: Format,
        per_run: bool,
    ) -> anyhow::Result<impl FnOnce(&mut dyn Write) -> io::Result<()>> {
        let script = if format == Format::Command { format::script::render(self)? } else { String::new() };
        let document = move |medium| Document::of(self, &self.findings(), medium, per_run);
        Ok(move |out: &mut dyn Write| match format {
            Format::Table => format::terminal::write(&document(Medium::Terminal), out),
            Format::Markdown => format::markdown::write(&document(Medium::Markdown), out),
            Format::Latex => {
                format::latex::write(&document(Medium::Latex), &self.results.first.study.name, per_run, out)
            }
            Format::Csv => sheet::write(self, per_run, &mut sheet::Csv::new(out)),
            Format::Parquet => sheet::write(self, per_run, &mut sheet::Parquet::new(out, self.caveats())),
            Format::Json => format::json::write(self, per_run, out),
            Format::Html => out.write_all(html::page(self, per_run).into_string().as_bytes()),
            Format::Command => out.write_all(script.as_bytes()),
        })
    }
}

/// The short table that `exec` and `resume` end with.
pub fn summary(run: &RunFolder) -> String {
    match Report::new(std::slice::from_ref(run), &Query::default()) {
        Ok(report) => screen::render(&report, true),
        Err(error) => format!("There is no report: {error:#}\n"),
    }
}

/// The best so far, in a sentence for each group. `llem report` says why if there is none.
pub fn leaders(run: &RunFolder) -> Vec<String> {
    Report::new(std::slice::from_ref(run), &Query::default())
        .map(|report| document::leaders(&report))
        .unwrap_or_default()
}
