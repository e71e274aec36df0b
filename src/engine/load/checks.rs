//! Watches the requests of a load for failures, and for whatever makes their numbers misleading. Pure.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::outcome::{GIVEN_UP, RequestOutcome};
use super::pace::{MOST_HIDDEN_SHARE, Pace};
use super::truncation::CutPrompts;
use crate::engine::workload::LoadShape;
use crate::record::{Metrics, Warning, code, metric, text};
use crate::study::{Engine, EngineKind, OutputLength, Workload};

const MOST_FAILED_SHARE: f64 = 0.05;
/// A load without a set number of requests is given up after this many failures in a row.
const HOPELESS_STREAK: u64 = 20;
const LATE_SECONDS: f64 = 0.05;
const MOST_LATE_SHARE: f64 = 0.05;
/// Caches keep whole blocks, of up to this size.
const LEAST_CACHED_TOKENS: u32 = 256;

/// Answers that missed their length, and by how many tokens in all.
#[derive(Clone, Copy, Default)]
struct Excess {
    requests: u64,
    tokens: f64,
}

impl Excess {
    fn add(&mut self, tokens: f64) {
        self.requests += u64::from(tokens > 0.0);
        self.tokens += tokens.max(0.0);
    }
}

#[derive(Default)]
pub struct RequestChecks {
    shape: LoadShape,
    output_length: OutputLength,
    cache_wanted: bool,
    /// llem has no preset that turns this engine's cache off.
    may_have_cache: bool,
    has_long_prefix: bool,
    pub requests: u64,
    pub failed: u64,
    /// These do not count against the engine's share of failures.
    pub given_up: u64,
    failed_in_a_row: u64,
    first_error: Option<String>,
    unsent_turns: u64,
    /// Natural answers that `max_tokens` cut off.
    pub truncated: u64,
    asked_tokens: f64,
    long: Excess,
    /// Answers that the model ended, and those that the context did.
    stopped: Excess,
    short: Excess,
    without_usage: u64,
    hidden_pace: u64,
    late: u64,
    late_seconds: f64,
    ttft_seconds: f64,
    repeated: u64,
    hasher: RandomState,
    openings: HashSet<u64>,
    cut_prompts: CutPrompts,
}

impl RequestChecks {
    pub fn new(shape: LoadShape, workload: &Workload, engine: &Engine) -> Self {
        Self {
            shape,
            output_length: workload.output_length,
            cache_wanted: engine.asks_for_prefix_cache(),
            may_have_cache: matches!(engine.kind, EngineKind::Openai | EngineKind::Ollama),
            has_long_prefix: workload.shared_prefix_tokens >= LEAST_CACHED_TOKENS,
            cut_prompts: CutPrompts::new(engine),
            ..Self::default()
        }
    }

    pub fn add(&mut self, outcome: &RequestOutcome) {
        let RequestOutcome { request, answer, .. } = outcome;
        self.requests += 1;
        self.repeated +=
            u64::from(request.turn == 1 && !self.openings.insert(self.hasher.hash_one(&request.messages)));
        self.late += u64::from(outcome.sent - outcome.due > LATE_SECONDS);
        self.late_seconds += outcome.sent - outcome.due;
        self.ttft_seconds += outcome.ttft().unwrap_or(outcome.latency());
        match outcome.error.as_deref() {
            Some(GIVEN_UP) => return self.given_up += 1,
            Some(error) => {
                self.failed += 1;
                self.failed_in_a_row += 1;
                self.unsent_turns += u64::from(outcome.turns_left);
                self.first_error.get_or_insert_with(|| error.into());
                return;
            }
            None => self.failed_in_a_row = 0,
        }
        self.cut_prompts.add(outcome);
        self.without_usage += u64::from(answer.lacks_usage());
        self.hidden_pace += u64::from(outcome.pace() == Pace::Hidden);
        let asked = f64::from(request.max_tokens);
        let is_stopped = answer.finish_reason.as_deref() == Some("stop");
        // Without `usage`, chunks are all that tells how early it stopped.
        let by_chunks = if is_stopped { (answer.arrivals.len() as f64).min(asked - 1.0) } else { asked };
        let tokens = answer.output_tokens.unwrap_or(by_chunks);
        self.asked_tokens += asked;
        self.long.add(tokens - asked);
        match self.output_length {
            OutputLength::Fixed if is_stopped => self.stopped.add(asked - tokens),
            OutputLength::Fixed => self.short.add(asked - tokens),
            OutputLength::Natural => {
                self.truncated += u64::from(answer.finish_reason.as_deref() == Some("length"))
            }
        }
    }

    pub fn answered(&self) -> u64 {
        self.requests - self.failed - self.given_up
    }

    pub fn has_stopped_early(&self) -> bool {
        self.stopped.requests > 0
    }

