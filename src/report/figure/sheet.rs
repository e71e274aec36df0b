//! A whole figure: a legend, charts one beneath another, and notes.

use maud::{Markup, html};

use super::chart::Chart;
use super::style::{INK, RED, Style, WHITE};
use super::text::{self, Anchor, LINE};
use crate::report::Report;
use crate::report::document::SIMULATED;

pub struct Figure {
    pub caption: String,
    pub width: f64,
    pub(super) height: f64,
    body: Markup,
    /// Why an axis is not as the reader chose.
    pub(super) misfit: Option<String>,
}

impl Figure {
    pub(super) fn new(report: &Report, width: f64, caption: &str, charts: &[Chart]) -> Self {
        let (mut parts, mut y) = legend(charts, width);
        for chart in charts {
            if !chart.heading.is_empty() {
                let headings = charts.iter().map(|chart| chart.heading.as_str());
                let heading = text::shorten_among(&chart.heading, headings, width - 4.0);
                parts.push(text::draw([2.0, y + 9.0], Anchor::Start, &heading));
                y += LINE;
            }
            let (markup, height) = chart.render();
            parts.push(html! { g transform=(format!("translate(0 {y:.1})")) { (markup) } });
            y += height;
        }
        let notes = charts.iter().flat_map(|chart| &chart.notes);
        let lines = Vec::from_iter(notes.flat_map(|note| text::wrap(note, width - 4.0)));
        let column = lines.iter().map(|line| text::width(line)).fold(0.0, f64::max) + 2.0 * LINE;
        let rows = lines.len().div_ceil(((width / column) as usize).max(1));
        for (at, line) in lines.iter().enumerate() {
            let place = [2.0 + (at / rows) as f64 * column, y + ((at % rows) as f64 + 0.5) * LINE];
            parts.push(text::draw(place, Anchor::Start, line));
        }
        y += rows as f64 * LINE;
        if report.results.is_simulated() {
            parts.push(
                html! { g fill=(RED) { (text::draw([width - 2.0, y + 6.0], Anchor::End, SIMULATED)) } },
            );
            y += LINE - 2.0;
        }
        let body = html! { @for part in parts { (part) } };
        let misfit = charts.iter().flat_map(|chart| &chart.axes).find_map(|axis| axis.misfit.clone());
        Self { caption: text::safe(caption), width, height: y.ceil(), body, misfit }
    }

    /// An `svg` element that also stands alone. `size` is its width and height as SVG lengths.
    pub fn element(&self, size: impl Fn(f64) -> String) -> Markup {
        let Self { width, height, .. } = *self;
        html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(size(width)) height=(size(height))
                viewBox=(format!("0 0 {width} {height}")) font-family="Helvetica, Arial, DejaVu Sans Condensed, sans-serif"
                font-size=(text::SIZE) fill=(INK) role="img" aria-label=(self.caption) {
                rect width=(width) height=(height) fill=(WHITE) {}
                (self.body)
            }
        }
    }
}

/// The keys of all charts, each once, and the height that they take.
fn legend(charts: &[Chart], width: f64) -> (Vec<Markup>, f64) {
    let beyond = Vec::from_iter(charts.iter().flat_map(Chart::keys_beyond));
    let keys: Vec<&(Style, String)> = charts.iter().flat_map(|chart| &chart.keys).chain(&beyond).collect();
    let (mut parts, mut x, mut y) = (Vec::new(), width, 0.0);
    for (_, (style, label)) in keys.iter().enumerate().filter(|(at, key)| !keys[..*at].contains(key)) {
        let label = text::shorten_among(label, keys.iter().map(|key| key.1.as_str()), width - 24.0);
        if x + 20.0 + text::width(&label) > width {
            (x, y) = (2.0, y + LINE);
        }
        parts.push(style.draw([x + 7.0, y - 7.0], 1.0, None));
        parts.push(text::draw([x + 18.0, y - 7.0], Anchor::Start, &label));
        x += text::width(&label) + 28.0;
    }
    (parts, y + 2.0)
}
