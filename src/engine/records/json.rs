//! JSON Lines, or the elements of one array. An array may be one line of a gigabyte, so its elements
//! are parsed one at a time.

use serde_json::{Deserializer, Value};

use super::record::{BadRecord, Record};
use super::text::{Text, line_ends};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Lines,
    InArray,
    AfterArray,
}

pub struct JsonRecords {
    text: Text,
    place: Place,
    count: u64,
}

impl JsonRecords {
    pub fn new(text: Text) -> Self {
        Self { text, place: Place::Start, count: 0 }
    }

    /// Prose may begin with a number, a quotation or `[1]`, which are JSON too, but are no records.
    pub fn has_first_record(mut self) -> bool {
        match self.read() {
            Ok(Some(Record { value: Value::Object(fields), .. })) => !fields.is_empty(),
            Ok(Some(Record { value: Value::String(_), .. })) => self.place == Place::InArray,
            _ => false,
        }
    }

    /// The number of the record last read, if it is in an array: those may all share one line.
    pub fn element(&self) -> Option<u64> {
        (self.place == Place::InArray).then_some(self.count)
    }

    pub fn read(&mut self) -> Result<Option<Record>, BadRecord> {
        if !self.find_record()? {
            return Ok(None);
        }
        self.count += 1;
        let line = self.text.line();
        loop {
            let mut values = Deserializer::from_slice(self.text.unread()).into_iter();
            let (next, length) = (values.next().transpose(), values.byte_offset());
            match next {
                Ok(value) => {
                    self.text.consume(length);
                    return Ok(value.map(|value| Record { line, value }));
                }
                Err(error) if error.is_eof() && self.text.read_more()? => {}
                Err(error) => return Err(self.describe(&error, line)),
            }
        }
    }

    fn describe(&self, error: &serde_json::Error, line: u64) -> BadRecord {
        let further = error.line().saturating_sub(1) as u64;
        let first = self.text.unread().utf8_chunks().next();
        if first.is_some_and(|it| !it.invalid().is_empty() && line_ends(it.valid().as_bytes()) == further) {
            return BadRecord::not_utf8(line + further);
        }
        let said = error.to_string();
        let cause = said.split(" at line ").next().unwrap_or_default();
        let place = if further > 0 { format!(" on line {}", line + further) } else { String::new() };
        BadRecord(line, format!("this record is not valid JSON: {cause}{place}"))
    }

    /// Skips the punctuation between records. False at the end of the file.
    fn find_record(&mut self) -> Result<bool, BadRecord> {
        loop {
            let next = self.text.peek()?;
            let fault = |cause: &str| Err(BadRecord(self.text.line(), cause.into()));
            self.place = match (self.place, next) {
                (Place::InArray, None) => return fault("the array is never closed; was the file cut short?"),
                (_, None) => return Ok(false),
                (Place::AfterArray, _) => {
                    return fault("text follows the array; give one array, or an object a line");
                }
                (Place::Start, Some(b'[')) => Place::InArray,
                (Place::InArray, Some(b']')) => Place::AfterArray,
                (place, Some(b',')) => place,
                (Place::InArray, _) => return Ok(true),
                (Place::Start | Place::Lines, _) => {
                    self.place = Place::Lines;
                    return Ok(true);
                }
            };
            self.text.consume(1);
        }
    }
}
