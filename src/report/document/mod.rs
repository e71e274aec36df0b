//! A report in words and tables, before any format's markup. Pure.

mod answer;
mod caveats;
mod columns;
mod doubts;
mod findings;
mod front;
mod layout;
mod legend;
mod methods;
mod problems;
mod ratios;
mod search;
mod sensors;
mod setup;
mod table;
mod time;

use super::analysis::{Findings, Report};
pub use answer::{group_answer, headline, leaders};
pub use caveats::{SIMULATED, caveats, progress, report_caveats, screen_caveats};
pub use columns::metrics;
pub use findings::{checks, effects, front};
pub use layout::*;
pub use legend::{TOO_FEW, interval_legend};
pub use methods::methods;
pub use problems::problems;
pub use ratios::contrasts;
pub use search::sections as searches;
pub use table::{leading_rows, names, shown};
pub use time::time;

/// The most groups whose fronts are spelled out.
pub const MOST_FRONTS: usize = 12;

pub struct Document {
    pub title: String,
    /// Paragraphs, each of sentences.
    pub answer: Vec<Vec<String>>,
    pub caveats: Vec<String>,
    pub table: Table,
    /// How to read the table.
    pub legend: Vec<String>,
    pub sections: Vec<Section>,
}

impl Document {
    pub fn of(report: &Report, findings: &Findings, medium: Medium, per_run: bool) -> Self {
        let mut sections = searches(report, medium);
        sections.push(effects(report, findings));
        let fronts = findings.fronts.iter().filter(|found| found.group < MOST_FRONTS);
        sections.extend(fronts.map(|found| front(report, found, medium)));
        sections.extend([checks(report, findings), problems(report, 10), time(report)]);
        sections.extend((medium != Medium::Terminal).then(|| Section::new("Methods", vec![methods(report)])));
        sections.retain(|section| !section.is_empty());
        Self { sections, ..Self::without_sections(report, findings, medium, per_run) }
    }

    pub fn without_sections(report: &Report, findings: &Findings, medium: Medium, per_run: bool) -> Self {
        let (table, legend) = if per_run {
            (table::runs(report, medium), Vec::new())
        } else {
            leading_rows(report, medium, usize::MAX)
        };
        Self {
            title: title(report),
            answer: headline(report, findings),
            caveats: report_caveats(report),
            legend,
            table,
            sections: Vec::new(),
        }
    }

    pub fn paragraphs(&self) -> Vec<String> {
        self.answer.iter().map(|sentences| sentences.join(" ")).collect()
    }
}

pub fn title(report: &Report) -> String {
    format!("{}: {}", report.results.first.study.name, progress(&report.results))
}
