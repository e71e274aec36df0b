//! Keeps the schema, the Rust model, both libraries and the reference saying the same.

use std::collections::BTreeSet;

use serde_dhall::SimpleType;
use serde_json::{Map, Value, json};

use super::check;
use super::schema::{Field, STUDY, Shape};
use crate::study::front::{Evaluated, Language};
use crate::study::source::Sources;
use crate::study::tree::{Kind, Node};
use crate::study::{DHALL_LIBRARY, NICKEL_LIBRARY, Study};

/// What the libraries and the reference call each record, by the field that holds it.
const NAMES: &[(&str, &str)] = &[
    ("", "Study"),
    ("execution", "Execution"),
    ("cool_down", "CoolDown"),
    ("until", "Until"),
    ("measurement", "Measurement"),
    ("meters", "Meter"),
    ("setup", "Step"),
    ("finish", "Step"),
    ("experiments", "Experiment"),
    ("gpu", "Gpu"),
    ("engine", "Engine"),
    ("workload", "Workload"),
    ("slo", "Slo"),
];

struct Record {
    name: &'static str,
    /// Where the example study has one.
    pointer: String,
    fields: &'static [Field],
}

fn records() -> Vec<Record> {
    fn collect(holder: &str, pointer: String, fields: &'static [Field], found: &mut Vec<Record>) {
        for field in fields.iter().filter(|field| !field.shape.fields().is_empty()) {
            let item = if matches!(field.shape, Shape::Record(_)) { "" } else { "/0" };
            collect(field.name, format!("{pointer}/{}{item}", field.name), field.shape.fields(), found);
        }
        let (_, name) = NAMES.iter().find(|(field, _)| *field == holder).expect("add the record to NAMES");
        found.push(Record { name, pointer, fields });
    }
    let mut found = Vec::new();
    collect("", String::new(), STUDY, &mut found);
    found
}

/// A value with every field set.
fn example(shape: Shape) -> Value {
    let record =
        |fields: &[Field]| fields.iter().map(|f| (f.name.into(), example(f.shape))).collect::<Map<_, _>>();
    match shape {
        Shape::Bool => json!(true),
        Shape::Text | Shape::Word => json!("x"),
        Shape::Whole { .. } => json!(2),
        Shape::Number { .. } | Shape::Positive { .. } => json!(0.5),
        Shape::Choice(names) => json!(names.last()),
        Shape::Command => json!(["x"]),
        Shape::List(item) => json!([example(*item)]),
        Shape::Record(fields) => record(fields).into(),
        Shape::Experiments => json!([record(shape.fields())]),
        Shape::Env | Shape::Params | Shape::Json => json!({"x": "y"}),
    }
}

fn names(fields: &[Field]) -> BTreeSet<String> {
    fields.iter().map(|field| field.name.into()).collect()
}

fn set(words: &[&str]) -> BTreeSet<String> {
    words.iter().map(|&word| word.into()).collect()
}

fn quoted(text: &str) -> BTreeSet<String> {
    text.split('`').skip(1).step_by(2).map(String::from).collect()
}

/// The names that serde lists when the example is spoiled at this place.
fn model_expects(pointer: &str, spoiled: Value) -> BTreeSet<String> {
    let mut study = example(Shape::Record(STUDY));
    *study.pointer_mut(pointer).unwrap() = spoiled;
    let error = serde_json::from_value::<Study>(study).unwrap_err().to_string();
    quoted(error.split_once("expected").unwrap().1)
}

#[test]
fn the_model_has_the_schemas_fields_and_choices() {
    let example = example(Shape::Record(STUDY));
    let study: Study = serde_json::from_value(example.clone()).unwrap();
    assert_eq!(json!(study), example);
    for Record { name, pointer, fields } in records() {
        assert_eq!(model_expects(&pointer, json!({"?": 0})), names(fields), "{name}");
        for field in fields {
            if let Shape::Choice(choices) = field.shape {
                assert_eq!(model_expects(&format!("{pointer}/{}", field.name), json!("?")), set(choices));
            }
        }
    }
}

