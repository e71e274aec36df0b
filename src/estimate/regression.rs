//! Costs that are never negative, by least squares on the relative error: on the absolute error, the
//! largest runs would decide everything.

use std::collections::BTreeMap;

use linfa_linalg::cholesky::InverseC;
use ndarray::{Array1, Array2, Axis};
use serde::Serialize;

use super::terms::{CHIEF, FURTHER, Term, Terms};
use super::warming::Warming;
use crate::stats::{self, Estimate};

/// Lets terms that the runs cannot tell apart share a cost. What depends on how they do is not told.
const RIDGE: f64 = 1e-7;
/// How many times the noise of one run a further term, and a cost, may be uncertain by.
const FURTHER_DOUBT: f64 = 5.0;
const COST_DOUBT: f64 = 10.0;
/// The same for a prediction.
const PREDICTION_DOUBT: f64 = 3.0;
/// Heat is never taken to be more than the rest of a total.
const LEAST_COOL_SHARE: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Sample {
    pub terms: Terms,
    /// Above 0.
    pub total: f64,
    /// A part of the work that was measured on its own, and its total.
    pub part: Option<(Terms, f64)>,
    pub experiment: usize,
    /// Of an engine that served several runs.
    pub start: Option<usize>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Cost {
    pub value: f64,
    pub ci95: Option<[f64; 2]>,
}

/// The normal equations. Each term is in units of its usual size beside a total.
struct System {
    sizes: Vec<(Term, f64)>,
    gram: Array2<f64>,
    moments: Array1<f64>,
}

impl System {
    fn new(terms: &[Term], samples: &[Sample]) -> Self {
        let squares = |term: Term| samples.iter().map(|it| (it.terms[term] / it.total).powi(2)).sum::<f64>();
        let sizes = terms.iter().map(|&term| (term, (squares(term) / samples.len() as f64).sqrt()));
        let sizes: Vec<_> = sizes.filter(|(_, size)| size.is_normal()).collect();
        let count = sizes.len();
        Self { sizes, gram: Array2::eye(count) * RIDGE, moments: Array1::zeros(count) }.with(samples, 1.0)
    }

    /// A weight of -1 takes samples out again.
    fn with(&self, samples: &[Sample], weight: f64) -> Self {
        let (mut gram, mut moments) = (self.gram.clone(), self.moments.clone());
        let equations = samples.iter().flat_map(|it| it.part.into_iter().chain([(it.terms, it.total)]));
        for row in equations.map(|(terms, total)| self.row(&terms) / total) {
            gram.indexed_iter_mut().for_each(|((a, b), cell)| *cell += weight * row[a] * row[b]);
            moments.scaled_add(weight, &row);
        }
        Self { sizes: self.sizes.clone(), gram, moments }
    }

    fn row(&self, terms: &Terms) -> Array1<f64> {
        self.sizes.iter().map(|&(term, size)| terms[term] / size).collect()
    }

    /// The standard error of what these terms cost, if a run's relative one is 1.
    fn doubt(&self, terms: &Terms) -> f64 {
        let row = self.row(terms);
        self.gram.invc().map_or(f64::INFINITY, |inverse| row.dot(&inverse.dot(&row)).sqrt())
    }

    /// Holds the most negative cost at 0, until none is.
    fn solve(&self) -> Option<Terms> {
        let mut free: Vec<usize> = (0..self.sizes.len()).collect();
        while !free.is_empty() {
            let inverse = self.gram.select(Axis(0), &free).select(Axis(1), &free).invc().ok()?;
            let solution = inverse.dot(&self.moments.select(Axis(0), &free));
            let negative = (0..free.len()).filter(|&at| solution[at] < 0.0);
            let Some(lowest) = negative.min_by(|&a, &b| solution[a].total_cmp(&solution[b])) else {
                let each = free.iter().map(|&at| self.sizes[at]).zip(solution);
                return each
                    .map(|((term, size), cost)| Terms::of([(term, cost / size)]))
                    .reduce(|a, b| a + b);
            };
            free.remove(lowest);
        }
        None
    }
}

pub struct Fit {
    pub(super) costs: Terms,
    system: System,
    warming: Option<Warming>,
    /// Each a variance and its freedom: of a run's relative error, and of shares that no more runs average out.
    noise: Option<(f64, f64)>,
    lasting: Vec<(f64, f64)>,
    /// By experiment, what a fit without it predicts, over what was measured.
    pub held_out: BTreeMap<usize, f64>,
}

impl Fit {
    /// The samples of an experiment must stand together.
    pub(super) fn new(samples: &[Sample], warming: Option<Warming>) -> Option<Self> {
        let experiments: Vec<&[Sample]> = samples.chunk_by(|a, b| a.experiment == b.experiment).collect();
        let mut system = System::new(&CHIEF, samples);
        for further in FURTHER {
            let terms: Vec<Term> = system.sizes.iter().map(|(term, _)| *term).chain([further]).collect();
            let richer = System::new(&terms, samples);
            let is_told =
                |&(term, size): &(Term, f64)| richer.doubt(&Terms::of([(term, size)])) < FURTHER_DOUBT;
            if experiments.len() > terms.len() && richer.sizes.last().is_some_and(is_told) {
                system = richer;
            }
        }
        let costs = system.solve()?;
        let ratio = |costs: &Terms, sample: &Sample| costs.dot(&sample.terms) / sample.total;
        let mean_ratio = |costs: &Terms, runs: &[Sample]| {
            runs.iter().map(|run| ratio(costs, run)).sum::<f64>() / runs.len() as f64
        };
        let hold_out = |runs: &&[Sample]| {
            let rest = system.with(runs, -1.0);
            let is_told = rest.doubt(&runs[0].terms) < COST_DOUBT * runs[0].total;
            Some((runs[0].experiment, mean_ratio(&rest.solve().filter(|_| is_told)?, runs)))
        };
        let held_out = experiments.iter().filter_map(hold_out).collect();

        let rank = (system.sizes.len() as f64 - RIDGE * system.gram.invc().ok()?.diag().sum()).round();
        let variance = |squares: f64, count: usize, least_freedom: f64| {
            let freedom = count as f64 - rank;
            (freedom >= least_freedom).then_some((squares / freedom, freedom))
        };
        let of_runs = samples.iter().map(|run| (ratio(&costs, run) - 1.0).powi(2)).sum();
        let of_means =
            experiments.iter().map(|runs| runs.len() as f64 * (mean_ratio(&costs, runs) - 1.0).powi(2));
        // Repeats do not average out the model's own error, which shows in the experiments' means.
        let of_means = variance(of_means.sum(), experiments.len(), 2.0);
        let repeats = samples.len() as f64 / experiments.len() as f64;
        let misfit = of_means.map(|(variance, freedom)| (variance / repeats, freedom));
        let noises = [variance(of_runs, samples.len(), 1.0), of_means];
        let noise = noises.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0));

        let mut starts: BTreeMap<usize, Vec<Sample>> = BTreeMap::new();
        samples
            .iter()
            .filter_map(|run| Some((run.start?, *run)))
            .for_each(|(start, run)| starts.entry(start).or_default().push(run));
        let count = starts.len() as f64;
        let squares: f64 = starts.values().map(|runs| (mean_ratio(&costs, runs) - 1.0).powi(2)).sum();
        let luck = (count > 1.0).then(|| (squares / (count - 1.0) / count, count - 1.0));
        Some(Self {
            costs,
            system,
            warming,
            noise,
            lasting: luck.into_iter().chain(misfit).collect(),
            held_out,
        })
    }

    /// With the heat of a device that has settled under a load of so many watts above idle.
    pub(super) fn warmed(&self, terms: Terms, watts: f64) -> Terms {
        let Some(warming) = self.warming else { return terms };
        let factor = |degrees: f64| (1.0 - self.costs[Term::Heat] * degrees).max(LEAST_COOL_SHARE).recip();
        // Heat raises the watts, and so itself.
        let degrees = warming.settled(watts * factor(warming.settled(watts)));
        terms + Terms::of([(Term::Heat, self.costs.dot(&terms) * factor(degrees) * degrees)])
    }

    /// `per_total` is how many such there are for each unit of a run's total.
    pub(super) fn cost(&self, terms: &Terms, per_total: f64) -> Option<Cost> {
        let (value, doubt) = (self.costs.dot(terms), self.system.doubt(terms));
        let interval = |(variance, freedom): (f64, f64)| {
            let lasting = self.lasting.iter().map(|(variance, freedom)| (variance * value * value, *freedom));
            let parts = lasting.chain([(variance * doubt * doubt, freedom)]);
            Estimate::of_parts(value, parts).interval(0.05).map(|[low, high]| [low.max(0.0), high])
        };
        let is_told = doubt * per_total > 0.0 && doubt * per_total < COST_DOUBT;
        is_told.then(|| Cost { value, ci95: self.noise.and_then(interval) })
    }

    /// Whether the runs pin down what this mix of work costs.
    pub(super) fn covers(&self, terms: &Terms) -> bool {
        self.system.doubt(terms) < PREDICTION_DOUBT * self.costs.dot(terms)
    }

    /// The median relative error on these experiments, each held out in turn.
    pub fn held_out_error(&self, is_wanted: impl Fn(usize) -> bool) -> Option<f64> {
        let wanted = self.held_out.iter().filter(|(experiment, _)| is_wanted(**experiment));
        stats::median(&wanted.map(|(_, ratio)| (ratio - 1.0).abs()).collect::<Vec<_>>())
    }
}
