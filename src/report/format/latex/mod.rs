//! A LaTeX table that needs no package. It uses booktabs and graphicx where they are loaded.

mod text;

use std::io::{self, Write};
use std::ops::Range;

use crate::report::document::{Column, Document, Role, Table};
use text::{DEFINE_CHARACTER, escape};

/// A float cannot break across pages, so a longer table goes on in further floats.
const ROWS_PER_FLOAT: usize = 48;
/// LaTeX stops with an error once too many floats wait for a page.
const FLOATS_PER_CLEAR: usize = 8;

const BEGIN: &str = r"\begin{table}
\centering\footnotesize\setlength{\tabcolsep}{4pt}
\providecommand{\toprule}{\hline}
\providecommand{\midrule}{\hline}
\providecommand{\bottomrule}{\hline}";
const END: &str = r"% Shrunk to the column's width, if it is wider and graphicx is loaded.
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\centerline{\usebox0}
\end{table}";

pub fn write(document: &Document, study: &str, per_run: bool, out: &mut dyn Write) -> io::Result<()> {
    let answer = document.answer.iter().filter_map(|sentences| sentences.first());
    let caption =
        [&document.title].into_iter().chain(answer).chain(&document.caveats).chain(&document.legend);
    let caption: Vec<String> = caption.map(|sentence| escape(sentence.trim_end_matches('.')) + ".").collect();
    let (table, rows) = (&document.table, document.table.rows.len());
    for (float, first) in (0..rows.max(1)).step_by(ROWS_PER_FLOAT).enumerate() {
        if float > 0 && float % FLOATS_PER_CLEAR == 0 {
            writeln!(out, r"\clearpage")?;
        }
        let title = match float {
            0 => format!(
                "\\caption[{{{}}}]{{{}}}\n\\label{{{}}}",
                escape(study),
                caption.join("\n"),
                label(study, per_run)
            ),
            _ => r"Table~\thetable, continued.\par\smallskip".to_owned(),
        };
        let body = tabular(table, first..rows.min(first + ROWS_PER_FLOAT));
        writeln!(out, "{BEGIN}\n{DEFINE_CHARACTER}\n{title}\n\\sbox0{{%\n{body}}}\n{END}")?;
    }
    for section in &document.sections {
        let table = section.table.as_ref().map(|own| tabular(own, 0..own.rows.len())).unwrap_or_default();
        let prose = [&section.title].into_iter().chain(&section.lines).map(|line| escape(line));
        writeln!(out)?;
        prose.chain(table.lines().map(String::from)).try_for_each(|line| writeln!(out, "% {line}"))?;
    }
    Ok(())
}

/// Of the letters and digits of the study's name, which every engine takes in a label.
fn label(study: &str, per_run: bool) -> String {
    let words = study.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Some(words.collect::<Vec<_>>().join("-")).filter(|name| !name.is_empty());
    format!("tab:{}{}", name.as_deref().unwrap_or("llem"), if per_run { "-runs" } else { "" })
}

fn tabular(table: &Table, rows: Range<usize>) -> String {
    let columns = table.columns.iter().filter(|column| column.role != Role::Spare);
    let line = |cell: &dyn Fn(&Column) -> String| {
        columns.clone().map(cell).collect::<Vec<_>>().join(" & ") + " \\\\\n"
    };
    let alignments: String = columns.clone().map(alignment).collect();
    let mut text = format!(
        "\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{}",
        line(&|column| heading(column, rows.clone()))
    );
    for row in rows.clone() {
        let style = table.rows[row];
        let cell = |column: &Column| match escape(&column.cells[row].to_string()) {
            text if style.is_best && column.role == Role::Key => format!("\\textbf{{{text}}}"),
            text => text,
        };
        text += if row == rows.start || style.begins_group { "\\midrule\n" } else { "" };
        text += &line(&cell);
    }
    text + "\\bottomrule\n\\end{tabular}"
}

fn alignment(column: &Column) -> char {
    if column.is_numeric { 'r' } else { 'l' }
}

/// On two lines where one would widen the column.
fn heading(column: &Column, rows: Range<usize>) -> String {
    let heading = column.heading();
    let widest = column.cells[rows].iter().map(|cell| cell.to_string().chars().count()).max().unwrap_or(0);
    let middle = heading.match_indices(' ').map(|(at, _)| at).min_by_key(|at| at.abs_diff(heading.len() / 2));
    match middle.filter(|_| heading.chars().count() > widest).map(|at| heading.split_at(at)) {
        Some((top, bottom)) => {
            let (top, bottom) = (escape(top), escape(bottom.trim_start()));
            format!(
                "\\begin{{tabular}}[b]{{@{{}}{}@{{}}}}{top}\\\\{bottom}\\end{{tabular}}",
                alignment(column)
            )
        }
        None => escape(&heading),
    }
}
