//! An evaluated study as plain data, with the place that each part came from.

use std::fmt;

use serde_json::{Number, Value};

use super::source::{Place, shorten};
use crate::record::json_number;

#[derive(Debug)]
pub struct Term {
    pub kind: Data,
    /// Where the value was written, which may be far from where it is used.
    pub origin: Option<Place>,
    /// Where the field or the list's item that holds it was written.
    pub place: Option<Place>,
}

#[derive(Debug)]
pub enum Data {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Term>),
    Record(Vec<(String, Term)>),
    /// Something that is not data, such as "a function".
    Other(&'static str),
    /// The front end could not evaluate it, and has said why.
    Failed,
}

impl Data {
    /// A whole number becomes an integer, so that `2` and `2.0` give one ID.
    pub fn float(value: f64) -> Self {
        match json_number(value) {
            Value::Number(number) => Self::Number(number),
            _ => Self::Other("a number that is not finite"),
        }
    }
}

impl From<Data> for Term {
    fn from(kind: Data) -> Self {
        Self { kind, origin: None, place: None }
    }
}

impl Term {
    pub fn field(&self, name: &str) -> Option<&Term> {
        let Data::Record(fields) = &self.kind else { return None };
        fields.iter().find(|(key, _)| key == name).map(|(_, term)| term)
    }

    pub fn child(&self, segment: &Segment) -> Option<&Term> {
        match (segment, &self.kind) {
            (Segment::Index(index), Data::List(items)) => items.get(*index),
            (Segment::Index(_), _) => None,
            (Segment::Field(name), _) => self.field(name),
        }
    }

    /// The first field that was written at the place.
    pub fn path_to(&self, place: Place) -> Option<FieldPath> {
        let (segment, mut path) = match &self.kind {
            _ if [self.place, self.origin].contains(&Some(place)) => return Some(FieldPath::default()),
            Data::List(items) => items
                .iter()
                .enumerate()
                .find_map(|(index, item)| Some((Segment::Index(index), item.path_to(place)?)))?,
            Data::Record(fields) => fields.iter().find_map(|(key, term)| {
                term.path_to(place).map(|path| (Segment::Field(key.clone()), path))
            })?,
            _ => return None,
        };
        path.0.insert(0, segment);
        Some(path)
    }

    /// What a message says was found.
    pub fn describe(&self) -> String {
        match &self.kind {
            Data::Null => "null".into(),
            Data::Bool(value) => value.to_string(),
            Data::Number(number) => format!("the number {number}"),
            Data::Text(text) if text.is_empty() => "an empty string".into(),
            Data::Text(text) => format!("the string {:?}", shorten(text, 60)),
            Data::List(items) if items.is_empty() => "an empty list".into(),
            Data::List(_) => "a list".into(),
            Data::Record(_) => "a record".into(),
            Data::Other(what) => (*what).into(),
            Data::Failed => "an error".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Field(String),
    Index(usize),
}

/// `experiments[3].engine.kind`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    /// Goes down through one field, or several joined by dots.
    pub fn field(mut self, names: &str) -> Self {
        self.0.extend(names.split('.').map(|name| Segment::Field(name.into())));
        self
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Segment::Index(index));
        self
    }

    pub fn of(names: &str) -> Self {
        Self::default().field(names)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        for (position, segment) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Field(name) if plain(name) => write!(f, "{dot}{}", shorten(name, 60))?,
                Segment::Field(name) => write!(f, "{dot}{:?}", shorten(name, 60))?,
            }
        }
        Ok(())
    }
}
