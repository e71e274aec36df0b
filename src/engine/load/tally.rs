//! Adds up the requests of one window into metrics. Pure.

use std::collections::BTreeMap;

use super::{Outcome, Span};
use crate::record::Metrics;
use crate::stats;
use crate::study::Slo;

const PERCENTILES: [(&str, f64); 3] = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)];

pub struct Tally {
    slo: Option<Slo>,
    /// Those that ended inside, failed ones included.
    pub requests: u64,
    /// Those of them that did not fail.
    answered: u64,
    succeeded: u64,
    /// Each becomes None for good with the first request that lacks it.
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    within_slo: Option<f64>,
    cached_tokens: Option<f64>,
    ttft: Vec<f64>,
    tpot: Vec<f64>,
    latency: Vec<f64>,
    itl: Histogram,
}

impl Tally {
    pub fn new(slo: Option<Slo>) -> Self {
        Self {
            slo,
            requests: 0,
            answered: 0,
            succeeded: 0,
            input_tokens: Some(0.0),
            output_tokens: Some(0.0),
            within_slo: slo.map(|_| 0.0),
            cached_tokens: None,
            ttft: Vec::new(),
            tpot: Vec::new(),
            latency: Vec::new(),
            itl: Histogram::default(),
        }
    }

    /// Work counts where it was done; a request's timings count where it was sent.
    pub fn add(&mut self, outcome: &Outcome, window: Span) {
        let answer = &outcome.answer;
        let ends_inside = window.holds(outcome.ended);
        self.requests += u64::from(ends_inside);
        if outcome.error.is_some() {
            return;
        }
        self.succeeded += 1;
        self.answered += u64::from(ends_inside);
        let inside = answer.tokens_by(window.to).zip(answer.tokens_by(window.from));
        add_to(&mut self.output_tokens, inside.map(|(by_end, by_start)| by_end - by_start));
        if window.holds(answer.first_at().unwrap_or(outcome.ended)) {
            add_to(&mut self.input_tokens, answer.input_tokens);
            self.cached_tokens =
                answer.cached_tokens.into_iter().chain(self.cached_tokens).reduce(|a, b| a + b);
        }
        if let Some(slo) = self.slo.filter(|_| ends_inside) {
            add_to(&mut self.within_slo, meets(slo, outcome).map(f64::from));
        }
        if window.holds(outcome.sent) {
            self.ttft.extend(outcome.ttft());
            self.tpot.extend(outcome.tpot());
            self.latency.push(outcome.latency());
        }
        for [earlier, later] in answer.arrivals.array_windows() {
            if window.holds(later.at) {
                self.itl.add(later.at - earlier.at);
            }
        }
    }

    pub fn into_metrics(self, seconds: f64) -> Metrics {
        let mut metrics = Metrics::default();
        metrics.set("requests", self.requests as f64);
        metrics.set("answered_requests", self.answered as f64);
        if self.succeeded == 0 {
            return metrics;
        }
        metrics.set("requests_per_second", self.answered as f64 / seconds);
        metrics.set("input_tokens", self.input_tokens.filter(|&tokens| tokens > 0.0));
        metrics.set("cached_input_tokens", self.cached_tokens);
        metrics.set("output_tokens", self.output_tokens);
        metrics.set("output_tokens_per_second", self.output_tokens.map(|tokens| tokens / seconds));
        metrics.set("goodput_per_second", self.within_slo.map(|requests| requests / seconds));
        for (name, mut values) in [("ttft", self.ttft), ("tpot", self.tpot), ("latency", self.latency)] {
            values.sort_by(f64::total_cmp);
            describe(&mut metrics, name, stats::mean(&values), |share| stats::quantile(&values, share));
        }
        describe(&mut metrics, "itl", self.itl.mean(), |share| self.itl.quantile(share));
        metrics
    }
}

fn add_to(sum: &mut Option<f64>, more: Option<f64>) {
    *sum = sum.zip(more).map(|(sum, more)| sum + more);
}

/// None where a limit on TPOT cannot be checked for want of a count of tokens.
fn meets(slo: Slo, outcome: &Outcome) -> Option<bool> {
    if slo.tpot_seconds.is_some() {
        outcome.answer.output_tokens?;
    }
    let ttft = outcome.ttft().unwrap_or(outcome.latency());
    let slow_start = slo.ttft_seconds.is_some_and(|limit| ttft > limit);
    let slow_tokens = slo.tpot_seconds.zip(outcome.tpot()).is_some_and(|(limit, tpot)| tpot > limit);
    Some(!slow_start && !slow_tokens)
}

fn describe(metrics: &mut Metrics, name: &str, mean: Option<f64>, quantile: impl Fn(f64) -> Option<f64>) {
    metrics.set(&format!("{name}_mean_seconds"), mean);
    for (label, share) in PERCENTILES {
        metrics.set(&format!("{name}_{label}_seconds"), quantile(share));
    }
}

