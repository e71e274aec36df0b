//! Watches the measured requests for whatever makes their numbers less than they seem. Pure.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::Outcome;
use crate::engine::workload::Shape;
use crate::record::{Warning, text};
use crate::stats;
use crate::study::OutputLength;

const MOST_FAILED_SHARE: f64 = 0.05;
/// A load without a set number of requests is given up after this many failures in a row.
const HOPELESS_STREAK: u64 = 20;
const LATE_SECONDS: f64 = 0.05;
const MOST_LATE_SHARE: f64 = 0.05;
/// Fewer requests cannot tell a growing queue from chance.
const LEAST_FOR_BACKLOG: usize = 12;

pub struct Doubts {
    shape: Shape,
    output_length: OutputLength,
    cache_wanted: bool,
    requests: u64,
    pub failed: u64,
    failed_in_a_row: u64,
    first_error: Option<String>,
    /// Natural answers that `max_tokens` cut off.
    pub truncated: u64,
    long: u64,
    short: u64,
    without_usage: u64,
    cache_hits: u64,
    late: u64,
    hasher: RandomState,
    prompts: HashSet<u64>,
    /// When each open-loop request was due, and how long it waited for its first token.
    waits: Vec<(f64, f64)>,
}

impl Doubts {
    pub fn new(shape: Shape, output_length: OutputLength, cache_wanted: bool) -> Self {
        Self {
            shape,
            output_length,
            cache_wanted,
            requests: 0,
            failed: 0,
            failed_in_a_row: 0,
            first_error: None,
            truncated: 0,
            long: 0,
            short: 0,
            without_usage: 0,
            cache_hits: 0,
            late: 0,
            hasher: RandomState::new(),
            prompts: HashSet::new(),
            waits: Vec::new(),
        }
    }

    pub fn add(&mut self, outcome: &Outcome) {
        self.requests += 1;
        self.prompts.insert(self.hasher.hash_one(&outcome.request.prompt));
        self.late += u64::from(outcome.sent - outcome.due > LATE_SECONDS);
        if let Some(error) = &outcome.error {
            self.failed += 1;
            self.failed_in_a_row += 1;
            self.first_error.get_or_insert_with(|| error.clone());
            return;
        }
        self.failed_in_a_row = 0;
        let answer = &outcome.answer;
        self.without_usage += u64::from(answer.output_tokens.is_none());
        self.cache_hits += u64::from(answer.cached_tokens.is_some_and(|tokens| tokens > 0.0));
        let asked = f64::from(outcome.request.max_tokens);
        let stopped = |reason| answer.finish_reason.as_deref() == Some(reason);
        self.long += u64::from(answer.output_tokens.is_some_and(|tokens| tokens > asked));
        match self.output_length {
            OutputLength::Fixed => {
                self.short += u64::from(answer.output_tokens.map_or(stopped("stop"), |n| n < asked))
            }
            OutputLength::Natural => self.truncated += u64::from(stopped("length")),
        }
        if self.shape.open_loop {
            self.waits.extend(outcome.ttft().map(|ttft| (outcome.due, ttft)));
        }
    }

