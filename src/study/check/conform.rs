//! Holds plain data against the schema, and rewrites it in the one spelling that the model reads.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::advice;
use crate::study::defaults::AUTO;
use crate::study::problem::Problem;
use crate::study::schema::{Field, Record, Shape};
use crate::study::suggest::{self, fold};
use crate::study::tree::{Data, FieldPath, Segment, Term};
use crate::study::unknown_field::{self, Unknown};
use crate::study::{Defaults, Experiment};

/// Enough to fill the screen with different mistakes, however often a sweep repeats each.
const MOST_PROBLEMS: usize = 200_000;

/// An experiment, and where in the study it was found.
pub struct Found {
    pub experiment: Experiment,
    pub path: FieldPath,
    /// Some of it is left out, so what it lacks is no further mistake.
    pub flawed: bool,
}

/// Whatever does not fit is reported and left out, so that the checks can go on without it.
#[derive(Default)]
pub struct Conformer {
    pub defaults: Defaults,
    /// The question's metric grows with the work in the window.
    pub asks_for_total: bool,
    pub problems: Vec<Problem>,
    /// Taken out one at a time, so that no second copy of a large study is built.
    pub experiments: Vec<Found>,
    /// Counts also what a front end has already reported.
    pub flaws: usize,
    path: FieldPath,
    /// By the field and the record, as a sweep repeats a misspelling in every experiment.
    advised: HashMap<(String, &'static str), Unknown>,
}

impl Conformer {
    pub fn value(&mut self, shape: Shape, term: &Term) -> Option<Value> {
        match (shape, &term.kind) {
            (Shape::Bool, Data::Bool(value)) => Some((*value).into()),
            (Shape::Text, Data::Text(text)) if !text.is_empty() => self.text(text),
            (Shape::Word, Data::Text(text)) => self.text(text),
            (Shape::Word, Data::Number(number)) => Some(number.to_string().into()),
            (_, Data::Number(number)) if is_within(shape, number) => Some(number.clone().into()),
            (Shape::Choice(choice), Data::Text(word)) => match choose(word, &choice.words) {
                Ok(name) => Some(name.into()),
                Err(message) => self.report(Problem::new(message)),
            },
            (Shape::Command, Data::List(words)) => self.command(words),
            (Shape::List(item), Data::List(items)) => {
                Some(self.list(items, |this, term| this.value(*item, term)))
            }
            (Shape::Record(record), Data::Record(entries)) => self.record(record, entries),
            (Shape::Env, Data::Record(entries)) => Some(self.env(entries)),
            (Shape::Params, Data::Record(entries)) => {
                let mut flat = Map::new();
                self.params("", entries, &mut flat);
                Some(flat.into())
            }
            (Shape::Json, Data::Record(_)) => self.json(term),
            (Shape::Experiments(each), _) => self.all_experiments(each, term),
            _ => self.mismatch(shape, term),
        }
    }

    fn report<T>(&mut self, problem: Problem) -> Option<T> {
        self.flaws += 1;
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(Problem { path: self.path.clone(), ..problem });
        }
        None
    }

    fn mismatch(&mut self, shape: Shape, found: &Term) -> Option<Value> {
        self.unexpected(&shape.describe(), found, advice::for_mismatch(shape, found))
    }

    fn unexpected(&mut self, expected: &str, found: &Term, hint: Option<String>) -> Option<Value> {
        if matches!(found.kind, Data::Failed) {
            self.flaws += 1;
            return None;
        }
        self.report(Problem {
            hint,
            ..Problem::new(format!("expected {expected}, found {}", found.describe()))
        })
    }

    fn below<T>(&mut self, segment: Segment, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.0.push(segment);
        let result = visit(self);
        self.path.0.pop();
        result
    }

    fn in_field<T>(&mut self, key: &str, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.below(Segment::Field(key.to_owned()), visit)
    }

    fn text(&mut self, text: &str) -> Option<Value> {
        if text.contains('\0') {
            return self.report(Problem::new("holds a NUL character, which no program can be given"));
        }
        Some(text.into())
    }

    fn list(&mut self, items: &[Term], mut visit: impl FnMut(&mut Self, &Term) -> Option<Value>) -> Value {
        let visited = items.iter().enumerate();
        visited
            .filter_map(|(index, item)| self.below(Segment::Index(index), |this| visit(this, item)))
            .collect()
    }