    /// For a timed load that can send no more than this.
    pub fn of_at_most(mut self, requests: Option<u64>) -> Self {
        self.shape.requests = self.shape.requests.or(requests);
        self
    }

    /// Whether going on could only waste time.
    pub fn is_hopeless(&self) -> bool {
        match self.shape.requests {
            Some(planned) if self.exceeds_limit(planned) => true,
            Some(_) if self.shape.seconds.is_none() => false,
            _ => self.has_long_streak() && self.exceeds_limit(self.requests),
        }
    }

    pub fn has_long_streak(&self) -> bool {
        self.failed_in_a_row >= HOPELESS_STREAK
    }

    fn exceeds_limit(&self, out_of: u64) -> bool {
        self.failed as f64 > MOST_FAILED_SHARE * out_of as f64
    }

    /// Why the experiment has failed, if it has.
    pub fn failure(&self) -> Option<String> {
        if self.requests == 0 {
            return Some("no request was sent: duration_seconds is too short".into());
        }
        let limit = MOST_FAILED_SHARE * 100.0;
        self.exceeds_limit(self.requests)
            .then(|| format!("over {limit}% of the requests failed. {}", self.failures()))
    }

    /// `3 of 8 failed; the first: …`
    pub fn failures(&self) -> String {
        let first = self.first_error.as_deref().unwrap_or_default();
        let hint =
            if first.contains("ignore_eos") { " (output_length = 'natural does not send it)" } else { "" };
        let unsent = match self.unsent_turns {
            0 => String::new(),
            turns => format!(
                "; {} of their conversations went unsent",
                text::counted(turns as usize, "later turn")
            ),
        };
        format!(
            "{} of {} failed; the first: {first}{hint}{unsent}",
            self.failed,
            text::counted(self.requests as usize, "request")
        )
    }

    /// `metrics` are the window's. An engine that `cannot_fix_length` is not blamed for answers that the model ended.
    pub fn warnings(&self, metrics: &Metrics, are_tagged: bool, cannot_fix_length: bool) -> Vec<Warning> {
        let if_over =
            |count: u64, share: f64, of: u64| if count as f64 > share * of as f64 { count } else { 0 };
        let of_all = |count: u64| count as f64 / self.requests as f64;
        let missing_tokens = self.short.tokens + if cannot_fix_length { 0.0 } else { self.stopped.tokens };
        let may_hit = self.may_have_cache && metrics.get(metric::HIT_RATE) != Some(0.0);
        let repeated = if may_hit && !self.cache_wanted && !are_tagged { self.repeated } else { 0 };
        let counted = [
            (
                code::NO_USAGE,
                self.without_usage,
                0.0,
                "came without `usage`, so token metrics are absent; have the server report it",
            ),
            (
                code::SHORT_OUTPUT,
                self.short.requests + self.stopped.requests,
                missing_tokens / self.asked_tokens,
                if missing_tokens > 0.0 {
                    "stopped before max_tokens; check the context size, or use output_length = 'natural"
                } else {
                    "stopped before max_tokens, as Ollama or extra_body lets them; compare per token, or use output_length = 'natural"
                },
            ),
            (
                code::LONG_OUTPUT,
                self.long.requests,
                self.long.tokens / self.asked_tokens,
                "went past max_tokens; the server may need its own field for it in extra_body",
            ),
            (
                code::PROMPTS_CUT,
                self.cut_prompts.count(),
                of_all(self.cut_prompts.count()),
                self.cut_prompts.cause_and_fix(),
            ),
            (
                code::BUFFERED_OUTPUT,
                if_over(self.hidden_pace, MOST_HIDDEN_SHARE, self.answered()),
                0.0,
                "got many tokens at once with their first, so TPOT, ITL and what depends on them are absent, and TTFT \
                 includes decoding; turn off buffering in the server or its proxy, have it send `usage` with each chunk, or free a core for llem",
            ),
            (
                code::REPEATED_PROMPTS,
                repeated,
                of_all(repeated),
                "repeated a prompt, which a prefix cache answers faster; give more prompts, or use input_tokens",
            ),
            (
                code::LOAD_LATE,
                if_over(self.late, MOST_LATE_SHARE, self.requests),
                self.late_seconds / self.ttft_seconds,
                "were sent late, because llem could not keep up with the rate; free a core for it, or lower the rate",
            ),
        ];
        let of = text::counted(self.requests as usize, "request");
        let counted =
            counted.into_iter().filter(|&(_, count, ..)| count > 0).map(|(code, count, share, what)| {
                let warning = Warning::new(code, format!("{count} of {of} {what}"));
                if code.effect.spoils() { warning.by(share) } else { warning }
            });
        let failed = (self.failed > 0)
            .then(|| Warning::new(code::FAILED_REQUESTS, self.failures()).by(of_all(self.failed)));
        failed
            .into_iter()
            .chain(counted)
            .chain(self.cache(metrics, are_tagged, of_all(repeated)))
            .chain(self.shape.idle_streams())
            .collect()
    }

