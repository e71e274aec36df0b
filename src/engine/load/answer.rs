//! What the chunks of one streamed answer add up to. Pure.

use super::chunk::{Choice, Chunk, Output, Timings, Usage};
use super::think_tags::{self, Tag, ThinkTags};
use crate::engine::endpoint::error_text;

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
    pub embedded_texts: Option<f64>,
    pub timings: Timings,
    /// Of all that was streamed, reasoning included.
    pub characters: usize,
    /// The first of `arrivals` that is no reasoning.
    pub answer_from: Option<usize>,
    /// As `usage` gives them.
    pub reported_reasoning: Option<f64>,
    has_streamed_reasoning: bool,
    tags: ThinkTags,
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
            bytes += self.take_choice(&choice, at)?;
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
    fn take_choice(&mut self, choice: &Choice, at: f64) -> Result<usize, String> {
        let mut bytes = 0;
        choice.for_each_output(&mut |output| bytes += self.take_output(output));
        if let Some(reason) = choice.finish_reason()? {
            self.finish_reason = Some(reason);
            self.finished_at.get_or_insert(at);
        }
        Ok(bytes)
    }

    fn take_output(&mut self, output: Output) -> usize {
        let (Output::Content(text) | Output::Reasoning(text)) = output else {
            self.answer_from.get_or_insert(self.arrivals.len());
            return 1;
        };
        self.characters += if text.is_ascii() { text.len() } else { text.chars().count() };
        if let Output::Content(_) = output {
            self.take_content(text);
        } else {
            self.has_streamed_reasoning = true;
            self.texts.iter_mut().for_each(|texts| texts.reasoning.push_str(text));
        }
        text.len()
    }

    fn take_content(&mut self, text: &str) {
        let was_inside = self.tags.is_inside();
        if let Some(texts) = &mut self.texts {
            if was_inside { &mut texts.reasoning } else { &mut texts.response }.push_str(text);
        }
        let mut answer = text;
        if let Some(tag) = self.tags.take(text) {
            // All the content up to here has turned out to be reasoning.
            (self.has_streamed_reasoning, self.answer_from) = (true, None);
            answer = if let Tag::Closed(rest) = tag { &text[text.len() - rest..] } else { "" };
            if let Some(Texts { response, reasoning }) = &mut self.texts {
                let all = std::mem::take(reasoning) + response;
                let thought = all.strip_suffix(answer).unwrap_or(&all);
                *reasoning = thought.replacen(think_tags::OPEN, "", 1).replacen(think_tags::CLOSE, "", 1);
                *response = answer.into();
            }
        }
        // Models put blank lines between their reasoning and their answer.
        if self.answer_from.is_none()
            && !self.tags.is_inside()
            && !(self.has_streamed_reasoning && answer.trim().is_empty())
        {
            self.answer_from = Some(self.arrivals.len());
        }
    }

    fn take_counts(&mut self, usage: Option<Usage>, timings: Option<Timings>) {
        if let Some(timings) = timings {
            self.timings = timings;
            self.cached_tokens = timings.cache_n.or(self.cached_tokens);
        }
        let Some(usage) = usage else { return };
        // Ollama fills in zeros before it knows.
        self.input_tokens = usage.prompt_tokens.filter(|&tokens| tokens > 0.0).or(self.input_tokens);
        let truly_empty =
            self.arrivals.is_empty() && self.finish_reason.is_some() && self.input_tokens.is_some();
        if let Some((output, reasoning)) = usage.output_tokens(self.arrivals.len())
            && (output > 0.0 || truly_empty)
        {
            (self.output_tokens, self.reported_reasoning) = (Some(output), reasoning);
        }
        self.cached_tokens = usage.cached_tokens().or(self.cached_tokens);
    }

    /// For an answer that comes in one piece.
    pub fn end_at(&mut self, at: f64) {
        (self.finished_at, self.done) = (Some(at), true);
    }

    /// The server gave no count of what this kind of answer is measured in.
    pub fn lacks_usage(&self) -> bool {
        if self.embedded_texts.is_some() { self.input_tokens.is_none() } else { self.output_tokens.is_none() }
    }

    /// By `usage`, or else the tokens that came before the answer. None if nothing shows any reasoning.
    pub fn reasoning_tokens(&self) -> Option<f64> {
        let total = self.output_tokens?;
        let streamed = || match self.answer_from {
            Some(chunks) => self.tokens_in(chunks, total),
            None => total,
        };
        self.reported_reasoning.or(self.has_streamed_reasoning.then(streamed))
    }

    pub fn first_answer_at(&self) -> Option<f64> {
        Some(self.arrivals.get(self.answer_from?)?.at)
    }

    /// The server has said that no more output follows.
    pub fn is_finished(&self) -> bool {
        self.finish_reason.is_some() || self.done
    }

    /// No text, and no token but perhaps the one that ends an answer.
    pub fn is_empty(&self) -> bool {
        let was_cut_off = self.finish_reason.as_deref() == Some("length");
        let least = if was_cut_off { 1.0 } else { 2.0 };
        self.embedded_texts.is_none()
            && self.arrivals.iter().all(|arrival| arrival.bytes == 0)
            && self.output_tokens < Some(least)
    }

    /// Nothing of use can follow.
    pub fn is_complete(&self) -> bool {
        self.done || (self.finish_reason.is_some() && self.output_tokens.is_some())
    }

    /// Vectors come in one piece, which counts as a chunk.
    pub fn chunks(&self) -> usize {
        self.arrivals.len() + usize::from(self.embedded_texts.is_some())
    }

    pub fn first_chunk_at(&self) -> Option<f64> {
        self.first_at().or(self.embedded_texts.and(self.finished_at))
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
        Some(self.tokens_in(self.arrivals.partition_point(|arrival| arrival.at <= time), total))
    }

    fn tokens_in(&self, chunks: usize, total: f64) -> f64 {
        match chunks.checked_sub(1).and_then(|at| self.arrivals.get(at)) {
            None => 0.0,
            Some(latest) if latest.tokens_so_far > 0.0 => latest.tokens_so_far.into(),
            Some(_) => (total * chunks as f64 / self.arrivals.len() as f64).round(),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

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
    fn reasoning_is_told_from_the_answer_however_it_comes() {
        let contents = |texts: [&str; 4]| texts.map(|text| json!({"content": text}));
        let thinking =
            |text| json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]});
        let field = |text| json!({"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "text": text}]});
        for deltas in [
            contents(["<think>a", "<b</think>", "\n", "c"]),
            contents(["<th", "ink>a<b</", "think>", "\nc"]),
            contents(["a", "<b", "</think", ">\nc"]),
            [
                thinking("a"),
                thinking("<b"),
                json!({"content": "\n"}),
                json!({"content": [{"type": "text", "text": "c"}]}),
            ],
            [field("a"), field("<b"), json!({"content": "\n"}), json!({"content": "c"})],
        ] {
            let answer = answer(&[&deltas.clone().map(delta)[..], &[with_usage(finish(), 9, 4)]].concat());
            let Texts { reasoning, response } = answer.texts.as_ref().unwrap();
            assert_eq!((&**reasoning, &**response), ("a<b", "\nc"), "{deltas:?}");
            assert_eq!(
                (answer.first_answer_at(), answer.reasoning_tokens()),
                (Some(4.0), Some(3.0)),
                "{deltas:?}"
            );
        }
    }

    #[test]
    fn a_tag_in_the_middle_of_an_answer_opens_no_reasoning() {
        let answer = answer(&[word(), delta(json!({"content": "<think>"})), with_usage(finish(), 9, 2)]);
        assert_eq!((answer.first_answer_at(), answer.reasoning_tokens()), (Some(1.0), None));
    }

    #[test]
    fn reasoning_is_part_of_the_output_wherever_it_is_counted() {
        for usage in [
            json!({"completion_tokens": 60, "total_tokens": 69, "completion_tokens_details": {"reasoning_tokens": 45}}),
            json!({"completion_tokens": 15, "total_tokens": 69, "completion_tokens_details": {"reasoning_tokens": 45}}),
            json!({"completion_tokens": 15, "reasoning_tokens": 45}),
            json!({"completion_tokens": 15, "total_tokens": 69}),
        ] {
            let mut last = json!({"choices": [], "usage": usage});
            last["usage"]["prompt_tokens"] = 9.into();
            let answer = answer(&[word(), finish(), last]);
            assert_eq!(
                (answer.output_tokens, answer.reasoning_tokens()),
                (Some(60.0), Some(45.0)),
                "{usage}"
            );
        }
    }

    #[test]
    fn cached_tokens_are_read_under_any_name() {
        for name in ["prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"] {
            let usage = json!({"prompt_tokens": 9, name: 7, "prompt_tokens_details": {"cached_tokens": 0}});
            assert_eq!(answer(&[json!({"choices": [], "usage": usage})]).cached_tokens, Some(7.0));
        }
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
        for reason in ["abort", "content_filter", "SAFETY", "insufficient_system_resource"] {
            let data = json!({"choices": [{"finish_reason": reason}]}).to_string();
            assert_eq!(Answer::default().take(&data, 1.0), Err(format!("finish_reason is {reason}")));
        }
    }
}
