//! A mistake in a study, and the one place that puts mistakes into words.

use std::collections::{HashMap, HashSet};

use super::limits::thousands;
use super::source::{Place, Sources, shorten};
use super::tree::{FieldPath, Segment, Term};
use crate::record::text::printable;

/// One line is kept for the note that evaluation is taking long.
const MOST_LINES: usize = 19;
const LONGEST_LINE_CHARS: usize = 400;

#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub path: FieldPath,
    pub message: String,
    /// How to put it right.
    pub hint: Option<String>,
    pub place: Option<Place>,
    /// Where the offending value was written, if not at `place`.
    pub origin: Option<Place>,
    /// No line is to blame, as when the command line or the file as a whole is.
    pub placeless: bool,
    /// It gives way to any other problem at the same place, which will have said it better.
    pub tentative: bool,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn about(path: FieldPath, message: impl Into<String>) -> Self {
        Self { path, ..Self::new(message) }
    }

    pub fn at(self, place: impl Into<Option<Place>>) -> Self {
        Self { place: place.into(), ..self }
    }

    pub fn nowhere(self) -> Self {
        Self { placeless: true, ..self }
    }

    pub fn tentative(self) -> Self {
        Self { tentative: true, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Gives a problem that has only a path the place of the nearest thing on it that has one.
    pub fn located_in(mut self, root: &Term) -> Self {
        if self.place.is_some() || self.placeless {
            return self;
        }
        let (mut term, mut place) = (root, root.origin);
        for segment in &self.path.0 {
            let Some(child) = term.child(segment) else { return self.at(term.origin.or(place)) };
            (term, place) = (child, child.place.or(child.origin).or(place));
        }
        self.origin = term.origin;
        self.at(place)
    }

    /// Equal for one mistake that a sweep has copied into many experiments.
    fn likeness(&self) -> (Option<Place>, Vec<&str>, &str) {
        let fields = self.path.0.iter().filter_map(|segment| match segment {
            Segment::Field(name) => Some(name.as_str()),
            Segment::Index(_) => None,
        });
        let expectation = self.message.split(", found ").next().unwrap_or_default();
        (self.place, fields.collect(), expectation)
    }
}

struct Rendered {
    heading: String,
    excerpt: Option<String>,
    hint: Option<String>,
}

/// All the mistakes, in the order of the file, in as much detail as fits the screen.
pub fn render(problems: &[Problem], sources: &Sources, study: &str) -> String {
    let mut groups: Vec<(&Problem, u64)> = Vec::new();
    let mut seen = HashMap::new();
    let firm: HashSet<_> =
        problems.iter().filter(|problem| !problem.tentative).map(|problem| problem.place).collect();
    let stands = |problem: &&Problem| match problem.place {
        _ if !problem.tentative => true,
        Some(_) => !firm.contains(&problem.place),
        None => firm.is_empty(),
    };
    for problem in problems.iter().filter(stands) {
        let position = *seen.entry(problem.likeness()).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, copies)) => *copies += 1,
            None => groups.push((problem, 0)),
        }
    }
    groups.sort_by_key(|(problem, _)| problem.place);
    let shown = groups.iter().take(MOST_LINES);
    let entries: Vec<_> = shown.map(|&(problem, copies)| rendered(problem, copies, sources, study)).collect();
    let title = (groups.len() > 1).then(|| format!("{} mistakes in {study}", thousands(groups.len() as u64)));
    let lines_with = |excerpts: bool, hints: bool| -> Vec<String> {
        let lines = entries.iter().flat_map(|entry| {
            let (excerpt, hint) = (entry.excerpt.clone(), entry.hint.clone());
            [Some(entry.heading.clone()), excerpt.filter(|_| excerpts), hint.filter(|_| hints)]
        });
        title.clone().into_iter().chain(lines.flatten()).collect()
    };
    let fitting = [lines_with(true, true), lines_with(false, true)].into_iter();
    let mut lines = { fitting }.find(|lines| lines.len() <= MOST_LINES).unwrap_or(lines_with(false, false));
    if lines.len() > MOST_LINES {
        lines.truncate(MOST_LINES - 1);
        lines.push(format!("and {} more", thousands((groups.len() + 2 - MOST_LINES) as u64)));
    }
    let lines: Vec<_> = lines.iter().map(|line| shorten(&printable(line), LONGEST_LINE_CHARS)).collect();
    lines.join("\n")
}

fn rendered(problem: &Problem, copies: u64, sources: &Sources, study: &str) -> Rendered {
    let line = problem.place.and_then(|place| sources.line(place));
    let place = line.as_ref().map_or(study.to_owned(), |line| format!("{}:{}", line.file, line.number));
    let path = if problem.path.0.is_empty() { String::new() } else { format!("{}: ", problem.path) };
    let mut heading = format!("{place}: {path}{}", problem.message);
    let origin = problem.origin.and_then(|origin| sources.line(origin));
    let origin = origin.map(|line| format!("{}:{}", line.file, line.number));
    if let Some(origin) = origin.filter(|origin| *origin != place) {
        heading += &format!(" (value from {origin})");
    }
    if copies > 0 {
        heading += &format!(" (and {} more like it)", thousands(copies));
    }
    let line = line.filter(|line| !line.excerpt.is_empty());
    Rendered {
        heading,
        excerpt: line.map(|line| format!("{:>6} | {}", line.number, line.excerpt)),
        hint: problem.hint.as_ref().map(|hint| format!("  {hint}")),
    }
}
