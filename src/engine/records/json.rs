//! JSON Lines, or the elements of one array. An array may be one line of a gigabyte, so each
//! element is cut out before it is parsed.

use super::text::Text;
use super::{Fault, Record};

/// Tells `{"prompt": …` and `["…"` from prose such as `[INST] Hello`.
pub fn looks_like_json(head: &str) -> bool {
    let mut marks = head.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('{'), Some('"')) | (Some('['), Some('{' | '"')))
}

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
    /// Whether a record outside an array may span lines.
    pretty: bool,
    count: u64,
}

impl JsonRecords {
    pub fn new(text: Text, pretty: bool) -> Self {
        Self { text, place: Place::Start, pretty, count: 0 }
    }

    /// The number of the record last read, if it is in an array: those may all share one line.
    pub fn element(&self) -> Option<u64> {
        (self.place == Place::InArray).then_some(self.count)
    }

    pub fn read(&mut self) -> Result<Option<Record>, Fault> {
        if !self.find_record()? {
            return Ok(None);
        }
        self.count += 1;
        let line = self.text.line();
        let mut extent =
            Extent { multiline: self.pretty || self.place == Place::InArray, ..Extent::default() };
        let source = self.text.read_until(|bytes| extent.end_in(bytes))?;
        match serde_json::from_str(&source) {
            Ok(value) => Ok(Some(Record { line, value })),
            Err(error) => {
                let said = error.to_string();
                let cause = said.split(" at line ").next().unwrap_or_default();
                let further = error.line().saturating_sub(1) as u64;
                let place = if further > 0 { format!(" on line {}", line + further) } else { String::new() };
                Err(Fault(line, format!("this record is not valid JSON: {cause}{place}")))
            }
        }
    }

    /// Skips the punctuation between records. False at the end of the file.
    fn find_record(&mut self) -> Result<bool, Fault> {
        loop {
            let next = self.text.peek()?;
            let fault = |cause: &str| Err(Fault(self.text.line(), cause.into()));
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
            self.text.advance();
        }
    }
}

/// Finds where a value ends, and leaves judging it to the parser.
#[derive(Default)]
struct Extent {
    multiline: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Extent {
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            match (self.in_string, byte) {
                (true, b'\n') => return Some(at),
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (true, b'"') if self.depth == 0 => return Some(at + 1),
                (_, b'"') => self.in_string = !self.in_string,
                (true, _) => {}
                (false, b'\n') if self.depth == 0 || !self.multiline => return Some(at),
                (false, b',' | b']') if self.depth == 0 => return Some(at),
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') if self.depth <= 1 => return Some(at + 1),
                (false, b'}' | b']') => self.depth -= 1,
                (false, _) => {}
            }
        }
        None
    }
}
