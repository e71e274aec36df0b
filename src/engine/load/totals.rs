//! Adds up the requests of one window into metrics. Pure.

use super::histogram::Histogram;
use super::outcome::{RequestOutcome, WORST_SLO_RATIO};
use super::pace::{MOST_HIDDEN_SHARE, Pace};
use super::steady::Span;
use crate::record::{Metrics, metric};
use crate::stats;
use crate::study::Slo;

const PERCENTILES: [(&str, f64); 3] = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)];

#[derive(Default)]
pub struct WindowTotals {
    slo: Option<Slo>,
    /// The share of the requests that must meet it.
    attainment: Option<f64>,
    /// Those that ended inside, failed ones included.
    requests: u64,
    /// Those of them that did not fail, and those of these that met the SLO.
    answered: u64,
    good: u64,
    /// Each becomes None for good with the first request that lacks it.
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    /// Each is None until a request has it.
    cached_tokens: Option<f64>,
    reasoning_tokens: Option<f64>,
    embedded_texts: Option<f64>,
    itl: Histogram,
    /// The rest are of the study's own requests, wherever they were.
    timed: u64,
    with_hidden_pace: u64,
    /// Its limit on TPOT could be neither confirmed nor refuted.
    unjudged: u64,
    slo_ratios: Vec<f64>,
    ttft: Vec<f64>,
    tpot: Vec<f64>,
    latency: Vec<f64>,
    /// Endless where all the output was reasoning.
    first_answer: Vec<f64>,
    speeds: Vec<f64>,
    /// Characters and tokens.
    input_text: (f64, f64),
    output_text: (f64, f64),
}

impl WindowTotals {
    pub fn new(slo: Option<Slo>, attainment: Option<f64>) -> Self {
        Self { slo, attainment, input_tokens: Some(0.0), output_tokens: Some(0.0), ..Self::default() }
    }

    pub fn add_timings(&mut self, outcome: &RequestOutcome) {
        self.timed += 1;
        if let Some(ratio) = self.slo.map(|slo| outcome.slo_ratio(slo)) {
            self.unjudged += u64::from(ratio.is_none());
            self.slo_ratios.push(ratio.unwrap_or(WORST_SLO_RATIO));
        }
        if outcome.error.is_some() {
            return;
        }
        self.with_hidden_pace += u64::from(outcome.pace() == Pace::Hidden);
        self.ttft.extend(outcome.ttft());
        self.tpot.extend(outcome.tpot());
        self.latency.push(outcome.latency());
        self.first_answer.extend(outcome.first_answer_or_never());
        if let Some(tokens) =
            outcome.answer.output_tokens.filter(|_| outcome.answer.reasoning_tokens() <= Some(0.0))
        {
            self.output_text =
                (self.output_text.0 + outcome.answer.characters as f64, self.output_text.1 + tokens);
        }
        self.speeds.extend(outcome.answer.output_tokens.map(|tokens| tokens / outcome.latency()));
        let messages = &outcome.request.messages;
        if let Some(tokens) = outcome
            .answer
            .input_tokens
            .filter(|_| outcome.request.images == 0 && messages.iter().all(|it| it.is_only_text()))
        {
            self.input_text.0 += messages.iter().map(|it| it.text().chars().count()).sum::<usize>() as f64;
            self.input_text.1 += tokens;
        }
    }

