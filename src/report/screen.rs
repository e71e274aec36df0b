//! A report that fits one screen: the answer, what undermines it, the leading rows and the next command.

use super::analysis::Report;
use super::document::{self, Document, Medium, Role};
use super::format::terminal;
use crate::record::text;

const LINES: usize = 40;
/// What `exec` prints around it.
const CLOSING_LINES: usize = 4;
/// The most lines for each part. The table gets the rest.
const ANSWER_LINES: usize = 14;
const CAVEAT_LINES: usize = 7;
const PROBLEM_LINES: usize = 6;
const LONGEST_PROBLEM: usize = 220;

/// `ends_a_run` leaves out what `exec` has just said itself.
pub fn render(report: &Report, ends_a_run: bool) -> String {
    let mut answer = document::headline(report, &report.findings());
    if height(answer.iter().map(|sentences| sentences.join(" "))) > ANSWER_LINES {
        answer.iter_mut().skip(1).for_each(|sentences| sentences.truncate(1));
    }
    let mut caveats = document::screen_caveats(report, ends_a_run);
    let mut problems = match ends_a_run {
        true if report.results.first.study.has_engine() => document::time(report),
        true => document::Section::new("", Vec::new()),
        false => document::problems(report, 3),
    };
    problems
        .lines
        .iter_mut()
        .for_each(|line| *line = console::truncate_str(line, LONGEST_PROBLEM, "…").into());
    let mut first = answer.first().cloned().unwrap_or_default();
    let mut omitted = keep(&mut first, ANSWER_LINES, |kept| height([kept.join(" ")]));
    answer.splice(..answer.len().min(1), [first]);
    omitted += keep(&mut answer, ANSWER_LINES, |kept| height(kept.iter().map(|each| each.join(" "))))
        + keep(&mut caveats, CAVEAT_LINES, |kept| height(kept.to_vec()))
        + keep(&mut problems.lines, PROBLEM_LINES, |kept| height(kept.to_vec()));

    let (all, dirs) = (document::shown(report).count(), report.results.runs);
    let command = if let [run] = dirs { run.command("report") } else { "llem report DIR…".to_owned() };
    let mut document = Document {
        title: if ends_a_run { String::new() } else { document::title(report) },
        answer,
        caveats,
        table: document::Table::new(Vec::new()),
        legend: Vec::new(),
        sections: Vec::from_iter(Some(problems).filter(|section| !section.is_empty())),
    };
    // Further columns continue below the table only where every row has room.
    let layouts = (all <= LINES).then_some((all, true)).into_iter();
    let mut screen = String::new();
    for (rows, continues) in layouts.chain((1..=all.min(LINES)).rev().map(|rows| (rows, false))) {
        (document.table, document.legend) = document::leading_rows(report, Medium::Terminal, rows);
        let is_optional = !continues && report.question.columns.is_empty();
        let further =
            document.table.columns.iter_mut().filter(|column| is_optional && column.role == Role::Extra);
        further.for_each(|column| column.role = Role::Spare);
        let last = format!("{}In full: {command} --all", not_shown(all - rows, omitted));
        screen = format!("{}\n{}", terminal::render(&document), terminal::prose([&last], ""));
        if screen.lines().count() + usize::from(ends_a_run) * CLOSING_LINES <= LINES {
            break;
        }
    }
    screen
}

fn not_shown(experiments: usize, notes: usize) -> String {
    let counts = [(experiments, "more experiment"), (notes, "more note")];
    let each =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| text::counted(count, what));
    let all = Vec::from_iter(each).join(" and ");
    if all.is_empty() { all } else { format!("{all} not shown. ") }
}

fn height(paragraphs: impl IntoIterator<Item = String>) -> usize {
    terminal::prose(&Vec::from_iter(paragraphs), "- ").lines().count()
}

/// Keeps the first, and as many more as fit. Returns how many it dropped.
fn keep<T>(items: &mut Vec<T>, lines: usize, height: impl Fn(&[T]) -> usize) -> usize {
    let kept = (2..=items.len()).take_while(|&count| height(&items[..count]) <= lines).last().unwrap_or(1);
    items.drain(kept.min(items.len())..).count()
}
