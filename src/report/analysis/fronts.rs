//! The trade between the report's metric and another.

use std::collections::BTreeSet;

use super::answer::Answer;
use super::places::Places;
use crate::record::guess;
use crate::record::metric::{self, Better};
use crate::report::question::Question;
use crate::report::reading::Reading;
use crate::report::results::Results;
use crate::stats::{self, Blocks, Model, Summary};

/// A command that reports its own figures may have only some of them.
const LATENCIES: [&str; 4] =
    ["latency_p95_seconds", "tpot_p95_seconds", "ttft_p95_seconds", "latency_seconds"];

const MOST_RIVALS: usize = 10;

pub struct Front {
    pub reading: Reading,
    pub better: Better,
    /// The other metric, by experiment.
    pub summaries: Vec<Option<Summary>>,
    /// The experiments that no other beats on both means, from the best on the report's metric.
    pub members: Vec<usize>,
}

impl Front {
    pub fn all(results: &Results, question: &Question, answer: &Answer) -> Vec<Self> {
        let asked: Vec<&str> = question.against.iter().map(String::as_str).collect();
        let others = if asked.is_empty() { counterparts(results, answer) } else { asked };
        others.into_iter().filter_map(|other| Self::new(results, answer, other)).collect()
    }

    fn new(results: &Results, answer: &Answer, other: &str) -> Option<Self> {
        let (better, summaries) = (results.derived.better(other), results.summaries(other));
        let point = |config: usize| {
            let (own, other) = (answer.summaries[config]?, summaries[config]?);
            Some((config, [answer.better.cost(own.mean), better.cost(other.mean)]))
        };
        let (configs, costs): (Vec<usize>, Vec<[f64; 2]>) = (0..summaries.len()).filter_map(point).unzip();
        let members = stats::pareto_front(&costs).into_iter().map(|at| configs[at]).collect();
        (configs.len() > 1).then(|| Self { reading: results.reading(other), better, summaries, members })
    }

    /// The experiments whose place may be due to noise. With one member, the runners-up that it does not
    /// clearly match or beat on both metrics; else the members that cannot be told from a neighbour.
    pub fn in_doubt(&self, results: &Results, answer: &Answer) -> Vec<usize> {
        let pairs: Vec<[usize; 2]> = match self.members[..] {
            [only] => self.closest_to(only, answer).into_iter().map(|other| [other, only]).collect(),
            _ => self.members.windows(2).map(|pair| [pair[1], pair[0]]).collect(),
        };
        let (places, mut samples) = (Places::devices(results), vec![Vec::new(); self.summaries.len()]);
        for config in pairs.iter().flatten().copied().collect::<BTreeSet<_>>() {
            let trials = results.configs[config].trials.iter();
            samples[config]
                .extend(trials.filter_map(|trial| places.observe(results, trial, &self.reading.metric)));
        }
        let other = Model::new(samples, Blocks { cycles: true, places: true }, results.confidence);
        let is_settled = |model: &Model, [one, next]: [usize; 2]| {
            let found = model.compare(one, next, pairs.len());
            found.is_some_and(|found| {
                found.is_clear() == Some(true) || found.ci95.is_some_and(|[low, high]| low == high)
            })
        };
        let is_sure = |pair: [usize; 2]| {
            (answer.is_param || is_settled(&answer.model, pair)) && is_settled(&other, pair)
        };
        pairs.iter().filter(|&&pair| !is_sure(pair)).map(|pair| pair[0]).collect()
    }

    /// The runners-up on each of the two metrics.
    fn closest_to(&self, leader: usize, answer: &Answer) -> BTreeSet<usize> {
        let has_both = |&config: &usize| answer.summaries[config].and(self.summaries[config]).is_some();
        let mut others: Vec<usize> =
            (0..self.summaries.len()).filter(has_both).filter(|&other| other != leader).collect();
        let mut closest = BTreeSet::new();
        for (summaries, better) in [(&answer.summaries, answer.better), (&self.summaries, self.better)] {
            let cost =
                |config: usize| summaries[config].map_or(f64::INFINITY, |summary| better.cost(summary.mean));
            others.sort_by(|&a, &b| cost(a).total_cmp(&cost(b)));
            closest.extend(others.iter().take(MOST_RIVALS));
        }
        closest
    }
}

/// One each of energy, a limited metric or latency, a score and throughput; failing all, time.
fn counterparts<'a>(results: &Results, answer: &'a Answer) -> Vec<&'a str> {
    let own = answer.reading.metric.as_str();
    let usable = |metric: &&str| *metric != own && results.is_common(metric);
    let all = || results.metrics.iter().copied();
    let limited = answer.limits.iter().map(|limit| limit.name.as_str());
    let kinds = [
        results
            .leading_metrics()
            .filter(|metric| metric::is_scoped(metric) && !results.derived.is_scoped(own))
            .find(usable),
        limited.chain(LATENCIES).find(usable),
        all().filter(|metric| guess::is_score(metric)).find(usable),
        [metric::THROUGHPUT]
            .into_iter()
            .chain(all().filter(|metric| guess::is_rate(metric)))
            .find(usable)
            .filter(|_| !own.ends_with("_per_second")),
    ];
    let mut chosen: Vec<&str> = Vec::new();
    for metric in kinds.into_iter().flatten() {
        chosen.extend((!chosen.contains(&metric)).then_some(metric));
    }
    let time = [metric::MEASURED_PHASE, metric::WALL].into_iter().find(usable);
    let fallback = time.filter(|_| chosen.is_empty() && !own.ends_with("seconds"));
    chosen.into_iter().chain(fallback).collect()
}
