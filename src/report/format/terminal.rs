//! Plain text in 80 columns. A table that is wider continues below itself.

use std::io::{self, Write};

use console::Alignment;

use crate::record::text::printable;
use crate::report::document::{Cell, Column, Document, PLUS_MINUS, Role, Table, Tail, text_width};

const WIDTH: usize = 80;
const GUTTER: usize = 2;

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(render(document).as_bytes())
}

pub fn render(document: &Document) -> String {
    let title = Some(&document.title).filter(|title| !title.is_empty());
    let bullet = if document.answer.len() > 1 { "- " } else { "" };
    let mut blocks =
        vec![prose(title.into_iter().chain(&document.caveats), ""), prose(&document.paragraphs(), bullet)];
    blocks.extend([table(&document.table), prose(&document.legend, "")]);
    for section in &document.sections {
        blocks.push(prose([&section.title], "") + &prose(&section.lines, "- "));
        blocks.extend(section.table.as_ref().map(table));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn table(table: &Table) -> String {
    parts(table).iter().map(|part| grid(table, part)).collect::<Vec<_>>().join("\n")
}

/// Each cell is wrapped to its column's width.
fn row(part: &[Placed], cell: impl Fn(&Placed) -> String) -> String {
    let cells = Vec::from_iter(part.iter().map(cell));
    let wrapped =
        Vec::from_iter(cells.iter().zip(part).map(|(cell, placed)| match text_width(cell) <= placed.width {
            // Wrapping would strip the spaces that align a number.
            true => vec![cell.into()],
            false => textwrap::wrap(cell, placed.width),
        }));
    let line = |at: usize| {
        let padded = wrapped.iter().zip(part).map(|(lines, placed)| {
            let alignment = if placed.column.is_numeric { Alignment::Right } else { Alignment::Left };
            console::pad_str(lines.get(at).map_or("", |line| line), placed.width, alignment, None)
        });
        Vec::from_iter(padded).join(&" ".repeat(GUTTER)).trim_end().to_owned() + "\n"
    };
    (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
}

pub fn prose<'a>(lines: impl IntoIterator<Item = &'a String>, bullet: &str) -> String {
    let indent = " ".repeat(bullet.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(bullet).subsequent_indent(&indent);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    let wrap = |line: &String| {
        // A number stays with its interval.
        let line = printable(line).replace(" ± ", "\u{a0}±\u{a0}").replace("× (", "×\u{a0}(");
        textwrap::fill(&line, &options).replace('\u{a0}', " ") + "\n"
    };
    lines.into_iter().map(wrap).collect()
}

#[derive(Clone, Copy)]
struct Placed<'a> {
    column: &'a Column,
    width: usize,
    /// The widest of what follows the numbers, by which they are aligned.
    tail: usize,
}

impl<'a> Placed<'a> {
    fn new(column: &'a Column) -> Self {
        let tail = column.cells.iter().map(Cell::tail_width).max().unwrap_or(0);
        let aligned = column.cells.iter().map(|cell| text_width(&cell.value) + tail);
        Self { column, width: aligned.fold(column.width(), usize::max), tail }
    }

    fn cell(&self, row: usize) -> String {
        let cell = &self.column.cells[row];
        let padding = " ".repeat(self.tail - cell.tail_width());
        let text = match &cell.tail {
            Tail::Margin(margin) => format!("{}{PLUS_MINUS}{padding}{margin}", cell.value),
            Tail::Text(_) => format!("{cell}{padding}"),
        };
        printable(&text).into_owned()
    }
}

fn total(part: &[Placed]) -> usize {
    part.iter().map(|placed| placed.width + GUTTER).sum::<usize>().saturating_sub(GUTTER)
}

/// Narrows the widest column, whose cells then wrap, until the columns fit.
fn squeeze(columns: &mut [Placed], room: usize) {
    columns.iter_mut().for_each(|placed| placed.width = placed.width.min(room));
    while total(columns) > room {
        let Some(widest) =
            columns.iter_mut().max_by_key(|placed| placed.width).filter(|widest| widest.width > 2)
        else {
            break;
        };
        widest.width -= 1;
    }
}

/// Splits the columns into parts that each fit, and each begin with the keys.
fn parts(table: &Table) -> Vec<Vec<Placed<'_>>> {
    const NARROWEST_KEYS: usize = 20;
    let with = |role| table.columns.iter().filter(move |column| column.role == role).map(Placed::new);
    let (mut keys, main, extra) = (
        Vec::from_iter(with(Role::Key)),
        Vec::from_iter(with(Role::Main)),
        Vec::from_iter(with(Role::Extra)),
    );
    let is_one_label = keys.iter().filter(|key| !key.column.is_numeric).count() == 1;
    let least = if is_one_label { NARROWEST_KEYS } else { WIDTH / 2 };
    squeeze(&mut keys, WIDTH.saturating_sub(total(&main) + GUTTER).max(least));
    let room = WIDTH.saturating_sub(total(&keys) + GUTTER).max(2);
    // Extras go together, so that gross and net energy stay side by side.
    let all = [&main[..], &extra[..]].concat();
    let mut parts: Vec<Vec<Placed>> = Vec::new();
    for together in if total(&all) <= room { vec![all] } else { vec![main, extra] } {
        let first = parts.len();
        for placed in together.into_iter().map(|placed| Placed { width: placed.width.min(room), ..placed }) {
            match parts[first..].last_mut().filter(|part| total(part) + GUTTER + placed.width <= room) {
                Some(part) => part.push(placed),
                None => parts.push(vec![placed]),
            }
        }
    }
    if let Some(last) = parts.last_mut() {
        for spare in with(Role::Spare) {
            last.extend((total(last) + GUTTER + spare.width <= room).then_some(spare));
        }
    }
    parts.into_iter().map(|part| widen([keys.clone(), part].concat())).collect()
}

/// Spends what room is left on keeping headings on one line.
fn widen(mut part: Vec<Placed<'_>>) -> Vec<Placed<'_>> {
    for at in 0..part.len() {
        let lack = text_width(&part[at].column.title).saturating_sub(part[at].width);
        if total(&part) + lack <= WIDTH {
            part[at].width += lack;
        }
    }
    part
}

fn grid(table: &Table, part: &[Placed]) -> String {
    let mut text = row(part, |placed| printable(&placed.column.title).into_owned());
    if part.iter().any(|placed| !placed.column.unit.is_empty()) {
        text += &row(part, |placed| printable(&placed.column.unit).into_owned());
    }
    text += &("─".repeat(total(part)) + "\n");
    for (at, style) in table.rows.iter().enumerate() {
        text += if style.begins_group { "\n" } else { "" };
        text += &row(part, |placed| placed.cell(at));
    }
    text
}
