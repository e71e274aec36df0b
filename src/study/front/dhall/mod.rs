//! Dhall. serde_dhall checks and evaluates a study; the `dhall` crate beneath it serves for what that
//! cannot do: reading imports as llem reads any file, and saying where and why a study is wrong.

mod depth;
mod imports;
mod places;
mod type_advice;
mod type_errors;

use dhall::syntax::binary;
use serde_dhall::{NumKind, SimpleValue};

use super::{Evaluated, habits, json};
use crate::study::Defaults;
use crate::study::limits::DEEPEST_VALUE;
use crate::study::problem::Problem;
use crate::study::source::{Source, Sources};
use crate::study::tree::{Data, Term};

/// Finding a type error's path takes a search of the study, and only a screenful is shown.
const MOST_TRACED: usize = 20;

pub fn evaluate(main: &Source, sources: &mut Sources, defaults: Defaults) -> Result<Evaluated, Vec<Problem>> {
    let program =
        imports::link(main, sources, &defaults.dhall_library()).map_err(|problem| vec![*problem])?;
    let whole = program.whole();
    let encoded = binary::encode(&whole).map_err(|error| vec![Problem::new(error.to_string())])?;
    let evaluated =
        std::panic::catch_unwind(|| serde_dhall::from_binary(&encoded).parse::<SimpleValue>().ok());
    if let Ok(Some(value)) = evaluated {
        let placed = Box::new(move || places::evaluate_untyped(&program));
        return Ok(Evaluated { root: term(value, 0), problems: Vec::new(), placed: Some(placed) });
    }
    let mut problems: Vec<_> = sources.all().iter().flat_map(habits::missing_completions).collect();
    if problems.is_empty() {
        problems = type_errors::explain(&whole, sources);
    }
    // After wrong syntax that Dhall could still parse, the other errors are only its consequences.
    let is_syntax = |problem: &Problem| problem.message.starts_with("syntax error");
    if problems.iter().any(is_syntax) {
        return Err(problems.into_iter().filter(is_syntax).collect());
    }
    // Evaluated despite its types, a study shows all its mistakes by their paths, as in Nickel.
    let root = places::evaluate_untyped(&program).unwrap_or(Data::Failed.into());
    for problem in problems.iter_mut().take(MOST_TRACED) {
        let Some(mut path) = problem.place.and_then(|place| root.path_to(place)) else { continue };
        if problem.message.starts_with("missing") && problem.path.0.len() == 1 {
            // Its place is that of the record that lacks it.
            path.0.extend(problem.path.0.last().cloned());
        }
        if path.0.last() == problem.path.0.last() {
            problem.path = path;
        }
    }
    if problems.is_empty() {
        problems.push(
            Problem::new("the study does not evaluate to plain data")
                .hint("a Natural can be at most 2^64 - 1")
                .nowhere()
                .tentative(),
        );
    }
    Ok(Evaluated { root, problems, placed: None })
}

fn term(value: SimpleValue, depth: usize) -> Term {
    let below = |value| term(value, depth + 1);
    Term::from(match value {
        _ if depth > DEEPEST_VALUE => Data::Other("data that is nested too deeply"),
        SimpleValue::Num(number) => self::number(&number),
        SimpleValue::Text(text) => Data::Text(text),
        SimpleValue::Optional(value) => value.map_or(Data::Null, |value| term(*value, depth).kind),
        SimpleValue::List(items) => Data::List(items.into_iter().map(below).collect()),
        SimpleValue::Record(fields) => {
            Data::Record(fields.into_iter().map(|(key, value)| (key, below(value))).collect())
        }
        SimpleValue::Union(tag, value) => alternative(tag, value.map(|value| term(*value, depth).kind)),
    })
}

fn number(number: &NumKind) -> Data {
    match *number {
        NumKind::Bool(value) => Data::Bool(value),
        NumKind::Natural(value) => Data::Number(value.into()),
        NumKind::Integer(value) => Data::Number(value.into()),
        NumKind::Double(value) => Data::float(value.into()),
    }
}

/// A union stands for its tag, or for what it carries. The library's `Value` has two special tags.
fn alternative(tag: String, carried: Option<Data>) -> Data {
    match (tag.as_str(), carried) {
        ("null", None) => Data::Null,
        ("raw_json", Some(Data::Text(text))) => {
            json::parse_text(&text).unwrap_or(Data::Other("text that is not JSON"))
        }
        (_, carried) => carried.unwrap_or(Data::Text(tag)),
    }
}
