//! Sections, tables and columns, which each format lays out in its own way.

use crate::record::text;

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
