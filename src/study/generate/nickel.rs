//! The contracts of `llem.ncl`. They are built from the small ones at the top of that file.

use super::{Described, about, described};
use crate::study::schema::{self, Record, Shape};

const WIDTH: usize = 120;

pub fn contracts() -> String {
    schema::records().into_iter().map(record).collect::<Vec<_>>().join("\n")
}

fn record(record: &Record) -> String {
    let fields: String = described(record).map(|each| field(&each)).collect();
    format!("  {}\n    | doc {:?}\n    = {{\n{fields}    }},\n", record.name, about(record))
}

fn field(described: &Described) -> String {
    let Described { field, meaning, .. } = described;
    let default = described.default_in_words().map(|text| format!(" Default: {text}.")).unwrap_or_default();
    let mut parts = vec![field.name.to_owned(), contract(field.shape)];
    parts.extend((!field.required).then(|| "optional".to_owned()));
    parts.push(format!("doc {:?}", format!("{meaning}{default}")));
    let line = format!("      {},\n", parts.join(" | "));
    if line.len() <= WIDTH { line } else { format!("      {},\n", parts.join("\n        | ")) }
}

fn contract(shape: Shape) -> String {
    match shape {
        Shape::Bool => "Flag".into(),
        Shape::Text | Shape::Word => "Text".into(),
        Shape::Whole { least, .. } => format!("Whole {least}"),
        Shape::Number { least: 0.0, .. } => "Amount".into(),
        Shape::Number { .. } | Shape::Positive { .. } => "Positive".into(),
        Shape::Choice(choice) => format!("Choice {:?}", choice.words),
        Shape::Command | Shape::List(Shape::Word) => "Words".into(),
        Shape::List(Shape::Record(record)) => format!("Maybe (Array {})", record.name),
        Shape::List(_) => "Texts".into(),
        Shape::Record(record) => format!("Maybe {}", record.name),
        Shape::Env => "Env".into(),
        Shape::Params | Shape::Json => "Data".into(),
        Shape::Experiments(record) => format!("Grouped {}", record.name),
    }
}
