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
    tokens_so_far: f64,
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
    /// Kept only where they are saved.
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
        let mut has_output = false;
        for choice in chunk.choices.into_iter().flatten() {
            has_output |= self.take_choice(choice, at)?;
        }
        if has_output {
            self.output_tokens = None;
        }
        self.take_counts(chunk.usage, chunk.timings);
        if has_output {
            self.arrivals.push(Arrival { at, tokens_so_far: self.output_tokens.unwrap_or(0.0) });
        }
        Ok(())
    }

    fn take_choice(&mut self, choice: Choice, at: f64) -> Result<bool, String> {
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
        Ok(response.or(reasoning).or(first_output([&delta.tool_calls])).is_some())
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
        self.finish_reason.is_some() || (self.done && !self.arrivals.is_empty())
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
        Some(if latest.tokens_so_far > 0.0 { latest.tokens_so_far } else { by_share })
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
