//! A Gaussian process over one metric: what the runs so far imply for every candidate.

use linfa_linalg::cholesky::CholeskyInplace;
use linfa_linalg::triangular::{SolveTriangular, UPLO};
use ndarray::{Array1, Array2, Axis, s};

use super::kernel::{Kernel, Pairs};
use super::space::Space;

/// The runs of one candidate on one start of its server.
#[derive(Clone, Debug)]
pub struct Cell {
    pub candidate: usize,
    pub start: Option<usize>,
    pub count: f64,
    pub mean: f64,
    pub squares: f64,
}

impl Cell {
    /// From each run's candidate, start and value.
    pub fn gather(runs: impl Iterator<Item = (usize, Option<usize>, f64)>) -> Vec<Self> {
        let mut runs: Vec<_> = runs.collect();
        runs.sort_by_key(|run| (run.0, run.1));
        let cell = |runs: &[(usize, Option<usize>, f64)]| {
            let count = runs.len() as f64;
            let mean = runs.iter().map(|run| run.2).sum::<f64>() / count;
            let squares = runs.iter().map(|run| (run.2 - mean).powi(2)).sum();
            Self { candidate: runs[0].0, start: runs[0].1, count, mean, squares }
        };
        runs.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(cell).collect()
    }
}

/// The logarithms of what is fitted, in this order; a length for each axis follows.
const ALONE: usize = 0;
const TOGETHER: usize = 1;
const OWN: usize = 2;
const NOISE: usize = 3;
const START_NOISE: usize = 4;
const LENGTHS: usize = 5;

#[derive(Clone)]
struct Settings {
    kernel: Kernel,
    /// The variance between runs, and between starts.
    noise: f64,
    start_noise: f64,
}

impl Settings {
    fn new(logs: &[f64], spread: f64) -> Self {
        let variance = |at: usize| (2.0 * logs[at]).exp();
        let lengths = logs[LENGTHS..].iter().map(|log| log.exp()).collect();
        let (alone, together, own) = (variance(ALONE), variance(TOGETHER), variance(OWN));
        let kernel = Kernel { lengths, trend: spread * spread, alone, together, own };
        Self { kernel, noise: variance(NOISE) + 1e-8, start_noise: variance(START_NOISE) }
    }

    /// The lower Cholesky factor of the cells' covariance.
    fn factor(&self, cells: &[Cell], pairs: &Pairs) -> Option<Array2<f64>> {
        let mut matrix = self.kernel.covariances(pairs);
        for (at, cell) in cells.iter().enumerate() {
            // A candidate whose own runs disagree is trusted less than the others.
            let noise = self.noise.max((4.0 * self.noise + cell.squares) / (3.0 + cell.count));
            // Far from zero, which is the best or the limit, a rough fit will do, and a close one
            // would make the model expect cliffs everywhere.
            matrix[(at, at)] += noise / cell.count + (0.05 * cell.mean).powi(2);
            if cell.start.is_some() {
                let shared = (at..cells.len()).filter(|&other| cells[other].start == cell.start);
                shared.for_each(|other| matrix[(other, at)] += self.start_noise);
            }
        }
        matrix.cholesky_into().ok()
    }
}

pub struct Regression<'a> {
    space: &'a Space,
    settings: Settings,
    candidates: Vec<usize>,
    level: f64,
    /// The inverse of the Cholesky factor, and the cells' means multiplied by it.
    whitener: Array2<f64>,
    whitened: Array1<f64>,
}

impl<'a> Regression<'a> {
    /// Runs `under_way` move no mean, but count as if they had already lessened the uncertainty.
    pub fn fit(
        space: &'a Space,
        mut cells: Vec<Cell>,
        under_way: &[usize],
        least_spread: f64,
    ) -> Option<Self> {
        let count = cells.len();
        let level = cells.iter().map(|cell| cell.mean).sum::<f64>() / count as f64;
        let offsets = Array1::from_iter(cells.iter().map(|cell| cell.mean - level));
        let spread = (offsets.dot(&offsets) / count as f64).sqrt().max(least_spread);
        let settings = most_probable(space, &cells, &offsets, spread);
        let awaited = |&candidate| Cell { candidate, start: None, count: 1.0, mean: 0.0, squares: 0.0 };
        cells.extend(under_way.iter().map(awaited));
        let candidates: Vec<usize> = cells.iter().map(|cell| cell.candidate).collect();
        let factor = settings.factor(&cells, &Pairs::new(space, &candidates, &candidates))?;
        let whitener = factor.solve_triangular(&Array2::eye(cells.len()), UPLO::Lower).ok()?;
        let mut whitened = whitener.slice(s![.., ..count]).dot(&offsets);
        whitened.slice_mut(s![count..]).fill(0.0);
        Some(Self { space, settings, candidates, level, whitener, whitened })
    }

