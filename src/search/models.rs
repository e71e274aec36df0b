//! The regressions of one search, and what they expect of a pool of candidates.

use std::collections::{BTreeMap, BTreeSet};

use super::failing::Failing;
use super::problem::{Inquiry, RunResult, SeenRun, chance_below_zero};
use super::regression::{Observation, Prediction, Regression};
use super::scale::{Excess, costs, run_costs, typical};

/// A fit costs the cube of its runs, and weighing a candidate their square.
const MOST_FITTED: usize = 120;
const MOST_WEIGHED: usize = 2500;
/// However alike the runs so far are, other candidates may differ by about this share.
const LEAST_SPREAD: f64 = 0.1;
/// Probes do not wait for the device to warm up, which takes about so many of them.
const PROBES_TO_WARM: f64 = 4.0;
/// A model of few runs understates its errors where no run has been: by up to the first factor beside a run
/// of the same series, and the second beyond that run's reach, which is a share of the axis.
const DISTRUST: (f64, f64) = (2.0, 5.0);
const SERIES_REACH: f64 = 0.7;
/// Drift is told of once it is so many deviations from none.
const CLEAR_DRIFT: f64 = 3.0;

pub struct Models<'a> {
    inquiry: &'a Inquiry<'a>,
    /// `None` where the metric is a param, and `known` has it.
    pub cost: Option<Regression<'a>>,
    known: Vec<f64>,
    /// The second metric of a front.
    pub against: Option<Regression<'a>>,
    /// Each with its slack.
    limits: Vec<(Regression<'a>, f64)>,
    pub failing: Option<Failing<'a>>,
    /// The candidates that were measured and may still win, the most promising first.
    pub measured: Vec<usize>,
}

impl<'a> Models<'a> {
    /// `None` until some run has been measured.
    pub fn fit(inquiry: &'a Inquiry<'a>) -> Option<Self> {
        let Inquiry { problem, runs, tallies, .. } = *inquiry;
        let measured = Vec::from_iter(runs.iter().filter(|run| run.measured().is_some()));
        let mut cost = run_costs(&measured, |measured| measured.value, problem.higher_is_better);
        let within = measured
            .iter()
            .zip(typical(&measured, &cost))
            .filter(|(run, _)| run.meets_limits())
            .map(|(_, cost)| cost);
        let best = within.reduce(f64::min).unwrap_or_default();
        cost.iter_mut().for_each(|cost| *cost -= best);
        let against = problem.against.map(|is_higher| run_costs(&measured, |each| each.against, is_higher));
        let excesses = Excess::of_each_limit(problem, runs);

        let behind = against.as_ref().map_or(cost.clone(), |against| {
            behind_front(&typical(&measured, &cost), &typical(&measured, against))
        });
        let shortfall =
            |at: usize| excesses.iter().map(|excess| excess.values[at]).fold(behind[at], f64::max);
        let is_incumbent = |at: usize| Some(measured[at].candidate) == inquiry.incumbent;
        let mut ranked = Vec::from_iter(0..measured.len());
        ranked.sort_by(|&a, &b| {
            is_incumbent(b).cmp(&is_incumbent(a)).then(shortfall(a).total_cmp(&shortfall(b)))
        });
        let fitted = most_telling(&ranked);
        fitted.first()?;

        let under_way = runs.iter().filter(|run| run.result == RunResult::UnderWay);
        let under_way = Vec::from_iter(under_way.map(|run| run.candidate));
        let regress = |values: &[f64], distances: &[f64]| {
            let observe = |&at: &usize| {
                let SeenRun { candidate, is_probe, start, .. } = *measured[at];
                // A start that served a single run cannot be told from that run's noise.
                let start = start.filter(|_| problem.servers[candidate].is_some());
                let age = (measured.len() - 1 - at) as f64;
                let earlier = measured[..at].iter().filter(|run| run.start == measured[at].start);
                let probes_before =
                    earlier.map(|run| if run.is_probe { 1.0 } else { f64::INFINITY }).sum::<f64>();
                let coldness = f64::from(is_probe) * (-probes_before / PROBES_TO_WARM).exp();
                Observation {
                    candidate,
                    start,
                    is_probe,
                    coldness,
                    age,
                    value: values[at],
                    distance: distances[at],
                }
            };
            Regression::fit(
                &problem.space,
                &Vec::from_iter(fitted.iter().map(observe)),
                &under_way,
                LEAST_SPREAD,
            )
        };
        let failed = runs.iter().rev().filter(|run| run.is_evidence() && run.measured().is_none());
        let mut tried = most_telling(&Vec::from_iter(failed.map(|run| run.candidate)));
        tried.extend(fitted.iter().map(|&at| measured[at].candidate));
        let mut listed = BTreeSet::new();
        let candidates = ranked.iter().filter(|at| fitted.contains(at)).map(|&at| measured[at].candidate);
        let limit = |each: &Excess| Some((regress(&each.values, &each.values)?, each.slack));
        Some(Self {
            inquiry,
            cost: if problem.known.is_some() { None } else { Some(regress(&cost, &behind)?) },
            known: problem.known.as_ref().map_or(Vec::new(), |known| costs(known, problem.higher_is_better)),
            against: if let Some(against) = &against { Some(regress(against, &behind)?) } else { None },
            limits: excesses.iter().map(limit).collect::<Option<_>>()?,
            failing: Failing::fit(inquiry, tried.into_iter()),
            measured: candidates
                .filter(|&at| !tallies[at].is_ruled_out() && !tallies[at].is_rejected && listed.insert(at))
                .collect(),
        })
    }

