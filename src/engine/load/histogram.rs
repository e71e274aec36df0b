//! Quantiles of very many numbers. Pure.

use std::collections::BTreeMap;

/// An hour of load has tens of millions of gaps between chunks. This keeps them to one part in
/// 4,096, in constant memory.
#[derive(Default)]
pub struct Histogram {
    counts: BTreeMap<u32, u64>,
    count: u64,
    sum: f64,
}

impl Histogram {
    const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 1 - 12;

    pub fn add(&mut self, value: f64, times: u64) {
        *self.counts.entry((value as f32).to_bits() >> Self::DROPPED_BITS).or_default() += times;
        self.count += times;
        self.sum += value * times as f64;
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = share * self.count.checked_sub(1)? as f64;
        let (below, above) = (self.nth(rank.floor() as u64)?, self.nth(rank.ceil() as u64)?);
        Some(below + (above - below) * rank.fract())
    }

    fn nth(&self, rank: u64) -> Option<f64> {
        let mut seen = 0;
        let (bits, _) = self.counts.iter().find(|&(_, count)| {
            seen += count;
            seen > rank
        })?;
        Some(f32::from_bits(bits << Self::DROPPED_BITS).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats;

    #[test]
    fn the_histogram_agrees_with_the_exact_quantiles() {
        let values: Vec<f64> = (1..=500).map(|n| f64::from(n * n) * 1e-6).collect();
        let mut histogram = Histogram::default();
        values.iter().for_each(|&value| histogram.add(value, 1));
        for share in [0.0, 0.5, 0.99, 1.0] {
            let ratio = histogram.quantile(share).unwrap() / stats::quantile(&values, share).unwrap();
            assert!((ratio - 1.0).abs() < 1.0 / 4096.0, "{share}: {ratio}");
        }
    }
}
