//! CSV, with one header row and an empty cell for what is absent.

use std::io::{self, Write};

use serde_json::Value;

use super::{Heading, Sheet};

pub struct Csv<'a>(::csv::Writer<&'a mut dyn Write>);

impl<'a> Csv<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self(::csv::Writer::from_writer(out))
    }
}

impl Sheet for Csv<'_> {
    fn begin(&mut self, header: Vec<Heading>) -> io::Result<()> {
        self.row(header.into_iter().map(|(name, _)| name.into()).collect())
    }

    fn row(&mut self, cells: Vec<Value>) -> io::Result<()> {
        // The writer's own conversion would hide a closed pipe from the caller.
        self.0.write_record(cells.iter().map(cell)).map_err(|error| match error.into_kind() {
            ::csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }

    fn end(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let is_formula =
                text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
            let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
            // Line breaks and tabs are safe inside quotes; other controls could drive a terminal.
            let safe = |c: char| {
                if c.is_control() && !c.is_whitespace() {
                    c.escape_default().collect()
                } else {
                    c.to_string()
                }
            };
            let text =
                if text.contains(char::is_control) { text.chars().map(safe).collect() } else { text.clone() };
            if is_formula && !is_number { format!("'{text}") } else { text }
        }
        other => other.to_string(),
    }
}
