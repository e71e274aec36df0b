//! What the chunks of one streamed answer add up to. Pure.

use serde::Deserialize;
use serde_json::Value;

use crate::engine::endpoint::error_text;

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<WireUsage>,
    timings: Option<Timings>,
    error: Option<Value>,
    /// Of an error that is not wrapped in `error`.
    message: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    delta: Option<Delta>,
    text: Value,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    reasoning: Value,
    reasoning_content: Value,
    tool_calls: Value,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<f64>,
}

/// llama.cpp's own account of a request.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Timings {
    pub prompt_ms: Option<f64>,
    pub predicted_ms: Option<f64>,
    cache_n: Option<f64>,
}

/// A chunk that carried output.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: f64,
    /// Zero unless the chunk had `usage`.
    pub tokens_so_far: f32,
    /// Of its text.
    pub bytes: u32,
}

#[derive(Debug, Default)]
pub struct Texts {
    pub response: String,
    pub reasoning: String,
}

#[derive(Debug, Default)]
pub struct Answer {
    pub arrivals: Vec<Arrival>,
    pub finish_reason: Option<String>,
    pub input_tokens: Option<f64>,
    /// None unless `usage` came with or after the last output.
    pub output_tokens: Option<f64>,
    pub cached_tokens: Option<f64>,
    pub timings: Timings,
    /// Kept only where they are saved, or said again in the next turn.
    pub texts: Option<Texts>,
    finished_at: Option<f64>,
    done: bool,
}

impl Answer {
    pub fn new(keep_text: bool) -> Self {
        Self { texts: keep_text.then(Texts::default), ..Self::default() }
    }

    /// Takes one event's data. The error is in the server's words.
    pub fn take(&mut self, data: &str, at: f64) -> Result<(), String> {
        match data.trim() {
            "" => return Ok(()),
            "[DONE]" => {
                self.done = true;
                return Ok(());
            }
            _ => {}
        }
        let chunk: Chunk =
            serde_json::from_str(data).map_err(|_| format!("a chunk that makes no sense: {data}"))?;
        if let Some(error) = chunk.error.or(chunk.message.filter(|_| chunk.choices.is_none())) {
            return Err(error_text(&error));
        }
        let has_choice = chunk.choices.as_ref().is_some_and(|choices| !choices.is_empty());
        let mut bytes = 0;
        for choice in chunk.choices.into_iter().flatten() {
            bytes += self.take_choice(choice, at)?;
        }
        let before = if bytes > 0 { self.output_tokens.take() } else { self.output_tokens };
        self.take_counts(chunk.usage, chunk.timings);
        // A special token has no text, and shows only in a running count.
        let counts_along =
            self.arrivals.last().map_or(self.finish_reason.is_none(), |it| it.tokens_so_far > 0.0);
        if bytes > 0 || (has_choice && counts_along && self.output_tokens > before) {
            let tokens_so_far = self.output_tokens.unwrap_or(0.0) as f32;
            self.arrivals.push(Arrival { at, tokens_so_far, bytes: bytes as u32 });
        }
        Ok(())
    }

    /// Returns the bytes of its output.
    fn take_choice(&mut self, choice: Choice, at: f64) -> Result<usize, String> {
        let delta = choice.delta.unwrap_or_default();
        let response = first_output([&delta.content, &choice.text]);
        let reasoning = first_output([&delta.reasoning, &delta.reasoning_content]);
        if let Some(texts) = &mut self.texts {
            texts.response.extend(response.and_then(Value::as_str));
            texts.reasoning.extend(reasoning.and_then(Value::as_str));
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            if matches!(reason.as_str(), "abort" | "error" | "cancelled") {
                return Err(format!("finish_reason is {reason}"));
            }
            self.finish_reason = Some(reason);
            self.finished_at.get_or_insert(at);
        }
        let outputs = [response, reasoning, first_output([&delta.tool_calls])].into_iter().flatten();
        Ok(outputs.map(|output| output.as_str().map_or(1, str::len)).sum())
    }

    fn take_counts(&mut self, usage: Option<WireUsage>, timings: Option<Timings>) {
        // Ollama fills in zeros before it knows.
        let counted = |tokens: Option<f64>| tokens.filter(|&tokens| tokens > 0.0);
        if let Some(timings) = timings {
            self.timings = timings;
            self.cached_tokens = timings.cache_n.or(self.cached_tokens);
        }
        let Some(usage) = usage else { return };
        self.input_tokens = counted(usage.prompt_tokens).or(self.input_tokens);
        let truly_empty =
            self.arrivals.is_empty() && self.finish_reason.is_some() && self.input_tokens.is_some();
        let output = if truly_empty { usage.completion_tokens } else { counted(usage.completion_tokens) };
        self.output_tokens = output.or(self.output_tokens);
        self.cached_tokens =
            usage.prompt_tokens_details.and_then(|it| it.cached_tokens).or(self.cached_tokens);
    }

    /// The server has said that no more output follows.
    pub fn is_finished(&self) -> bool {
        self.finish_reason.is_some() || self.done
    }

    /// No text, and no token but perhaps the one that ends an answer.
    pub fn is_empty(&self) -> bool {
        let was_cut_off = self.finish_reason.as_deref() == Some("length");
        let least = if was_cut_off { 1.0 } else { 2.0 };
        self.arrivals.iter().all(|arrival| arrival.bytes == 0) && self.output_tokens < Some(least)
    }

    /// Nothing of use can follow.
    pub fn is_complete(&self) -> bool {
        self.done || (self.finish_reason.is_some() && self.output_tokens.is_some())
    }

