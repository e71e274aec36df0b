//! Student's t: intervals and p-values for an estimate with a standard error.

use std::cell::RefCell;
use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// How intervals that should hold the truth 95% of the time are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// The number of runs was fixed beforehand.
    Plain,
    /// Runs stopped once their interval was narrow, which favours samples that understate the
    /// noise. Computed at 97.5%, such an interval covers about 95% at worst.
    Widened,
}

impl Confidence {
    pub fn alpha(self) -> f64 {
        match self {
            Self::Plain => 0.05,
            Self::Widened => 0.025,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
    pub freedom: f64,
}

impl Estimate {
    /// The two-sided interval that misses with probability `alpha`.
    pub fn interval(&self, alpha: f64) -> Option<[f64; 2]> {
        let half = critical_value(self.freedom, alpha)? * self.error;
        let ends = [self.value - half, self.value + half];
        ends.iter().all(|end| end.is_finite()).then_some(ends)
    }

    /// Two-sided, against a true value of zero.
    pub fn p_value(&self) -> Option<f64> {
        if self.error == 0.0 {
            return Some(if self.value == 0.0 { 1.0 } else { 0.0 });
        }
        let t = (self.value / self.error).abs();
        let student = StudentsT::new(0.0, 1.0, self.freedom).ok()?;
        (!t.is_nan()).then(|| 2.0 * student.sf(t))
    }
}

/// Inverting the distribution is slow, and a report asks for the same few values again and again.
fn critical_value(freedom: f64, alpha: f64) -> Option<f64> {
    thread_local! {
        static KNOWN: RefCell<HashMap<[u64; 2], f64>> = RefCell::default();
    }
    let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
    let key = [freedom.to_bits(), alpha.to_bits()];
    Some(KNOWN.with_borrow_mut(|known| *known.entry(key).or_insert_with(|| invert(student, alpha / 2.0))))
}

/// Bisects on the logarithm of t: statrs's own inverse is wrong in the far tails that a correction
/// for many comparisons reaches.
fn invert(student: StudentsT, tail: f64) -> f64 {
    super::bisect([0.0, 64.0], |log| student.sf(log.exp()) > tail).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are `scipy.stats.t.isf(alpha / 2, freedom)`.
    #[test]
    fn critical_values_hold_from_two_runs_to_huge_studies() {
        let cases = [
            (1.0, 0.05, 12.706204736174705),
            (2.0, 0.05, 4.302652729749464),
            (2.37, 2.7e-05, 94.56843000872502),
            (1.2, 1e-09, 22653938.812452566),
            (120.0, 2.7e-05, 4.365928112601548),
            (9999.0, 0.05, 1.9602012636213577),
            (66000.0, 1e-10, 6.468000188435635),
            (99999.0, 0.025, 2.2414364833191653),
        ];
        for (freedom, alpha, expected) in cases {
            let found = critical_value(freedom, alpha).unwrap();
            assert!((found / expected - 1.0).abs() < 1e-8, "{freedom} {alpha}: {found}");
        }
    }
}
