//! Measures brackets before parsing, because each level makes the parser nearly three times slower.

/// One more level would turn a second of parsing into several.
pub const DEEPEST_BRACKETS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Brackets,
    Quotes,
    LongQuotes,
    Comment,
    LineComment,
    Backticks,
}

/// The offset of the first bracket that is over the limit.
pub fn too_deep(text: &str) -> Option<usize> {
    use Inside::*;
    let (mut open, mut depth, mut offset) = (Vec::new(), 0, 0);
    while let Some(rest) = text.as_bytes().get(offset..).filter(|rest| !rest.is_empty()) {
        let inside = open.last().copied();
        let (length, opens, closes) = match (inside.unwrap_or(Brackets), rest) {
            (Brackets | Comment, [b'{', b'-', ..]) => (2, Some(Comment), false),
            (Brackets, [b'-', b'-', ..]) => (2, Some(LineComment), false),
            (Brackets, [b'\'', b'\'', b'\n', ..]) => (2, Some(LongQuotes), false),
            (Brackets, [b'"', ..]) => (1, Some(Quotes), false),
            (Brackets, [b'`', ..]) => (1, Some(Backticks), false),
            (Brackets, [b'(' | b'[' | b'{', ..]) => (1, Some(Brackets), false),
            (Quotes | LongQuotes, [b'$', b'{', ..]) => (2, Some(Brackets), false),
            (Quotes, [b'\\', ..]) => (2, None, false),
            (LongQuotes, [b'\'', b'\'', b'\'', ..] | [b'\'', b'\'', b'$', b'{', ..]) => (3, None, false),
            (LongQuotes, [b'\'', b'\'', ..]) | (Comment, [b'-', b'}', ..]) => (2, None, true),
            (Brackets, [b')' | b']' | b'}', ..])
            | (Quotes, [b'"', ..])
            | (Backticks, [b'`', ..])
            | (LineComment, [b'\n', ..]) => (1, None, true),
            _ => (1, None, false),
        };
        open.extend(opens);
        depth += usize::from(opens == Some(Brackets));
        depth -= usize::from(closes && open.pop() == Some(Brackets));
        if depth > DEEPEST_BRACKETS {
            return Some(offset);
        }
        offset += length;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_of_code_count() {
        let many = "(".repeat(20);
        let harmless =
            format!("-- {many}\n{{- {{- -}} {many} -}} \"\\\"{many}\" `{many}` ''\n''${{{many}''' ''");
        assert_eq!(too_deep(&format!("{harmless} [[[[[(((({{}}))))]]]]] ()")), None);
        assert_eq!(too_deep(&format!("{harmless}{many}")), Some(harmless.len() + DEEPEST_BRACKETS));
        assert_eq!(too_deep(&"\"${".repeat(11)), Some(31));
    }
}