/// Evaluates a program. For Nickel, `contracts.ncl` is the library with its contracts in force.
fn evaluate(language: Language, text: &str) -> Evaluated {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("contracts.ncl"), NICKEL_LIBRARY).unwrap();
    std::fs::write(folder.path().join("example.json"), example(Shape::Record(STUDY)).to_string()).unwrap();
    let mut sources = Sources::default();
    let main = sources.add(&folder.path().join("study"), "study", text);
    language.evaluate(main, &mut sources, std::io::sink()).unwrap_or_else(|problems| panic!("{problems:?}"))
}

fn texts(node: &Node, field: &str) -> BTreeSet<String> {
    let Kind::List(items) = &node.field(field).unwrap().kind else { panic!("{field} is no list") };
    items.iter().map(|item| if let Kind::Text(text) = &item.kind { text.clone() } else { panic!() }).collect()
}

#[test]
fn the_nickel_contracts_have_the_schemas_fields_and_choices() {
    for Record { name, pointer, fields } in records() {
        let mut good = vec!["((import \"example.json\") | llem.Study)".to_owned()];
        let mut bad = Vec::new();
        for field in fields {
            let with = |value: &str| format!("({{ {0} = {value} }} | llem.{name}).{0}", field.name);
            match field.shape {
                Shape::Choice(choices) => {
                    good.extend(choices.iter().map(|choice| with(&format!("'{choice}"))));
                    bad.push(with("'other"));
                }
                Shape::Text => bad.push(with("1")),
                _ => bad.push(with("\"x\"")),
            }
            good.extend((!field.required).then(|| with("null")));
        }
        let program = format!(
            "let llem = import \"contracts.ncl\" in {{ all = std.record.fields_with_opts llem.{name}, \
             required = std.record.fields llem.{name}, good = [{}], bad = [{}], \
             built_in = std.record.fields_with_opts (import \"llem.ncl\").{name} }}",
            good.join(", "),
            bad.join(", ")
        );
        let Evaluated { root, problems, .. } = evaluate(Language::Nickel, &program);
        let required: Vec<_> = fields.iter().filter(|field| field.required).copied().collect();
        assert_eq!(
            (texts(&root, "all"), texts(&root, "required")),
            (names(fields), names(&required)),
            "{pointer}"
        );
        assert_eq!(texts(&root, "built_in"), set(&[]), "{name} must leave the checking to llem");
        let failed: Vec<_> = problems.iter().map(|problem| problem.path.to_string()).collect();
        assert_eq!(
            failed,
            (0..bad.len()).map(|index| format!("bad[{index}]")).collect::<Vec<_>>(),
            "{problems:?}"
        );
    }
}

#[test]
fn every_nickel_contract_documents_every_field() {
    for Record { name, fields, .. } in records() {
        let contract =
            NICKEL_LIBRARY.split_once(&format!("\n  {name}\n")).unwrap().1.split("\n\n").next().unwrap();
        assert_eq!(contract.matches("| doc ").count(), fields.len() + 1, "{name}");
    }
}

fn assert_same_type(shape: Shape, dhall: &SimpleType, place: &str) {
    match (shape, dhall) {
        (_, SimpleType::Optional(inner)) => assert_same_type(shape, inner, place),
        (Shape::Bool, SimpleType::Bool)
        | (Shape::Text | Shape::Word, SimpleType::Text)
        | (Shape::Whole { .. }, SimpleType::Natural)
        | (Shape::Number { .. } | Shape::Positive { .. }, SimpleType::Double) => {}
        (Shape::Choice(choices), SimpleType::Union(tags)) => {
            assert_eq!(tags.keys().cloned().collect::<BTreeSet<_>>(), set(choices), "{place}");
        }
        (Shape::Command, SimpleType::List(item)) => assert_same_type(Shape::Word, item, place),
        (Shape::List(shape), SimpleType::List(item)) => assert_same_type(*shape, item, place),
        (Shape::Experiments, SimpleType::List(item)) => {
            assert_same_type(Shape::Record(shape.fields()), item, place)
        }
        (Shape::Env | Shape::Params | Shape::Json, SimpleType::List(entry)) => {
            assert!(matches!(&**entry, SimpleType::Record(entry) if entry.contains_key("mapKey")), "{place}");
        }
        (Shape::Record(fields), SimpleType::Record(types)) => {
            assert_eq!(types.keys().cloned().collect::<BTreeSet<_>>(), names(fields), "{place}");
            fields.iter().for_each(|field| assert_same_type(field.shape, &types[field.name], field.name));
        }
        _ => panic!("{place} is {} in the schema, and {dhall} in Dhall", shape.describe()),
    }
}