    fn regressions(&self) -> impl Iterator<Item = &Regression<'a>> {
        self.cost.iter().chain(&self.against).chain(self.limits.iter().map(|(limit, _)| limit))
    }

    /// Whether one start differs from the next by more than one run does.
    pub fn starts_differ(&self) -> bool {
        self.regressions().any(|each| each.start_luck > each.noise.max(self.inquiry.problem.tolerance / 4.0))
    }

    /// The share by which the machine has changed the metric since the first run, if it clearly has.
    pub fn drift(&self) -> Option<f64> {
        let (problem, (rise, deviation)) = (self.inquiry.problem, self.cost.as_ref()?.drift);
        let is_clear = rise.abs() > problem.tolerance.max(CLEAR_DRIFT * deviation);
        is_clear.then(|| (if problem.higher_is_better { -rise } else { rise }).exp_m1())
    }

    /// `measured`, and then the candidates that may yet be.
    pub fn pool(&self, near: Option<usize>) -> Vec<usize> {
        let Inquiry { problem, runs, tallies, .. } = *self.inquiry;
        let near = near.or(self.measured.first().copied());
        let sample = problem.space.sample(MOST_WEIGHED, near, problem.seed.wrapping_add(runs.len() as u64));
        self.measured
            .iter()
            .copied()
            .chain(sample.into_iter().filter(|&at| tallies[at].awaits_result()))
            .collect()
    }

    pub fn outlook<'p>(&'p self, pool: &'p [usize]) -> Outlook<'p> {
        let cost = match &self.cost {
            Some(cost) => cost.predict(pool),
            None => Prediction::certain(pool.iter().map(|&at| self.known[at]).collect()),
        };
        let limits = Vec::from_iter(self.limits.iter().map(|(limit, slack)| (limit.predict(pool), *slack)));
        let (failing, mut works) = match self.failing.as_ref().map(|failing| failing.predict(pool)) {
            Some((failing, works)) => (Some(failing), works),
            None => (None, vec![1.0; pool.len()]),
        };
        for (works, tally) in works.iter_mut().zip(pool.iter().map(|&at| self.inquiry.tallies[at])) {
            *works = if tally.measured > 0 { 1.0 } else { *works };
        }
        let mut outlook =
            Outlook { inquiry: self.inquiry, pool, cost, limits, failing, works, meets: Vec::new() };
        outlook.meets = (0..pool.len()).map(|at| outlook.chance_within(at, 0.0, 1.0)).collect();
        outlook
    }
}

