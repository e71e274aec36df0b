//! What a metric's name says: its unit, its title, and which way is better.

use crate::stats::{self, Summary};

pub const ENERGY: &str = "energy_joules";
pub const NET_ENERGY: &str = "net_joules";
pub const PER_TOKEN: &str = "joules_per_output_token";
pub const PER_REQUEST: &str = "joules_per_request";
pub const THROUGHPUT: &str = "output_tokens_per_second";
pub const WALL: &str = "wall_seconds";
pub const MEASURED_PHASE: &str = "phase.measure.seconds";
pub const START_TEMPERATURE: &str = "start_celsius";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Low,
    High,
}

impl Better {
    pub fn of(metric: &str) -> Self {
        if is_rate(metric) || is_score(metric) { Self::High } else { Self::Low }
    }

    /// The value, turned so that less is better.
    pub fn cost(self, value: f64) -> f64 {
        if self == Self::Low { value } else { -value }
    }

    pub fn superlative(self) -> &'static str {
        if self == Self::Low { "Lowest" } else { "Highest" }
    }
}

/// Whether one of the name's words is among `words`, which are separated by spaces.
fn mentions(metric: &str, words: &str) -> bool {
    let is_listed = |part: &str| words.split(' ').any(|word| part.eq_ignore_ascii_case(word));
    metric.split(|c: char| !c.is_alphanumeric()).any(is_listed)
}

const COSTS: &str =
    "seconds ms time latency joules watts celsius loss error errors failed failures perplexity cost";

/// Work for each unit of a cost, such as tokens per second or per joule.
pub fn is_rate(metric: &str) -> bool {
    match metric.to_lowercase().split_once("_per_") {
        Some((work, cost)) => {
            mentions(cost, "second sec s minute hour joule j watt wh kwh dollar") && !mentions(work, COSTS)
        }
        None => {
            let rates =
                "throughput goodput tps qps rps fps flops gflops tflops mfu speedup bandwidth efficiency";
            (mentions(metric, rates) || metric.ends_with("/s")) && !mentions(metric, COSTS)
        }
    }
}

/// A measure of the answers' quality.
pub fn is_score(metric: &str) -> bool {
    let scores = "accuracy acc score f1 bleu chrf rouge rouge1 rouge2 rougel precision recall auc mmlu pass passed \
                  match correct quality reward success";
    mentions(metric, scores) && !mentions(metric, COSTS) && !metric.ends_with("_bytes")
}

/// Whether the energy scope decides what it means.
pub fn is_scoped(metric: &str) -> bool {
    mentions(metric, "joule joules watt watts")
}

fn is_among(metric: &str, names: &str) -> bool {
    names
        .split(' ')
        .any(|name| name.strip_suffix('*').map_or(name == metric, |start| metric.starts_with(start)))
}

/// Whether llem records it around any command, rather than the command itself.
pub fn is_measured_by_llem(metric: &str) -> bool {
    let names = "phase.* gpu_joules cpu_joules dram_joules idle_watts window_seconds mean_clock_mhz peak_celsius \
                 peak_gpu_memory_bytes throttled_seconds";
    known_title(metric).is_some() || metric.ends_with(".joules") || is_among(metric, names)
}

/// Whether every engine experiment has it.
pub fn is_from_harness(metric: &str) -> bool {
    let names = "ttft_* itl_* tpot_* latency_* requests* answered_requests failed_requests \
                 truncated_requests input_tokens cached_input_tokens output_tokens startup_seconds \
                 load_generator_cpu_seconds";
    is_among(metric, names)
}

fn known_title(metric: &str) -> Option<&'static str> {
    Some(match metric {
        WALL => "wall time",
        ENERGY => "gross energy",
        NET_ENERGY => "net energy",
        PER_TOKEN => "energy per token",
        PER_REQUEST => "energy per request",
        THROUGHPUT => "throughput",
        MEASURED_PHASE => "measured time",
        START_TEMPERATURE => "start temperature",
        "cpu_seconds" => "CPU time",
        "max_rss_bytes" => "peak memory",
        "mean_watts" => "mean power",
        "edp_joule_seconds" => "energy × delay",
        _ => return None,
    })
}

