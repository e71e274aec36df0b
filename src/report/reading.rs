//! A metric as people read it: its title, its unit and its digits.

pub use crate::record::guess::{mentions, split_unit};
use crate::record::metric::{self, SHARE};
use crate::stats::{self, Summary};

/// Stands for an interval that says nothing, because it reaches below zero where no value can.
pub const TOO_WIDE: &str = "?";

/// The title, and the symbol of the base unit.
fn title_and_symbol(name: &str) -> (String, &'static str) {
    let (stem, guessed) = split_unit(name);
    let (title, symbol) = metric::find(name).map_or(("", guessed), |entry| (entry.title, entry.unit));
    let title = match title {
        "" if guessed.is_empty() => stem.to_owned(),
        "" => stem.replace('_', " ") + quantity_word(stem, symbol),
        title => title.to_owned(),
    };
    (title, symbol)
}

/// Stands in for the unit that a title has lost, where the rest does not say what was measured.
fn quantity_word(stem: &str, symbol: &str) -> &'static str {
    match symbol {
        _ if mentions(stem, "time latency duration energy power memory size temperature") => "",
        "s" => " time",
        "J" => " energy",
        "W" => " power",
        "B" => " size",
        "°C" => " temperature",
        _ => "",
    }
}

/// The multiple of a base unit in which a typical value reads well.
fn prefix(symbol: &str, typical: f64) -> (&'static str, f64) {
    const KIB: f64 = 1024.0;
    match symbol {
        _ if typical == 0.0 => ("", 1.0),
        "s" | "J" | "W" | "J·s" if typical < 1e-3 => ("µ", 1e-6),
        "s" | "J" | "W" | "J·s" if typical < 1.0 => ("m", 1e-3),
        "J" | "J·s" if typical >= 1e7 => ("M", 1e6),
        "J" | "J·s" | "W" if typical >= 1e4 => ("k", 1e3),
        "B" if typical >= KIB.powi(3) => ("Gi", KIB.powi(3)),
        "B" if typical >= KIB.powi(2) => ("Mi", KIB.powi(2)),
        "B" if typical >= KIB => ("Ki", KIB),
        _ => ("", 1.0),
    }
}

/// How many decimals show that many significant digits.
pub fn decimals_for(value: f64, digits: i32) -> usize {
    if value.is_normal() { (digits - 1 - value.abs().log10().floor() as i32).max(0) as usize } else { 0 }
}

/// With a true minus sign, and an exponent where digits would be too many.
pub fn fixed(value: f64, decimals: usize) -> String {
    let is_extreme = value.abs() >= 1e10 || (decimals > 8 && value != 0.0);
    let text = if is_extreme {
        format!("{:.2e}", value.abs())
    } else {
        format!("{:.*}", decimals.min(8), value.abs())
    };
    let is_negative = value < 0.0 && text.contains(|c: char| ('1'..='9').contains(&c));
    if is_negative { format!("−{text}") } else { text }
}

/// A metric as people read it: one unit and one number of decimals for all its values.
#[derive(Clone, Debug)]
pub struct Reading {
    pub metric: String,
    pub title: String,
    pub unit: String,
    /// No value of it can be below zero.
    pub is_positive: bool,
    factor: f64,
    decimals: usize,
}

impl Reading {
    pub fn new(metric: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::in_unit(metric, None, values)
    }

    /// A `declared` unit is the study's own, and replaces whatever the name suggests.
    pub fn in_unit(metric: &str, declared: Option<&str>, values: impl IntoIterator<Item = f64>) -> Self {
        let mut sizes: Vec<f64> = values.into_iter().map(f64::abs).filter(|size| *size > 0.0).collect();
        sizes.sort_unstable_by(f64::total_cmp);
        let typical = stats::quantile(&sizes, 0.5).unwrap_or_default();
        let (title, symbol) = match (title_and_symbol(metric), declared) {
            ((_, usual), Some(declared)) if usual != declared => (metric.to_owned(), declared),
            (usual, _) => usual,
        };
        let (prefix, factor) = prefix(symbol, typical);
        let (unit, factor) =
            if symbol == SHARE { ("%".into(), 0.01) } else { (format!("{prefix}{symbol}"), factor) };
        let smallest = sizes.first().map_or(0.0, |smallest| smallest.max(typical / 10.0));
        let is_count = factor == 1.0 && sizes.iter().all(|size| size.fract() == 0.0);
        let decimals = match symbol {
            SHARE => 1,
            _ if is_count => 0,
            _ => decimals_for(smallest / factor, 3),
        };
        Self { metric: metric.to_owned(), title, unit, is_positive: false, factor, decimals }
    }

