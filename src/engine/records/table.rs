//! CSV as spreadsheets save it: any usual separator, and a title or blank rows around the header.

use std::io::{Chain, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};
use serde_json::{Map, Value};

use super::record::{BadRecord, MOST_RECORD_BYTES, Record, is_one_of};
use super::text::{Text, line_ends};

const SEPARATORS: [u8; 4] = *b",;\t|";
const MOST_TITLE_LINES: usize = 20;
/// Appended to the file. Only a quote that was never closed makes it part of a cell.
const END: &[u8] = b"\n\0\n";

pub struct Header {
    lines_before: usize,
    separator: u8,
    names: Vec<String>,
}

impl Header {
    /// Unless the file's name says that it is a table, only a first line of bare words is a header.
    pub fn find(head: &str, columns: &[&str], surely_table: bool) -> Option<Self> {
        let lines = head.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let candidates = lines.take(if surely_table { MOST_TITLE_LINES } else { 1 });
        candidates
            .flat_map(|(at, line)| SEPARATORS.map(|separator| Self::split(at, line, separator)))
            .filter(|header| surely_table || header.names.iter().all(|name| !name.contains(' ')))
            .find(|header| header.names.iter().any(|name| is_one_of(name, columns)))
    }

    fn split(lines_before: usize, line: &str, separator: u8) -> Self {
        let first = reader(line.as_bytes(), separator).into_records().next().and_then(Result::ok);
        let names = first.iter().flatten().map(|name| name.trim().to_owned()).collect();
        Self { lines_before, separator, names }
    }
}

fn reader<R: Read>(source: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source)
}

type Source = Take<Chain<Box<dyn Read>, &'static [u8]>>;

pub struct Table {
    reader: Reader<Source>,
    header: Header,
    row: ByteRecord,
}

impl Table {
    pub fn new(mut text: Text, header: Header) -> Result<Self, BadRecord> {
        for _ in 0..=header.lines_before {
            text.read_line()?;
        }
        let reader = reader(text.into_reader().chain(END).take(0), header.separator);
        Ok(Self { reader, header, row: ByteRecord::new() })
    }

    pub fn read(&mut self) -> Result<Option<Record>, BadRecord> {
        loop {
            let Some(line) = self.read_row()? else { return Ok(None) };
            let cells: Result<Vec<&str>, _> =
                self.row.iter().map(|cell| str::from_utf8(cell).map(str::trim)).collect();
            let cells = cells.map_err(|_| BadRecord::not_utf8(line))?;
            let names = &self.header.names;
            if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
                let separator = char::from(self.header.separator);
                let fix = format!("put a cell that holds {separator:?} in double quotes");
                return Err(BadRecord(line, format!("this row has more cells than the header; {fix}")));
            }
            let repeats_header = cells.iter().eq(names);
            if !repeats_header && cells.iter().any(|cell| !cell.is_empty()) {
                let row: Map<_, _> = names.iter().cloned().zip(cells.into_iter().map(Value::from)).collect();
                return Ok(Some(Record { line, value: row.into() }));
            }
        }
    }

    /// Fills `row`, and returns the line on which it began.
    fn read_row(&mut self) -> Result<Option<u64>, BadRecord> {
        self.reader.get_mut().set_limit(MOST_RECORD_BYTES as u64);
        let read = self.reader.read_byte_record(&mut self.row);
        let next_line = self.reader.position().line() + self.header.lines_before as u64 + 1;
        let first_line = next_line.saturating_sub(line_ends(self.row.as_slice()));
        if !read.map_err(|error| BadRecord(first_line, error.to_string()))? || self.row.as_slice() == b"\0" {
            return Ok(None);
        }
        if self.reader.get_ref().limit() == 0 {
            return Err(BadRecord::too_long(first_line));
        }
        let unclosed =
            |line| Err(BadRecord(line, "a double quote opens a cell here and never closes it".into()));
        if self.row.as_slice().ends_with(END) {
            return unclosed(first_line);
        }
        // The row's own line end has been counted too.
        let line = first_line.saturating_sub(1);
        if self.row.iter().any(swallowed_a_row) { unclosed(line) } else { Ok(Some(line)) }
    }
}

/// The parser closes an open quote at the start of a later quoted cell, whose own end is left over.
fn swallowed_a_row(cell: &[u8]) -> bool {
    cell.ends_with(b"\"")
        && cell.contains(&b'\n')
        && cell.iter().filter(|&&byte| byte == b'"').count() % 2 == 1
}
