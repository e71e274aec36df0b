//! A chart as inline SVG that also stands alone, and the marks that go on it.
//!
//! Plotters draws the axes. The marks are written directly, since they need what it lacks: a title
//! to hover over, and a single path for thousands of points.

use std::collections::HashSet;
use std::fmt::Write;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::{ChartBuilder, IntoDrawingArea, IntoFont, RGBColor, SVGBackend, TRANSPARENT};

use super::axis::Axis;
use crate::record::text::printable;
use crate::report::document::SIMULATED;

/// Okabe and Ito's colours, which stay distinct under each common kind of colour blindness.
pub const PALETTE: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
pub const INK: &str = "#222b33";
pub const GREY: &str = "#7a8691";
pub const WIDE: f64 = 960.0;
pub const HALF: f64 = 470.0;
/// About the width of one character of a label.
pub const CHARACTER: f64 = 7.0;
/// With more marks than this, they are drawn as dots, without titles.
pub const MOST_MARKS: usize = 600;
const FONT: &str = "Helvetica, Arial, sans-serif";
const LINE_HEIGHT: f64 = 18.0;
const RIGHT: f64 = 18.0;
const BELOW: f64 = 46.0;

pub type Point = [f64; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Circle,
    Diamond,
    Square,
    Triangle,
    Ring,
    Band,
}

