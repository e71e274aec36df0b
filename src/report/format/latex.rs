//! A LaTeX table that needs no package, and takes its rules from booktabs where that is loaded.

use std::io::{self, Write};

use crate::record::text::printable;
use crate::report::document::{Column, Document, Role, Table};

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let answer = document.answer.iter().filter_map(|sentences| sentences.first());
    let caption =
        [&document.title].into_iter().chain(answer).chain(&document.caveats).chain(&document.legend);
    let caption: Vec<String> = caption.map(|sentence| escape(sentence.trim_end_matches('.')) + ".").collect();
    writeln!(out, "\\begin{{table}}\n\\centering\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}")?;
    for rule in ["toprule", "midrule", "bottomrule"] {
        writeln!(out, "\\providecommand{{\\{rule}}}{{\\hline}}")?;
    }
    writeln!(out, "\\caption{{{}}}\n{}\\end{{table}}", caption.join("\n"), tabular(&document.table))?;
    for section in &document.sections {
        let table = section.table.as_ref().map(tabular).unwrap_or_default();
        let prose = [&section.title].into_iter().chain(&section.lines).map(|line| escape(line));
        writeln!(out)?;
        prose.chain(table.lines().map(String::from)).try_for_each(|line| writeln!(out, "% {line}"))?;
    }
    Ok(())
}

fn tabular(table: &Table) -> String {
    let columns = table.columns.iter().filter(|column| column.role != Role::Spare);
    let line = |cell: &dyn Fn(&Column) -> String| {
        columns.clone().map(cell).collect::<Vec<_>>().join(" & ") + " \\\\\n"
    };
    let alignments: String = columns.clone().map(alignment).collect();
    let mut text = format!("\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{}", line(&heading));
    for (row, style) in table.rows.iter().enumerate() {
        let cell = |column: &Column| match escape(&column.cells[row]) {
            text if style.is_best && column.role == Role::Key => format!("\\textbf{{{text}}}"),
            text => text,
        };
        text += if row == 0 || style.begins_group { "\\midrule\n" } else { "" };
        text += &line(&cell);
    }
    text + "\\bottomrule\n\\end{tabular}\n"
}

fn alignment(column: &Column) -> char {
    if column.is_numeric { 'r' } else { 'l' }
}

/// On two lines where one would widen the column.
fn heading(column: &Column) -> String {
    let heading = column.heading();
    let middle = heading.match_indices(' ').map(|(at, _)| at).min_by_key(|at| at.abs_diff(heading.len() / 2));
    match middle.filter(|_| heading.chars().count() > column.width()).map(|at| heading.split_at(at)) {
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

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => escaped.extend(['\\', c]),
            // After the `\\` that ends a row, `[` and `*` would be its arguments.
            '[' | ']' | '*' => escaped.extend(['{', c, '}']),
            // `--` and `` !` `` are ligatures.
            '-' | '`' if escaped.ends_with(['-', '`', '!', '?']) => escaped.extend(['{', '}', c]),
            _ => match symbol(c) {
                Some(command) => escaped.push_str(command),
                None => escaped.push(c),
            },
        }
    }
    escaped
}

fn symbol(c: char) -> Option<&'static str> {
    Some(match c {
        '\\' => r"\textbackslash{}",
        '^' => r"\textasciicircum{}",
        '~' => r"\textasciitilde{}",
        '<' => r"\textless{}",
        '>' => r"\textgreater{}",
        '|' => r"\textbar{}",
        '±' => r"$\pm$",
        '×' => r"$\times$",
        '−' => "$-$",
        '–' => "--",
        'µ' => r"$\mu$",
        '°' => r"$^\circ$",
        '·' => r"$\cdot$",
        '→' => r"$\to$",
        '…' => r"\dots{}",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_special_character_is_spelled_out() {
        assert_eq!(escape(r"[a_b] 5% & \x{y} --z"), r"{[}a\_b{]} 5\% \& \textbackslash{}x\{y\} -{}-z");
        assert_eq!(escape("1.2 ± 0.1× (1–2)"), r"1.2 $\pm$ 0.1$\times$ (1--2)");
    }
}
