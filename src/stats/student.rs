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
    /// From independent variances, each with its freedom (Welch and Satterthwaite).
    pub fn of_parts(value: f64, parts: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let (mut total, mut uncertainty) = (0.0, 0.0);
        for (part, freedom) in parts {
            total += part;
            uncertainty += part * part / freedom;
        }
        let freedom = if uncertainty > 0.0 { total * total / uncertainty } else { 1.0 };
        Self { value, error: total.sqrt(), freedom }
    }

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

/// An estimate with two independent errors, each corrected for its own number of comparisons.
///
/// Each gets its own critical value (Banerjee, 1961). With the two degrees of freedom that three
/// starts give, Satterthwaite's single one would raise too many false alarms.
#[derive(Clone, Copy, Debug)]
pub struct TwoParts {
    pub first: Estimate,
    pub second: Estimate,
    pub families: [f64; 2],
}

impl TwoParts {
    pub fn value(&self) -> f64 {
        self.first.value + self.second.value
    }

    pub fn interval(&self, alpha: f64) -> Option<[f64; 2]> {
        // Rounded down, so that few critical values are ever worked out.
        let rounded = |freedom: f64| {
            if freedom < 20.0 {
                (freedom * 4.0 + 1e-6).floor().max(1.0) / 4.0
            } else {
                (freedom + 1e-6).floor()
            }
        };
        let half = |part: Estimate, family: f64| {
            Some(critical_value(rounded(part.freedom), alpha / family)? * part.error)
        };
        let half = half(self.first, self.families[0])?.hypot(half(self.second, self.families[1])?);
        let ends = [self.value() - half, self.value() + half];
        ends.iter().all(|end| end.is_finite()).then_some(ends)
    }

    /// The least `alpha` whose interval excludes zero, rounded up by at most 5%, and 1e-12 at least.
    pub fn p_value(&self) -> f64 {
        let alpha = |step: i32| 0.05 * 2.0_f64.powf(f64::from(step) / 16.0);
        let holds_zero =
            |step: &i32| self.interval(alpha(*step)).is_none_or(|[low, high]| low <= 0.0 && high >= 0.0);
        let steps = Vec::from_iter(-569..=69);
        steps.get(steps.partition_point(holds_zero)).map_or(1.0, |&step| alpha(step))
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