/// Shapes differ with colours, so that a figure survives printing in grey.
#[derive(Clone, Copy, PartialEq)]
pub struct Style(pub Shape, pub &'static str);

impl Style {
    pub fn nth(at: usize) -> Self {
        let shapes = [Shape::Circle, Shape::Square, Shape::Triangle, Shape::Diamond];
        Self(shapes[at % shapes.len()], PALETTE[at % PALETTE.len()])
    }

    fn draw(self, [x, y]: Point, title: Option<&str>) -> Markup {
        let outline = match self.0 {
            Shape::Circle | Shape::Ring => "m-4.2 0a4.2 4.2 0 1 0 8.4 0a4.2 4.2 0 1 0-8.4 0",
            Shape::Diamond => "m0-6l6 6-6 6-6-6z",
            Shape::Square => "m-4-4h8v8h-8z",
            Shape::Triangle => "m0-5.5l5.5 9.5h-11z",
            Shape::Band => "m-6-6h12v12h-12z",
        };
        let (fill, stroke) = if self.0 == Shape::Ring { ("#fff", self.1) } else { (self.1, "#fff") };
        html! {
            path d=(format!("M{x:.1} {y:.1}{outline}")) fill=(fill) stroke=(stroke) {
                @if let Some(title) = title { title { (printable(title)) } }
            }
        }
    }
}

pub struct Chart {
    x: Axis,
    y: Axis,
    width: f64,
    /// The corners of the area in which marks fall.
    area: [Point; 2],
    legend: Vec<(Style, String, Point)>,
    is_simulated: bool,
}

/// What all the charts of one page have in common.
#[derive(Clone, Copy)]
pub struct Canvas {
    pub is_simulated: bool,
}

impl Canvas {
    /// `size` is the whole width, and the height of the area for marks.
    pub fn chart(self, [width, height]: Point, x: Axis, y: Axis, legend: Vec<(Style, String)>) -> Chart {
        let longest = y.ticks.iter().map(|(_, label)| text_width(label)).fold(5.0 * CHARACTER, f64::max);
        let left = (longest + if y.title.is_empty() { 16.0 } else { 34.0 }).round();
        let mut cursor = [left, 12.0];
        let place = |(style, label): (Style, String)| {
            let label = shorten(&label, 40);
            let needed = text_width(&label) + 30.0;
            if cursor[0] + needed > width && cursor[0] > left {
                cursor = [left, cursor[1] + LINE_HEIGHT];
            }
            cursor[0] += needed;
            (style, label, [cursor[0] - needed + 6.0, cursor[1]])
        };
        let legend: Vec<_> = legend.into_iter().map(place).collect();
        let top = legend.last().map_or(12.0, |(_, _, [_, y])| y + 14.0);
        let area = [[left, top], [width - RIGHT, top + height.round()]];
        Chart { x, y, width, area, legend, is_simulated: self.is_simulated }
    }
}

impl Chart {
    pub fn pixel(&self, [x, y]: Point) -> Point {
        let [[left, top], [right, bottom]] = self.area;
        [left + self.x.share(x) * (right - left), bottom - self.y.share(y) * (bottom - top)]
    }

    pub fn contains(&self, [x, y]: Point) -> bool {
        let [[left, top], [right, bottom]] = self.area;
        (left..=right).contains(&x) && (top..=bottom).contains(&y)
    }

    pub fn mark(&self, point: Point, style: Style, title: &str) -> Markup {
        style.draw(self.pixel(point), Some(title))
    }

    /// Dots that would fall on one pixel are drawn once.
    pub fn dots(&self, points: impl IntoIterator<Item = Point>, colour: &str, size: f64) -> Markup {
        let (mut seen, mut path) = (HashSet::new(), String::new());
        for [x, y] in points.into_iter().map(|point| self.pixel(point)) {
            if seen.insert([x as i32, y as i32]) {
                let _ = write!(path, "M{x:.1} {y:.1}h0");
            }
        }
        html! { path.dots d=(path) stroke=(colour) stroke-width=(size) stroke-linecap="round" stroke-opacity="0.6" {} }
    }

    pub fn lines<Line: AsRef<[Point]>>(
        &self,
        lines: impl IntoIterator<Item = Line>,
        colour: &str,
        width: f64,
    ) -> Markup {
        let mut path = String::new();
        for line in lines {
            for (at, [x, y]) in line.as_ref().iter().map(|&point| self.pixel(point)).enumerate() {
                let _ =
                    if at == 0 { write!(path, "M{x:.1} {y:.1}h0") } else { write!(path, "L{x:.1} {y:.1}") };
            }
        }
        html! {
            path d=(path) fill="none" stroke=(colour) stroke-width=(width) stroke-linecap="round" stroke-linejoin="round" {}
        }
    }

    pub fn rectangle(&self, [one, other]: [Point; 2], fill: &str, title: &str) -> Markup {
        let ([left, top], [right, bottom]) = (self.pixel(one), self.pixel(other));
        html! {
            path d=(format!("M{left:.1} {top:.1}H{right:.1}V{bottom:.1}H{left:.1}z")) fill=(fill) pointer-events="all" {
                title { (printable(title)) }
            }
        }
    }

    /// Stretches of the horizontal axis, shaded from top to bottom.
    pub fn bands(&self, spans: &[[f64; 2]], colour: &str) -> Markup {
        let ([[_, top], [_, bottom]], mut path) = (self.area, String::new());
        for [left, right] in spans.iter().map(|span| span.map(|x| self.pixel([x, 0.0])[0])) {
            let _ = write!(path, "M{left:.2} {top}H{right:.2}V{bottom}H{left:.2}z");
        }
        html! { path.bands d=(path) fill=(colour) fill-opacity="0.45" {} }
    }

    fn text([x, y]: Point, text: &str) -> Markup {
        html! { text x=(format!("{x:.1}")) y=(format!("{:.1}", y + 4.0)) font-size="12" fill=(INK) { (text) } }
    }

    /// A label tied to its point by a thin line, all in pixels. It runs away from the point.
    pub fn callout([x, y]: Point, [end_x, end_y]: Point, text: &str) -> Markup {
        let is_left = end_x < x;
        html! {
            path d=(format!("M{x:.1} {y:.1}L{end_x:.1} {end_y:.1}")) stroke=(GREY) stroke-width="0.7" {}
            g text-anchor=[is_left.then_some("end")] { (Self::text([end_x + if is_left { -3.0 } else { 3.0 }, end_y], text)) }
        }
    }

    pub fn figure(&self, caption: &str, marks: &Markup) -> Markup {
        let (width, height) =
            (self.width, self.area[1][1] + BELOW + if self.is_simulated { 12.0 } else { 0.0 });
        html! {
            figure.half[width < WIDE] {
                svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox=(format!("0 0 {width} {height}"))
                    font-family=(FONT) role="img" aria-label=(printable(caption)) {
                    rect width=(width) height=(height) fill="#fff" {}
                    (PreEscaped(self.axes().unwrap_or_default()))
                    (marks)
                    @for (style, label, [x, y]) in &self.legend {
                        (style.draw([*x, *y], None)) (Self::text([x + 10.0, *y], label))
                    }
                    @if self.is_simulated {
                        text x=(width - RIGHT) y=(height - 4.0) text-anchor="end" font-size="11" fill=(PALETTE[1]) { (SIMULATED) }
                    }
                }
                figcaption { (printable(caption)) " " button type="button" hidden { "Save SVG" } }
            }
        }
    }

    fn axes(&self) -> Option<String> {
        // Plotters takes a font's size as the height of a line, which is 1.24 times larger.
        let font = |size: f64| (FONT, size * 1.24).into_font().color(&RGBColor(0x22, 0x2b, 0x33));
        let label = |axis: &Axis, value: &f64| {
            axis.ticks
                .iter()
                .find(|(tick, _)| tick == value)
                .map(|(_, label)| label.clone())
                .unwrap_or_default()
        };
        let ([[left, top], [_, bottom]], mut svg) = (self.area, String::new());
        let size = (self.width as u32, (bottom + BELOW) as u32);
        let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut builder = ChartBuilder::on(&root);
        builder.margin_top(top).margin_right(RIGHT - 1.0).margin_left(4).margin_bottom(4);
        builder.y_label_area_size(left - 4.0).x_label_area_size(BELOW - 5.0);
        let mut chart = builder.build_cartesian_2d(self.x.clone(), self.y.clone()).ok()?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(RGBColor(0xe8, 0xec, 0xef))
            .axis_style(RGBColor(0xa9, 0xb2, 0xba))
            .set_all_tick_mark_size(4)
            .label_style(font(12.0))
            .axis_desc_style(font(13.0))
            .x_desc(shorten(&self.x.title, ((self.width - left) / 8.5) as usize))
            .y_desc(shorten(&self.y.title, ((bottom - top) / 6.0) as usize))
            .x_label_formatter(&|value| label(&self.x, value))
            .y_label_formatter(&|value| label(&self.y, value))
            .draw()
            .ok()?;
        root.present().ok()?;
        drop((chart, root));
        Some(svg)
    }
}

pub fn text_width(text: &str) -> f64 {
    console::measure_text_width(text) as f64 * CHARACTER
}

/// Keeps both ends, since long names tend to differ at the end.
pub fn shorten(text: &str, most: usize) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    if chars.len() <= most {
        return chars.into_iter().collect();
    }
    chars[..most / 3].iter().chain(&['…']).chain(&chars[chars.len() - (most - most / 3 - 1)..]).collect()
}