#[test]
fn the_dhall_types_are_the_schema() {
    let records = records();
    let types: Vec<_> =
        NAMES.iter().map(|(holder, name)| format!("`{holder}_` : llem.{name}.Type")).collect();
    let program = format!("let llem = {DHALL_LIBRARY} in {{ {} }}", types.join(", "));
    let SimpleType::Record(types) = serde_dhall::from_str(&program).parse().unwrap() else { panic!() };
    for (holder, name) in NAMES {
        let record = records.iter().find(|record| record.name == *name).unwrap();
        assert_same_type(Shape::Record(record.fields), &types[&format!("{holder}_")], name);
    }
}

#[test]
fn the_dhall_defaults_are_the_models() {
    let dhall = r#"let llem = env:LLEM
        let execution = llem.Execution::{
          , cool_down = Some llem.CoolDown.default, until = Some llem.Until::{ metric = "m", max_cycles = 2 } }
        let engine = Some llem.Engine::{ kind = llem.EngineKind.vllm, model = Some "m" }
        let workload = Some llem.Workload::{ slo = Some llem.Slo::{ ttft_seconds = Some 1.0 } }
        let setup = [ llem.Step::{ name = "s", command = [ "x" ] } ]
        in llem.Study::{ name = "n", execution, setup, experiments = [ llem.Experiment::{ engine, workload } ] }"#;
    let plain = json!({
        "name": "n", "setup": [{"name": "s", "command": ["x"]}],
        "execution": {"cool_down": {}, "until": {"metric": "m", "max_cycles": 2}},
        "experiments": [{"engine": {"kind": "vllm", "model": "m"}, "workload": {"slo": {"ttft_seconds": 1}}}],
    });
    let study = |language, text: &str| check(&evaluate(language, text).root, &Default::default()).unwrap();
    assert_eq!(study(Language::Dhall, dhall), study(Language::Json, &plain.to_string()));
}

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_reference_has_a_row_for_every_field_and_names_every_choice() {
    let reference = page("reference");
    for Record { name, fields, .. } in records() {
        let section =
            reference.split_once(&format!("\n## {name}\n")).unwrap().1.split("\n## ").next().unwrap();
        let rows: Vec<_> =
            section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`')).collect();
        assert_eq!(
            rows.iter().map(|(field, _)| field.to_string()).collect::<BTreeSet<_>>(),
            names(fields),
            "{name}"
        );
        for field in fields {
            let (_, row) = rows.iter().find(|(name, _)| *name == field.name).unwrap();
            assert_eq!(row.contains("| required |"), field.required, "{name}.{}", field.name);
            if let Shape::Choice(choices) = field.shape {
                assert_eq!(quoted(row.split('|').nth(1).unwrap()), set(choices), "{name}.{}", field.name);
            }
        }
    }
}

#[test]
fn the_docs_name_every_library_function() {
    let program = "{ names = std.record.fields (import \"llem.ncl\") }";
    let nickel = texts(&evaluate(Language::Nickel, program).root, "names");
    let exports = DHALL_LIBRARY.rsplit_once("\nin  ").unwrap().1;
    let dhall = exports.lines().filter_map(|line| line.split_whitespace().nth(1)).map(String::from).collect();
    for (functions, docs) in [(nickel, page("studies")), (dhall, page("dhall"))] {
        let functions: Vec<_> =
            functions.iter().filter(|name| name.starts_with(char::is_lowercase)).collect();
        assert!(functions.len() > 10);
        for function in functions {
            assert!(docs.contains(&format!("llem.{function}")), "llem.{function} is not in the docs");
        }
    }
}
