//! GitHub-flavoured Markdown.

use std::io::{self, Write};

use crate::record::text::printable;
use crate::report::document::{Column, Document, Role, Table};

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "## {}", escape(&document.title))?;
    for paragraph in document.paragraphs().iter().chain(&document.caveats) {
        writeln!(out, "\n{}", escape(paragraph))?;
    }
    table(&document.table, out)?;
    document.legend.iter().try_for_each(|line| writeln!(out, "\n{}", escape(line)))?;
    for section in &document.sections {
        writeln!(out, "\n### {}", escape(&section.title))?;
        match &section.lines[..] {
            [] => {}
            [only] => writeln!(out, "\n{}", escape(only))?,
            lines => writeln!(
                out,
                "\n- {}",
                lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n- ")
            )?,
        }
        section.table.iter().try_for_each(|each| table(each, out))?;
    }
    Ok(())
}

fn table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let columns = table.columns.iter().filter(|column| column.role != Role::Spare);
    let line = |cell: &dyn Fn(&Column) -> String| columns.clone().map(cell).collect::<Vec<_>>().join(" | ");
    writeln!(out, "\n| {} |", line(&|column| escape(&column.heading())))?;
    writeln!(out, "| {} |", line(&|column| if column.is_numeric { "---:" } else { ":---" }.to_owned()))?;
    for (row, style) in table.rows.iter().enumerate() {
        let cell = |column: &Column| match escape(column.cells[row].to_string().trim()) {
            text if style.is_best && column.role == Role::Key && !text.is_empty() => format!("**{text}**"),
            text => text,
        };
        writeln!(out, "| {} |", line(&cell))?;
    }
    Ok(())
}

/// Escapes what could begin markup, and no more, so that the source stays readable.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_word = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let ends_marker = chars.get(at + 1).is_none_or(|next| *next == ' ');
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' => true,
            '_' => !is_word(at.checked_sub(1)) || !is_word(Some(at + 1)),
            '#' | '-' | '+' => at == 0 && (c == '#' || ends_marker),
            '.' | ')' => ends_marker && at > 0 && chars[..at].iter().all(char::is_ascii_digit),
            _ => false,
        };
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            _ if is_markup => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_names_stay_readable() {
        assert_eq!(escape("a|b *c* <i> [x](y) _z_"), r"a\|b \*c\* &lt;i&gt; \[x\](y) \_z\_");
        assert_eq!(escape("1. first\nsecond"), r"1\. first\\nsecond");
        assert_eq!(escape("wall_seconds 1.5 -O2"), "wall_seconds 1.5 -O2");
    }
}
