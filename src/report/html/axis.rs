//! An axis: its range, its ticks, and where a value falls on it.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;

use crate::report::metric::{decimals_for, fixed};

#[derive(Clone)]
pub struct Axis {
    pub title: String,
    ends: [f64; 2],
    is_log: bool,
    pub ticks: Vec<(f64, String)>,
}

fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let drawable =
        values.into_iter().filter(|value| value.is_finite()).map(|value| value.clamp(-1e300, 1e300));
    drawable.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or([0.0, 1.0])
}

impl Axis {
    /// Exactly from one end to the other.
    pub fn between(title: String, ends: [f64; 2]) -> Self {
        let [low, high] = extent(ends);
        let least_span = (low.abs().max(high.abs()) * 1e-6).max(1e-300);
        let slack = if low == 0.0 { 1.0 } else { (low.abs() * 0.05).max(1e-299) };
        let ends = if high - low < least_span { [low - slack, high + slack] } else { [low, high] };
        Self { title, ends, is_log: false, ticks: linear_ticks(ends) }
    }

    /// With a margin, or from zero where that costs little room.
    pub fn linear(title: String, values: impl IntoIterator<Item = f64>) -> Self {
        let [low, high] = extent(values);
        let margin = (high - low) * 0.06;
        let start = if (0.0..0.25 * high).contains(&low) { 0.0 } else { low - margin };
        Self::between(title, [start, high + margin])
    }

    fn log(title: String, [low, high]: [f64; 2]) -> Self {
        let margin = (high / low).powf(0.05);
        let ends = [low / margin, high * margin];
        Self { title: format!("{title}, log scale"), ends, is_log: true, ticks: log_ticks(ends) }
    }

    /// Logarithmic where the values span a wide range. Their intervals widen it only so far, since
    /// that of two runs can dwarf everything.
    pub fn fitting(title: String, values: &[f64], interval_ends: impl Iterator<Item = f64>) -> Self {
        let [low, high] = extent(values.iter().copied());
        let is_log = low > 0.0 && (20.0..1e100).contains(&(high / low));
        let reach = (high - low).max(high.abs() * 0.2);
        let floor = if is_log {
            low / 2.0
        } else if low >= 0.0 {
            (low - reach).max(0.0)
        } else {
            low - reach
        };
        let all = interval_ends.map(|end| end.max(floor).min(high + reach)).chain([low, high]);
        if is_log { Self::log(title, extent(all)) } else { Self::linear(title, all) }
    }

    /// With a tick at each value of a sweep, which often doubles at each step.
    pub fn levels(title: String, levels: Vec<(f64, String)>) -> Self {
        const MOST_TICKS: usize = 10;
        let [low, high] = extent(levels.iter().map(|(value, _)| *value));
        let gaps = extent(levels.windows(2).map(|pair| pair[1].0 - pair[0].0));
        let is_log = low > 0.0 && (8.0..1e100).contains(&(high / low)) && gaps[1] >= 4.0 * gaps[0];
        let margin = (high - low) * 0.08;
        let axis = if is_log {
            Self::log(title, [low, high])
        } else {
            Self::between(title, [low - margin, high + margin])
        };
        let is_roomy = levels.windows(2).all(|pair| axis.share(pair[1].0) - axis.share(pair[0].0) > 0.06);
        if levels.len() <= MOST_TICKS && is_roomy { Self { ticks: levels, ..axis } } else { axis }
    }

    /// The labels stand at 0, 1, 2 and so on.
    pub fn categories(title: String, labels: Vec<String>) -> Self {
        let ends = [-0.6, labels.len() as f64 - 0.4];
        Self {
            title,
            ends,
            is_log: false,
            ticks: labels.into_iter().enumerate().map(|(at, label)| (at as f64, label)).collect(),
        }
    }

    pub fn reversed(self) -> Self {
        Self { ends: [self.ends[1], self.ends[0]], ..self }
    }

    /// From 0 at its start to 1 at its end; what lies beyond stops there.
    pub fn share(&self, value: f64) -> f64 {
        let stretch = |value: f64| if self.is_log { value.max(f64::MIN_POSITIVE).ln() } else { value };
        let [start, end] = self.ends.map(stretch);
        ((stretch(value) - start) / (end - start)).clamp(0.0, 1.0)
    }
}

/// Plotters chooses them, on a range scaled to where its arithmetic is safe.
fn linear_ticks([low, high]: [f64; 2]) -> Vec<(f64, String)> {
    let unit = 10_f64.powf((high - low).log10().floor());
    let ticks = RangedCoordf64::from(low / unit..high / unit).key_points(8);
    let step = ticks.windows(2).next().map_or(1.0, |pair| pair[1] - pair[0]) * unit;
    let tick = |tick: f64| if tick.abs() < 1e-9 { 0.0 } else { tick * unit };
    ticks.into_iter().map(tick).map(|tick| (tick, fixed(tick, decimals_for(step * 1.01, 1)))).collect()
}

fn log_ticks([low, high]: [f64; 2]) -> Vec<(f64, String)> {
    let decades = low.log10().floor() as i32..=high.log10().ceil() as i32;
    let span = (high / low).log10();
    let multiples: &[f64] = if span < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let decades = decades.step_by(1 + span as usize / 8);
    let ticks =
        decades.flat_map(|decade| multiples.iter().map(move |multiple| multiple * 10_f64.powi(decade)));
    ticks
        .filter(|tick| (low..=high).contains(tick))
        .map(|tick| (tick, fixed(tick, decimals_for(tick * 1.01, 1))))
        .collect()
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|(value, _)| *value).collect()
    }

    fn range(&self) -> Range<f64> {
        self.ends[0]..self.ends[1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<&str> {
        axis.ticks.iter().map(|(_, label)| label.as_str()).collect()
    }

    #[test]
    fn ticks_are_round_and_a_wide_range_is_logarithmic() {
        let fitting = |values: &[f64]| Axis::fitting("t".into(), values, [].into_iter());
        assert_eq!(
            labels(&fitting(&[0.98, 1.33])),
            ["1.00", "1.05", "1.10", "1.15", "1.20", "1.25", "1.30", "1.35"]
        );
        assert_eq!(labels(&fitting(&[0.5, 60.0])), ["0.5", "1", "2", "5", "10", "20", "50"]);
    }

    #[test]
    fn any_values_give_a_usable_axis() {
        let extremes = [0.0, -0.0, 5e-324, 1e-200, 1.0, 1.0 + 1e-15, -3.0, 1e200, f64::MAX, f64::MIN];
        for values in extremes.iter().flat_map(|&one| extremes.map(|other| [one, other])) {
            let axis = Axis::fitting("t".into(), &values, [].into_iter());
            assert!((1..=20).contains(&axis.ticks.len()), "{values:?}");
            assert!(values.iter().all(|&value| (0.0..=1.0).contains(&axis.share(value))), "{values:?}");
        }
    }
}