/// The title, and the symbol of the base unit.
fn title_and_symbol(metric: &str) -> (String, &'static str) {
    let suffixes = [
        ("joule_seconds", "J·s"),
        ("seconds", "s"),
        ("joules", "J"),
        ("watts", "W"),
        ("bytes", "B"),
        ("celsius", "°C"),
        ("mhz", "MHz"),
    ];
    let stripped = |(suffix, symbol)| Some((metric.strip_suffix(suffix)?.strip_suffix(['_', '.'])?, symbol));
    let (stem, symbol) = match metric {
        PER_TOKEN | PER_REQUEST => (metric, "J"),
        THROUGHPUT => (metric, "tokens/s"),
        _ => suffixes.into_iter().find_map(stripped).unwrap_or((metric, "")),
    };
    let title = match (known_title(metric), stem.split_once('_')) {
        (Some(title), _) => title.to_owned(),
        (_, Some((short @ ("ttft" | "tpot" | "itl"), rest))) => format!("{} {rest}", short.to_uppercase()),
        _ if symbol.is_empty() => stem.to_owned(),
        _ => stem.replace('_', " ") + quantity_word(stem, symbol),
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
    factor: f64,
    decimals: usize,
}

impl Reading {
    pub fn new(metric: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let mut sizes: Vec<f64> = values.into_iter().map(f64::abs).filter(|size| *size > 0.0).collect();
        sizes.sort_unstable_by(f64::total_cmp);
        let typical = stats::quantile(&sizes, 0.5).unwrap_or_default();
        let (title, symbol) = title_and_symbol(metric);
        let (prefix, factor) = prefix(symbol, typical);
        let smallest = sizes.first().map_or(0.0, |smallest| smallest.max(typical / 10.0));
        let is_count = factor == 1.0 && sizes.iter().all(|size| size.fract() == 0.0);
        let decimals = if is_count { 0 } else { decimals_for(smallest / factor, 3) };
        Self { metric: metric.to_owned(), title, unit: format!("{prefix}{symbol}"), factor, decimals }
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
        format!("{numbers} {}", self.unit).trim_end().to_owned()
    }

    pub fn quantity(&self, value: f64) -> String {
        self.with_unit(&self.number(value))
    }

    /// The interval's half-width, never rounded down to nothing.
    fn margin(&self, summary: &Summary) -> Option<String> {
        let half = self.scaled(summary.half_width()?);
        let least = if half > 0.0 { 0.1_f64.powi(self.decimals as i32) } else { 0.0 };
        Some(fixed(half.max(least), self.decimals))
    }

    /// `112 ± 4`.
    pub fn with_margin(&self, summary: &Summary) -> String {
        let margin = self.margin(summary).map(|margin| format!(" ± {margin}")).unwrap_or_default();
        self.number(summary.mean) + &margin
    }

    /// `112 ± 4 ms`.
    pub fn summary(&self, summary: &Summary) -> String {
        self.with_unit(&self.with_margin(summary))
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
    fn counts_of_requests_are_not_taken_for_a_commands_own_metrics() {
        assert!(["requests", "answered_requests", "failed_requests"].into_iter().all(is_from_harness));
        assert!(!is_from_harness("accuracy"));
    }

    #[test]
    fn rates_and_scores_are_better_high_and_costs_low() {
        let high = "output_tokens_per_second goodput_per_second tokens_per_joule Accuracy pass@1 exact_match mfu tok/s";
        let low = "wall_seconds joules_per_output_token score_seconds errors_per_second error_rate perplexity \
                   phase.score.joules max_rss_bytes failed_requests seconds_per_pass";
        high.split(' ').for_each(|metric| assert_eq!(Better::of(metric), Better::High, "{metric}"));
        low.split(' ').for_each(|metric| assert_eq!(Better::of(metric), Better::Low, "{metric}"));
    }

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