    pub fn first_at(&self) -> Option<f64> {
        self.arrivals.first().map(|arrival| arrival.at)
    }

    /// A last token may have no text, so the chunk that finishes counts. One with only `usage` does not.
    pub fn last_at(&self) -> Option<f64> {
        self.arrivals.last().map(|arrival| arrival.at).into_iter().chain(self.finished_at).reduce(f64::max)
    }

    /// The tokens that had arrived by then: by the running count if every chunk has one, else in
    /// proportion to the chunks.
    pub fn tokens_by(&self, time: f64) -> Option<f64> {
        let total = self.output_tokens?;
        if self.last_at().is_some_and(|last| last <= time) {
            return Some(total);
        }
        let chunks = self.arrivals.partition_point(|arrival| arrival.at <= time);
        let Some(latest) = chunks.checked_sub(1).and_then(|at| self.arrivals.get(at)) else {
            return Some(0.0);
        };
        let by_share = (total * chunks as f64 / self.arrivals.len() as f64).round();
        Some(if latest.tokens_so_far > 0.0 { latest.tokens_so_far.into() } else { by_share })
    }
}

fn first_output<const N: usize>(fields: [&Value; N]) -> Option<&Value> {
    let is_output = |value: &&Value| {
        value.as_str().is_some_and(|text| !text.is_empty())
            || value.as_array().is_some_and(|parts| !parts.is_empty())
    };
    fields.into_iter().find(is_output)
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// Chunks that arrive one a second, from 1.
    pub fn answer(chunks: &[Value]) -> Answer {
        let mut answer = Answer::new(true);
        for (chunk, at) in chunks.iter().zip(1..) {
            answer.take(&chunk.to_string(), f64::from(at)).unwrap();
        }
        answer
    }

    pub fn delta(delta: Value) -> Value {
        json!({"choices": [{"delta": delta, "finish_reason": null}], "usage": null})
    }

    pub fn word() -> Value {
        delta(json!({"content": " a"}))
    }

    pub fn finish() -> Value {
        json!({"choices": [{"delta": {}, "finish_reason": "length"}]})
    }

    pub fn with_usage(mut chunk: Value, input: u32, output: u32) -> Value {
        chunk["usage"] = json!({"prompt_tokens": input, "completion_tokens": output});
        chunk
    }

    #[test]
    fn a_role_is_no_token_but_reasoning_and_a_space_are() {
        let roles = [
            json!({"role": "assistant"}),
            json!({"content": null}),
            json!({"content": "", "tool_calls": []}),
        ];
        for first in [json!({"reasoning": "hm"}), json!({"reasoning_content": "hm"}), json!({"content": " "})]
        {
            let chunks: Vec<_> = roles.iter().cloned().chain([first]).map(delta).collect();
            assert_eq!(answer(&chunks).first_at(), Some(4.0));
        }
    }

    #[test]
    fn usage_counts_once_wherever_it_comes() {
        let empty = json!({"choices": []});
        for chunks in [
            vec![word(), word(), with_usage(finish(), 9, 5)],
            vec![word(), word(), finish(), with_usage(empty.clone(), 9, 5)],
            vec![with_usage(word(), 9, 2), with_usage(word(), 9, 5), finish()],
            vec![with_usage(word(), 0, 0), word(), with_usage(finish(), 0, 0), with_usage(empty, 9, 5)],
        ] {
            let answer = answer(&chunks);
            assert_eq!((answer.input_tokens, answer.output_tokens), (Some(9.0), Some(5.0)));
            assert_eq!((answer.arrivals.len(), answer.last_at(), answer.is_complete()), (2, Some(3.0), true));
        }
    }

    #[test]
    fn a_token_without_text_arrives_where_the_count_runs_along() {
        let blank = || delta(json!({"content": ""}));
        let running =
            [with_usage(blank(), 9, 0), with_usage(word(), 9, 1), with_usage(blank(), 9, 2), finish()];
        assert_eq!(answer(&running).arrivals.iter().map(|it| it.at).collect::<Vec<_>>(), [2.0, 3.0]);
    }

    #[test]
    fn missing_zero_or_outdated_usage_gives_no_count() {
        for first in [word(), with_usage(word(), 9, 1)] {
            let answer = answer(&[first, word(), with_usage(finish(), 0, 0)]);
            assert_eq!((answer.output_tokens, answer.is_complete()), (None, false));
        }
    }

    #[test]
    fn tokens_at_an_edge_follow_the_running_count_or_else_the_chunks() {
        let running = answer(&[with_usage(word(), 9, 1), with_usage(word(), 9, 8), finish()]);
        let final_only = answer(&[word(), word(), with_usage(finish(), 9, 8)]);
        let times = [0.5, 1.5, 9.0];
        assert_eq!(times.map(|time| running.tokens_by(time).unwrap()), [0.0, 1.0, 8.0]);
        assert_eq!(times.map(|time| final_only.tokens_by(time).unwrap()), [0.0, 4.0, 8.0]);
    }

    #[test]
    fn an_error_is_found_however_it_is_wrapped() {
        for data in [
            r#"{"error": {"message": "no"}}"#,
            r#"{"error": "no"}"#,
            r#"{"object": "error", "message": "no"}"#,
        ] {
            assert_eq!(Answer::default().take(data, 1.0), Err("no".into()));
        }
        assert!(Answer::default().take(r#"{"choices": [{"finish_reason": "abort"}]}"#, 1.0).is_err());
    }
}
