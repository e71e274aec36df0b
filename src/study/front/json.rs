//! JSON with places: each value is borrowed from the text, so its address says where it stands.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::study::limits::DEEPEST_VALUE;
use crate::study::problem::Problem;
use crate::study::source::{Place, Source};
use crate::study::tree::{Data, Term};

pub fn parse(source: &Source) -> Result<Term, Box<Problem>> {
    let raw = serde_json::from_str(&source.text).map_err(|error| {
        let problem = syntax_error(&error).at(source.place_of(error.line(), error.column()));
        problem.hint("JSON allows no comments, trailing commas, single quotes, NaN or code fences")
    })?;
    term(source, raw, 0)
}

/// JSON that is no file of its own.
pub fn parse_text(text: &str) -> Option<Data> {
    let source = Source { file: u32::MAX, path: Default::default(), name: String::new(), text: text.into() };
    parse(&source).ok().map(|term| term.kind)
}

fn syntax_error(error: &serde_json::Error) -> Problem {
    let text = error.to_string();
    Problem::new(format!(
        "syntax error: {}",
        text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause)
    ))
}

fn place(source: &Source, raw: &RawValue) -> Place {
    source.place(raw.get().as_ptr().addr().saturating_sub(source.text.as_ptr().addr()))
}

fn read<'a, T: Deserialize<'a>>(source: &Source, raw: &'a RawValue) -> Result<T, Box<Problem>> {
    serde_json::from_str(raw.get()).map_err(|error| syntax_error(&error).at(place(source, raw)).into())
}

fn term(source: &Source, raw: &RawValue, depth: usize) -> Result<Term, Box<Problem>> {
    let here = Some(place(source, raw));
    if depth > DEEPEST_VALUE {
        return Err(super::too_deep().at(here).into());
    }
    let kind = match raw.get().bytes().next() {
        Some(b'{') => Data::Record(record(source, raw, depth)?),
        Some(b'[') => {
            let items: Vec<&RawValue> = read(source, raw)?;
            Data::List(items.into_iter().map(|item| term(source, item, depth + 1)).collect::<Result<_, _>>()?)
        }
        Some(b'"') => Data::Text(read(source, raw)?),
        Some(b't' | b'f') => Data::Bool(read(source, raw)?),
        Some(b'n') => Data::Null,
        _ => match read::<serde_json::Number>(source, raw)? {
            number if number.is_f64() => Data::float(number.as_f64().unwrap_or(f64::NAN)),
            number => Data::Number(number),
        },
    };
    Ok(Term { kind, origin: here, place: here })
}

fn record(source: &Source, raw: &RawValue, depth: usize) -> Result<Vec<(String, Term)>, Box<Problem>> {
    let Entries(entries) = read(source, raw)?;
    let mut seen = HashSet::new();
    let fields = entries.into_iter().map(|(key, value)| {
        if !seen.insert(key.clone()) {
            return Err(Problem::new(format!("the field {key:?} is given twice"))
                .at(place(source, value))
                .into());
        }
        Ok((key, term(source, value, depth + 1)?))
    });
    fields.collect()
}

/// An object with its repeated keys kept, where a map would silently drop one.
#[derive(Default)]
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
