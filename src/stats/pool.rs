//! Which experiments are alike enough in their noise to share one estimate of it.

use std::collections::BTreeSet;

use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor};
use statrs::function::gamma::digamma;

use super::fit::Fit;
use super::summary::{mean, quantile, variance};

const ALPHA: f64 = 0.02;

/// One experiment's sum of squares, and its degrees of freedom.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub sample: usize,
    pub squares: f64,
    pub freedom: f64,
}

impl Spread {
    fn variance(&self) -> f64 {
        self.squares / self.freedom
    }
}

/// The experiments that share an estimate of noise, and their fit.
///
/// Variances are tested as measured and as residuals: a strong cycle effect hides their
/// differences from the first, and few experiments hide them from the second.
pub(super) fn pool(spreads: Vec<Spread>, fit: impl Fn(&[usize]) -> Option<Fit>) -> Option<(Vec<usize>, Fit)> {
    let without = |members: &[usize], noisy: Vec<usize>| {
        let noisy = BTreeSet::from_iter(noisy);
        members.iter().copied().filter(|member| !noisy.contains(member)).collect::<Vec<_>>()
    };
    let repeated: Vec<usize> = spreads.iter().map(|spread| spread.sample).collect();
    let members = without(&repeated, too_noisy(spreads)?);
    let first = fit(&members)?;
    let noisy = too_noisy(residual_spreads(&members, &first))?;
    if noisy.is_empty() {
        return Some((members, first));
    }
    let members = without(&members, noisy);
    fit(&members).map(|second| (members, second))
}

pub(super) fn residual_spreads(members: &[usize], fit: &Fit) -> Vec<Spread> {
    let within: usize = fit.residuals.iter().map(|residuals| residuals.len() - 1).sum();
    let spread = |(&sample, residuals): (&usize, &Vec<f64>)| Spread {
        sample,
        squares: residuals.iter().map(|residual| residual * residual).sum(),
        freedom: (residuals.len() - 1) as f64 * fit.freedom / within as f64,
    };
    members.iter().zip(&fit.residuals).map(spread).collect()
}

/// The few samples without which the rest agree: so one spoiled run costs only its own experiment
/// its power. `None` if the rest still disagree.
///
/// Cochran's test sees one large variance among many, and Bartlett's sees many moderate ones.
pub(super) fn too_noisy(mut spreads: Vec<Spread>) -> Option<Vec<usize>> {
    spreads.sort_by(|a, b| a.variance().total_cmp(&b.variance()));
    let passes = |p: Option<f64>| p.is_none_or(|p| p >= ALPHA);
    let most = if spreads.len() < 3 { 0 } else { spreads.len().div_ceil(20) };
    let kept =
        (0..=most).map(|aside| spreads.len() - aside).find(|&kept| passes(cochran(&spreads[..kept])))?;
    passes(bartlett(&spreads[..kept])).then(|| spreads[kept..].iter().map(|spread| spread.sample).collect())
}

fn totals(spreads: &[Spread]) -> (f64, f64) {
    (spreads.iter().map(|spread| spread.squares).sum(), spreads.iter().map(|spread| spread.freedom).sum())
}

fn cochran(sorted: &[Spread]) -> Option<f64> {
    let (largest, rest) = sorted.split_last().filter(|(largest, _)| largest.squares > 0.0)?;
    let (squares, freedom) = totals(rest);
    let ratio = largest.variance() / (squares / freedom);
    let distribution = FisherSnedecor::new(largest.freedom, freedom).ok()?;
    Some(if ratio < 1e100 { distribution.sf(ratio) * sorted.len() as f64 } else { 0.0 })
}

fn bartlett(spreads: &[Spread]) -> Option<f64> {
    let (squares, freedom) = totals(spreads);
    let pooled = Some(squares / freedom).filter(|pooled| pooled.is_normal())?;
    // Rounded readings can tie exactly, and the logarithm of zero would decide the test alone.
    let log_ratio = |spread: &Spread| (spread.variance() / pooled).max(1e-3).ln();
    let statistic: f64 = spreads.iter().map(|spread| -spread.freedom * log_ratio(spread)).sum();
    let others = spreads.len() as f64 - 1.0;
    let reciprocals: f64 = spreads.iter().map(|spread| 1.0 / spread.freedom).sum();
    let correction = 1.0 + (reciprocals - 1.0 / freedom) / (3.0 * others);
    Some(ChiSquared::new(others).ok()?.sf((statistic / correction).max(0.0)))
}

/// What experiments whose noise differs still say about each other's, as a number of further
/// observations with a typical variance (Smyth's moderated t, 2004).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Prior {
    pub variance: f64,
    pub freedom: f64,
}

impl Prior {
    /// By the moments of the log variances. Few experiments say little, so its weight is capped.
    pub fn fit(spreads: &[Spread]) -> Option<Self> {
        const FEWEST: usize = 10;
        let mut sorted: Vec<f64> = spreads.iter().map(Spread::variance).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let floor =
            1e-5 * quantile(&sorted, 0.5).filter(|median| median.is_normal() && sorted.len() >= FEWEST)?;
        let bias = |freedom: f64| digamma(freedom / 2.0) - (freedom / 2.0).ln();
        let scatter = |freedom: f64| (digamma(freedom / 2.0 + 1e-5) - digamma(freedom / 2.0 - 1e-5)) / 2e-5;
        let logs: Vec<f64> =
            spreads.iter().map(|each| each.variance().max(floor).ln() - bias(each.freedom)).collect();
        let excess =
            variance(&logs)? - mean(&spreads.iter().map(|each| scatter(each.freedom)).collect::<Vec<_>>())?;
        let most = (spreads.len() as f64 / 8.0).min(8.0);
        let freedom = super::bisect([1e-3, most], |freedom| scatter(freedom) > excess);
        Some(Self { variance: (mean(&logs)? + bias(freedom)).exp(), freedom })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spreads(variances: &[f64]) -> Vec<Spread> {
        let spread =
            |(sample, variance): (usize, &f64)| Spread { sample, squares: 2.0 * variance, freedom: 2.0 };
        variances.iter().enumerate().map(spread).collect()
    }

    #[test]
    fn bartletts_test_agrees_with_scipy() {
        // scipy.stats.bartlett([1, 2, 3], [2, 4, 6], [5, 10, 15]).pvalue
        assert!((bartlett(&spreads(&[1.0, 4.0, 25.0])).unwrap() - 0.151991108295).abs() < 1e-9);
    }

    #[test]
    fn one_noisy_experiment_is_set_aside_and_many_end_the_pooling() {
        assert_eq!(too_noisy(spreads(&[1.0, 2.0, 0.5, 1.0])), Some(vec![]));
        assert_eq!(too_noisy(spreads(&[1.0, 900.0, 0.5, 1.0])), Some(vec![1]));
        assert_eq!(too_noisy(spreads(&[1.0, 1e4, 0.5, 1e4, 1e4, 1.0, 1e4, 1.0])), None);
        assert_eq!(too_noisy(spreads(&[0.0; 4])), Some(vec![]));
    }
}
