//! A report in words and tables, before any format's markup. Pure.

mod answer;
mod caveats;
mod findings;
mod methods;
mod problems;
mod table;

use std::fmt::Display;

use super::Report;
use super::analysis::Findings;
use super::metric::{Reading, decimals_for, fixed};
use crate::record::text;
use crate::stats::{Contrast, Scale};
pub use caveats::{SIMULATED, caveats, interval_legend, progress};
pub use findings::{checks, effects, fronts};
pub use methods::methods;
pub use problems::problems;
pub use table::{metrics, names};

/// The most rows in the table that ends a run.
const SUMMARY_ROWS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// Narrow: secondary metrics lose their intervals, and some are shown only where they fit.
    Terminal,
    Paper,
    /// Wide: there is room for everything.
    Page,
}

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

pub struct Section {
    pub title: &'static str,
    pub lines: Vec<String>,
}

pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<RowStyle>,
}

#[derive(Clone, Copy, Default)]
pub struct RowStyle {
    pub is_best: bool,
    pub begins_group: bool,
}

/// What becomes of a column where the table is too wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Names the row, so it is repeated in each part of the table.
    Key,
    /// Stays in the first part.
    Main,
    /// Moves to a further part.
    Extra,
    /// Is shown only where there is room left.
    Spare,
}

pub struct Column {
    pub title: String,
    pub unit: String,
    pub role: Role,
    pub is_numeric: bool,
    pub cells: Vec<String>,
}

impl Column {
    pub fn text(title: &str, role: Role, cells: impl Iterator<Item = String>) -> Self {
        Self { title: title.to_owned(), unit: String::new(), role, is_numeric: false, cells: cells.collect() }
    }

    pub fn numbers(title: &str, unit: &str, role: Role, cells: impl Iterator<Item = String>) -> Self {
        Self { unit: unit.to_owned(), is_numeric: true, ..Self::text(title, role, cells) }
    }

    pub fn heading(&self) -> String {
        if self.unit.is_empty() { self.title.clone() } else { format!("{} ({})", self.title, self.unit) }
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.is_empty() || cell == ABSENT)
    }
}

/// Stands for what was not measured.
pub const ABSENT: &str = "–";

impl Document {
    pub fn of(report: &Report, findings: &Findings, medium: Medium, per_run: bool) -> Self {
        let mut sections = vec![
            Section { title: "Effect of each param", lines: effects(report, findings) },
            Section { title: "Pareto front", lines: fronts(report, findings) },
            Section { title: "Checks", lines: checks(report, findings) },
            Section { title: "Warnings and failures", lines: problems(report, 10) },
        ];
        if medium == Medium::Paper {
            sections.push(Section { title: "Methods", lines: vec![methods(report)] });
        }
        sections.retain(|section| !section.lines.is_empty());
        let table = if per_run {
            table::runs(report, medium)
        } else {
            table::experiments(report, medium, usize::MAX)
        };
        Self {
            title: format!("{}: {}", report.results.first.study.name, progress(&report.results)),
            answer: answer::sentences(report),
            caveats: report.caveats(),
            legend: table::legend(report, &table, per_run),
            table,
            sections,
        }
    }

    pub fn paragraphs(&self) -> Vec<String> {
        self.answer.iter().map(|sentences| sentences.join(" ")).collect()
    }

    pub fn summary(report: &Report) -> Self {
        let table = table::experiments(report, Medium::Terminal, SUMMARY_ROWS);
        let mut legend = table::legend(report, &table, false);
        let command = report.results.first.command("report");
        legend.push(match report.results.configs.len() - table.rows.len() {
            0 => format!("In full: {command}"),
            hidden => format!("{} not shown. In full: {command}", text::counted(hidden, "more experiment")),
        });
        let caveats = caveats::of_measurement(&report.results);
        Self {
            title: String::new(),
            answer: answer::sentences(report),
            caveats,
            table,
            legend,
            sections: Vec::new(),
        }
    }
}

/// `a, b and 3 more`. Items that hold spaces or commas are parted by semicolons.
pub fn list(items: &[impl Display], most: usize) -> String {
    let shown: Vec<String> = items.iter().take(most).map(ToString::to_string).collect();
    let separator = if shown.iter().any(|item| item.contains([' ', ','])) { "; " } else { ", " };
    match items.len() - shown.len() {
        0 => shown.join(separator),
        more => format!("{}{separator}and {more} more", shown.join(separator)),
    }
}

/// A ratio such as `1.42× (1.35–1.50)`, or a difference such as `+3.1 J (−0.2 to +6.4)`.
pub fn contrast(reading: &Reading, contrast: &Contrast) -> String {
    match contrast.scale {
        Scale::Ratio => {
            // Enough decimals to show on which side of 1 the interval ends.
            let nearest = contrast
                .ci95
                .map_or(1.0, |ends| ends.iter().map(|end| (end - 1.0).abs()).fold(1.0, f64::min));
            let decimals =
                decimals_for(contrast.value.min(1.0), 2).max(decimals_for(contrast.value, 3).min(2));
            let decimals = if nearest < 0.005 { decimals.max(3) } else { decimals };
            let end = |end: f64| fixed(end, decimals.max(decimals_for(end, 1)));
            let interval = contrast.ci95.map(|[low, high]| format!(" ({}–{})", end(low), end(high)));
            format!("{}×{}", fixed(contrast.value, decimals), interval.unwrap_or_default())
        }
        Scale::Difference => change(reading, contrast),
    }
}

/// A small change: `+1.2% (−0.3 to +2.7)`, or a difference in the metric's unit.
pub fn change(reading: &Reading, contrast: &Contrast) -> String {
    let number = |value: f64| {
        let percent = (value - 1.0) * 100.0;
        let digits = match contrast.scale {
            Scale::Ratio => fixed(percent, decimals_for(percent, 2).min(2)),
            Scale::Difference => reading.number(value),
        };
        if digits.starts_with('−') { digits } else { format!("+{digits}") }
    };
    let interval = contrast.ci95.map(|[low, high]| format!(" ({} to {})", number(low), number(high)));
    let value = match contrast.scale {
        Scale::Ratio => number(contrast.value) + "%",
        Scale::Difference => reading.with_unit(&number(contrast.value)),
    };
    value + &interval.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_shows_on_which_side_of_one_its_interval_ends() {
        let reading = Reading::new("wall_seconds", [1.0]);
        let ratio =
            |value, ci95| contrast(&reading, &Contrast { scale: Scale::Ratio, value, ci95, p_value: None });
        assert_eq!(ratio(1.424, Some([1.351, 1.5])), "1.42× (1.35–1.50)");
        assert_eq!(ratio(1.01, Some([1.002, 1.018])), "1.010× (1.002–1.018)");
        assert_eq!(ratio(0.0123, None), "0.012×");
        assert_eq!(ratio(152.3, Some([0.002, 166.0])), "152× (0.002–166)");
    }
}
