//! The trade between the report's metric and another.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::answer::{Answer, model};
use super::places::Places;
use crate::judge;
use crate::record::guess;
use crate::record::metric::{self, Better};
use crate::report::query::Query;
use crate::report::reading::Reading;
use crate::report::results::Results;
use crate::stats::{Model, Summary};

/// A command that reports its own figures may have only some of them.
const LATENCIES: [&str; 4] =
    ["latency_p95_seconds", "tpot_p95_seconds", "ttft_p95_seconds", "latency_seconds"];

const MOST_RIVALS: usize = 10;

pub struct Front {
    pub reading: Reading,
    pub better: Better,
    /// The other metric, by experiment.
    pub summaries: Rc<[Option<Summary>]>,
    /// A position in the answer's groups.
    pub group: usize,
    /// Those within the limits that no other beats on both means, from the best on the report's metric.
    pub members: Vec<usize>,
}

impl Front {
    pub fn all(results: &Results, question: &Query, answer: &Answer) -> Vec<Self> {
        let asked: Vec<&str> = question.against.iter().map(String::as_str).collect();
        let others = if asked.is_empty() { counterparts(results, answer) } else { asked };
        others.into_iter().flat_map(|other| Self::of_each_group(results, answer, other)).collect()
    }

    fn of_each_group(results: &Results, answer: &Answer, other: &str) -> Vec<Self> {
        let (reading, better) = (results.reading(other), results.derived.better(other));
        let summaries: Rc<[_]> = results.summaries(other).into();
        let means = |config: usize| Some([answer.mean(config)?, summaries[config]?.mean]);
        let fronts = answer.groups.iter().enumerate().filter_map(|(at, group)| {
            let by_means = || judge::front(&group.ranked, &answer.verdicts, [answer.better, better], means);
            let members = group.searched_front(other).map_or_else(by_means, <[usize]>::to_vec);
            let has_rivals = group.ranked.iter().filter_map(|&config| means(config)).count() > 1;
            has_rivals.then(|| Self {
                reading: reading.clone(),
                better,
                summaries: summaries.clone(),
                group: at,
                members,
            })
        });
        fronts.collect()
    }

    /// The experiments whose place may be due to noise. With one member, the runners-up that it does not
    /// clearly match or beat on both metrics; else the members that cannot be told from a neighbour.
    pub fn in_doubt(&self, results: &Results, answer: &Answer) -> Vec<usize> {
        let pairs: Vec<[usize; 2]> = match self.members[..] {
            // A search has weighed all the runs together.
            _ if answer.groups[self.group].searched_front(&self.reading.metric).is_some() => {
                return Vec::new();
            }
            [only] => self.closest_to(only, answer).into_iter().map(|other| [other, only]).collect(),
            _ => self.members.windows(2).map(|pair| [pair[1], pair[0]]).collect(),
        };
        let (places, mut samples) = (Places::devices(results), vec![Vec::new(); self.summaries.len()]);
        for config in pairs.iter().flatten().copied().collect::<BTreeSet<_>>() {
            let trials = results.configs[config].trials.iter();
            samples[config]
                .extend(trials.filter_map(|trial| places.observe(results, trial, &self.reading.metric)));
        }
        let other = model(results, &self.reading.metric, samples);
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
        let is_rival = |&other: &usize| other != leader && answer.verdicts[other].is_in_contest();
        let mut others = Vec::from_iter(
            answer.groups[self.group].ranked.iter().copied().filter(has_both).filter(is_rival),
        );
        let mut closest = BTreeSet::new();
        for (summaries, better) in
            [(&answer.summaries[..], answer.better), (&self.summaries[..], self.better)]
        {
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
    // Within its limit, attainment is no trade.
    let limited =
        answer.limits.iter().map(|limit| limit.name.as_str()).filter(|name| *name != metric::ATTAINMENT);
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
