//! One sample, described.

use super::{Confidence, Estimate};

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Summary {
    pub n: usize,
    pub mean: f64,
    pub median: f64,
    /// One run has no spread, and so no interval.
    pub stddev: Option<f64>,
    pub ci95: Option<[f64; 2]>,
}

impl Summary {
    pub fn of(values: &[f64], confidence: Confidence) -> Option<Self> {
        let (n, mean, median) = (values.len(), mean(values)?, median(values)?);
        let stddev = variance(values).map(f64::sqrt);
        let ci95 = stddev.and_then(|stddev| {
            let error = stddev / (n as f64).sqrt();
            Estimate { value: mean, error, freedom: n as f64 - 1.0 }.interval(confidence.alpha())
        });
        Some(Self { n, mean, median, stddev, ci95 })
    }

    pub fn half_width(&self) -> Option<f64> {
        self.ci95.map(|[low, high]| (high - low) / 2.0)
    }

    /// The standard deviation as a share of the mean.
    pub fn noise(&self) -> Option<f64> {
        Some(self.stddev? / self.mean.abs()).filter(|share| share.is_finite())
    }
}

/// Summed as offsets from the first value, so that equal values have exactly that mean.
pub fn mean(values: &[f64]) -> Option<f64> {
    let (first, count) = (values.first()?, values.len() as f64);
    let mean = first + values.iter().map(|value| (value - first) / count).sum::<f64>();
    mean.is_finite().then_some(mean)
}

pub(super) fn variance(values: &[f64]) -> Option<f64> {
    let mean = mean(values)?;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some(squares / (values.len() as f64 - 1.0)).filter(|variance| variance.is_finite())
}

/// Interpolates linearly between ranks, as NumPy does by default.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let rank = share * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted.get(rank.floor() as usize)?, sorted.get(rank.ceil() as usize)?);
    Some(below + (above - below) * rank.fract())
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    values.sort_unstable_by(f64::total_cmp);
    quantile(&values, 0.5)
}

/// The positions of values that lie far from the rest, by their modified z-score.
///
/// The usual limit of 3.5 would flag a large share of clean three-run samples, so it rises as the
/// sample shrinks; and a value within 5% of the median is never worth a reader's attention.
/// Nor is one explained by `typical_noise`, the study's usual standard deviation as a share of the mean.
pub fn outliers(values: &[f64], typical_noise: f64) -> Vec<usize> {
    const MAD_TO_STDDEV: f64 = 1.4826;
    let Some(centre) = median(values).filter(|_| values.len() >= 3) else {
        return Vec::new();
    };
    let distances: Vec<f64> = values.iter().map(|value| (value - centre).abs()).collect();
    let spread = MAD_TO_STDDEV * median(&distances).unwrap_or_default();
    let limit =
        ((3.5 + 20.0 / values.len() as f64) * spread).max((3.5 * typical_noise).max(0.05) * centre.abs());
    distances.iter().enumerate().filter(|(_, distance)| **distance > limit).map(|(at, _)| at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_runs_get_students_interval() {
        let summary = Summary::of(&[1.3, 1.1, 1.2], Confidence::Plain).unwrap();
        assert_eq!((summary.n, summary.median), (3, 1.2));
        assert!((summary.stddev.unwrap() - 0.1).abs() < 1e-12);
        assert!((summary.half_width().unwrap() - 0.248_413_771_175).abs() < 1e-9);
    }

    #[test]
    fn one_run_has_no_interval_and_none_has_no_summary() {
        let summary = Summary::of(&[4.0], Confidence::Plain).unwrap();
        assert_eq!((summary.mean, summary.stddev, summary.ci95), (4.0, None, None));
        assert_eq!(Summary::of(&[], Confidence::Plain), None);
    }

    #[test]
    fn equal_values_have_no_rounding_noise() {
        let summary = Summary::of(&[0.1; 7], Confidence::Plain).unwrap();
        assert_eq!((summary.mean, summary.stddev, summary.ci95), (0.1, Some(0.0), Some([0.1, 0.1])));
    }

    #[test]
    fn a_spread_too_large_for_a_float_is_absent() {
        assert_eq!(Summary::of(&[1e300, 3e300], Confidence::Plain).unwrap().ci95, None);
    }

    #[test]
    fn only_a_value_far_from_the_rest_is_an_outlier() {
        assert_eq!(outliers(&[10.0, 15.0, 10.1], 0.0), [1]);
        assert!(outliers(&[10.0, 10.2, 10.0], 0.0).is_empty());
        assert!(outliers(&[10.0, 15.0, 12.0], 0.0).is_empty());
        assert!(outliers(&[10.0, 15.0, 10.1], 0.2).is_empty());
        assert!(outliers(&[10.0, 99.0], 0.0).is_empty());
    }
}
