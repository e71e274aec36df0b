//! Reads a file of prompts or arrivals one record at a time, whatever its size and format.

mod json;
mod table;
mod text;

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::Value;

use json::JsonRecords;
use table::{Header, Table};
use text::Text;

const MOST_RECORD_BYTES: usize = 16 << 20;

/// A JSON value, a table's row as an object of strings, or a plain line as a string.
pub struct Record {
    pub line: u64,
    pub value: Value,
}

/// What is wrong, and on which line.
struct Fault(u64, String);

impl Fault {
    fn too_long(line: u64) -> Self {
        Self(line, format!("this record is longer than the limit of {} MiB", MOST_RECORD_BYTES >> 20))
    }
}

enum Format {
    Lines(Text),
    Json(JsonRecords),
    Table(Box<Table>),
}

pub struct Records {
    name: String,
    format: Format,
}

impl Records {
    /// A table's header is the first line that has one of `columns`.
    pub fn open(root: &Path, file: &Path, columns: &[&str]) -> Result<Self> {
        let name = file.display().to_string();
        let (text, head) = Text::open(&root.join(file)).map_err(|error| anyhow!("{name}: {error}"))?;
        let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = choose_format(text, &head, &extension, columns)
            .map_err(|Fault(line, cause)| anyhow!("{name}:{line}: {cause}"))?;
        Ok(Self { name, format })
    }

    pub fn read(&mut self) -> Result<Option<Record>> {
        let record = match &mut self.format {
            Format::Lines(text) => read_plain_line(text),
            Format::Json(json) => json.read(),
            Format::Table(table) => table.read(),
        };
        record.map_err(|Fault(line, cause)| self.fault(line, cause))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn fault(&self, line: u64, cause: impl Display) -> anyhow::Error {
        let element = if let Format::Json(json) = &self.format { json.element() } else { None };
        let element = element.map(|number| format!(" (element {number})")).unwrap_or_default();
        anyhow!("{}:{line}: {cause}{element}", self.name)
    }
}

fn choose_format(text: Text, head: &str, extension: &str, columns: &[&str]) -> Result<Format, Fault> {
    if head.contains('\0') {
        return Err(Fault(1, "this is not text; unpack it, or save it as UTF-8 CSV or JSON Lines".into()));
    }
    let says_json = matches!(extension, "json" | "jsonl" | "ndjson");
    let says_table = matches!(extension, "csv" | "tsv");
    if says_json || json::looks_like_json(head) {
        let pretty = extension == "json" || head.trim_start().lines().next().map(str::trim) == Some("{");
        return Ok(Format::Json(JsonRecords::new(text, pretty)));
    }
    match Header::find(head, columns, says_table) {
        Some(header) => Ok(Format::Table(Box::new(Table::new(text, header)?))),
        None if says_table && !head.trim().is_empty() => {
            Err(Fault(1, format!("no header names a column out of: {}", columns.join(", "))))
        }
        None => Ok(Format::Lines(text)),
    }
}

fn read_plain_line(text: &mut Text) -> Result<Option<Record>, Fault> {
    loop {
        let line = text.line();
        match text.read_line()?.as_deref().map(str::trim) {
            None => return Ok(None),
            Some("") => {}
            Some(words) => return Ok(Some(Record { line, value: words.into() })),
        }
    }
}

/// `Context Tokens` is `context_tokens` and `ContextTokens`.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let separates = |byte: &u8| byte.is_ascii_whitespace() || b"_-()".contains(byte);
        name.trim().bytes().filter(move |byte| !separates(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// The first of `names` that the object has and that is not null.
pub fn field<'v, 'n>(value: &'v Value, names: &[&'n str]) -> Option<(&'n str, &'v Value)> {
    let object = value.as_object()?;
    names.iter().find_map(|&name| {
        let found = object.iter().find(|(key, value)| !value.is_null() && same_name(key, name));
        found.map(|(_, value)| (name, value))
    })
}
