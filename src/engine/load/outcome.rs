//! One request and what became of it.

use super::answer::Answer;
use super::pace::{self, Pace};
use crate::engine::workload::Request;
use crate::study::Slo;

/// The error of a request that llem took back from the queue of an overloaded engine.
pub const GIVEN_UP: &str = "given up, as the engine was overloaded";

/// The ratio to its SLO of a request that failed.
pub const WORST_SLO_RATIO: f64 = 100.0;

/// Times are monotonic seconds.
pub struct RequestOutcome {
    pub request: Request,
    /// The turns that its conversation had after it.
    pub turns_left: u32,
    /// Latencies count from here: for an arrival in open loop when it should have been sent, else when it was.
    pub due: f64,
    pub sent: f64,
    pub ended: f64,
    pub answer: Answer,
    pub error: Option<String>,
}

impl RequestOutcome {
    pub fn ttft(&self) -> Option<f64> {
        self.answer.first_at().map(|first| first - self.due)
    }

    pub fn first_answer(&self) -> Option<f64> {
        self.answer.first_answer_at().map(|first| first - self.due)
    }

    /// Endless where all the output was reasoning. None without any output.
    pub fn first_answer_or_never(&self) -> Option<f64> {
        self.first_answer().or(self.ttft().map(|_| f64::INFINITY))
    }

    /// The worst of its latencies over its limit. None where all depends on a TPOT that is not known.
    pub fn slo_ratio(&self, slo: Slo) -> Option<f64> {
        if self.error.is_some() {
            return Some(WORST_SLO_RATIO);
        }
        let limited = [
            (slo.ttft_seconds, self.ttft()),
            (slo.first_answer_seconds, self.first_answer_or_never()),
            (slo.latency_seconds, None),
        ];
        let ratios = limited
            .into_iter()
            .filter_map(|(limit, seconds)| Some(seconds.unwrap_or(self.latency()) / limit?));
        let worst = ratios.fold(0.0, f64::max);
        let of_pace = slo.tpot_seconds.map_or(Some(0.0), |limit| self.pace().ratio_to(limit));
        (of_pace.is_some() || worst > 1.0).then(|| worst.max(of_pace.unwrap_or(0.0)).min(WORST_SLO_RATIO))
    }

    pub fn meets(&self, slo: Slo) -> bool {
        self.slo_ratio(slo).is_some_and(|ratio| ratio <= 1.0)
    }

    pub fn latency(&self) -> f64 {
        self.ended - self.due
    }

    pub fn pace(&self) -> Pace {
        pace::of(&self.answer, self.sent)
    }

    pub fn tpot(&self) -> Option<f64> {
        if let Pace::SecondsPerToken(seconds) = self.pace() { Some(seconds) } else { None }
    }
}

#[cfg(test)]
pub mod tests {
    use super::super::answer::tests::{answer, finish, with_usage, word};
    use super::*;

    /// Sent at 0; four chunks of two tokens each at 1, 2, 3 and 4; finished at 5.
    pub fn outcome(usage: bool) -> RequestOutcome {
        let last = if usage { with_usage(finish(), 10, 8) } else { finish() };
        RequestOutcome {
            request: Request { turn: 1, max_tokens: 8, ..Request::default() },
            turns_left: 0,
            due: 0.0,
            sent: 0.0,
            ended: 5.0,
            answer: answer(&[word(), word(), word(), word(), last]),
            error: None,
        }
    }
}