    fn command(&mut self, words: &[Term]) -> Option<Value> {
        if let Some(first @ Term { kind: Data::Text(program), .. }) = words.first()
            && program.is_empty()
        {
            return self.below(Segment::Index(0), |this| this.unexpected("a program", first, None));
        }
        Some(self.list(words, |this, word| this.value(Shape::Word, word)))
    }

    fn record(&mut self, declared: &'static Record, entries: &[(String, Term)]) -> Option<Value> {
        let fields = &declared.fields;
        let mut record = Map::new();
        let mut mentioned = Vec::new();
        for (key, term) in entries {
            let known = fields.iter().find(|field| field.name == key);
            let Some(field) = known.or_else(|| self.in_field(key, |this| this.unknown(key, declared))) else {
                continue;
            };
            if known.is_none() || !means_default(field, term) {
                mentioned.push(field.name);
            }
            // A guess at a misspelt field is not held against its value.
            if known.is_some()
                && !means_default(field, term)
                && let Some(value) = self.in_field(key, |this| this.value(field.shape, term))
            {
                record.insert(key.clone(), value);
            }
        }
        for field in fields.iter().filter(|field| field.required) {
            if !mentioned.contains(&field.name) {
                let message = format!("missing; expected {}", field.shape.describe());
                self.in_field(field.name, |this| this.report::<()>(Problem::new(message)));
            }
            record.entry(field.name).or_insert_with(|| stand_in(field.shape));
        }
        Some(record.into())
    }

