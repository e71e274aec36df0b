//! One record of a file, how its fields are found, and what can be wrong with it.

use serde_json::Value;

pub const MOST_RECORD_BYTES: usize = 16 << 20;
/// Of lists and objects in JSON, and of values in a Parquet column. Each takes up to a kilobyte in memory.
pub const MOST_PARTS: usize = 600_000;

/// The columns that a reader wants.
#[derive(Clone, Default)]
pub struct Columns {
    /// A table's header is the first line that has one of these.
    pub key: Vec<String>,
    /// Only these and `key` are sure to be unpacked.
    pub others: Vec<String>,
}

impl Columns {
    pub fn new(key: &[&str], others: &[&[&str]]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        Self { key: owned(key), others: owned(&others.concat()) }
    }

    pub fn is_key(&self, name: &str) -> bool {
        self.key.iter().any(|key| same_name(name, key))
    }

    pub fn is_wanted(&self, name: &str) -> bool {
        self.is_key(name) || self.others.iter().any(|other| same_name(name, other))
    }
}

/// A JSON value, a table's row as an object, or a plain line as a string.
pub struct Record {
    /// In Parquet, the row.
    pub line: u64,
    pub value: Value,
}

/// What is wrong, and on which line.
pub struct BadRecord(pub u64, pub String);

impl BadRecord {
    pub fn too_long(line: u64) -> Self {
        Self(line, format!("this record is longer than the limit of {} MiB", MOST_RECORD_BYTES >> 20))
    }

    pub fn not_utf8(line: u64) -> Self {
        Self(line, "this line is not UTF-8; save the file as UTF-8".into())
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

pub fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| same_name(name, known))
}

/// The first of `names` that the object has and that is not null.
pub fn field<'v, 'n>(value: &'v Value, names: &[&'n str]) -> Option<(&'n str, &'v Value)> {
    let object = value.as_object()?;
    names.iter().find_map(|&name| {
        let found = object.iter().find(|(key, value)| !value.is_null() && same_name(key, name));
        found.map(|(_, value)| (name, value))
    })
}

/// A table's column may have dots in its name, and a number picks from a list.
pub fn at_path<'v>(record: &'v Value, path: &str) -> Option<&'v Value> {
    let step = |value: &'v Value, name: &str| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name).or_else(|| field(value, &[name]).map(|(_, found)| found)),
    };
    step(record, path).or_else(|| path.split('.').try_fold(record, step))
}

/// For a message on a field that the record lacks.
pub fn its_fields(record: &Value) -> String {
    let names: Vec<&str> = record
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, _)| name.as_str())
        .collect();
    if names.is_empty() { String::new() } else { format!(" (it has {:.200})", names.join(", ")) }
}