    /// Work counts where it was done. An answer that was broken off `has_ended` nowhere.
    pub fn add_work(&mut self, outcome: &RequestOutcome, window: Span, has_ended: bool) {
        let (answer, ends_inside) = (&outcome.answer, has_ended && window.holds(outcome.ended));
        self.requests += u64::from(ends_inside);
        let first_at = answer.first_at().unwrap_or(outcome.ended);
        if outcome.error.is_some() || first_at > window.to || outcome.ended <= window.from {
            return;
        }
        self.answered += u64::from(ends_inside);
        let is_good = self.slo.is_some_and(|slo| outcome.meets(slo));
        self.good += u64::from(ends_inside && is_good);
        let inside = answer.tokens_by(window.to).zip(answer.tokens_by(window.from));
        add_to(&mut self.output_tokens, inside.map(|(by_end, by_start)| by_end - by_start));
        if window.holds(first_at) {
            add_to(&mut self.input_tokens, answer.input_tokens);
            add_any(&mut self.cached_tokens, answer.cached_tokens);
        }
        let reasoning = answer.reasoning_tokens().map(|reasoning| {
            let by = |time| answer.tokens_by(time).unwrap_or_default().min(reasoning);
            by(window.to) - by(window.from)
        });
        add_any(&mut self.reasoning_tokens, reasoning);
        add_any(
            &mut self.embedded_texts,
            answer.embedded_texts.map(|texts| texts * f64::from(window.holds(outcome.ended))),
        );
        if let Pace::Hidden | Pace::AtMost(_) = outcome.pace() {
            return;
        }
        for [earlier, later] in answer.arrivals.array_windows().filter(|[_, later]| window.holds(later.at)) {
            let counted =
                if earlier.tokens_so_far > 0.0 { later.tokens_so_far - earlier.tokens_so_far } else { 1.0 };
            let tokens = f64::from(counted).clamp(1.0, outcome.request.max_tokens.max(1).into());
            self.itl.add((later.at - earlier.at) / tokens, tokens as u64);
        }
    }

    pub fn into_metrics(mut self, seconds: f64) -> Metrics {
        let mut metrics = Metrics::default();
        let is_rare = |count: u64| count as f64 <= MOST_HIDDEN_SHARE * self.latency.len() as f64;
        let (is_judged, is_paced) =
            (self.slo.is_some() && is_rare(self.unjudged), is_rare(self.with_hidden_pace));
        metrics.set(metric::REQUESTS, self.requests as f64);
        metrics.set(metric::ANSWERED_REQUESTS, self.answered as f64);
        metrics.set(metric::TIMED_REQUESTS, self.timed as f64);
        if is_judged {
            self.slo_ratios.sort_by(f64::total_cmp);
            let attained = self.slo_ratios.partition_point(|&ratio| ratio <= 1.0);
            let attainment = |count: usize| count as f64 / self.timed as f64;
            // At most 1 just when the attainment is enough.
            let deciding = self
                .attainment
                .and_then(|least| (1..).zip(&self.slo_ratios).find(|&(count, _)| attainment(count) >= least));
            metrics.set(metric::SLO_RATIO, deciding.map(|(_, &ratio)| ratio));
            metrics.set(metric::ATTAINMENT, attainment(attained));
            metrics.set(metric::GOODPUT, self.good as f64 / seconds);
        }
        if self.latency.is_empty() && self.answered == 0 {
            return metrics;
        }
        let input_tokens = self.input_tokens.filter(|&tokens| tokens > 0.0);
        metrics.set("requests_per_second", self.answered as f64 / seconds);
        metrics.set(metric::INPUT_TOKENS, input_tokens);
        metrics.set("cached_input_tokens", self.cached_tokens);
        metrics.set(metric::HIT_RATE, self.cached_tokens.zip(input_tokens).map(|(cached, all)| cached / all));
        metrics.set(metric::OUTPUT_TOKENS, self.output_tokens);
        metrics.set(metric::THROUGHPUT, self.output_tokens.map(|tokens| tokens / seconds));
        metrics.set(metric::PER_USER, stats::median(&self.speeds).filter(|_| self.output_tokens.is_some()));
        metrics.set(metric::INPUT_CHARACTERS_PER_TOKEN, self.input_text.0 / self.input_text.1);
        metrics.set(metric::OUTPUT_CHARACTERS_PER_TOKEN, self.output_text.0 / self.output_text.1);
        metrics.set("reasoning_tokens", self.output_tokens.and(self.reasoning_tokens));
        if let Some(texts) = self.embedded_texts {
            metrics.set(metric::EMBEDDED_TEXTS, texts);
            metrics.set(metric::TEXT_RATE, texts / seconds);
            metrics.set("input_tokens_per_second", input_tokens.map(|tokens| tokens / seconds));
        }
        let tpot = if is_paced { self.tpot } else { Vec::new() };
        for (name, mut values) in [
            ("ttft", self.ttft),
            ("tpot", tpot),
            ("latency", self.latency),
            ("first_answer", self.first_answer),
        ] {
            values.sort_by(f64::total_cmp);
            describe(&mut metrics, name, stats::mean(&values), |share| stats::quantile(&values, share));
        }
        if is_paced {
            describe(&mut metrics, "itl", self.itl.mean(), |share| self.itl.quantile(share));
        }
        metrics
    }
}

