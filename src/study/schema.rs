//! What each field of a study may hold, derived from the model's structs.

use std::sync::LazyLock;

use schemars::SchemaGenerator;
use serde_json::{Map, Value};

use super::Study;
use super::limits::{LONGEST_SECONDS, thousands};
use super::suggest::either;

/// The JSON Schema of each struct and enum of the model, by its name.
pub static DECLARED: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let mut generator = SchemaGenerator::default();
    generator.subschema_for::<Study>();
    generator.take_definitions(false)
});

pub static STUDY: LazyLock<&Record> = LazyLock::new(|| record("Study"));

#[derive(Clone, Copy)]
pub enum Shape {
    Bool,
    /// A string that is not empty.
    Text,
    /// A string or a number, as a command's word or a variable's value.
    Word,
    Whole {
        least: u64,
        most: u64,
    },
    Number {
        least: f64,
        most: f64,
    },
    /// A number above zero.
    Positive {
        most: f64,
    },
    Choice(&'static Choice),
    /// A list of words that starts with a program.
    Command,
    List(&'static Shape),
    Record(&'static Record),
    Env,
    Params,
    /// A record of any data.
    Json,
    /// A list, or a record of lists, of experiments.
    Experiments(&'static Record),
}

impl Shape {
    /// What a message says was expected.
    pub fn describe(self) -> String {
        let bound = |most: f64| match most {
            LONGEST_SECONDS => "a year".to_owned(),
            _ => thousands(most as u64),
        };
        let noun = |most: f64| if most == LONGEST_SECONDS { "a number of seconds" } else { "a number" };
        match self {
            Self::Bool => "true or false".into(),
            Self::Text => "a string".into(),
            Self::Word => "a string or a number".into(),
            Self::Whole { least, most } => format!("a whole number from {least} to {}", thousands(most)),
            Self::Number { least, most } => format!("{} from {least} to {}", noun(most), bound(most)),
            Self::Positive { most } => format!("{} above 0 and up to {}", noun(most), bound(most)),
            Self::Choice(choice) => either(&choice.words),
            Self::Command | Self::List(Self::Word) => "a list of words".into(),
            Self::List(Self::Text) => "a list of strings".into(),
            Self::List(_) => "a list of records".into(),
            Self::Record(_) | Self::Env | Self::Params | Self::Json => "a record".into(),
            Self::Experiments(_) => "a list of experiments".into(),
        }
    }

    /// The record that it is, or that it lists.
    pub fn record(self) -> Option<&'static Record> {
        match self {
            Self::Record(record) | Self::Experiments(record) => Some(record),
            Self::List(item) => item.record(),
            _ => None,
        }
    }

    pub fn fields(self) -> &'static [Field] {
        self.record().map_or(&[], |record| &record.fields)
    }
}

pub struct Choice {
    /// As the Dhall library calls it.
    pub name: &'static str,
    pub words: Vec<&'static str>,
}

pub struct Record {
    /// As the libraries and the reference call it.
    pub name: &'static str,
    /// The required ones first, and then by name.
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy)]
pub struct Field {
    /// The name of its record.
    pub record: &'static str,
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    /// It is an `Option` in the model.
    pub is_option: bool,
}

/// The field at a dotted path from the study, such as `experiments.engine.kind`.
pub fn field(path: &str) -> Option<&'static Field> {
    let mut found: Option<&Field> = None;
    for name in path.split('.') {
        let fields = found.map_or(&STUDY.fields[..], |field| field.shape.fields());
        found = Some(fields.iter().find(|field| field.name == name)?);
    }
    found
}

/// Every record once, each before those that it holds.
pub fn records() -> Vec<&'static Record> {
    fn collect(record: &'static Record, found: &mut Vec<&'static Record>) {
        if found.iter().all(|known| known.name != record.name) {
            found.push(record);
            record
                .fields
                .iter()
                .filter_map(|field| field.shape.record())
                .for_each(|held| collect(held, found));
        }
    }
    let mut found = Vec::new();
    collect(&STUDY, &mut found);
    found
}

/// Every choice, once for each field that takes it.
pub fn choices() -> impl Iterator<Item = &'static Choice> {
    let shapes = records().into_iter().flat_map(|record| &record.fields).map(|field| field.shape);
    shapes.filter_map(|shape| if let Shape::Choice(choice) = shape { Some(choice) } else { None })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The schema is built once and lasts as long as the process, so its parts are leaked.
fn record(name: &'static str) -> &'static Record {
    let declared = &DECLARED[name];
    let properties = declared["properties"].as_object().into_iter().flatten();
    let field = |(key, schema): (&'static String, &'static Value)| Field {
        record: name,
        name: key,
        shape: shape(schema),
        required: items(&declared["required"]).any(|required| required == key),
        is_option: schema["anyOf"].is_array() || schema["type"].is_array(),
    };
    let mut fields: Vec<Field> = properties.map(field).collect();
    fields.sort_by_key(|field| (!field.required, field.name != "name"));
    Box::leak(Box::new(Record { name, fields }))
}

fn shape(schema: &'static Value) -> Shape {
    // An `Option` is its own type first, and then null.
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        let words: Vec<_> = items(&DECLARED[name]["enum"]).filter_map(Value::as_str).collect();
        if words.is_empty() {
            return Shape::Record(record(name));
        }
        return Shape::Choice(Box::leak(Box::new(Choice { name, words })));
    }
    let kind = schema["type"].get(0).unwrap_or(&schema["type"]);
    let (least, most) = (&schema["minimum"], &schema["maximum"]);
    match (kind.as_str().unwrap_or_default(), schema["format"].as_str().unwrap_or_default()) {
        ("boolean", _) => Shape::Bool,
        ("string", _) => Shape::Text,
        ("integer", format) => Shape::Whole {
            least: least.as_u64().unwrap_or(0),
            most: most.as_u64().unwrap_or(if format == "uint32" { u32::MAX.into() } else { u64::MAX }),
        },
        ("number", _) => {
            let most = most.as_f64().unwrap_or(f64::MAX);
            if schema["exclusiveMinimum"].is_number() {
                Shape::Positive { most }
            } else {
                Shape::Number { least: least.as_f64().unwrap_or(0.0), most }
            }
        }
        ("array", "command") => Shape::Command,
        ("array", "words") => Shape::List(&Shape::Word),
        ("array", _) => match shape(&schema["items"]) {
            Shape::Record(record) if record.name == "Experiment" => Shape::Experiments(record),
            item => Shape::List(Box::leak(Box::new(item))),
        },
        (_, "params") => Shape::Params,
        _ if schema["additionalProperties"]["type"] == "string" => Shape::Env,
        _ => Shape::Json,
    }
}
