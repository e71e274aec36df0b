//! The time per output token of one answer, where its chunks show it. Pure.

use super::answer::Answer;

/// No engine makes tokens this quickly, so chunks this close were held back and sent together.
const LEAST_TRUE_GAP_SECONDS: f64 = 0.000_25;
/// A few chunks can land in one read by chance.
const LEAST_HELD_CHUNKS: usize = 5;
/// A shorter wait for the first chunk cannot have hidden much decoding.
const LEAST_HIDING_SECONDS: f64 = 0.04;
/// One long word looks like two tokens.
const LEAST_BUNDLED_TOKENS: f64 = 3.0;
const MOST_ERROR_SHARE: f64 = 0.03;

/// Metrics of the pace stand if no more than this share of the answers hid theirs.
pub const MOST_HIDDEN_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    SecondsPerToken(f64),
    OneToken,
    /// The server gave no count of tokens.
    Uncounted,
    /// Many tokens arrived with the first, so when they were made is unknown.
    Hidden,
}

pub fn of(answer: &Answer, sent: f64) -> Pace {
    if was_held(answer, sent) {
        return Pace::Hidden;
    }
    let Some(tokens) = answer.output_tokens else { return Pace::Uncounted };
    if tokens <= 1.0 {
        return Pace::OneToken;
    }
    let first = answer.arrivals.first().zip(tokens_in_first_chunk(answer, tokens));
    match first.zip(answer.last_at()) {
        Some(((first, held), last)) if held < tokens => {
            Pace::SecondsPerToken((last - first.at) / (tokens - held))
        }
        _ => Pace::Hidden,
    }
}

fn was_held(answer: &Answer, sent: f64) -> bool {
    let gaps = answer.arrivals.array_windows().map(|[earlier, later]| later.at - earlier.at);
    // By the mean so far, so that one pause of llem's own does not end the count.
    let mut seconds = 0.0;
    let is_quick = |(count, gap): (u32, f64)| {
        seconds += gap;
        (seconds < f64::from(count) * LEAST_TRUE_GAP_SECONDS, gap < LEAST_TRUE_GAP_SECONDS)
    };
    let last_quick =
        (1..).zip(gaps).map(is_quick).enumerate().filter(|(_, quick)| *quick == (true, true)).last();
    let held = last_quick.map_or(1, |(gap, _)| gap + 2);
    let waited = answer.first_at().map_or(0.0, |first| first - sent);
    held >= LEAST_HELD_CHUNKS
        && held as f64 > MOST_ERROR_SHARE * answer.arrivals.len() as f64
        && waited > LEAST_HIDING_SECONDS.max(4.0 * LEAST_TRUE_GAP_SECONDS * held as f64)
}

/// By the running count. Without one it is taken for one token, unless its share of the text says
/// that this would put the pace off.
fn tokens_in_first_chunk(answer: &Answer, tokens: f64) -> Option<f64> {
    let first = answer.arrivals.first()?;
    if first.tokens_so_far > 0.0 {
        return Some(first.tokens_so_far.into());
    }
    let bytes: f64 = answer.arrivals.iter().map(|arrival| f64::from(arrival.bytes)).sum();
    let most = tokens - answer.arrivals.len() as f64 + 1.0;
    let likely = (tokens * f64::from(first.bytes) / bytes.max(1.0)).round().min(most);
    (likely < LEAST_BUNDLED_TOKENS || likely - 1.0 <= MOST_ERROR_SHARE * (tokens - 1.0)).then_some(1.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::answer::tests::{delta, finish, with_usage};
    use super::*;

    /// Of chunks with so many tokens at so many milliseconds.
    fn pace(chunks: impl Iterator<Item = (u32, f64)>, counts_along: bool) -> Pace {
        let (mut answer, mut tokens, mut last) = (Answer::new(false), 0, 0.0);
        for (more, at) in chunks {
            (tokens, last) = (tokens + more, at / 1000.0);
            let chunk = delta(json!({"content": " a".repeat(more as usize)}));
            let chunk = if counts_along { with_usage(chunk, 9, tokens) } else { chunk };
            answer.take(&chunk.to_string(), last).unwrap();
        }
        answer.take(&with_usage(finish(), 9, tokens).to_string(), last).unwrap();
        match of(&answer, 0.0) {
            Pace::SecondsPerToken(seconds) => Pace::SecondsPerToken((seconds * 1e4).round() / 1e4),
            other => other,
        }
    }

    #[test]
    fn ten_milliseconds_a_token_are_found_or_known_to_be_hidden() {
        let right = Pace::SecondsPerToken(0.01);
        let steady = (1..=20).map(|token| (1, 10.0 * f64::from(token)));
        let bundled = [(16, 160.0)].into_iter().chain(steady.clone().skip(16));
        let held =
            (0..40).map(|token| (1, 400.0 + 0.03 * f64::from(token) + if token > 1 { 4.0 } else { 0.0 }));
        let in_blocks = (0..60).map(|token| (1, 200.0 * f64::from(1 + token / 20)));
        assert_eq!([pace(steady, false), pace(bundled.clone(), true)], [right; 2]);
        let hidden = [
            pace(bundled, false),
            pace(held.clone(), false),
            pace(held, true),
            pace(in_blocks, false),
            pace([(20, 200.0)].into_iter(), true),
        ];
        assert_eq!(hidden, [Pace::Hidden; 5]);
    }
}
