//! One search in plain numbers: what is asked, what the runs said, and what a model makes of them.

use std::collections::BTreeMap;

use super::space::Space;

pub struct Problem {
    pub space: Space,
    /// Each candidate's value of the metric, where that is a param and so needs no run.
    pub known: Option<Vec<f64>>,
    pub higher_is_better: bool,
    pub limits: Vec<Limit>,
    pub tolerance: f64,
    pub max_runs: usize,
    /// Each candidate's server, where engines are kept.
    pub servers: Vec<Option<usize>>,
    /// Whether a server may be started again, to see how much its starts differ.
    pub may_restart: bool,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
    /// `=` or `!=`: there is no coming close.
    Exact,
}

impl Limit {
    /// `leeway` moves the bound outwards, by that share of it.
    fn holds_on_average(self, readings: &[Reading], leeway: f64) -> bool {
        let mean = readings.iter().map(|reading| reading.value).sum::<f64>() / readings.len() as f64;
        match self {
            _ if readings.iter().all(|reading| reading.holds) => true,
            Self::AtMost(bound) => mean < bound + leeway * bound.abs(),
            Self::AtLeast(bound) => mean > bound - leeway * bound.abs(),
            Self::Exact => false,
        }
    }
}

impl Problem {
    /// How many confirming runs the winner gets. A small budget goes to searching first.
    pub fn confirmations(&self) -> u32 {
        (self.max_runs / 4).min(3) as u32
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeenRun {
    pub candidate: usize,
    pub confirms: bool,
    /// Numbers the start of the server that it ran on.
    pub start: Option<usize>,
    pub result: RunResult,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunResult {
    UnderWay,
    /// The metric, and a reading for each limit.
    Measured(f64, Vec<Reading>),
    /// It failed, was overloaded, or lacks a metric that the question needs.
    Unusable,
    /// It says nothing, and its candidate is not to be run again unless it has other results.
    Void,
    /// No run at all: others have shown that its candidate cannot be run.
    Impossible,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub value: f64,
    pub holds: bool,
}

impl SeenRun {
    pub fn measured(&self) -> Option<(f64, &[Reading])> {
        match &self.result {
            RunResult::Measured(value, readings) => Some((*value, readings)),
            _ => None,
        }
    }

    pub fn meets_limits(&self) -> bool {
        self.measured().is_some_and(|(_, readings)| readings.iter().all(|reading| reading.holds))
    }

    /// Whether it has ended and says something.
    pub fn is_evidence(&self) -> bool {
        matches!(self.result, RunResult::Measured(..) | RunResult::Unusable)
    }
}

/// How a candidate's runs ended.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub measured: u32,
    pub within_limits: u32,
    pub unusable: u32,
    pub under_way: u32,
    pub void: u32,
    /// Its confirming runs that were measured or are under way.
    pub confirming: u32,
    /// Whether the mean of its confirming runs misses a limit, once it has had the usual number.
    pub misses_limit: bool,
    /// Whether that mean misses by more than half the tolerance after the most confirming runs.
    pub is_rejected: bool,
}

/// A winner whose mean misses a limit gets further confirming runs, up to this many in all.
pub const MOST_CONFIRMATIONS: u32 = 6;

impl Tally {
    pub fn of_each(problem: &Problem, runs: &[SeenRun]) -> Vec<Self> {
        let mut tallies = vec![Self::default(); problem.space.len];
        let mut confirmed = BTreeMap::<usize, Vec<&[Reading]>>::new();
        for run in runs {
            let tally = &mut tallies[run.candidate];
            tally.within_limits += u32::from(run.meets_limits());
            *match run.result {
                RunResult::UnderWay => &mut tally.under_way,
                RunResult::Measured(..) => &mut tally.measured,
                RunResult::Unusable => &mut tally.unusable,
                RunResult::Void | RunResult::Impossible => &mut tally.void,
            } += 1;
            tally.confirming += u32::from(run.confirms && run.result == RunResult::UnderWay);
            if let Some((_, readings)) = run.measured().filter(|_| run.confirms) {
                tally.confirming += 1;
                confirmed.entry(run.candidate).or_default().push(readings);
            }
        }
        for (candidate, runs) in confirmed {
            let misses = |leeway: f64| {
                let column = |at: usize| Vec::from_iter(runs.iter().map(|readings| readings[at]));
                !problem
                    .limits
                    .iter()
                    .enumerate()
                    .all(|(at, limit)| limit.holds_on_average(&column(at), leeway))
            };
            let (tally, count) = (&mut tallies[candidate], runs.len() as u32);
            tally.misses_limit = count >= problem.confirmations() && misses(0.0);
            tally.is_rejected = count >= MOST_CONFIRMATIONS && misses(problem.tolerance / 2.0);
        }
        tallies
    }

    pub fn is_untried(self) -> bool {
        self.measured + self.unusable + self.under_way + self.void == 0
    }

    /// Whether all its runs said nothing, as when the user skips them.
    pub fn is_passed_over(self) -> bool {
        self.void > 0 && self.measured == 0
    }

    /// Whether most of its runs missed a limit, or failed.
    pub fn is_failing(self) -> bool {
        2 * self.within_limits < self.measured + self.unusable
    }

    /// One failure among good runs may be bad luck. More, or nothing else, rules a candidate out.
    pub fn is_ruled_out(self) -> bool {
        self.unusable > self.measured.min(1 + self.measured / 5) || self.is_passed_over()
    }
}

/// What a model is asked.
pub struct Inquiry<'a> {
    pub problem: &'a Problem,
    pub runs: &'a [SeenRun],
    pub tallies: &'a [Tally],
    pub live_server: Option<usize>,
    /// The candidate whose confirming runs have begun.
    pub incumbent: Option<usize>,
    /// The incumbent stays the leader up to this much doubt.
    pub most_doubt: f64,
}

impl Inquiry<'_> {
    /// What a run's usefulness is multiplied by: one that needs a start takes several times as long.
    pub fn start_discount(&self, candidate: usize) -> f64 {
        let needs_start = self.live_server.is_some() && self.problem.servers[candidate] != self.live_server;
        if needs_start { 0.25 } else { 1.0 }
    }
}

/// A model's reply.
#[derive(Clone, Copy, Debug)]
pub struct Assessment {
    pub leader: Option<usize>,
    /// The chance that the leader is wrong or, with none, that some candidate meets the limits.
    pub doubt: f64,
    /// The run that would do most to lessen the doubt.
    pub probe: Option<usize>,
    /// Whether that run tells more on a new start of its server.
    pub restart: bool,
}

/// Of the logistic curve that stands for one standard deviation. A normal one would have 0.59.
const LOGISTIC_SCALE: f64 = 0.74;

/// The chance that a quantity is below zero. Its tails are logistic: heavier than normal ones,
/// because the model that gave `mean` and `deviation` is itself uncertain.
pub fn chance_below_zero(mean: f64, deviation: f64) -> f64 {
    1.0 / (1.0 + (mean / (LOGISTIC_SCALE * deviation.max(1e-9))).exp())
}

/// The first of the items with the highest score.
pub fn highest<T>(scored: impl IntoIterator<Item = (T, f64)>) -> Option<(T, f64)> {
    scored
        .into_iter()
        .filter(|(_, score)| !score.is_nan())
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
}
