//! Whether an experiment meets a limit. One on a share or a quantile of requests is judged on the requests
//! of all its runs together, with their sampling error.

use super::Evidence;
use crate::record::metric;
use crate::stats::{self, Confidence, Summary};
use crate::study::Condition;

/// The chance of calling a limit shown that is only just missed.
const RISK: f64 = 0.05;

/// From the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    Shown,
    /// Nothing speaks against it, but the requests or runs are too few to show it.
    Unrefuted,
    /// Some requests missed it, and chance could explain why not more did.
    Doubtful,
    Missed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitCheck {
    pub proof: Proof,
    /// How many requests it rests on, if it is about requests.
    pub requests: Option<f64>,
    /// How many like these would show it. None where no number would.
    pub needed: Option<f64>,
}

/// Of one run: how many requests were within the limit, and how many there were.
type Tally = [f64; 2];

impl LimitCheck {
    /// `runs` are those that count.
    pub fn new(limit: &Condition, runs: &[&impl Evidence]) -> Self {
        let runs = Vec::from_iter(runs.iter().filter(|run| run.metrics().get(&limit.name).is_some()));
        let values = Vec::from_iter(runs.iter().filter_map(|run| run.metrics().get(&limit.name)));
        let by_mean = Self { proof: of_mean(limit, &values), requests: None, needed: None };
        if let (Some(grades), Some(bound)) = (runs.iter().find_map(|run| run.grades()), limit.number())
            && limit.name == metric::ACCURACY
            && limit.operator.starts_with('>')
        {
            return Self::of_tallies(&[grades.tally()], bound);
        }
        let counts: Option<Vec<f64>> = runs.iter().map(|run| timed_requests(**run)).collect();
        let (Some(counts), Some(bound)) = (counts.filter(|counts| !counts.is_empty()), limit.number()) else {
            return by_mean;
        };
        match metric::quantile(&limit.name) {
            None if limit.name == metric::ATTAINMENT && limit.operator.starts_with('>') => {
                let tally = |(share, count): (&f64, f64)| [share * count, count];
                Self::of_tallies(&Vec::from_iter(values.iter().zip(counts).map(tally)), bound)
            }
            Some((column, wanted)) if limit.operator.starts_with('<') => {
                let tally = |run: &&&_| {
                    let times = Evidence::request_times(**run, &column);
                    let within = times.iter().filter(|&&time| limit.holds_for(time)).count();
                    (!times.is_empty()).then_some([within as f64, times.len() as f64])
                };
                if let Some(tallies) = runs.iter().map(tally).collect::<Option<Vec<Tally>>>() {
                    return Self::of_tallies(&tallies, wanted);
                }
                // Without the single requests, their number still says whether they could show it.
                let all: f64 = counts.iter().sum();
                let at_best = Self::of_tallies(&[[all, all]], wanted);
                if at_best.proof > by_mean.proof { at_best } else { by_mean }
            }
            _ => by_mean,
        }
    }

    /// Requests that miss together, as in a burst, count as fewer.
    fn of_tallies(tallies: &[Tally], wanted: f64) -> Self {
        const ROUNDING: f64 = 1e-9;
        const MOST_NEEDED: f64 = 1e7;
        let [within, all] = [0, 1].map(|part| tallies.iter().map(|tally| tally[part]).sum::<f64>());
        let share = (within / all).min(1.0);
        let excess = |[own, count]: &Tally| (own - share * count).powi(2) / (count * share * (1.0 - share));
        let scatter = tallies.iter().map(excess).sum::<f64>() / (tallies.len() as f64 - 1.0);
        let clumping = if scatter.is_finite() { scatter.max(1.0) } else { 1.0 };
        let shows = |requests: f64| {
            let count = requests / clumping;
            stats::shows_share([share * count, count], wanted, RISK)
        };
        let proof = match share {
            _ if share < wanted - ROUNDING => Proof::Missed,
            _ if shows(all) => Proof::Shown,
            _ if share > 1.0 - ROUNDING => Proof::Unrefuted,
            _ => Proof::Doubtful,
        };
        let is_open = matches!(proof, Proof::Unrefuted | Proof::Doubtful) && shows(MOST_NEEDED);
        let needed = is_open.then(|| stats::bisect([all, MOST_NEEDED], |count| !shows(count)).ceil());
        Self { proof, requests: Some(all), needed }
    }
}

fn timed_requests(run: &impl Evidence) -> Option<f64> {
    let counts = [metric::TIMED_REQUESTS, metric::REQUESTS].map(|name| run.metrics().get(name));
    counts[0].or(counts[1]).filter(|&count| count >= 1.0)
}

fn of_mean(limit: &Condition, values: &[f64]) -> Proof {
    match Summary::of(values, Confidence::Plain).filter(|summary| limit.holds_for(summary.mean)) {
        None => Proof::Missed,
        Some(summary) if summary.ci95.into_iter().flatten().all(|end| limit.holds_for(end)) => Proof::Shown,
        Some(_) => Proof::Unrefuted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flawless_requests_show_a_limit_only_from_a_certain_number() {
        let check = |count: f64, wanted| LimitCheck::of_tallies(&[[count, count]], wanted);
        // 0.95^59 and 0.99^299 are the first powers under 0.05.
        assert_eq!((check(50.0, 0.95).proof, check(50.0, 0.95).needed), (Proof::Unrefuted, Some(59.0)));
        assert_eq!((check(100.0, 0.99).needed, check(299.0, 0.99).proof), (Some(299.0), Proof::Shown));
        assert_eq!((check(1e4, 1.0).proof, check(1e4, 1.0).needed), (Proof::Unrefuted, None));
    }

    #[test]
    fn runs_are_pooled_and_misses_that_come_together_count_as_fewer() {
        let proof = |within: [f64; 3]| LimitCheck::of_tallies(&within.map(|own| [own, 100.0]), 0.95).proof;
        assert_eq!([proof([98.0; 3]), proof([100.0, 100.0, 94.0])], [Proof::Shown, Proof::Doubtful]);
        assert_eq!([proof([95.0; 3]), proof([96.0, 96.0, 92.0])], [Proof::Doubtful, Proof::Missed]);
    }
}
