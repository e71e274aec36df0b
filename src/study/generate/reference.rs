//! The tables of `docs/reference.md`.

use super::{Described, about, described};
use crate::study::limits::{LONGEST_SECONDS, thousands};
use crate::study::schema::{self, Record, Shape};

pub fn tables() -> String {
    schema::records().into_iter().map(table).collect::<Vec<_>>().join("\n")
}

fn table(record: &Record) -> String {
    let rows: String = described(record).map(|each| row(&each)).collect();
    let header = "| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |";
    format!("## {}\n\n{}\n\n{header}\n{rows}", record.name, about(record))
}

fn row(described: &Described) -> String {
    let Described { field, meaning, is_path, .. } = described;
    let default = described.default_in_words().unwrap_or_else(|| match field.shape {
        _ if field.required => "required".into(),
        Shape::Record(_) if !field.is_option => "all its defaults".into(),
        _ => "none".into(),
    });
    let takes = type_of(field.shape, if *is_path { "path" } else { "string" });
    format!("| `{}` | {takes} | {default} | {} |\n", field.name, meaning.trim_end_matches('.'))
}

fn type_of(shape: Shape, text: &str) -> String {
    let link = |record: &Record| format!("[{}](#{})", record.name, record.name.to_lowercase());
    match shape {
        Shape::Bool => "boolean".into(),
        Shape::Text | Shape::Word => text.into(),
        Shape::Whole { least, most } if most >= u64::from(u32::MAX) => format!("whole, from {least}"),
        Shape::Whole { least, most } => format!("whole, {least} to {}", thousands(most)),
        Shape::Number { most: LONGEST_SECONDS, .. } => "seconds".into(),
        Shape::Positive { most: LONGEST_SECONDS } => "seconds, above 0".into(),
        Shape::Number { least, most } => format!("{least} to {}", thousands(most as u64)),
        Shape::Positive { most } => format!("above 0, to {}", thousands(most as u64)),
        Shape::Choice(choice) => format!("`{}`", choice.words.join("`, `")),
        Shape::Command => "command".into(),
        Shape::List(Shape::Word) => "words".into(),
        Shape::List(Shape::Record(record)) => format!("list of {}", link(record)),
        Shape::Experiments(record) => format!("list of {}", link(record)),
        Shape::List(_) => format!("list of {text}s"),
        Shape::Record(record) => link(record),
        Shape::Env => "record of words".into(),
        Shape::Params | Shape::Json => "record".into(),
    }
}
