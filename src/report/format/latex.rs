//! A LaTeX table that needs no package, and takes its rules from booktabs where that is loaded.

use std::io::{self, Write};

use crate::record::text::printable;
use crate::report::document::{Column, Document, Role};

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let columns: Vec<&Column> =
        document.table.columns.iter().filter(|column| column.role != Role::Spare).collect();
    let line = |cell: &dyn Fn(&Column) -> String| {
        columns.iter().map(|column| cell(column)).collect::<Vec<_>>().join(" & ")
    };
    let caption = [&document.title]
        .into_iter()
        .chain(document.answer.iter().flatten())
        .chain(&document.caveats)
        .chain(&document.legend);
    let caption: Vec<String> = caption.map(|sentence| escape(sentence.trim_end_matches('.')) + ".").collect();
    writeln!(out, "\\begin{{table}}\n\\centering\\small")?;
    for rule in ["toprule", "midrule", "bottomrule"] {
        writeln!(out, "\\providecommand{{\\{rule}}}{{\\hline}}")?;
    }
    writeln!(out, "\\caption{{{}}}", caption.join("\n"))?;
    let alignments: String = columns.iter().map(|column| if column.is_numeric { 'r' } else { 'l' }).collect();
    writeln!(
        out,
        "\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{} \\\\",
        line(&|column| escape(&column.title))
    )?;
    if columns.iter().any(|column| !column.unit.is_empty()) {
        let unit = |column: &Column| {
            if column.unit.is_empty() { String::new() } else { format!("({})", escape(&column.unit)) }
        };
        writeln!(out, "{} \\\\", line(&unit))?;
    }
    writeln!(out, "\\midrule")?;
    for (row, style) in document.table.rows.iter().enumerate() {
        let cell = |column: &Column| match escape(&column.cells[row]) {
            text if style.is_best && column.role == Role::Key => format!("\\textbf{{{text}}}"),
            text => text,
        };
        writeln!(out, "{}{} \\\\", if style.begins_group { "\\midrule\n" } else { "" }, line(&cell))?;
    }
    writeln!(out, "\\bottomrule\n\\end{{tabular}}\n\\end{{table}}")?;
    for section in &document.sections {
        writeln!(out, "\n% {}", section.title)?;
        section.lines.iter().try_for_each(|line| writeln!(out, "% {}", escape(line)))?;
    }
    Ok(())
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
