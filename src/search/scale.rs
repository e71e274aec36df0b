//! Puts metrics on scales where a model can work: lower is better, a limit lies at zero, and a
//! small step is a share of the value. Logarithms do that, but not for zero, less, or a share.

use super::problem::{Limit, Problem, Reading, SeenRun};

/// Further than this from the best or the limit, the size of a value no longer matters.
const FARTHEST: f64 = 8.0;

/// `values` of the metric, with the best at zero.
pub fn costs(values: &[f64], higher_is_better: bool) -> Vec<f64> {
    let (low, high) = range(values.iter().copied());
    let (best, sign) = if higher_is_better { (high, -1.0) } else { (low, 1.0) };
    if low > 0.0 {
        return values.iter().map(|value| sign * (value.ln() - best.ln())).collect();
    }
    // A tolerance that is a share of zero could never be met.
    let unit = best.abs().max(0.05 * high - 0.05 * low).max(f64::MIN_POSITIVE);
    values.iter().map(|value| (sign * (value / unit - best / unit)).asinh()).collect()
}

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

/// How far each measured run lies outside one limit: below zero, it is inside.
pub struct Excess {
    pub values: Vec<f64>,
    /// The tolerance on this scale.
    pub slack: f64,
}

impl Excess {
    pub fn of_each_limit(problem: &Problem, runs: &[SeenRun]) -> Vec<Self> {
        let of_limit = |(at, &limit): (usize, &Limit)| {
            let readings: Vec<_> =
                runs.iter().filter_map(SeenRun::measured).map(|(_, all)| all[at]).collect();
            Self::new(limit, &readings, problem.tolerance)
        };
        problem.limits.iter().enumerate().map(of_limit).collect()
    }

    fn new(limit: Limit, readings: &[Reading], tolerance: f64) -> Self {
        let each = |excess: &dyn Fn(&Reading) -> f64, slack: f64| {
            let values = readings.iter().map(|reading| excess(reading).clamp(-FARTHEST, FARTHEST)).collect();
            Self { values, slack }
        };
        let by_verdict = || each(&|reading| if reading.holds { -1.0 } else { 1.0 }, 0.0);
        let (bound, sign) = match limit {
            Limit::AtMost(bound) => (bound, 1.0),
            Limit::AtLeast(bound) => (bound, -1.0),
            Limit::Exact => return by_verdict(),
        };
        let (low, high) = range(readings.iter().map(|reading| reading.value));
        let is_share = sign < 0.0 && (0.5..=1.0).contains(&bound) && low >= 0.0 && high <= 1.1;
        // As in `failed_requests<=0`: the runs that meet it sit on it, and are none the less safe.
        if (bound == 0.0 && (low == 0.0 || high == 0.0 || low > 0.0 && sign > 0.0))
            || (is_share && bound == 1.0)
        {
            return by_verdict();
        }
        let (unit, most) = match () {
            // A share is judged by what it lacks of 1. It collapses past the limit, and how far says little.
            () if is_share => (1.0 - bound, 1.5),
            () if bound == 0.0 => (high / 4.0 - low / 4.0 + low.abs().min(high.abs()), FARTHEST),
            () => (bound.abs(), FARTHEST),
        };
        let slack = (tolerance * bound.abs() / unit).min(0.4).ln_1p();
        let excess = |reading: &Reading| match () {
            // A count or a rounded value can sit on the limit, and is then on one side of it for sure.
            () if reading.value == bound => slack * if reading.holds { -1.0 } else { 2.0 },
            () if !is_share && low > 0.0 && bound > 0.0 => sign * (reading.value.ln() - bound.ln()),
            () => (sign * (reading.value / unit - bound / unit)).asinh().min(most),
        };
        each(&excess, slack)
    }
}
