//! Ratios and differences, with their intervals, as text.

use super::layout::Cell;
use crate::report::reading::{Reading, decimals_for, fixed};
use crate::stats::{Contrast, Scale};

/// A ratio such as `1.42× (1.35–1.50)`, or a difference such as `+3.1 J (−0.2 to +6.4)`.
pub fn contrast(reading: &Reading, contrast: &Contrast) -> String {
    contrasts(reading, &[Some(*contrast)])[0].to_string()
}

/// A column of them, with enough decimals to show on which side of 1 each interval ends.
pub fn contrasts(reading: &Reading, column: &[Option<Contrast>]) -> Vec<Cell> {
    let is_fine = |[low, high]: [f64; 2]| {
        [low - 1.0, high - 1.0, (high - low) / 4.0].iter().any(|gap| gap.abs() < 0.005)
    };
    let usual = if column.iter().flatten().filter_map(|contrast| contrast.ci95).any(is_fine) { 3 } else { 2 };
    let cell = |contrast: &Contrast| {
        if contrast.scale == Scale::Difference {
            return change(reading, contrast);
        }
        let decimals = decimals_for(contrast.value, usual)
            .max(decimals_for(contrast.value, usual + 1).min(usual as usize));
        let end = |end: f64| fixed(end, decimals.max(decimals_for(end, 1)));
        let interval = contrast.ci95.map(|[low, high]| format!(" ({}–{})", end(low), end(high)));
        Cell::new(fixed(contrast.value, decimals) + "×", interval.unwrap_or_default())
    };
    column.iter().map(|contrast| contrast.as_ref().map_or(String::new().into(), cell)).collect()
}

/// A small change: `+1.2% (−0.3 to +2.7)`, or a difference in the metric's unit.
pub fn change(reading: &Reading, contrast: &Contrast) -> Cell {
    let number = |value: f64| {
        let percent = ((value - 1.0) * 100.0).min(f64::MAX);
        let digits = match contrast.scale {
            Scale::Ratio => fixed(percent, decimals_for(percent, 2).min(2)),
            Scale::Difference => reading.number(value),
        };
        if digits.starts_with('−') { digits } else { format!("+{digits}") }
    };
    let interval = contrast.ci95.map(|[low, high]| format!(" ({} to {})", number(low), number(high)));
    let value = match contrast.scale {
        Scale::Ratio => number(contrast.value) + "%",
        Scale::Difference => reading.with_unit(&number(contrast.value)),
    };
    Cell::new(value, interval.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_shows_on_which_side_of_one_its_interval_ends() {
        let reading = Reading::new("wall_seconds", [1.0]);
        let ratio =
            |value, ci95| contrast(&reading, &Contrast { scale: Scale::Ratio, value, ci95, p_value: None });
        assert_eq!(ratio(1.424, Some([1.351, 1.5])), "1.42× (1.35–1.50)");
        assert_eq!(ratio(1.01, Some([1.002, 1.018])), "1.010× (1.002–1.018)");
        assert_eq!(ratio(0.0123, None), "0.012×");
        assert_eq!(ratio(152.3, Some([0.002, 166.0])), "152× (0.002–166)");
    }
}
