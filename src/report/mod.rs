//! From runs to an answer.
//!
//! `results` gathers runs by experiment, `analysis` finds the numbers, `document` puts them into
//! words and tables, and `format` and `html` write them out.

mod analysis;
mod compare;
mod config;
mod document;
mod figure;
mod format;
mod html;
mod metric;
mod params;
mod question;
mod results;
mod traces;

use std::io::{self, Write};

use crate::store::Run;
use analysis::{Answer, Findings};
pub use compare::Comparison;
use document::{Document, Medium};
pub use figure::Plot;
use format::sheet;
use question::Condition;
pub use question::{Measure, Question};
use results::Results;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Parquet,
    Json,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "tex")]
    Latex,
    #[value(alias = "htm")]
    Html,
}

pub struct Report<'a> {
    results: Results<'a>,
    question: &'a Question,
    /// The conditions that chose which experiments to report.
    choices: Vec<Condition>,
    answer: Answer,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [Run], question: &'a Question) -> anyhow::Result<Self> {
        let mut results = Results::pool(runs, &question.measure.exclude)?;
        let (limits, choices) = question.apply(&mut results)?;
        let mut answer = Answer::new(&results, question, limits);
        answer.rebase(&results, question)?;
        Ok(Self { results, question, choices, answer })
    }

    fn findings(&self) -> Findings {
        Findings::new(&self.results, self.question, &self.answer)
    }

    /// What a reader must know before trusting any number.
    pub fn caveats(&self) -> Vec<String> {
        document::caveats(&self.results, &self.choices)
    }

    /// `per_run` gives a row to each run instead of each experiment.
    pub fn write(&self, format: Format, per_run: bool, out: &mut dyn Write) -> io::Result<()> {
        let document = |medium| Document::of(self, &self.findings(), medium, per_run);
        match format {
            Format::Table => format::terminal::write(&document(Medium::Terminal), out),
            Format::Markdown => format::markdown::write(&document(Medium::Markdown), out),
            Format::Latex => {
                format::latex::write(&document(Medium::Latex), &self.results.first.study.name, per_run, out)
            }
            Format::Csv => sheet::write(self, per_run, &mut sheet::Csv::new(out)),
            Format::Parquet => sheet::write(self, per_run, &mut sheet::Parquet::new(out, self.caveats())),
            Format::Json => format::json::write(self, per_run, out),
            Format::Html => out.write_all(html::page(self, per_run).into_string().as_bytes()),
        }
    }
}

/// The short table that `exec` and `resume` end with.
pub fn summary(run: &Run) -> String {
    let (results, question) = (Results::of(run, &[]), Question::default());
    let answer = Answer::new(&results, &question, Vec::new());
    let report = Report { results, question: &question, choices: Vec::new(), answer };
    format::terminal::render(&Document::summary(&report))
}