/// An hour of load has tens of millions of gaps between chunks. This keeps them to one part in
/// 4,096, in constant memory.
#[derive(Default)]
struct Histogram {
    counts: BTreeMap<u32, u64>,
    count: u64,
    sum: f64,
}

impl Histogram {
    const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 1 - 12;

    fn add(&mut self, value: f64) {
        *self.counts.entry((value as f32).to_bits() >> Self::DROPPED_BITS).or_default() += 1;
        self.count += 1;
        self.sum += value;
    }

    fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    fn quantile(&self, share: f64) -> Option<f64> {
        let rank = share * self.count.checked_sub(1)? as f64;
        let (below, above) = (self.nth(rank.floor() as u64)?, self.nth(rank.ceil() as u64)?);
        Some(below + (above - below) * rank.fract())
    }

    fn nth(&self, rank: u64) -> Option<f64> {
        let mut seen = 0;
        let (bits, _) = self.counts.iter().find(|&(_, count)| {
            seen += count;
            seen > rank
        })?;
        Some(f32::from_bits(bits << Self::DROPPED_BITS).into())
    }
}

#[cfg(test)]
pub mod tests {
    use super::super::answer::tests::{answer, finish, with_usage, word};
    use super::*;
    use crate::engine::workload::Request;

    /// Sent at 0; four chunks of two tokens each at 1, 2, 3 and 4; finished at 5.
    pub fn outcome(usage: bool) -> Outcome {
        let last = if usage { with_usage(finish(), 10, 8) } else { finish() };
        Outcome {
            request: Request { index: 0, line: None, prompt: "p".into(), max_tokens: 8, due: None },
            due: 0.0,
            sent: 0.0,
            ended: 5.0,
            answer: answer(&[word(), word(), word(), word(), last]),
            error: None,
        }
    }

    fn metrics(outcomes: &[Outcome], window: Span, slo: Option<Slo>) -> Metrics {
        let mut tally = Tally::new(slo);
        outcomes.iter().for_each(|outcome| tally.add(outcome, window));
        tally.into_metrics(10.0)
    }

    #[test]
    fn tpot_is_per_token_and_itl_per_chunk() {
        let metrics = metrics(&[outcome(true)], Span::ALWAYS, None);
        let names = ["ttft_p50", "latency_p99", "tpot_mean", "itl_p95"];
        assert_eq!(
            names.map(|name| metrics.get(&format!("{name}_seconds")).unwrap()),
            [1.0, 5.0, 4.0 / 7.0, 1.0]
        );
        assert_eq!(metrics.get("output_tokens_per_second"), Some(0.8));
    }

    #[test]
    fn one_answer_without_usage_leaves_the_totals_absent() {
        let slo = Slo { ttft_seconds: None, tpot_seconds: Some(1.0), latency_seconds: None };
        let metrics = metrics(&[outcome(true), outcome(false), outcome(true)], Span::ALWAYS, Some(slo));
        for name in ["input_tokens", "output_tokens", "output_tokens_per_second", "goodput_per_second"] {
            assert_eq!(metrics.get(name), None, "{name}");
        }
        assert_eq!(metrics.get("requests"), Some(3.0));
    }

    #[test]
    fn a_window_counts_only_what_is_inside() {
        let metrics = metrics(&[outcome(true)], Span { from: 1.0, to: 3.5 }, None);
        let names = ["output_tokens", "requests", "input_tokens", "ttft_mean_seconds"];
        assert_eq!(names.map(|name| metrics.get(name)), [Some(4.0), Some(0.0), None, None]);
    }

    #[test]
    fn goodput_counts_the_requests_that_meet_both_limits() {
        let goodput = |ttft, tpot| {
            let slo = Slo { ttft_seconds: Some(ttft), tpot_seconds: Some(tpot), latency_seconds: None };
            metrics(&[outcome(true)], Span::ALWAYS, Some(slo)).get("goodput_per_second").unwrap()
        };
        assert_eq!([goodput(1.0, 0.6), goodput(0.9, 0.6), goodput(1.0, 0.5)], [0.1, 0.0, 0.0]);
    }

    #[test]
    fn the_histogram_agrees_with_the_exact_quantiles() {
        let values: Vec<f64> = (1..=500).map(|n| f64::from(n * n) * 1e-6).collect();
        let mut histogram = Histogram::default();
        values.iter().for_each(|&value| histogram.add(value));
        for share in [0.0, 0.5, 0.99, 1.0] {
            let ratio = histogram.quantile(share).unwrap() / stats::quantile(&values, share).unwrap();
            assert!((ratio - 1.0).abs() < 1.0 / 4096.0, "{share}: {ratio}");
        }
    }
}