    fn cache(&self, metrics: &Metrics, are_tagged: bool, repeated_share: f64) -> Option<Warning> {
        // A running server's gauges also count the hits of its other users.
        let is_ours = !are_tagged || self.cache_wanted || metrics.get("cached_input_tokens").is_some();
        let hits = metrics.get(metric::HIT_RATE).filter(|_| is_ours).unwrap_or(0.0);
        let share = (hits - self.cut_prompts.template_share()).max(hits * repeated_share);
        if self.cache_wanted {
            let message = "the requests share a prefix and engine.prefix_cache is set, but the server reported no hits \
                           on it; check that the model has a prefix cache, and that the prefixes fit into it";
            return (self.has_long_prefix && self.requests > 1 && share <= 0.0)
                .then(|| Warning::new(code::NO_CACHE_HITS, message));
        }
        let message = format!(
            "{:.0}% of the input came from the server's prefix cache; turn it off, or set engine.prefix_cache if you \
             mean to measure it",
            100.0 * hits
        );
        (share > 0.0).then(|| Warning::new(code::CACHE_HITS, message).by(share))
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::json;

    use super::super::outcome::tests::outcome;
    use super::*;
    use crate::engine::workload::ChatMessage;

    fn checks(shape: LoadShape, requests: u32, change: impl Fn(u32, &mut RequestOutcome)) -> RequestChecks {
        let engine = serde_json::from_value(json!({"kind": "openai"})).unwrap();
        let mut checks = RequestChecks::new(shape, &Workload::default(), &engine);
        for index in 0..requests {
            let mut outcome = outcome(true);
            outcome.request.messages = vec![Rc::new(ChatMessage::user(index.to_string()))];
            change(index, &mut outcome);
            checks.add(&outcome);
        }
        checks
    }

    fn codes(checks: &RequestChecks) -> Vec<String> {
        checks
            .warnings(&Metrics::default(), false, false)
            .into_iter()
            .map(|warning| warning.code.into())
            .collect()
    }

    fn closed() -> LoadShape {
        LoadShape {
            streams: 1,
            turns: 1,
            requests: Some(40),
            conversations: Some(40),
            ..LoadShape::default()
        }
    }

    fn open() -> LoadShape {
        LoadShape { open_loop: true, requests: None, ..closed() }
    }

    #[test]
    fn a_defect_spoils_only_where_it_is_large_enough_to_matter() {
        let spoils =
            |checks: RequestChecks| checks.warnings(&Metrics::default(), false, false)[0].effect().spoils();
        let failing = |of| checks(open(), of, |at, outcome| outcome.error = (at == 0).then(String::new));
        let short = |count| {
            checks(closed(), 40, move |at, outcome| outcome.request.max_tokens += u32::from(at < count))
        };
        assert_eq!([failing(1000), failing(40), short(2), short(40)].map(spoils), [false, true, false, true]);
    }

    #[test]
    fn exactly_five_percent_may_fail() {
        let failing =
            |count| checks(closed(), 40, move |at, outcome| outcome.error = (at < count).then(String::new));
        assert!(codes(&failing(0)).is_empty());
        assert_eq!((failing(2).failure(), failing(2).is_hopeless()), (None, false));
        assert_eq!(codes(&failing(2)), ["failed_requests"]);
        assert!(failing(3).failure().is_some() && failing(3).is_hopeless());
    }

    #[test]
    fn a_timed_load_of_a_known_size_is_hopeless_once_it_is_sure_to_fail() {
        let timed = LoadShape { seconds: Some(60.0), ..open() };
        let half_fail = || checks(timed, 40, |at, outcome| outcome.error = (at % 2 == 0).then(String::new));
        let hopeless = [None, Some(400), Some(399)].map(|most| half_fail().of_at_most(most).is_hopeless());
        assert_eq!(hopeless, [false, false, true]);
    }

    #[test]
    fn a_fixed_length_that_is_missed_either_way_is_flagged() {
        let asking = |tokens| checks(closed(), 40, move |_, outcome| outcome.request.max_tokens = tokens);
        assert_eq!([codes(&asking(7)), codes(&asking(9))], [["long_output"], ["short_output"]]);
    }

    #[test]
    fn one_late_request_is_chance_and_many_are_a_warning() {
        let late = |count| checks(open(), 40, move |at, outcome| outcome.sent += f64::from(at < count));
        assert!(codes(&late(1)).is_empty());
        assert_eq!(codes(&late(4)), ["load_late"]);
    }
}
