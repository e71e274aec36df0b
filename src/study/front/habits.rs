//! Syntax that people bring from Python, JSON and YAML, and that Nickel or Dhall refuses. A parser
//! reports it in its own terms, so it is recognised from the text around the place.

use crate::study::problem::Problem;
use crate::study::schema;
use crate::study::source::{Source, shorten};

/// The habit behind a syntax error at this offset, if it is a known one.
pub fn explain(text: &str, offset: usize) -> Option<Problem> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    call_with_commas(before, after).or_else(|| colon_for_equals(before, after))
}

fn is_name(c: char) -> bool {
    c.is_alphanumeric() || "_./".contains(c)
}

/// What comes before the innermost bracket that is still open, that bracket, and what follows it.
fn open_bracket(before: &str) -> Option<(&str, char, &str)> {
    let mut depth = 0;
    let (at, bracket) = before.char_indices().rev().find(|(_, c)| {
        depth += i32::from(")]}".contains(*c)) - i32::from("([{".contains(*c));
        depth < 0
    })?;
    Some((&before[..at], bracket, &before[at + 1..]))
}

/// `llem.range(1, 8, 1)`. The Dhall parser stops at the bracket, and Nickel's at the comma.
fn call_with_commas(before: &str, after: &str) -> Option<Problem> {
    let head = match open_bracket(before) {
        _ if after.starts_with('(') && before.ends_with(is_name) => before,
        Some((head, '(', _)) if after.starts_with(',') => head.trim_end(),
        _ => return None,
    };
    let function = Some(&head[head.trim_end_matches(is_name).len()..]).filter(|name| !name.is_empty())?;
    let function = shorten(function, 40);
    let problem = Problem::new(format!("syntax error: `{function}` is called with brackets and commas"));
    Some(problem.hint(format!(
        "a call has no brackets or commas: write {function} A B, with brackets only around an argument that has spaces"
    )))
}

/// `{ name: "x" }`, where the parser stops somewhere in the field or its record.
fn colon_for_equals(before: &str, after: &str) -> Option<Problem> {
    let line_start = before.rfind('\n').map_or(0, |at| at + 1);
    let line = format!("{}{}", &before[line_start..], after.lines().next().unwrap_or_default());
    let outside_text: String = line.split('"').enumerate().map(unquoted).collect();
    let name = outside_text.split(['{', ',']).find_map(|field| {
        let (name, value) = field.split_once(':')?;
        let (name, value) = (name.trim(), value.trim_start());
        // A type begins with a capital, and `name : Type = value` is sound.
        let is_type = value.starts_with(char::is_uppercase)
            && !["True", "False", "Some"].iter().any(|word| value.starts_with(word));
        let is_field = !name.is_empty() && name.chars().all(is_name) && !["env", "sha256"].contains(&name);
        (is_field && !is_type && !value.starts_with([':', '/']) && !value.contains('=')).then_some(name)
    })?;
    Some(colon_after(name))
}

pub fn colon_after(name: &str) -> Problem {
    let name = shorten(name, 40);
    let problem = Problem::new(format!("syntax error: `{name}` is followed by `:`, which gives a type"));
    problem.hint(format!("a field is written with `=`: {name} = …"))
}

/// `llem.Workload { … }` in Dhall, which is read as a call and gives errors that seem unrelated.
pub fn missing_completions(source: &Source) -> Vec<Problem> {
    let mut problems = Vec::new();
    for name in schema::records().into_iter().map(|record| record.name) {
        for (at, found) in source.text.match_indices(&format!("llem.{name}")) {
            let (before, after) = (&source.text[..at], source.text[at + found.len()..].trim_start());
            let is_comment =
                before.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with("--"));
            if !is_comment && after.strip_prefix(':').unwrap_or(after).trim_start().starts_with('{') {
                let problem = Problem::new(format!("syntax error: `::` is missing after {found}"));
                problems.push(problem.at(source.place(at)).hint(format!("write {found}::{{ … }}")));
            }
        }
    }
    problems
}

/// Keeps a quoted name, and drops any other quoted text, which may hold colons and commas.
fn unquoted((index, part): (usize, &str)) -> &str {
    if index % 2 == 0 || part.chars().all(is_name) { part } else { "text" }
}
