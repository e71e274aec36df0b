//! A report in words and tables, before any format's markup. Pure.

mod answer;
mod caveats;
mod findings;
mod methods;
mod problems;
mod table;

use super::Report;
use super::analysis::Findings;
use super::metric::{Reading, decimals_for, fixed};
use crate::record::text;
pub use crate::record::text::list;
use crate::stats::{Contrast, Scale};
pub use caveats::{SIMULATED, caveats, interval_legend, progress};
pub use findings::{checks, effects, front};
pub use methods::methods;
pub use problems::problems;
pub use table::{DOUBTED, metrics, names};

/// The most rows in the table that ends a run.
const SUMMARY_ROWS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// Narrow: secondary metrics lose their intervals, and some are shown only where they fit.
    Terminal,
    Markdown,
    /// As narrow as a paper's page: only the chief metrics.
    Latex,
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
    pub title: String,
    pub lines: Vec<String>,
    pub table: Option<Table>,
}

impl Section {
    pub fn new(title: &str, lines: Vec<String>) -> Self {
        Self { title: title.to_owned(), lines, table: None }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.table.is_none()
    }
}

pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<RowStyle>,
}

impl Table {
    /// Without styles, and without the unnamed columns that hold nothing.
    pub fn new(mut columns: Vec<Column>) -> Self {
        let rows = columns.first().map_or(0, |column| column.cells.len());
        columns.retain(|column| !column.title.is_empty() || !column.is_blank());
        Self { columns, rows: vec![RowStyle::default(); rows] }
    }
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

    /// In characters. A title wraps at its spaces, onto about two lines.
    pub fn width(&self) -> usize {
        let unbroken =
            self.cells.iter().map(String::as_str).chain(self.title.split(' ')).chain([&*self.unit]);
        unbroken.map(text_width).fold(text_width(&self.title) / 2 + 1, usize::max)
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.is_empty() || cell == ABSENT)
    }
}

pub const BRACKETS: &str = "In brackets: 95% intervals, corrected for multiple comparisons.";
/// Stands for what was not measured.
pub const ABSENT: &str = "–";

impl Document {
    pub fn of(report: &Report, findings: &Findings, medium: Medium, per_run: bool) -> Self {
        let mut sections = vec![effects(report, findings)];
        sections.extend(findings.fronts.iter().map(|found| front(report, found, medium)));
        sections.extend([checks(report, findings), problems(report, 10)]);
        sections.extend((medium != Medium::Terminal).then(|| Section::new("Methods", vec![methods(report)])));
        sections.retain(|section| !section.is_empty());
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

/// In a terminal's columns, once it is made printable. Numbers are most of a table, and quick to count.
pub fn text_width(text: &str) -> usize {
    let is_narrow = |c: char| matches!(c, ' '..='~' | '±' | '×' | '–' | '−');
    if text.chars().all(is_narrow) {
        text.chars().count()
    } else {
        console::measure_text_width(&text::printable(text))
    }
}

/// A ratio such as `1.42× (1.35–1.50)`, or a difference such as `+3.1 J (−0.2 to +6.4)`.
pub fn contrast(reading: &Reading, contrast: &Contrast) -> String {
    contrasts(reading, &[Some(*contrast)]).concat()
}

/// A column of them, with enough decimals to show on which side of 1 each interval ends.
pub fn contrasts(reading: &Reading, column: &[Option<Contrast>]) -> Vec<String> {
    let is_fine = |[low, high]: [f64; 2]| {
        [low - 1.0, high - 1.0, (high - low) / 4.0].iter().any(|gap| gap.abs() < 0.005)
    };
    let usual = if column.iter().flatten().filter_map(|contrast| contrast.ci95).any(is_fine) { 3 } else { 2 };
    let cell = |contrast: &Contrast| {
        if contrast.scale == Scale::Difference {
            return change(reading, contrast);
        }
        let decimals = decimals_for(contrast.value, usual)
            .max(decimals_for(contrast.value, usual + 1).min(usual as usize));
        let end = |end: f64| fixed(end, decimals.max(decimals_for(end, 1)));
        let interval = contrast.ci95.map(|[low, high]| format!(" ({}–{})", end(low), end(high)));
        format!("{}×{}", fixed(contrast.value, decimals), interval.unwrap_or_default())
    };
    column.iter().map(|contrast| contrast.as_ref().map(cell).unwrap_or_default()).collect()
}

/// A small change: `+1.2% (−0.3 to +2.7)`, or a difference in the metric's unit.
pub fn change(reading: &Reading, contrast: &Contrast) -> String {
    let number = |value: f64| {
        let percent = ((value - 1.0) * 100.0).min(f64::MAX);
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
