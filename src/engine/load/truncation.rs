//! Finds prompts that the server cut to fit its context, which only their `usage` shows. Pure.

use std::collections::HashMap;

use super::outcome::RequestOutcome;
use crate::engine::preset;
use crate::study::{Engine, EngineKind};

const OLLAMA_DEFAULT_CONTEXT: f64 = 4096.0;
/// Counts may differ by this much without any cut.
const SLACK_TOKENS: f64 = 32.0;
const MOST_TEMPLATE_TOKENS: f64 = 96.0;
/// Two prompts may begin with the same word by chance.
const CHANCE_TOKENS: f64 = 2.0;
const LEAST_CONTEXT_TOKENS: f64 = 128.0;

/// The requests with the highest count of input tokens.
#[derive(Default)]
struct Longest {
    tokens: f64,
    requests: u64,
    fewest_bytes: usize,
    most_bytes: usize,
}

#[derive(Default)]
pub struct CutPrompts {
    /// Of Ollama, which cuts in silence where other engines refuse.
    context: Option<f64>,
    certain: u64,
    /// Input tokens, and those of them that may be a chat template's, which every prompt shares.
    tokens: f64,
    template_tokens: f64,
    longest: Longest,
    /// The input tokens of the latest turn, by conversation under way.
    earlier_turns: HashMap<u64, (u32, f64)>,
}

impl CutPrompts {
    pub fn new(engine: &Engine) -> Self {
        let mut parameters = preset::ollama_parameters(engine);
        let given = parameters.rfind(|(name, _)| *name == "num_ctx").and_then(|(_, tokens)| tokens.as_f64());
        let context = (engine.kind == EngineKind::Ollama).then_some(given.unwrap_or(OLLAMA_DEFAULT_CONTEXT));
        Self { context, ..Self::default() }
    }

    pub fn add(&mut self, outcome: &RequestOutcome) {
        let (request, Some(tokens)) = (&outcome.request, outcome.answer.input_tokens) else { return };
        let texts = request.messages.iter().map(|message| message.text());
        let (bytes, least) =
            texts.fold((0, 0), |(bytes, least), text| (bytes + text.len(), least + least_tokens(&text)));
        self.tokens += tokens;
        self.template_tokens += (tokens - least as f64).clamp(0.0, MOST_TEMPLATE_TOKENS) + CHANCE_TOKENS;
        let earlier = self.earlier_turns.remove(&request.conversation);
        if outcome.turns_left > 0 {
            self.earlier_turns.insert(request.conversation, (request.turn, tokens));
        }
        let has_shrunk = earlier.is_some_and(|(turn, earlier)| turn < request.turn && tokens < earlier);
        let fills_context = self.context.is_some_and(|context| (context - 1.0..=context).contains(&tokens));
        self.certain += u64::from(has_shrunk || fills_context || tokens + SLACK_TOKENS < 0.98 * least as f64);
        let longest = &mut self.longest;
        if tokens > longest.tokens {
            *longest = Longest { tokens, requests: 0, fewest_bytes: bytes, most_bytes: bytes };
        }
        if tokens == longest.tokens {
            longest.requests += 1;
            (longest.fewest_bytes, longest.most_bytes) =
                (longest.fewest_bytes.min(bytes), longest.most_bytes.max(bytes));
        }
    }

    /// Prompts of quite different sizes that all count exactly the most were cut there too.
    pub fn count(&self) -> u64 {
        let Longest { tokens, requests, fewest_bytes, most_bytes } = self.longest;
        let is_a_limit =
            tokens >= LEAST_CONTEXT_TOKENS && requests >= 3 && most_bytes as f64 > 1.5 * fewest_bytes as f64;
        self.certain.max(if is_a_limit { requests } else { 0 })
    }

    /// The share of the input that a cache finds again even in prompts that have nothing in common.
    pub fn template_share(&self) -> f64 {
        self.template_tokens / self.tokens.max(1.0)
    }

    pub fn cause_and_fix(&self) -> &'static str {
        match self.context {
            Some(_) => {
                "were cut to Ollama's context, so less was measured than was sent; raise `num_ctx=` in engine.args"
            }
            None => "count fewer input tokens than were sent, so the server cut them; raise its context size",
        }
    }
}

/// No usual tokeniser joins two words, or packs more than a few characters into one token.
fn least_tokens(text: &str) -> usize {
    let of_word = |word: &str| match word.len() {
        0..32 => 1,
        _ if word.is_ascii() => word.bytes().filter(u8::is_ascii_alphanumeric).count() / 16 + 1,
        _ => word.chars().filter(|c| c.is_alphanumeric() && !c.is_ascii()).count() / 6 + 1,
    };
    text.split_ascii_whitespace().map(of_word).sum()
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::{Value, json};

    use super::super::outcome::tests::outcome;
    use super::*;
    use crate::engine::workload::ChatMessage;

    /// Of prompts with the input tokens that the server counted, as one conversation or as several.
    fn cut(engine: Value, is_conversation: bool, prompts: &[(String, u32)]) -> u64 {
        let mut cut = CutPrompts::new(&serde_json::from_value(engine).unwrap());
        for ((prompt, tokens), turn) in prompts.iter().zip(1..) {
            let mut outcome = RequestOutcome { turns_left: is_conversation.into(), ..outcome(true) };
            (outcome.request.messages, outcome.request.turn) =
                (vec![Rc::new(ChatMessage::user(prompt))], turn);
            outcome.answer.input_tokens = Some((*tokens).into());
            cut.add(&outcome);
        }
        cut.count()
    }

    #[test]
    fn each_sign_of_a_cut_is_seen() {
        let (any, words) = (|| json!({"kind": "openai"}), |count| "a ".repeat(count));
        assert_eq!(cut(any(), false, &[(words(4000), 4030), (words(300), 420), (words(20), 10)]), 0);
        assert_eq!(cut(any(), false, &[(words(4000), 512), ("漢字".repeat(2000), 500)]), 2);
        assert_eq!(cut(any(), false, &[300, 400, 500].map(|count| (words(count), 512))), 3);
        assert_eq!(cut(any(), true, &[(words(300), 400), (words(350), 380)]), 1);
        assert_eq!(cut(json!({"kind": "ollama", "args": ["num_ctx=512"]}), false, &[(words(450), 512)]), 1);
    }
}
