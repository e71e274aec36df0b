//! Nickel's errors, cut down to the cause and a line of the user's own.

use nickel_lang_core::error::{
    Diagnostic, Error, EvalError, EvalErrorKind, ImportErrorKind, IntoDiagnostics, LabelStyle, ParseError,
    ParseErrors,
};
use nickel_lang_core::eval::callstack::StackElem;
use nickel_lang_core::files::{FileId, Files};
use nickel_lang_core::position::TermPos;

use super::UserFiles;
use crate::study::front::habits;
use crate::study::problem::Problem;
use crate::study::source::{Place, shorten};
use crate::study::suggest;

pub struct Explainer<'a> {
    pub files: &'a Files,
    pub user_files: &'a UserFiles,
}

impl Explainer<'_> {
    pub fn before_evaluation(&self, error: Error) -> Vec<Problem> {
        match error {
            Error::ParseErrors(errors) => self.syntax(errors),
            Error::ImportError(error) => match *error {
                ImportErrorKind::ParseErrors(errors, _) => self.syntax(errors),
                other => vec![self.summarise(Error::import_error(other))],
            },
            other => vec![self.summarise(other)],
        }
    }

    /// Only the first: after it, the parser is guessing.
    fn syntax(&self, errors: ParseErrors) -> Vec<Problem> {
        let Some(error) = errors.errors.into_iter().next() else { return vec![Problem::new("syntax error")] };
        let unexpected = match &error {
            ParseError::UnexpectedToken(span, _) => Some(self.files.source_slice(*span)),
            _ => None,
        };
        let at_end = matches!(error, ParseError::UnexpectedEOF(..));
        let mut problem = self.summarise(Error::ParseErrors(error.into()));
        if let Some(habit) = problem.place.and_then(|place| self.habit_at(place)) {
            return vec![habit.at(problem.place)];
        } else if let Some(token) = unexpected {
            problem.message = format!("unexpected `{}`", shorten(token, 40));
            problem.hint = Some(token_advice(token).into());
        } else if at_end {
            problem.message = "the file ends too early".into();
            problem.hint = Some("is a bracket or a quote left open?".into());
        }
        vec![Problem { message: format!("syntax error: {}", problem.message), ..problem }]
    }

    fn habit_at(&self, place: Place) -> Option<Problem> {
        let source = self.user_files.0.values().find(|source| source.file == place.file)?;
        habits::explain(&source.text, place.offset as usize)
    }

    pub fn during_evaluation(&self, error: EvalError) -> Problem {
        let position = |index| error.ctxt.pos_table.get(index);
        let mut calls = error.ctxt.call_stack.0.iter().rev().filter_map(|call| match call {
            StackElem::App(index) | StackElem::Fun(index) => self.user_files.place(position(*index)),
            StackElem::Var { .. } | StackElem::Field { .. } => None,
        });
        let caller = calls.next();
        let problem = match &error.error {
            EvalErrorKind::InfiniteRecursion(_, index) => self.recursion(position(*index)),
            EvalErrorKind::FieldMissing { id, field_names, .. } => {
                let names: Vec<_> = field_names.iter().map(|name| name.label()).collect();
                let guess = suggest::did_you_mean(id.label(), names.iter().copied());
                let problem = Problem::new(format!("no field `{}` in this record{guess}", id.label()));
                let fields = format!("its fields are {}", shorten(&names.join(", "), 240));
                let hint = (guess.is_empty() && !names.is_empty()).then_some(fields);
                Problem { hint, place: self.summarise(Error::EvalError(error)).place, ..problem }
            }
            EvalErrorKind::MergeIncompatibleArgs { .. } => self.clash(error),
            EvalErrorKind::NotAFunc(..) => {
                let problem = self.summarise(Error::EvalError(error));
                let message = "a value that is no function is given an argument".into();
                Problem { message, ..problem }.hint("is a comma missing between two values?")
            }
            _ => self.summarise(Error::EvalError(error)),
        };
        Problem { place: problem.place.or(caller), ..problem }
    }

    fn recursion(&self, position: TermPos) -> Problem {
        let place = self.user_files.place(position);
        let written =
            position.into_opt().filter(|_| place.is_some()).map(|span| self.files.source_slice(span));
        let Some(name) = written.filter(|name| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)))
        else {
            return Problem::new("infinite recursion: a value is defined by itself").at(place);
        };
        Problem::new(format!(
            "infinite recursion: inside a record, `{name}` means that record's own field `{name}`"
        ))
        .at(place)
        .hint(format!(
            "rename the outer variable, as in `let my_{name} = … in {{ {name} = my_{name} }}`, \
                 or write `{{ include {name} }}`"
        ))
    }

    fn clash(&self, error: EvalError) -> Problem {
        let diagnostics = Error::EvalError(error).into_diagnostics(&mut self.files.clone());
        let mut places = self.places(&diagnostics);
        let (origin, place) = (places.next(), places.next());
        let problem = Problem::new("is given two different values, which `&` cannot merge")
            .hint("use `llem.override base { … }`, or mark the weaker one `| default`");
        Problem { place: place.or(origin), origin, ..problem }
    }

    fn places(&self, diagnostics: &[Diagnostic<FileId>]) -> impl Iterator<Item = Place> {
        let mut labels: Vec<_> = diagnostics.iter().flat_map(|diagnostic| &diagnostic.labels).collect();
        labels.sort_by_key(|label| label.style != LabelStyle::Primary);
        labels.into_iter().filter_map(|label| self.user_files.place_in(label.file_id, label.range.start))
    }

    fn summarise(&self, error: Error) -> Problem {
        let diagnostics = error.into_diagnostics(&mut self.files.clone());
        let Some(first) = diagnostics.first() else { return Problem::new("evaluation failed") };
        let mut lines = first.message.lines().map(str::trim);
        let (title, detail) = (lines.next().unwrap_or_default(), lines.collect::<Vec<_>>().join(" "));
        let own = first.labels.iter().filter(|label| self.user_files.0.contains_key(&label.file_id));
        let typed = first.labels.iter().filter(|label| label.message.contains("has type"));
        let label = typed.chain(own.filter(|label| label.style == LabelStyle::Primary)).next();
        let message = match label.map(|label| label.message.as_str()) {
            // A message of the library's or the user's own, given to `std.fail_with` or by a contract.
            _ if !detail.is_empty() && title == "contract broken by a value" => detail,
            _ if !detail.is_empty() => format!("{title}: {detail}"),
            Some(label) if label.contains("has type") => format!("wrong type: {label}"),
            _ => title.to_owned(),
        };
        let is_failure = first.notes.iter().any(|note| note.contains("std.fail_with"));
        let notes = first.notes.iter().take(if is_failure { 0 } else { 2 });
        let hint = notes.flat_map(|note| note.split_whitespace()).collect::<Vec<_>>().join(" ");
        let hint = advice(&message).map(str::to_owned).or((!hint.is_empty()).then_some(hint));
        Problem { hint, place: self.places(&diagnostics).next(), ..Problem::new(message) }
    }
}

