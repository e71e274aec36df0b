//! Colours, and the shapes of marks.

use std::fmt;

use maud::{Markup, html};

pub type Point = [f64; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Colour(pub u32);

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{:06x}", self.0)
    }
}

pub const BLUE: Colour = Colour(0x0072b2);
pub const RED: Colour = Colour(0xd55e00);
pub const GREEN: Colour = Colour(0x009e73);
/// Okabe and Ito's colours, which stay distinct under each common kind of colour blindness.
pub const PALETTE: [Colour; 7] =
    [BLUE, RED, GREEN, Colour(0xcc79a7), Colour(0xe69f00), Colour(0x56b4e9), Colour(0x000000)];
pub const INK: Colour = Colour(0x222b33);
pub const GREY: Colour = Colour(0x7a8691);
pub const PALE: Colour = Colour(0xe8ecef);
pub const WHITE: Colour = Colour(0xffffff);

impl Colour {
    /// Viridis, from dark at 0 to light at 1. Its lightness rises evenly, so it survives printing in grey.
    pub fn ramp(share: f64) -> Self {
        const STOPS: [u32; 9] =
            [0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725];
        let place = share.clamp(0.0, 1.0) * (STOPS.len() - 1) as f64;
        let [from, to] = [place.floor(), place.ceil()].map(|stop| STOPS[stop as usize].to_be_bytes());
        let mix = |at: usize| f64::from(from[at]) + (f64::from(to[at]) - f64::from(from[at])) * place.fract();
        Self(u32::from_be_bytes([0, 1, 2, 3].map(|at| mix(at).round() as u8)))
    }

    /// Half way to white.
    pub fn tint(self) -> Self {
        Self((self.0 >> 1) | 0x808080)
    }

    /// The colour that can be read on this one.
    pub fn contrasting(self) -> Self {
        let [_, red, green, blue] = self.0.to_be_bytes().map(f64::from);
        if 0.3 * red + 0.59 * green + 0.11 * blue > 125.0 { INK } else { WHITE }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Circle,
    Diamond,
    Square,
    Triangle,
    Ring,
    Star,
    Cross,
    /// The rest are samples for a legend.
    Band,
    Frame,
    Hatched,
    Line,
    Tick,
    Dashed,
    Arrow,
}

/// Shapes differ with colours, so that a figure survives printing in grey.
#[derive(Clone, Copy, PartialEq)]
pub struct Style(pub Shape, pub Colour);

impl Style {
    pub fn nth(at: usize) -> Self {
        let shapes = [Shape::Circle, Shape::Square, Shape::Triangle, Shape::Diamond];
        Self(shapes[at % shapes.len()], PALETTE[at % PALETTE.len()])
    }

    /// `size` is 1 for an ordinary mark. The title shows on hovering.
    pub fn draw(self, [x, y]: Point, size: f64, title: Option<&str>) -> Markup {
        let Self(shape, colour) = self;
        let outline = match shape {
            Shape::Circle => "M-4.2 0a4.2 4.2 0 1 0 8.4 0a4.2 4.2 0 1 0-8.4 0",
            Shape::Ring => "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
            Shape::Diamond => "M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z",
            Shape::Square => "M-4-4h8v8h-8z",
            Shape::Triangle => "M0-5.5l5.5 9.5h-11z",
            Shape::Star => "M0-7.5L2-2.7 7.1-2.3 3.2 1 4.4 6.1 0 3.4-4.4 6.1-3.2 1-7.1-2.3-2-2.7z",
            Shape::Cross => "M-3.5-3.5l7 7m0-7l-7 7",
            Shape::Band | Shape::Frame => "M-6-6h12v12h-12z",
            Shape::Hatched => "M-6-6h12v12h-12zM-6 0l6-6M-6 6l12-12M0 6l6-6",
            Shape::Line => "M-7 0h14",
            Shape::Tick => "M0-6v12",
            Shape::Dashed => "M-7 0h5m4 0h5",
            Shape::Arrow => "M-7 0h8m0-3l6 3-6 3z",
        };
        let (fill, stroke, weight) = match shape {
            Shape::Ring | Shape::Frame | Shape::Hatched => (WHITE, colour, 1.2),
            Shape::Cross | Shape::Line | Shape::Tick | Shape::Dashed => (colour, colour, 1.6),
            Shape::Arrow => (colour, colour, 1.0),
            Shape::Star => (colour, INK, 0.8),
            // Small marks come in crowds, which white rims would wash out.
            _ if size < 0.7 => (colour, colour, 0.0),
            _ => (colour, WHITE, 0.8),
        };
        html! {
            path d=(outline) transform=(format!("matrix({size} 0 0 {size} {x:.1} {y:.1})"))
                fill=(fill) stroke=(stroke) stroke-width=(weight) {
                @if let Some(title) = title { title { (title) } }
            }
        }
    }
}
