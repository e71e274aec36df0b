//! Sections, tables and columns, which each format lays out in its own way.

use std::fmt;

use crate::record::text;
use crate::report::reading::Reading;
use crate::stats::Summary;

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

/// A value and what follows it, apart, so that a format can line the values up.
pub struct Cell {
    pub value: String,
    pub tail: Tail,
}

pub enum Tail {
    /// What stands after `±`.
    Margin(String),
    /// An interval in brackets, a mark or nothing.
    Text(String),
}

impl Cell {
    pub fn new(value: String, tail: String) -> Self {
        Self { value, tail: Tail::Text(tail) }
    }

    pub fn with_margin(value: String, margin: Option<String>) -> Self {
        Self { value, tail: margin.map_or(Tail::Text(String::new()), Tail::Margin) }
    }

    pub fn of(reading: &Reading, summary: &Summary) -> Self {
        Self::with_margin(reading.number(summary.mean), reading.margin(summary))
    }

    pub fn absent() -> Self {
        ABSENT.to_owned().into()
    }

    pub fn tail_width(&self) -> usize {
        match &self.tail {
            Tail::Margin(margin) => text_width(PLUS_MINUS) + text_width(margin),
            Tail::Text(text) => text_width(text),
        }
    }
}

impl From<String> for Cell {
    fn from(value: String) -> Self {
        Self::new(value, String::new())
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tail {
            Tail::Margin(margin) => write!(f, "{}{PLUS_MINUS}{margin}", self.value),
            Tail::Text(text) => write!(f, "{}{text}", self.value),
        }
    }
}

pub struct Column {
    pub title: String,
    pub unit: String,
    pub role: Role,
    pub is_numeric: bool,
    pub cells: Vec<Cell>,
}

impl Column {
    pub fn text(title: &str, role: Role, cells: impl IntoIterator<Item: Into<Cell>>) -> Self {
        let cells = cells.into_iter().map(Into::into).collect();
        Self { title: title.to_owned(), unit: String::new(), role, is_numeric: false, cells }
    }

    pub fn numbers(title: &str, unit: &str, role: Role, cells: impl IntoIterator<Item: Into<Cell>>) -> Self {
        Self { unit: unit.to_owned(), is_numeric: true, ..Self::text(title, role, cells) }
    }

    pub fn heading(&self) -> String {
        if self.unit.is_empty() { self.title.clone() } else { format!("{} ({})", self.title, self.unit) }
    }

    /// In characters. A title wraps at its spaces, onto about two lines.
    pub fn width(&self) -> usize {
        let cells = self.cells.iter().map(|cell| text_width(&cell.value) + cell.tail_width());
        let words = self.title.split(' ').chain([&*self.unit]).map(text_width);
        cells.chain(words).fold(text_width(&self.title) / 2 + 1, usize::max)
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.value.is_empty() || cell.value == ABSENT)
    }
}

pub const BRACKETS: &str = "In brackets: 95% intervals, corrected for multiple comparisons.";
pub const PLUS_MINUS: &str = " ± ";
/// Follows the number of runs where one of them is in doubt.
pub const DOUBTED: &str = "*";
/// Stands for what was not measured.
pub const ABSENT: &str = "–";

/// In a terminal's columns, once it is made printable. Numbers are most of a table, and quick to count.
pub fn text_width(text: &str) -> usize {
    let is_narrow = |c: char| matches!(c, ' '..='~' | '±' | '×' | '–' | '−');
    if text.chars().all(is_narrow) {
        text.chars().count()
    } else {
        console::measure_text_width(&text::printable(text))
    }
}
