//! Whether a load has had enough requests to judge the question's limits on them. Pure.

use super::outcome::RequestOutcome;
use crate::record::metric;
use crate::stats;
use crate::study::{Condition, Slo};

/// Of being wrong, either way. It is half of the judge's, which only asks whether a limit is met.
const RISK: f64 = 0.025;
/// A load that would have had so many misses, had it been just at the limit, is too near to it to tell.
const MOST_EXPECTED_MISSES: f64 = 20.0;

enum Bound {
    Slo(Slo),
    Seconds(fn(&RequestOutcome) -> Option<f64>, Condition),
}

/// At least this share of the requests must be within the bound.
struct Limit {
    bound: Bound,
    share: f64,
    misses: f64,
}

#[derive(Default)]
pub struct Limits {
    each: Vec<Limit>,
    requests: f64,
    /// A limit is judged on the requests of so many runs like this one.
    runs: f64,
    /// The share of the requests that must meet the SLO.
    pub attainment: Option<f64>,
}

impl Limits {
    /// `limits` are the goal's, so they hold the one that an `slo` implies.
    pub fn new(limits: &[Condition], slo: Option<Slo>, runs: u32) -> Self {
        let attainment =
            limits.iter().find(|limit| limit.name == metric::ATTAINMENT).and_then(Condition::number);
        let bounds = limits.iter().filter_map(on_quantile).chain(slo.map(Bound::Slo).zip(attainment));
        let each = bounds.filter(|&(_, share)| 0.0 < share && share < 1.0);
        let each = each.map(|(bound, share)| Limit { bound, share, misses: 0.0 }).collect();
        Self { each, requests: 0.0, runs: runs.max(1).into(), attainment }
    }

    pub fn add(&mut self, outcome: &RequestOutcome) {
        self.requests += 1.0;
        for limit in &mut self.each {
            let is_met = match &limit.bound {
                _ if outcome.error.is_some() => false,
                Bound::Slo(slo) => outcome.meets(*slo),
                Bound::Seconds(of, bound) => of(outcome).is_some_and(|seconds| bound.holds_for(seconds)),
            };
            limit.misses += f64::from(!is_met);
        }
    }

    /// Whether one is clearly broken, or each is clearly met or too near to tell.
    pub fn are_judged(&self) -> bool {
        let is_broken =
            |limit: &Limit| stats::shows_share([limit.misses, self.requests], 1.0 - limit.share, RISK);
        let needs_no_more = |limit: &Limit| {
            let (requests, misses) = (self.requests * self.runs, limit.misses * self.runs);
            requests * (1.0 - limit.share) >= MOST_EXPECTED_MISSES
                || stats::shows_share([requests - misses, requests], limit.share, RISK)
        };
        self.each.iter().any(is_broken) || self.each.iter().all(needs_no_more)
    }
}

/// Of an upper limit such as `ttft_p99_seconds<=0.5`. No other is judged on single requests.
fn on_quantile(limit: &Condition) -> Option<(Bound, f64)> {
    let (timing, share) = metric::quantile(&limit.name).filter(|_| limit.operator.starts_with('<'))?;
    let of: fn(&RequestOutcome) -> Option<f64> = match timing.as_str() {
        "ttft_seconds" => RequestOutcome::ttft,
        "tpot_seconds" => RequestOutcome::tpot,
        "first_answer_seconds" => RequestOutcome::first_answer,
        _ => |outcome| Some(outcome.latency()),
    };
    Some((Bound::Seconds(of, limit.clone()), share))
}

#[cfg(test)]
mod tests {
    use super::super::outcome::tests::outcome;
    use super::*;

    /// Of requests whose TTFT is one second.
    fn requests_needed(limit: &str, runs: u32) -> usize {
        let mut limits = Limits::new(&[limit.parse().unwrap()], None, runs);
        let mut is_judged = || {
            limits.add(&outcome(true));
            limits.are_judged()
        };
        (1..).find(|_| is_judged()).unwrap()
    }

    #[test]
    fn a_higher_quantile_takes_more_requests_which_the_runs_share() {
        let asked = [("ttft_p95_seconds<=2", 1), ("ttft_p99_seconds<=2", 1), ("ttft_p99_seconds<=2", 4)];
        assert_eq!(asked.map(|(limit, runs)| requests_needed(limit, runs)), [72, 368, 92]);
    }

    #[test]
    fn a_broken_limit_is_judged_at_once() {
        assert_eq!(requests_needed("ttft_p95_seconds<=0.5", 1), 2);
    }

    #[test]
    fn a_lower_limit_is_not_taken_for_a_broken_upper_one() {
        let limits = ["ttft_p50_seconds>=0.5", "ttft_p99_seconds<=2"].map(|limit| limit.parse().unwrap());
        let mut limits = Limits::new(&limits, None, 1);
        (0..100).for_each(|_| limits.add(&outcome(true)));
        assert!(!limits.are_judged());
    }
}