fn add_to(sum: &mut Option<f64>, more: Option<f64>) {
    *sum = sum.zip(more).map(|(sum, more)| sum + more);
}

fn add_any(sum: &mut Option<f64>, more: Option<f64>) {
    if let Some(more) = more {
        *sum.get_or_insert(0.0) += more;
    }
}

fn describe(metrics: &mut Metrics, name: &str, mean: Option<f64>, quantile: impl Fn(f64) -> Option<f64>) {
    metrics.set(&format!("{name}_mean_seconds"), mean);
    for (label, share) in PERCENTILES {
        metrics.set(&format!("{name}_{label}_seconds"), quantile(share));
    }
}

#[cfg(test)]
mod tests {
    use super::super::outcome::tests::outcome;
    use super::*;

    fn metrics(outcomes: &[RequestOutcome], window: Span, slo: Option<Slo>) -> Metrics {
        let mut totals = WindowTotals::new(slo, Some(0.5));
        for outcome in outcomes {
            totals.add_work(outcome, window, true);
            totals.add_timings(outcome);
        }
        totals.into_metrics(10.0)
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
        let slo = Slo { ttft_seconds: None, tpot_seconds: Some(1.0), ..Slo::default() };
        let metrics = metrics(&[outcome(true), outcome(false), outcome(true)], Span::ALWAYS, Some(slo));
        for name in ["input_tokens", "output_tokens", "output_tokens_per_second", "goodput_per_second"] {
            assert_eq!(metrics.get(name), None, "{name}");
        }
        assert_eq!(metrics.get("requests"), Some(3.0));
    }

    #[test]
    fn a_window_counts_only_what_is_inside() {
        let metrics = metrics(&[outcome(true)], Span { from: 1.0, to: 3.5 }, None);
        let names = ["output_tokens", "requests", "input_tokens"];
        assert_eq!(names.map(|name| metrics.get(name)), [Some(4.0), Some(0.0), None]);
    }

    #[test]
    fn goodput_counts_the_requests_that_meet_both_limits() {
        let goodput = |ttft, tpot| {
            let slo = Slo { ttft_seconds: Some(ttft), tpot_seconds: Some(tpot), ..Slo::default() };
            metrics(&[outcome(true)], Span::ALWAYS, Some(slo)).get("goodput_per_second").unwrap()
        };
        assert_eq!([goodput(1.0, 0.6), goodput(0.9, 0.6), goodput(1.0, 0.5)], [0.1, 0.0, 0.0]);
    }

    #[test]
    fn attainment_counts_failed_requests_and_slow_ones_that_end_after_the_window() {
        let slo = Slo { latency_seconds: Some(6.0), ..Slo::default() };
        let (failed, slow) = (
            RequestOutcome { error: Some(String::new()), ..outcome(true) },
            RequestOutcome { ended: 9.0, ..outcome(true) },
        );
        let metrics =
            metrics(&[outcome(true), outcome(true), failed, slow], Span { from: -1.0, to: 7.0 }, Some(slo));
        assert_eq!([metrics.get("slo_attainment"), metrics.get("slo_ratio")], [Some(0.5), Some(5.0 / 6.0)]);
    }
}