    /// Whether going on could only waste time.
    pub fn is_hopeless(&self) -> bool {
        match self.shape.requests {
            Some(planned) => self.exceeds_limit(planned),
            None => self.has_long_streak() && self.exceeds_limit(self.requests),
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
        format!(
            "{} of {} failed; the first: {first}{hint}",
            self.failed,
            text::counted(self.requests as usize, "request")
        )
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let unless_wanted = |count| if self.cache_wanted { 0 } else { count };
        let late = if self.late as f64 > MOST_LATE_SHARE * self.requests as f64 { self.late } else { 0 };
        let counted = [
            (
                "no_usage",
                self.without_usage,
                "came without `usage`, so token metrics are absent; have the server report it",
            ),
            (
                "short_output",
                self.short,
                "stopped before max_tokens and count as they came; check the context size, or use output_length = 'natural",
            ),
            (
                "long_output",
                self.long,
                "went past max_tokens; the server may need its own field for it in extra_body",
            ),
            (
                "repeated_prompts",
                unless_wanted(self.requests - self.prompts.len() as u64),
                "repeated a prompt, which a prefix cache answers faster; give more prompts, or use input_tokens",
            ),
            (
                "cache_hits",
                unless_wanted(self.cache_hits),
                "hit the server's prefix cache; turn it off, or set engine.prefix_cache if you mean to measure it",
            ),
            (
                "load_late",
                late,
                "were sent late, because llem could not keep up with the rate; free a core for it, or lower the rate",
            ),
        ];
        let of = text::counted(self.requests as usize, "request");
        let found = counted.into_iter().filter(|&(_, count, _)| count > 0);
        let counted = found.map(|(code, count, what)| Warning::new(code, format!("{count} of {of} {what}")));
        let failed = (self.failed > 0).then(|| Warning::new("failed_requests", self.failures()));
        failed.into_iter().chain(counted).chain(self.idle_streams()).chain(self.backlog()).collect()
    }

    fn idle_streams(&self) -> Option<Warning> {
        let (requests, streams) = (self.shape.requests?, self.shape.streams);
        let message = format!("only {requests} of {streams} streams had a request to send; raise `requests`");
        (!self.shape.open_loop && requests < streams as u64).then(|| Warning::new("idle_streams", message))
    }

    /// A queue that grows all along shows as first tokens that come ever later.
    fn backlog(&self) -> Option<Warning> {
        let mut waits = Some(self.waits.clone()).filter(|waits| waits.len() >= LEAST_FOR_BACKLOG)?;
        waits.sort_by(|a, b| a.0.total_cmp(&b.0));
        let median = |part: &[(f64, f64)]| {
            let mut waits: Vec<f64> = part.iter().map(|&(_, wait)| wait).collect();
            waits.sort_by(f64::total_cmp);
            stats::quantile(&waits, 0.5)
        };
        let quarter = waits.len() / 4;
        let (early, late) = (median(waits.chunks(quarter).next()?)?, median(waits.rchunks(quarter).next()?)?);
        let span = waits.last()?.0 - waits.first()?.0;
        let (from, to) = (text::duration(early), text::duration(late));
        let message = format!(
            "the engine could not keep up with the arrivals: TTFT grew from {from} to {to}, so latencies depend \
             on how long the load lasts; lower the rate"
        );
        (late - early > early.max(0.1 * span).max(LATE_SECONDS))
            .then(|| Warning::new("engine_overloaded", message))
    }
}

#[cfg(test)]
mod tests {
    use super::super::tally::tests::outcome;
    use super::*;

    fn doubts(shape: Shape, requests: u32, change: impl Fn(u32, &mut Outcome)) -> Doubts {
        let mut doubts = Doubts::new(shape, OutputLength::Fixed, false);
        for index in 0..requests {
            let mut outcome = outcome(true);
            outcome.request.prompt = index.to_string();
            change(index, &mut outcome);
            doubts.add(&outcome);
        }
        doubts
    }

    fn codes(doubts: &Doubts) -> Vec<String> {
        doubts.warnings().into_iter().map(|warning| warning.code.into()).collect()
    }

    const CLOSED: Shape = Shape { open_loop: false, streams: 1, requests: Some(40), seconds: None };
    const OPEN: Shape = Shape { open_loop: true, requests: None, ..CLOSED };

    #[test]
    fn exactly_five_percent_may_fail() {
        let failing =
            |count| doubts(CLOSED, 40, move |at, outcome| outcome.error = (at < count).then(String::new));
        assert!(codes(&failing(0)).is_empty());
        assert_eq!((failing(2).failure(), failing(2).is_hopeless()), (None, false));
        assert_eq!(codes(&failing(2)), ["failed_requests"]);
        assert!(failing(3).failure().is_some() && failing(3).is_hopeless());
    }

    #[test]
    fn a_fixed_length_that_is_missed_either_way_is_flagged() {
        let asking = |tokens| doubts(CLOSED, 40, move |_, outcome| outcome.request.max_tokens = tokens);
        assert_eq!([codes(&asking(7)), codes(&asking(9))], [["long_output"], ["short_output"]]);
    }

    #[test]
    fn one_late_request_is_chance_and_many_are_a_warning() {
        let late = |count| doubts(OPEN, 40, move |at, outcome| outcome.sent += f64::from(at < count));
        assert!(codes(&late(1)).is_empty());
        assert_eq!(codes(&late(4)), ["load_late"]);
    }

    #[test]
    fn a_long_wait_is_no_backlog_unless_it_grows() {
        let served_every = |gap: f64| {
            doubts(OPEN, 40, move |at, outcome| {
                (outcome.due, outcome.sent) = (f64::from(at), f64::from(at));
                outcome.answer.arrivals[0].at = 3.0 + gap * f64::from(at);
            })
        };
        assert!(codes(&served_every(1.0)).is_empty());
        assert_eq!(codes(&served_every(1.3)), ["engine_overloaded"]);
    }
}