    fn unknown(&mut self, key: &str, record: &'static Record) -> Option<&'static Field> {
        let Unknown { message, hint, meant } = self
            .advised
            .entry((key.to_owned(), record.name))
            .or_insert_with(|| unknown_field::explain(key, record))
            .clone();
        self.report::<()>(Problem { hint, ..Problem::new(message) });
        meant
    }

    fn env(&mut self, entries: &[(String, Term)]) -> Value {
        let set = entries.iter().filter(|(_, term)| !matches!(term.kind, Data::Null));
        let variables = set.filter_map(|(name, term)| {
            self.in_field(name, |this| {
                if name.is_empty() || name.contains(['=', '\0']) {
                    return this
                        .report(Problem::new("a variable's name cannot be empty, or hold `=` or NUL"));
                }
                Some((name.clone(), this.value(Shape::Word, term)?))
            })
        });
        Value::Object(variables.collect())
    }

    fn params(&mut self, prefix: &str, entries: &[(String, Term)], flat: &mut Map<String, Value>) {
        for (key, term) in entries {
            let name = format!("{prefix}{key}");
            self.in_field(key, |this| match &term.kind {
                _ if key.is_empty() => this.report(Problem::new("a param needs a name")),
                Data::Record(entries) => {
                    this.params(&format!("{name}."), entries, flat);
                    None
                }
                Data::List(_) => {
                    let hint =
                        "a param is a column of the results: sweep over names, and look each list up by name";
                    this.unexpected("a string, a number, a boolean or null", term, Some(hint.into()))
                }
                _ if flat.contains_key(&name) => {
                    this.report(Problem::new(format!("`{name}` is given twice")))
                }
                _ => flat.insert(name, this.json(term)?),
            });
        }
    }

    fn json(&mut self, term: &Term) -> Option<Value> {
        match &term.kind {
            Data::Null => Some(Value::Null),
            Data::Bool(value) => Some((*value).into()),
            Data::Number(number) => Some(number.clone().into()),
            Data::Text(text) => Some(text.as_str().into()),
            Data::List(items) => Some(self.list(items, Self::json)),
            Data::Record(entries) => {
                let entry = |(key, term): &(String, Term)| {
                    Some((key.clone(), self.in_field(key, |this| this.json(term))?))
                };
                Some(Value::Object(entries.iter().filter_map(entry).collect()))
            }
            Data::Other(_) | Data::Failed => {
                self.unexpected("plain data", term, advice::for_mismatch(Shape::Json, term))
            }
        }
    }

    fn all_experiments(&mut self, each: &'static Record, term: &Term) -> Option<Value> {
        let flaws = self.flaws;
        match &term.kind {
            Data::Record(groups) if !is_one_experiment(term) => {
                let mut groups: Vec<_> =
                    groups.iter().filter(|(_, group)| !matches!(group.kind, Data::Null)).collect();
                groups.sort_by_key(|(key, _)| key);
                for (key, group) in groups {
                    self.in_field(key, |this| this.experiment_list(each, group));
                }
            }
            _ => self.experiment_list(each, term),
        }
        if self.experiments.is_empty() && self.flaws == flaws {
            let problem = Problem::new("expected at least one experiment, found none");
            return self.report(problem.hint("a sweep is empty when one of its axes is, or all is excluded"));
        }
        Some(stand_in(Shape::Experiments(each)))
    }

    fn experiment_list(&mut self, each: &'static Record, term: &Term) {
        let Data::List(items) = &term.kind else {
            self.mismatch(Shape::Experiments(each), term);
            return;
        };
        for (index, item) in items.iter().enumerate() {
            self.below(Segment::Index(index), |this| match item.kind {
                Data::List(_) => this.experiment_list(each, item),
                _ => this.experiment(each, item),
            });
        }
    }

    fn experiment(&mut self, each: &'static Record, term: &Term) {
        let flaws = self.flaws;
        let Some(mut record) = self.value(Shape::Record(each), term) else { return };
        if record.get("engine").is_some() {
            let mut workload =
                if let Value::Object(given) = record["workload"].take() { given } else { Map::new() };
            self.defaults.fill_workload(&mut workload, self.asks_for_total);
            record["workload"] = workload.into();
        }
        match serde_json::from_value(record) {
            Ok(experiment) => {
                self.experiments.push(Found {
                    experiment,
                    path: self.path.clone(),
                    flawed: self.flaws > flaws,
                });
            }
            Err(error) => drop(self.report::<()>(Problem::new(error.to_string()))),
        }
    }
}

/// The name among the choices that the word spells, in any case and with any separator.
pub fn choose(word: &str, names: &[&'static str]) -> Result<&'static str, String> {
    let same = names.iter().find(|name| **name == word || fold(name) == fold(word));
    same.copied().ok_or_else(|| {
        let guess = suggest::did_you_mean(word, names.iter().copied());
        format!(
            "expected {}, found {:?}{guess}",
            suggest::either(names),
            crate::study::source::shorten(word, 60)
        )
    })
}

fn is_within(shape: Shape, number: &serde_json::Number) -> bool {
    match (shape, number.as_u64(), number.as_f64()) {
        (Shape::Whole { least, most }, Some(whole), _) => (least..=most).contains(&whole),
        (Shape::Number { least, most }, _, Some(number)) => (least..=most).contains(&number),
        (Shape::Positive { most }, _, Some(number)) => number > 0.0 && number <= most,
        _ => false,
    }
}

/// Null and `auto` do; so does an empty string where that is the model's default, as for an experiment's name.
fn means_default(field: &Field, term: &Term) -> bool {
    match &term.kind {
        Data::Null => true,
        Data::Text(word) if let Shape::Choice(choice) = field.shape => {
            choice.words.contains(&AUTO) && word.eq_ignore_ascii_case(AUTO)
        }
        Data::Text(text) => {
            text.is_empty() && matches!(field.shape, Shape::Text) && !field.is_option && !field.required
        }
        Data::List(words) => words.is_empty() && matches!(field.shape, Shape::Command),
        _ => false,
    }
}

fn is_one_experiment(term: &Term) -> bool {
    let is_words = |term: &Term| matches!(&term.kind, Data::List(words) if words.iter().any(|word| matches!(word.kind, Data::Text(_))));
    term.field("command").is_some_and(is_words)
        || term.field("engine").is_some_and(|engine| engine.field("kind").is_some())
}

/// Fills a required field that has been reported, so that the rest can still be read.
fn stand_in(shape: Shape) -> Value {
    match shape {
        Shape::Whole { most, .. } => most.into(),
        Shape::Choice(choice) => choice.words.first().copied().into(),
        Shape::Command | Shape::Experiments(_) => Value::Array(Vec::new()),
        _ => "".into(),
    }
}