/// By how much each run would have to improve, in one metric or the other, for no other to beat it in both.
fn behind_front(cost: &[f64], against: &[f64]) -> Vec<f64> {
    let runs = || cost.iter().zip(against);
    runs().map(|own| runs().map(|other| (own.0 - other.0).min(own.1 - other.1)).fold(0.0, f64::max)).collect()
}

/// At most `MOST_FITTED` of them: the first, and an even sample of the rest.
fn most_telling(ranked: &[usize]) -> BTreeSet<usize> {
    let (first, rest) = ranked.split_at(ranked.len().min(MOST_FITTED * 3 / 4));
    first.iter().chain(rest.iter().step_by(rest.len().div_ceil(MOST_FITTED / 4).max(1))).copied().collect()
}

/// What the models expect of a pool of candidates, by their positions in it.
pub struct Outlook<'a> {
    pub inquiry: &'a Inquiry<'a>,
    pub pool: &'a [usize],
    pub cost: Prediction<'a>,
    limits: Vec<(Prediction<'a>, f64)>,
    failing: Option<Prediction<'a>>,
    works: Vec<f64>,
    /// The chance of working and meeting every limit.
    pub meets: Vec<f64>,
}

impl Outlook<'_> {
    pub fn tolerance(&self) -> f64 {
        self.inquiry.problem.tolerance.ln_1p()
    }

    /// The chance of missing no limit by more than `leeway` times the tolerance, if the model's errors
    /// are `distrust` times what it thinks.
    pub fn chance_within(&self, at: usize, leeway: f64, distrust: f64) -> f64 {
        let of_limit = |(excess, slack): &(Prediction, f64)| {
            chance_below_zero(excess.means[at] - leeway * slack, distrust * excess.variances[at].sqrt())
        };
        self.works[at] * self.limits.iter().map(of_limit).product::<f64>()
    }

    /// By how much each candidate costs more than the one at `leader`: a mean and a deviation.
    pub fn gaps(&self, leader: usize) -> Vec<(f64, f64)> {
        let (means, variances, shared) =
            (&self.cost.means, &self.cost.variances, self.cost.covariances(leader));
        let deviation = |at: usize| (variances[at] + variances[leader] - 2.0 * shared[at]).max(0.0).sqrt();
        (0..self.pool.len()).map(|at| (means[at] - means[leader], deviation(at))).collect()
    }

    /// For each candidate without a result, by how much the model may understate its errors there.
    pub fn distrusts(&self) -> Vec<f64> {
        let Inquiry { problem, tallies, .. } = *self.inquiry;
        let measured = (0..tallies.len()).filter(|&at| tallies[at].measured + tallies[at].under_way > 0);
        let mut known = BTreeMap::<_, Vec<usize>>::new();
        measured.for_each(|at| known.entry(problem.space.series(at)).or_default().push(at));
        let distrust = |&at: &usize| {
            let series = problem.space.series(at);
            let distances =
                known.get(&series).into_iter().flatten().map(|&run| problem.space.squared_distance(at, run));
            let strangeness = if series.is_empty() {
                0.0
            } else {
                distances.fold(1.0, |least, each| (each.sqrt() / SERIES_REACH).min(least))
            };
            DISTRUST.0 + (DISTRUST.1 - DISTRUST.0) * strangeness
        };
        self.pool.iter().map(distrust).collect()
    }

    pub fn predictions(&self) -> impl Iterator<Item = &Prediction<'_>> {
        self.limits.iter().map(|(excess, _)| excess).chain(&self.failing).chain([&self.cost])
    }
}
