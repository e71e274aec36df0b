//! Tables. One that is wider than the page continues below itself.

use maud::{Markup, html};

use crate::record::text::printable;
use crate::report::document::{Cell, Column, PLUS_MINUS, Role, Table, Tail};

/// A browser is slow to lay out more, and nobody reads them there.
const MOST_ROWS: usize = 10_000;
const MOST_CELLS: usize = 120_000;
/// About as many characters as fit across the page.
const WIDTH: usize = 122;
/// Further parts are folded away.
const OPEN_PARTS: usize = 2;

pub fn table(table: &Table) -> Markup {
    let parts = parts(table);
    let shown = table.rows.len().min(MOST_ROWS).min(MOST_CELLS / parts.concat().len().max(1));
    html! {
        @for (at, columns) in parts.iter().enumerate() {
            @if at < OPEN_PARTS {
                (part(table, columns, shown))
            } @else {
                @let titles = columns.iter().filter(|column| column.role != Role::Key).map(|column| &*column.title);
                details {
                    summary { "Table of " (printable(&titles.collect::<Vec<_>>().join(", "))) }
                    (part(table, columns, shown))
                }
            }
        }
        @if shown < table.rows.len() {
            p.legend { "These are the first " (shown) " of " (table.rows.len()) " rows; " code { "--format csv" } " has all." }
        }
    }
}

fn parts(table: &Table) -> Vec<Vec<&Column>> {
    let with = |roles: &[Role]| {
        table.columns.iter().filter(|column| roles.contains(&column.role)).collect::<Vec<_>>()
    };
    let total = |columns: &[&Column]| columns.iter().map(|column| column.width() + 2).sum::<usize>();
    let (all, keys) = (Vec::from_iter(&table.columns), with(&[Role::Key]));
    if total(&all) <= WIDTH || total(&keys) > WIDTH / 2 {
        return vec![all];
    }
    let further = with(&[Role::Extra, Role::Spare]);
    let count = total(&further).div_ceil(WIDTH - total(&keys)).max(1);
    let further =
        further.chunks(further.len().div_ceil(count).max(2)).map(|columns| [&keys, columns].concat());
    [with(&[Role::Key, Role::Main])].into_iter().chain(further).collect()
}

fn part(table: &Table, columns: &[&Column], rows: usize) -> Markup {
    let margin = |cell: &Cell| match &cell.tail {
        Tail::Margin(margin) => margin.len(),
        Tail::Text(_) => 0,
    };
    let margins: Vec<usize> =
        columns.iter().map(|column| column.cells.iter().map(margin).max().unwrap_or(0)).collect();
    let has_units = columns.iter().any(|column| !column.unit.is_empty());
    html! {
        div.scroll tabindex="0" { table {
            thead { tr {
                @for column in columns {
                    th.text[!column.is_numeric].key[column.role == Role::Key] scope="col" { (printable(&column.title)) @if has_units { small { (printable(&column.unit)) } } }
                }
            } }
            tbody {
                @for (row, style) in table.rows.iter().enumerate().take(rows) {
                    tr.best[style.is_best].group[style.begins_group] {
                        @for (column, &margin) in columns.iter().zip(&margins) {
                            (cell(column, &column.cells[row], margin))
                        }
                    }
                }
            }
        } }
    }
}

/// Margins are padded with spaces as wide as a digit, so that the means line up.
fn cell(column: &Column, cell: &Cell, widest_margin: usize) -> Markup {
    match &cell.tail {
        Tail::Margin(margin) => {
            html! { td { (cell.value) small { (PLUS_MINUS) (format!("{margin:\u{2007}<widest_margin$}")) } } }
        }
        Tail::Text(_) if column.is_numeric => html! { td { (printable(&cell.to_string())) } },
        Tail::Text(_) => html! { td.text { (printable(&cell.to_string())) } },
    }
}
