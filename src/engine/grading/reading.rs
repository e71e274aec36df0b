//! Finds the final answer in what a model wrote. Pure.

use std::sync::LazyLock;

use regex::Regex;

/// None only if the pattern is faulty, which the tests would show.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new($text).ok());
        PATTERN.as_ref()
    }};
}

/// What each `\boxed{…}` holds, from the last.
fn boxed(text: &str) -> Option<Vec<&str>> {
    let found =
        pattern!(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")?.captures_iter(text);
    Some(last_first(found.filter_map(|found| Some(found.get(1)?.as_str()))))
}

/// The sentence that follows each "the answer is" and the like, from the last.
fn announced(text: &str) -> Option<Vec<&str>> {
    let announcement = pattern!(
        r"(?i)(?:\banswer\b[*_ ]*(?:to [^.\n]{0,40}?)?(?:is\b|:|=|would be|will be|\n)|\b(?:option|choice) is\b)(?:[\s:*]|\\\[|\$\$)*"
    )?;
    let end = pattern!(r"\n|\.\s|$")?;
    let sentences = announcement.find_iter(text).filter_map(|found| {
        let rest = &text[found.end()..];
        Some(&rest[..end.find(rest)?.start()])
    });
    Some(last_first(sentences))
}

fn bold(text: &str) -> Option<Vec<&str>> {
    Some(last_first(pattern!(r"\*\*[^*\n]+\*\*")?.find_iter(text).map(|found| found.as_str())))
}

fn last_first<'a>(found: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut found: Vec<&str> = found.collect();
    found.reverse();
    found
}

