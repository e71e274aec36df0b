//! Reads a file of prompts or arrivals one record at a time, whatever its size and format.

mod json;
mod long_lists;
mod parquet_rows;
mod record;
mod table;
mod text;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;

use json::JsonRecords;
pub use json::check_size;
use parquet_rows::ParquetRows;
use record::{BadRecord, Record};
pub use record::{Columns, at_path, field, is_one_of, its_fields, same_name};
use table::{Header, Table};
use text::Text;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

enum Format {
    Lines(Text),
    Json(JsonRecords),
    Table(Box<Table>),
    Parquet(Box<ParquetRows>),
}

pub struct Records {
    name: String,
    format: Format,
    last: Option<Record>,
}

impl Records {
    pub fn open(root: &Path, file: &Path, columns: &Columns) -> Result<Self> {
        let (name, path) = (file.display().to_string(), root.join(file));
        check_is_data(&path).with_context(|| name.clone())?;
        let lowercase = name.to_lowercase();
        let unpacked = lowercase.strip_suffix(".gz");
        let extension = Path::new(unpacked.unwrap_or(&lowercase)).extension().and_then(|it| it.to_str());
        let format = match (extension, unpacked) {
            (Some("parquet"), Some(_)) => {
                bail!("{name}: Parquet is read from its end; unpack it with gunzip")
            }
            (Some("parquet"), None) => {
                Format::Parquet(Box::new(ParquetRows::open(&path, columns).context(name.clone())?))
            }
            _ => text_format(|| open_text(&path, unpacked.is_some()), extension, columns)
                .map_err(|BadRecord(line, cause)| anyhow!("{name}:{line}: {cause}"))?,
        };
        Ok(Self { name, format, last: None })
    }

    pub fn read(&mut self) -> Result<Option<&Record>> {
        let record = match &mut self.format {
            Format::Table(table) => table.read(self.last.take()),
            Format::Lines(text) => read_plain_line(text),
            Format::Json(json) => json.read(),
            Format::Parquet(rows) => rows.read(),
        };
        self.last = record.map_err(|BadRecord(line, cause)| self.fault(line, cause))?;
        Ok(self.last.as_ref())
    }

    pub fn has_decimal_comma(&self) -> bool {
        matches!(&self.format, Format::Table(table) if table.has_decimal_comma())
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

fn check_is_data(path: &Path) -> Result<()> {
    ensure!(
        fs::metadata(path)?.is_file(),
        "not an ordinary file; every attempt must be able to read it anew"
    );
    let mut start = Vec::new();
    File::open(path)?.take(LFS_POINTER.len() as u64).read_to_end(&mut start)?;
    ensure!(start != LFS_POINTER, "this is a Git LFS pointer, not the data; fetch that with `git lfs pull`");
    Ok(())
}

fn open_text(path: &Path, is_gzip: bool) -> Result<Text, BadRecord> {
    let file = File::open(path).map_err(|error| BadRecord(1, error.to_string()))?;
    if is_gzip { Text::new(Gzip(MultiGzDecoder::new(file))) } else { Text::new(file) }
}

struct Gzip(MultiGzDecoder<File>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let fix = "download it again, or drop `.gz` from its name if it is unpacked already";
        self.0
            .read(buffer)
            .map_err(|error| io::Error::other(format!("cannot unpack the gzip: {error}; {fix}")))
    }
}

/// The extension decides. Under any other name, such as `.txt`, a file is JSON or a table if that
/// reader accepts its beginning.
fn text_format(
    open: impl Fn() -> Result<Text, BadRecord>,
    extension: Option<&str>,
    columns: &Columns,
) -> Result<Format, BadRecord> {
    let text = open()?;
    if text.head().contains(&0) {
        let fix = "name it .gz or .parquet if it is one, or save it as UTF-8 CSV or JSON Lines";
        return Err(BadRecord(1, format!("this is not text; {fix}")));
    }
    if matches!(extension, Some("json" | "jsonl" | "ndjson"))
        || JsonRecords::new(open()?, columns).has_first_record()
    {
        return Ok(Format::Json(JsonRecords::new(text, columns)));
    }
    let is_table = matches!(extension, Some("csv" | "tsv"));
    match Header::find(&text, columns, is_table) {
        Some(header) => Ok(Format::Table(Box::new(Table::new(text, header)?))),
        None if is_table && !text.head().trim_ascii().is_empty() => {
            Err(BadRecord(1, format!("no header names a column out of: {}", columns.key.join(", "))))
        }
        None => Ok(Format::Lines(text)),
    }
}

fn read_plain_line(text: &mut Text) -> Result<Option<Record>, BadRecord> {
    loop {
        let line = text.line;
        match text.read_line()?.as_deref().map(str::trim) {
            None => return Ok(None),
            Some("") => {}
            Some(words) => return Ok(Some(Record { line, value: words.into() })),
        }
    }
}