fn advice(message: &str) -> Option<&'static str> {
    Some(match message {
        "unbound identifier `llem`" => "begin the file with: let llem = import \"llem.ncl\" in",
        "unbound identifier `True`" | "unbound identifier `False`" | "unbound identifier `None`" => {
            "Nickel spells them true, false and null"
        }
        _ if message.ends_with("has type Number, but String was expected") => {
            "to put a number into text, interpolate it: \"--level=%{p.level}\""
        }
        _ if message.starts_with("unbound identifier") => {
            "text needs \"quotes\", and a tag a quote mark, as in 'shuffle"
        }
        _ => return None,
    })
}

fn token_advice(token: &str) -> &'static str {
    match token.chars().next() {
        Some('“' | '”' | '‘' | '’') => "these are a word processor's quotes; use plain ones: \"",
        Some('\u{a0}') => "this is a non-breaking space; type a plain one",
        Some('/') => "comments start with #, and a path needs \"quotes\"",
        Some('=') => "is a comma missing after the field before it, or `in` after a `let`?",
        Some('|' | '&' | '@' | '.') => {
            "if it follows an import, write that in parentheses: (import \"file\")"
        }
        Some(':') => "a field is written name = value",
        Some('0'..='9') => {
            "a call has no commas, as in llem.range 1 8 1; or is a comma or a bracket missing?"
        }
        Some(';') => "fields are separated by commas",
        _ => "look just before it for a missing comma, `in`, quote or bracket",
    }
}