    /// Adds up to two decimals, so that a typical interval does not round to nothing, or drops one
    /// that no interval could justify.
    pub fn resolving(mut self, summaries: &[Option<Summary>]) -> Self {
        let halves = summaries.iter().flatten().filter_map(Summary::half_width);
        let mut halves: Vec<f64> = halves.filter(|half| *half > 0.0).map(|half| self.scaled(half)).collect();
        halves.sort_unstable_by(f64::total_cmp);
        if let (Some(&narrowest), Some(typical)) = (halves.first(), stats::quantile(&halves, 0.5)) {
            let justified = decimals_for(narrowest, 2).clamp(self.decimals.saturating_sub(1), self.decimals);
            self.decimals = decimals_for(typical, 1).clamp(justified, self.decimals + 2);
        }
        self
    }

    pub fn scaled(&self, value: f64) -> f64 {
        value / self.factor
    }

    /// A value far smaller than the others keeps a digit, since it is not zero.
    pub fn number(&self, value: f64) -> String {
        let value = self.scaled(value);
        fixed(value, self.decimals.max(decimals_for(value, 1)))
    }

    pub fn with_unit(&self, numbers: &str) -> String {
        let space = if ["", "%"].contains(&self.unit.as_str()) { "" } else { " " };
        format!("{numbers}{space}{}", self.unit)
    }

    pub fn is_too_wide(&self, summary: &Summary) -> bool {
        self.is_positive && summary.ci95.is_some_and(|[low, _]| low < 0.0)
    }

    pub fn quantity(&self, value: f64) -> String {
        self.with_unit(&self.number(value))
    }

    /// The interval's half-width, never rounded down to nothing.
    pub fn margin(&self, summary: &Summary) -> Option<String> {
        if self.is_too_wide(summary) {
            return Some(TOO_WIDE.to_owned());
        }
        let half = self.scaled(summary.half_width()?);
        let least = if half > 0.0 { 0.1_f64.powi(self.decimals as i32) } else { 0.0 };
        Some(fixed(half.max(least), self.decimals))
    }

    /// `112 ± 4 ms`.
    pub fn summary(&self, summary: &Summary) -> String {
        match self.margin(summary).filter(|_| !self.is_too_wide(summary)) {
            Some(margin) => self.with_unit(&format!("{} ± {margin}", self.number(summary.mean))),
            None => self.quantity(summary.mean),
        }
    }

    /// `wall time (ms)`.
    pub fn heading(&self) -> String {
        if self.unit.is_empty() { self.title.clone() } else { format!("{} ({})", self.title, self.unit) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_in_units_for_people() {
        let read = |metric, value| {
            let reading = Reading::new(metric, [value]);
            format!("{} {}", reading.title, reading.quantity(value))
        };
        assert_eq!(read("ttft_p95_seconds", 0.04567), "TTFT p95 45.7 ms");
        assert_eq!(read("max_rss_bytes", 3_145_728.0), "peak memory 3.00 MiB");
        assert_eq!(read("net_joules", -12_345.0), "net energy −12.3 kJ");
        assert_eq!(read("phase.load.seconds", 2.5), "phase.load time 2.50 s");
        assert_eq!(read("slo_attainment", 0.062), "SLO met 6.2%");
        assert_eq!(read("requests", 32.0), "requests 32");
        assert_eq!(read("odd", 1.5e300), "odd 1.50e300");
        assert_eq!(read("odd", 1.5e-300), "odd 1.50e-300");
    }

    #[test]
    fn what_is_not_zero_never_reads_as_zero() {
        let reading = Reading::new("wall_seconds", [500.0, 400.0, 0.002]);
        assert_eq!(reading.number(0.002), "0.002");
        let summary = Summary::of(&[500.0, 500.001], stats::Confidence::Plain).unwrap();
        assert_eq!(reading.summary(&summary), "500.0 ± 0.1 s");
    }
}
