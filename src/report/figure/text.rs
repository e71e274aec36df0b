//! Text in a figure: how wide it is, and how it is made to fit.

use maud::{Markup, html};

use super::style::Point;
use crate::record::text::printable;

pub const SIZE: f64 = 12.0;
/// From one line of text to the next.
pub const LINE: f64 = 16.0;

/// Printable, and without the two characters that XML forbids besides.
pub fn safe(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The viewer chooses the font of an SVG, so this is the wider of Arial and DejaVu Sans Condensed.
fn advance(c: char) -> f64 {
    SIZE * match c {
        'i' | 'j' | 'l' | 'I' | ' ' | '.' | ',' | ':' | ';' | '\'' | '/' | '|' => 0.3,
        'f' | 'r' | 't' | '-' | '(' | ')' | '[' | ']' | '!' => 0.37,
        'm' | 'M' | 'W' | '%' | '@' | '…' => 0.95,
        'w' | 'A'..='Z' | '=' | '+' | '<' | '>' | '#' | '&' | '^' | '~' | '−' | '×' | '±' => 0.76,
        ' '..='ÿ' => 0.575,
        '\u{100}'..='\u{10ff}' => 0.75,
        _ => 1.2,
    }
}

pub fn width(text: &str) -> f64 {
    printable(text).chars().map(advance).sum()
}

/// How many of the characters fit in that room.
fn fitting(chars: impl Iterator<Item = char>, mut room: f64) -> usize {
    let fits = |c: &char| {
        room -= advance(*c);
        room >= 0.0
    };
    chars.take_while(fits).count()
}

/// Keeps both ends, since long names tend to differ at the end.
pub fn shorten(text: &str, room: f64) -> String {
    let text = safe(text);
    if width(&text) <= room {
        return text;
    }
    let (chars, room): (Vec<char>, _) = (text.chars().collect(), room - advance('…'));
    let head = fitting(chars.iter().copied(), room / 3.0);
    let tail = fitting(chars.iter().rev().copied(), room * 2.0 / 3.0);
    chars[..head].iter().chain(&['…']).chain(&chars[chars.len() - tail..]).collect()
}

/// Breaks at spaces.
pub fn wrap(text: &str, room: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if width(line) + advance(' ') + width(word) <= room => *line += &format!(" {word}"),
            _ => lines.push(shorten(word, room)),
        }
    }
    lines
}

#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// With its middle at the point's height.
pub fn draw([x, y]: Point, anchor: Anchor, text: &str) -> Markup {
    let anchor = match anchor {
        Anchor::Start => None,
        Anchor::Middle => Some("middle"),
        Anchor::End => Some("end"),
    };
    html! { text x=(format!("{x:.1}")) y=(format!("{:.1}", y + 4.0)) text-anchor=[anchor] { (safe(text)) } }
}

/// Reading upwards.
pub fn upright([x, y]: Point, anchor: Anchor, text: &str) -> Markup {
    html! { g transform=(format!("rotate(-90 {x:.1} {y:.1})")) { (draw([x, y], anchor, text)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_keeps_both_ends_and_fits() {
        assert_eq!(shorten("meta-llama/Llama-3.1-70B-Instruct", 120.0), "meta-…70B-Instruct");
        for room in [-5.0, 0.0, 30.0, 200.0] {
            assert!(width(&shorten(&"模型é\n".repeat(40), room)) <= room.max(advance('…')));
        }
        assert_eq!(wrap("one two three", 50.0), ["one two", "three"]);
    }
}
