//! Text in a figure: how wide it is, and how it is made to fit.

use std::collections::{BTreeMap, BTreeSet};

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

/// Keeps both ends.
pub fn shorten(text: &str, room: f64) -> String {
    shorten_among(text, [], room)
}

/// Keeps what tells it from each of the others, and as much around that as fits.
pub fn shorten_among<'a>(text: &str, others: impl IntoIterator<Item = &'a str>, room: f64) -> String {
    if width(text) <= room {
        return safe(text);
    }
    let difference = |other: &str| text.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let others = others.into_iter().filter(|other| *other != text);
    let mut telling = BTreeSet::from_iter(others.map(|other| difference(other).min(text.len() - 1)));
    if telling.is_empty() {
        telling = [0, text.len() - 1].into();
    }
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '.');
    match keep(words, &telling, room) {
        (kept, true) if width(&kept) >= room / 2.0 => safe(&kept),
        _ => safe(&keep(text.split_inclusive(|_| true), &telling, room).0),
    }
}

/// The pieces nearest to the telling bytes that fit, and whether those bytes are all among them.
fn keep<'a>(pieces: impl Iterator<Item = &'a str>, telling: &BTreeSet<usize>, room: f64) -> (String, bool) {
    let (mut nearest, mut end) = (Vec::new(), 0);
    for piece in pieces {
        let before = telling.range(..end).next_back().map(|at| end - at);
        let after = telling.range(end..).next().map(|at| (at + 1).saturating_sub(end + piece.len()));
        nearest.push((before.into_iter().chain(after).min(), end, piece));
        end += piece.len();
    }
    nearest.sort_unstable();
    let (mut kept, mut fitting) = (BTreeMap::new(), "…".to_owned());
    for (distance, start, piece) in nearest {
        kept.insert(start, piece);
        let (mut text, mut reached) = (String::new(), 0);
        for (&start, piece) in kept.iter().chain([(&end, &"")]) {
            text.extend([if start > reached { "…" } else { "" }, piece]);
            reached = start + piece.len();
        }
        if width(&text) > room {
            return (fitting, distance > Some(0));
        }
        fitting = text;
    }
    (fitting, true)
}

/// Breaks at spaces, and within a word that is longer than a line.
pub fn wrap<'a>(text: &'a str, room: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let split = |word: &'a str, may_end: fn(char) -> bool| {
        let is_long = width(word.trim_end()) > room;
        word.split_inclusive(move |c| is_long && may_end(c))
    };
    for word in text.split_inclusive(' ') {
        for piece in split(word, |c| !c.is_alphanumeric()).flat_map(|part| split(part, |_| true)) {
            match lines.last_mut() {
                Some(line) if width(line) + width(piece.trim_end()) <= room => *line += piece,
                _ => lines.push(piece.to_owned()),
            }
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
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
        assert_eq!(shorten("meta-llama/Llama-3.1-70B-Instruct", 120.0), "meta-…Instruct");
        for room in [-5.0, 0.0, 30.0, 200.0] {
            assert!(width(&shorten(&"模型é\n".repeat(40), room)) <= room.max(advance('…')));
        }
        assert_eq!(wrap("one two three", 50.0), ["one two", "three"]);
    }

    #[test]
    fn labels_that_differ_still_differ_when_short() {
        let label = |size, streams| {
            format!("model=meta-llama/Llama-3.1-{size}B-Instruct streams={streams} dtype=bfloat16")
        };
        let labels = [label(8, 1), label(8, 16), label(70, 1), label(70, 16)];
        for room in (70..400).step_by(10).map(f64::from) {
            let short = |text: &String| shorten_among(text, labels.iter().map(String::as_str), room);
            let all = BTreeSet::from_iter(labels.iter().map(short));
            assert!(all.len() == 4 && all.iter().all(|text| width(text) <= room), "{all:?}");
        }
    }
}