    /// Whether one start differs from the next by more than one run does.
    pub fn starts_differ(&self) -> bool {
        self.settings.start_noise > self.settings.noise.max(1e-5)
    }

    pub fn predict<'p>(&'p self, pool: &'p [usize]) -> Prediction<'p> {
        let kernel = &self.settings.kernel;
        let explained =
            kernel.covariances(&Pairs::new(self.space, pool, &self.candidates)).dot(&self.whitener.t());
        let variance = |(at, &candidate): (usize, &usize)| {
            (kernel.variance(self.space, candidate) - explained.row(at).dot(&explained.row(at))).max(0.0)
        };
        Prediction {
            means: explained.dot(&self.whitened).iter().map(|offset| self.level + offset).collect(),
            variances: pool.iter().enumerate().map(variance).collect(),
            source: Some((self, pool, explained)),
        }
    }
}

/// Climbs the posterior density of the settings, one at a time, from their priors' centres.
fn most_probable(space: &Space, cells: &[Cell], offsets: &Array1<f64>, spread: f64) -> Settings {
    let candidates: Vec<usize> = cells.iter().map(|cell| cell.candidate).collect();
    let pairs = Pairs::new(space, &candidates, &candidates);
    let repeats: f64 = cells.iter().map(|cell| cell.count - 1.0).sum();
    let squares: f64 = cells.iter().map(|cell| cell.squares).sum();
    let has_starts = cells.iter().any(|cell| cell.start.is_some());
    // The centre of each prior, and the deviation of its logarithm.
    let mut priors = vec![
        (0.7 * spread, 1.0),
        (0.7 * spread, 0.8),
        (0.07 * spread, 1.0),
        (0.02, 1.0),
        (if has_starts { 0.007 } else { 1e-9 }, 1.2),
    ];
    priors.extend(space.axes.iter().map(|_| (0.7, 0.7)));
    let density = |logs: &[f64]| {
        let settings = Settings::new(logs, spread);
        let factor = settings.factor(cells, &pairs)?;
        let whitened = factor.solve_triangular(&offsets.view().insert_axis(Axis(1)), UPLO::Lower).ok()?;
        let misfit = whitened.pow2().sum() + squares / settings.noise;
        let volume = 2.0 * factor.diag().ln().sum() + repeats * settings.noise.ln();
        let surprise =
            |(log, (centre, deviation)): (&f64, &(f64, f64))| ((log - centre.ln()) / deviation).powi(2);
        Some(-misfit - volume - logs.iter().zip(&priors).map(surprise).sum::<f64>())
    };
    let mut logs: Vec<f64> = priors.iter().map(|(centre, _)| centre.ln()).collect();
    if repeats > 0.0 {
        logs[NOISE] = (squares / repeats).sqrt().max(1e-4).ln();
    }
    let mut best = density(&logs).unwrap_or(f64::NEG_INFINITY);
    for step in [0.8, 0.4] {
        for at in (0..logs.len()).rev().filter(|&at| at != START_NOISE || has_starts) {
            for step in [step, -step] {
                let before = best;
                for _ in 0..4 {
                    logs[at] += step;
                    let Some(better) = density(&logs).filter(|density| *density > best) else {
                        logs[at] -= step;
                        break;
                    };
                    best = better;
                }
                if best > before {
                    break;
                }
            }
        }
    }
    Settings::new(&logs, spread)
}

/// The true value of a metric at each candidate of a pool, by its position there.
pub struct Prediction<'a> {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    source: Option<(&'a Regression<'a>, &'a [usize], Array2<f64>)>,
}

impl Prediction<'_> {
    pub fn certain(means: Vec<f64>) -> Self {
        Self { variances: vec![0.0; means.len()], means, source: None }
    }

    /// Between the candidate at `one` and those at `others`.
    pub fn covariances(&self, one: usize, others: &[usize]) -> Vec<f64> {
        let Some((regression, pool, explained)) = &self.source else { return vec![0.0; others.len()] };
        let rows: Vec<usize> = others.iter().map(|&at| pool[at]).collect();
        let prior =
            regression.settings.kernel.covariances(&Pairs::new(regression.space, &pool[one..=one], &rows));
        let left = |(&other, prior): (&usize, &f64)| prior - explained.row(one).dot(&explained.row(other));
        others.iter().zip(&prior).map(left).collect()
    }
}