/// In order. A hyphen after a word, a digit or a bracket is no sign.
pub fn numbers(text: &str) -> Vec<f64> {
    let read = || {
        let thousands = pattern!(r"(?:\{,\}|,\\!|\\,|[\u{a0}\u{202f}\u{2009}])(\d{3})")?;
        let text = text.replace('−', "-").replace("\\$", "$");
        let text = thousands.replace_all(&text, ",$1");
        let text = pattern!(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")?.replace_all(&text, "$1/$2");
        let number = pattern!(
            r"(\B-)?[$€£]?([0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?\b|[0-9]+\.[0-9]+|\B\.[0-9]+|[0-9]+)(?:/([0-9]+))?"
        )?;
        let values = number.captures_iter(&text).filter_map(|found| {
            let value: f64 = found.get(2)?.as_str().replace(',', "").parse().ok()?;
            let below: f64 = found.get(3).map_or("1", |it| it.as_str()).parse().ok()?;
            let is_negative = found.get(1).is_some_and(|sign| !text[..sign.start()].ends_with(')'));
            Some(if is_negative { -value } else { value } / below).filter(|value| value.is_finite())
        });
        Some(values.collect())
    };
    read().unwrap_or_default()
}

/// In a box; after GSM8K's `####`; after "the answer is"; in bold in the last line that has a number; else the last.
pub fn number(text: &str) -> Option<f64> {
    let result = |part: &str| numbers(part.rsplit('=').next()?).first().copied();
    let in_sentence =
        |sentence: &str| bold(sentence)?.into_iter().find_map(result).or_else(|| result(sentence));
    // Markdown's headings begin with `####` too, and go on in words.
    let marked =
        pattern!(r"(?m)####[ \t]*([^\p{L}\n]+)$")?.find_iter(text).last().map(|found| found.as_str());
    let last_line = text.lines().rfind(|line| !numbers(line).is_empty())?;
    // A remark in brackets often repeats the working.
    let without_remark = pattern!(r"\([^()]*\)[\s.]*$")?.replace(last_line, "");
    (boxed(text)?.into_iter().chain(marked).find_map(result))
        .or_else(|| announced(text)?.into_iter().find_map(in_sentence))
        .or_else(|| bold(last_line)?.into_iter().filter(|it| !it.contains("Step")).find_map(result))
        .or_else(|| numbers(&without_remark).pop())
        .or_else(|| numbers(last_line).pop())
}

/// Those that name the choices, or the first ten where only the question's text has them.
pub fn letters(choices: &[String]) -> impl Iterator<Item = char> {
    ('A'..='Z').take(if choices.is_empty() { 10 } else { choices.len() })
}

/// The letter in a box, after "the answer is", at the start or in bold; else the one choice that the text names.
pub fn choice(text: &str, choices: &[String]) -> Option<char> {
    let is_choice = |letter: &char| letters(choices).any(|it| it == *letter);
    let only = |mut found: Vec<char>| {
        found.sort_unstable();
        found.dedup();
        found.first().copied().filter(|_| found.len() == 1)
    };
    let by_text = |part: &str| {
        let named = |test: fn(&str, &str) -> bool| {
            only(
                letters(choices)
                    .zip(choices)
                    .filter(|(_, choice)| test(part, choice))
                    .map(|it| it.0)
                    .collect(),
            )
        };
        named(is_same).or_else(|| named(holds))
    };
    // `A` and `I` are words too, so they count only before a mark or at the end.
    let leading = |part: &str| {
        let start = pattern!(
            r"^(?:[\s*_(\[{$]|\\\(|\\[a-z]+\{|(?i:option|choice)\b)*(?:([A-Za-z])(?:[)\]}*$:,\n]|\.(?:\s|\*|$)|\s*$| is\b| because\b| -)|([B-HJ-Z])\s)"
        )?;
        let found = start.captures(part)?;
        found.get(1).or(found.get(2))?.as_str().to_uppercase().chars().next().filter(is_choice)
    };
    let lettered = |parts: Vec<&str>| only(parts.into_iter().filter_map(leading).collect());
    let standing_alone = || {
        let found = pattern!(r"\b(?:[B-HJ-Z]\b|[AI](?:[).:,*]|$| or\b| and\b))")?.find_iter(text.trim());
        only(found.filter_map(|it| it.as_str().chars().next()).filter(is_choice).collect())
    };
    let mut stated = boxed(text)?.into_iter().chain(announced(text)?);
    (stated.find_map(|part| leading(part).or_else(|| by_text(part))))
        .or_else(|| lettered(bold(text)?))
        // A text that goes through the choices, line by line, begins with A.
        .or_else(|| leading(text).and_then(|_| lettered(text.lines().collect())))
        .or_else(standing_alone)
        .or_else(|| by_text(text))
}

/// Without case, extra spaces, and the marks around it.
pub fn bare(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let is_mark = |c: char| " *_`\"'“”".contains(c);
    words.trim_start_matches(is_mark).trim_end_matches(|c| is_mark(c) || ".!".contains(c)).to_owned()
}

pub fn is_same(text: &str, answer: &str) -> bool {
    bare(text) == bare(answer)
}

/// As whole words, so that 8 is in neither 18 nor 8.5.
pub fn holds(text: &str, answer: &str) -> bool {
    let (text, answer) = (bare(text), bare(answer));
    // Scripts without spaces have no edges of words.
    let is_letter = |c: char| c.is_alphanumeric() && c < '\u{e00}';
    let goes_on =
        |edge: Option<char>, mut beyond: Box<dyn Iterator<Item = char> + '_>| match (edge, beyond.next()) {
            (Some(edge), Some('.' | ',')) => {
                edge.is_ascii_digit() && beyond.next().is_some_and(|c| c.is_ascii_digit())
            }
            (Some(edge), Some(next)) => is_letter(edge) && is_letter(next),
            _ => false,
        };
    !answer.is_empty()
        && text.match_indices(&answer).any(|(at, _)| {
            !goes_on(answer.chars().next(), Box::new(text[..at].chars().rev()))
                && !goes_on(answer.chars().next_back(), Box::new(text[at + answer.len()..].chars()))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_final_number_is_found_as_models_write_it() {
        for (text, expected) in [
            ("She has 3 + 4 = 7 eggs.\n#### 7\n\nQuestion: 12 more", 7.0),
            ("#### Step 1\nAdd 3.\n#### Step 2\nThat makes 9.", 9.0),
            ("So she pays $1,234.50 in total.", 1234.5),
            (r"\[ \boxed{\$70{,}000} \] for 2 houses", 70_000.0),
            (r"First $\boxed{3}$, but no: $\boxed{\frac{1}{2}}$", 0.5),
            (r"\boxed{\text{18 dollars}}", 18.0),
            ("**Step 3:** They walk **45 miles** in 3 days.", 45.0),
            ("**Step 3:** That leaves 12.", 12.0),
            ("The answer is 540. I checked it 2 times.", 540.0),
            ("The answer is 3 + 4 = 7", 7.0),
            ("**Final Answer:**\n\nIn 4 weeks he earns **$960**.", 960.0),
            ("It falls to −5 degrees", -5.0),
            ("The loss is -$20.", -20.0),
            ("So 10-3", 3.0),
            ("There are 26 left (30 - 4).", 26.0),
            ("The sizes are 1,2,3", 3.0),
            ("It costs 1\u{202f}250\u{202f}000", 1_250_000.0),
            ("About .5", 0.5),
        ] {
            assert_eq!(number(text), Some(expected), "{text}");
        }
        assert_eq!(number("I do not know."), None);
    }

    #[test]
    fn the_chosen_letter_is_found_as_models_write_it() {
        let choices = ["a red fox", "Vitamin C", "the sun", "4"].map(String::from);
        for (text, expected) in [
            (" C", Some('C')),
            ("b) Vitamin C", Some('B')),
            ("B. Vitamin C\n\nIt is found in fruit.", Some('B')),
            ("A. is wrong.\nB. is wrong.\nThe correct answer is (D).", Some('D')),
            ("A good question. I think **C. the sun** fits.", Some('C')),
            (r"So $\boxed{\text{D}}$", Some('D')),
            ("**Answer:** A", Some('A')),
            ("The answer is A because foxes are red.", Some('A')),
            ("The answer is a red fox.", Some('A')),
            ("The answer is Vitamin C.", Some('B')),
            ("A star, so it must be the sun", Some('C')),
            ("I would go with D, on balance.", Some('D')),
            ("A. a red fox\nB. Vitamin C\nC. the sun", None),
            ("Either A or B.", None),
            ("A cat sat.", None),
            ("E", None),
        ] {
            assert_eq!(choice(text, &choices), expected, "{text}");
        }
    }

    #[test]
    fn an_answer_is_contained_only_as_whole_words() {
        let texts = ["It has 8.", "**8** legs", "18", "8.5", "1,8", "eighty"];
        assert_eq!(
            texts.map(|text| holds(text, "8") || holds(text, "Eight")),
            [true, true, false, false, false, false]
        );
        assert!(
            holds("首都是东京。", "东京")
                && is_same(" **Paris**.\n", "paris")
                && !is_same("Paris, Texas", "Paris")
        );
    }
}
