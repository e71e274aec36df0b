//! The types and defaults of `llem.dhall`, and the record `schemas` that exports them.

use std::collections::BTreeMap;

use super::{Described, about, described};
use crate::study::schema::{self, Field, Record, Shape};

pub fn types() -> String {
    let records = schema::records();
    let choices: BTreeMap<_, _> = schema::choices().map(|choice| (choice.name, choice)).collect();
    let unions =
        choices.values().map(|choice| format!("let {} = < {} >\n", choice.name, choice.words.join(" | ")));
    // A `let` must come before its uses.
    let definitions = records.iter().rev().map(|record| definition(record));
    let schemas = records
        .iter()
        .map(|record| format!("{0} = {{ Type = {0}, default = {1} }}", record.name, default_name(record)));
    let exports = braced(schemas.chain(choices.keys().map(|name| name.to_string())));
    unions.chain(definitions).chain([format!("let schemas ={exports}")]).collect::<Vec<_>>().join("\n")
}

fn braced(entries: impl Iterator<Item = String>) -> String {
    match entries.collect::<Vec<_>>().as_slice() {
        [] => " {=}\n".into(),
        entries => format!("\n      {{ {}\n      }}\n", entries.join("\n      , ")),
    }
}

/// `cool_down`, for `CoolDown`.
fn default_name(record: &Record) -> String {
    let words = record.name.chars().map(|c| if c.is_uppercase() { format!("_{c}") } else { c.into() });
    words.collect::<String>().trim_start_matches('_').to_lowercase()
}

fn definition(record: &Record) -> String {
    let typed = |field: &Field| {
        format!("{} : {}{}", field.name, if field.is_option { "Optional " } else { "" }, type_of(field.shape))
    };
    let optional = described(record).filter(|each| !each.field.required);
    let defaults = braced(optional.map(|each| format!("{} = {}", each.field.name, default(&each))));
    let types = braced(record.fields.iter().map(typed));
    format!("-- {}\nlet {} ={types}\nlet {} ={defaults}", about(record), record.name, default_name(record))
}

fn type_of(shape: Shape) -> String {
    match shape {
        Shape::Bool => "Bool".into(),
        Shape::Text | Shape::Word => "Text".into(),
        Shape::Whole { .. } => "Natural".into(),
        Shape::Number { .. } | Shape::Positive { .. } => "Double".into(),
        Shape::Choice(choice) => choice.name.into(),
        Shape::Record(record) => record.name.into(),
        Shape::List(Shape::Record(record)) => format!("List {}", record.name),
        Shape::Experiments(record) => format!("List {}", record.name),
        Shape::Command | Shape::List(_) => "Words".into(),
        Shape::Env => "Env".into(),
        Shape::Params | Shape::Json => "Values".into(),
    }
}

fn default(Described { field, default, .. }: &Described) -> String {
    let (value, its_type) = (default.clone().unwrap_or_default(), type_of(field.shape));
    match field.shape {
        _ if field.is_option => format!("None {its_type}"),
        Shape::Bool => if value == "true" { "True" } else { "False" }.into(),
        Shape::Text | Shape::Word => "\"\"".into(),
        Shape::Whole { .. } => value,
        Shape::Number { .. } | Shape::Positive { .. } => format!("{:?}", value.parse::<f64>().unwrap()),
        Shape::Choice(_) => format!("{its_type}.{value}"),
        Shape::Record(record) => default_name(record),
        Shape::List(Shape::Record(_)) | Shape::Experiments(_) => format!("[] : {its_type}"),
        Shape::Command | Shape::List(_) | Shape::Env | Shape::Params | Shape::Json => {
            format!("no_{}", its_type.to_lowercase())
        }
    }
}
