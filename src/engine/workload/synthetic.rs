//! Seeded text and lengths.

use std::sync::LazyLock;

use rand::seq::SliceRandom;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use sha2::{Digest, Sha256};

pub const MOST_TOKENS: u32 = 10_000_000;
/// A longer run of ASCII without a space is many tokens.
const LONGEST_WORD: usize = 20;
const SHUFFLED_PIECE_CHARS: usize = 4;

pub static BUILT_IN: LazyLock<Vec<&str>> = LazyLock::new(|| include_str!("builtin.txt").lines().collect());
/// Common enough to be one token each in the usual vocabularies.
static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| include_str!("words.txt").split_whitespace().collect());

/// The same numbers for the same seed and name, whatever else has been drawn.
pub fn named_generator(seed: u64, name: &str) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(Sha256::digest(format!("{seed} {name}")).into())
}

fn word(random: &mut ChaCha8Rng) -> &'static str {
    WORDS[random.next_u32() as usize % WORDS.len()]
}

pub fn text(random: &mut ChaCha8Rng, words: u32) -> String {
    (0..words).map(|_| word(random)).collect::<Vec<_>>().join(" ")
}

/// A log-normal length.
pub fn length(random: &mut ChaCha8Rng, median: u32, sigma: f64) -> u32 {
    let deviation: f64 = random.sample(StandardNormal);
    ((f64::from(median) * (sigma * deviation).exp()).round() as u32).clamp(1, MOST_TOKENS)
}

/// Text for warm-up: about as many tokens as `original`, and different from its first word on.
/// Text without spaces, such as Chinese, has no words to count, so its own characters are shuffled.
pub fn stand_in(random: &mut ChaCha8Rng, label: &str, original: &str) -> String {
    let is_plain = |word: &str| word.is_ascii() && word.len() <= LONGEST_WORD;
    let words: Vec<&str> = original.split_whitespace().collect();
    // The label takes the place of two words.
    let replaced =
        words.iter().take(words.len().saturating_sub(1).min(2)).take_while(|it| is_plain(it)).count();
    let mut text = label.to_owned();
    for original in &words[replaced..] {
        text.push(' ');
        if is_plain(original) {
            text.push_str(word(random));
        } else {
            let characters: Vec<char> = original.chars().collect();
            let mut pieces: Vec<&[char]> = characters.chunks(SHUFFLED_PIECE_CHARS).collect();
            pieces.shuffle(random);
            text.extend(pieces.into_iter().flatten());
        }
    }
    text
}
