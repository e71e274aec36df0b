//! The catalogue of metrics: the unit of each, which way is better, and who measures it.
//!
//! Only a name that is not listed here, and that the study does not declare, is guessed at.

use serde::{Deserialize, Serialize};

use super::{guess, text};
use Better::{High, Low};
use Source::{Count, Engine, Formula, Meter, Offered, Process};

pub const ENERGY: &str = "energy_joules";
pub const NET_ENERGY: &str = "net_joules";
pub const MEAN_POWER: &str = "mean_watts";
pub const PER_TOKEN: &str = "joules_per_output_token";
pub const PER_REQUEST: &str = "joules_per_request";
pub const EDP: &str = "edp_joule_seconds";
pub const EDP_PER_TOKEN: &str = "edp_per_output_token";
pub const THROUGHPUT: &str = "output_tokens_per_second";
pub const OUTPUT_TOKENS: &str = "output_tokens";
pub const GOODPUT: &str = "goodput_per_second";
pub const ATTAINMENT: &str = "slo_attainment";
pub const SLO_RATIO: &str = "slo_ratio";
pub const LOAD_CPU: &str = "load_generator_cpu_seconds";
pub const PER_USER: &str = "output_tokens_per_second_per_user";
pub const PER_GPU: &str = "output_tokens_per_second_per_gpu";
pub const PER_JOULE: &str = "output_tokens_per_joule";
pub const HIT_RATE: &str = "cache_hit_rate";
pub const WALL: &str = "wall_seconds";
pub const STARTUP: &str = "startup_seconds";
pub const WINDOW: &str = "window_seconds";
pub const MEASURED_PHASE: &str = "phase.measure.seconds";
pub const START_TEMPERATURE: &str = "start_celsius";
pub const PER_ANY_TOKEN: &str = "joules_per_token";
pub const IDLE_POWER: &str = "idle_watts";
pub const LOADED_IDLE_POWER: &str = "loaded_idle_watts";
pub const PEAK_TEMPERATURE: &str = "peak_celsius";
pub const MEAN_CLOCK: &str = "mean_clock_mhz";
pub const THROTTLED: &str = "throttled_seconds";
pub const PEAK_GPU_MEMORY: &str = "peak_gpu_memory_bytes";
pub const REQUESTS: &str = "requests";
pub const TIMED_REQUESTS: &str = "timed_requests";
pub const INPUT_CHARACTERS_PER_TOKEN: &str = "input_characters_per_token";
pub const OUTPUT_CHARACTERS_PER_TOKEN: &str = "output_characters_per_token";
pub const ANSWERED_REQUESTS: &str = "answered_requests";
pub const INPUT_TOKENS: &str = "input_tokens";
pub const EMBEDDED_TEXTS: &str = "embedded_texts";
pub const TEXT_RATE: &str = "texts_per_second";
pub const PER_TEXT: &str = "joules_per_text";
pub const PER_CORRECT: &str = "joules_per_correct_answer";
pub const ACCURACY: &str = "accuracy";
pub const MODEL_ON_GPU: &str = "engine.model_on_gpu";
pub const CHARGED_GPUS: &str = "charged_gpus";
pub const USD: &str = "usd";
pub const USD_PER_MILLION: &str = "usd_per_million_output_tokens";
pub const CARBON: &str = "co2e_grams";
pub const CARBON_PER_MILLION: &str = "co2e_grams_per_million_output_tokens";

/// Goes before a name under which a command wrote its own number, when llem has one of that name.
pub const OWN: &str = "own.";
/// The unit of a number from 0 to 1, which people read as a percentage.
pub const SHARE: &str = "share of 1";

/// Which way a metric is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Low,
    High,
}

impl Better {
    /// By the catalogue, else by the words in the name. `study::Derived::better` also heeds the study.
    pub fn known(metric: &str) -> Option<Self> {
        let metric = metric.strip_prefix(OWN).unwrap_or(metric);
        let of_words = || match guess::is_rate(metric) || guess::is_score(metric) {
            true => Some(High),
            false => guess::is_cost(metric).then_some(Low),
        };
        find(metric).map(|entry| entry.better).or_else(of_words)
    }

    /// The value, turned so that less is better.
    pub fn cost(self, value: f64) -> f64 {
        if self == Low { value } else { -value }
    }

    pub fn superlative(self) -> &'static str {
        if self == Low { "Lowest" } else { "Highest" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// llem times the command and its phases.
    Process,
    /// llem reads it from a sensor, or works it out from such readings.
    Meter,
    /// llem measures it when it loads an engine. A plain command may report its own under this name.
    Engine,
    /// As `Engine`, and llem invites any command to report it, to divide energy by.
    Count,
    /// Worked out from other metrics whenever it is needed, and never stored.
    Formula,
    /// llem gives it for an engine, unless the study has a param, a formula or a command's metric of that name.
    /// Every metric that is new since a release is of this kind, so that no study changes its meaning.
    Offered,
}

pub struct Entry {
    /// A `*` stands for a name of the user's, or a device's number.
    pub name: &'static str,
    /// Empty where the name reads well enough.
    pub title: &'static str,
    /// The symbol of the base unit; empty for a count.
    pub unit: &'static str,
    pub better: Better,
    pub source: Source,
}

const fn entry(
    name: &'static str,
    title: &'static str,
    unit: &'static str,
    better: Better,
    source: Source,
) -> Entry {
    Entry { name, title, unit, better, source }
}

pub const CATALOGUE: &[Entry] = &[
    entry(WALL, "wall time", "s", Low, Process),
    entry("cpu_seconds", "CPU time", "s", Low, Process),
    entry("max_rss_bytes", "peak memory", "B", Low, Process),
    entry(WINDOW, "", "s", Low, Process),
    entry(MEASURED_PHASE, "measured time", "s", Low, Process),
    entry("phase.*.seconds", "", "s", Low, Process),
    entry("phase.*.count", "", "", Low, Process),
    entry(ENERGY, "gross energy", "J", Low, Meter),
    entry(NET_ENERGY, "net energy", "J", Low, Meter),
    entry("gpu_joules", "", "J", Low, Meter),
    entry("cpu_joules", "", "J", Low, Meter),
    entry("dram_joules", "", "J", Low, Meter),
    entry("gpu.*.joules", "", "J", Low, Meter),
    entry("meter.*.joules", "", "J", Low, Meter),
    entry("phase.*.joules", "", "J", Low, Meter),
    entry(PER_TOKEN, "energy per token", "J", Low, Meter),
    entry(PER_ANY_TOKEN, "energy per token in or out", "J", Low, Meter),
    entry(PER_REQUEST, "energy per request", "J", Low, Meter),
    entry(EDP, "energy × delay", "J·s", Low, Meter),
    entry(MEAN_POWER, "mean power", "W", Low, Meter),
    entry(IDLE_POWER, "", "W", Low, Meter),
    entry(LOADED_IDLE_POWER, "", "W", Low, Meter),
    entry(START_TEMPERATURE, "start temperature", "°C", Low, Meter),
    entry(PEAK_TEMPERATURE, "", "°C", Low, Meter),
    entry(MEAN_CLOCK, "", "MHz", Low, Meter),
    entry(THROTTLED, "", "s", Low, Meter),
    entry(PEAK_GPU_MEMORY, "", "B", Low, Meter),
    entry(CHARGED_GPUS, "", "", Low, Meter),
    entry(REQUESTS, "", "", Low, Count),
    entry(ANSWERED_REQUESTS, "", "", Low, Count),
    entry(INPUT_TOKENS, "", "", Low, Count),
    entry(OUTPUT_TOKENS, "", "", Low, Count),
    entry(ACCURACY, "", "", High, Offered),
    entry(PER_CORRECT, "energy per right answer", "J", Low, Offered),
    entry(PER_TEXT, "energy per text", "J", Low, Offered),
    entry("reasoning_tokens", "", "", Low, Offered),
    entry(EMBEDDED_TEXTS, "", "", Low, Offered),
    entry(TEXT_RATE, "", "", High, Offered),
    entry("input_tokens_per_second", "", "", High, Offered),
    entry("failed_requests", "", "", Low, Engine),
    entry("truncated_requests", "", "", Low, Engine),
    entry("cached_input_tokens", "", "", Low, Engine),
    entry(HIT_RATE, "cache hits", SHARE, High, Engine),
    entry(THROUGHPUT, "throughput", "tokens/s", High, Engine),
    entry("requests_per_second", "", "", High, Engine),
    entry("offered_requests_per_second", "", "", High, Engine),
    entry(GOODPUT, "", "", High, Engine),
    entry(ATTAINMENT, "SLO met", SHARE, High, Engine),
    entry("ttft_mean_seconds", "TTFT mean", "s", Low, Engine),
    entry("ttft_p50_seconds", "TTFT p50", "s", Low, Engine),
    entry("ttft_p95_seconds", "TTFT p95", "s", Low, Engine),
    entry("ttft_p99_seconds", "TTFT p99", "s", Low, Engine),
    entry("first_answer_mean_seconds", "", "s", Low, Offered),
    entry("first_answer_p50_seconds", "", "s", Low, Offered),
    entry("first_answer_p95_seconds", "", "s", Low, Offered),
    entry("first_answer_p99_seconds", "", "s", Low, Offered),
    entry("tpot_mean_seconds", "TPOT mean", "s", Low, Engine),
    entry("tpot_p50_seconds", "TPOT p50", "s", Low, Engine),
    entry("tpot_p95_seconds", "TPOT p95", "s", Low, Engine),
    entry("tpot_p99_seconds", "TPOT p99", "s", Low, Engine),
    entry("itl_mean_seconds", "ITL mean", "s", Low, Engine),
    entry("itl_p50_seconds", "ITL p50", "s", Low, Engine),
    entry("itl_p95_seconds", "ITL p95", "s", Low, Engine),
    entry("itl_p99_seconds", "ITL p99", "s", Low, Engine),
    entry("latency_mean_seconds", "", "s", Low, Engine),
    entry("latency_p50_seconds", "", "s", Low, Engine),
    entry("latency_p95_seconds", "", "s", Low, Engine),
    entry("latency_p99_seconds", "", "s", Low, Engine),
    entry(STARTUP, "", "s", Low, Engine),
    entry(LOAD_CPU, "", "s", Low, Engine),
    entry("engine.running_requests", "running requests", "", High, Engine),
    entry("engine.waiting_requests", "waiting requests", "", Low, Engine),
    entry("engine.peak_kv_cache_usage", "peak KV cache use", SHARE, Low, Engine),
    entry(MODEL_ON_GPU, "model on the GPU", SHARE, High, Engine),
    entry("engine.preemptions", "preemptions", "", Low, Engine),
    entry(SLO_RATIO, "latency over its SLO", "", Low, Offered),
    entry(TIMED_REQUESTS, "", "", High, Offered),
    entry(PER_USER, "speed per user", "tokens/s", High, Offered),
    entry(PER_GPU, "throughput per GPU", "tokens/s", High, Offered),
    entry(PER_JOULE, "tokens per joule", "tokens/J", High, Offered),
    entry(INPUT_CHARACTERS_PER_TOKEN, "", "", High, Offered),
    entry(OUTPUT_CHARACTERS_PER_TOKEN, "", "", High, Offered),
    entry(EDP_PER_TOKEN, "energy × delay per token", "J·s", Low, Formula),
    entry(USD, "cost", "USD", Low, Formula),
    entry(USD_PER_MILLION, "cost per million tokens", "USD", Low, Formula),
    entry(CARBON, "operational CO2e", "g", Low, Formula),
    entry(CARBON_PER_MILLION, "operational CO2e per million tokens", "g", Low, Formula),
];

pub fn find(metric: &str) -> Option<&'static Entry> {
    CATALOGUE.iter().find(|entry| match entry.name.split_once('*') {
        Some((start, end)) => metric.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => entry.name == metric,
    })
}

/// `None` for a name that only a command or the study knows.
pub fn source(metric: &str) -> Option<Source> {
    find(metric).map(|entry| entry.source)
}

/// The catalogue's names that have no `*`.
pub fn names() -> impl Iterator<Item = &'static str> {
    CATALOGUE.iter().map(|entry| entry.name).filter(|name| !name.contains('*'))
}

/// Whether llem measures it around any command, so that no command may write under this name.
pub fn is_measured_by_llem(metric: &str) -> bool {
    matches!(source(metric), Some(Process | Meter))
}

/// For the warning `bad_metrics`, once a command's numbers under these names have been moved.
pub fn own_names_message(names: &[&str]) -> Option<String> {
    let (first, names) = (names.first()?, text::list(names, 5));
    Some(format!(
        "llem measures {names}, so what was written to $LLEM_METRICS is kept as {OWN}{first}; choose a name of your own"
    ))
}

/// Whether llem measures it when it loads an engine.
pub fn is_from_harness(metric: &str) -> bool {
    matches!(source(metric), Some(Engine | Count))
}

/// For a quantile of single requests' times: their column in `requests.csv`, and its share.
pub fn quantile(metric: &str) -> Option<(String, f64)> {
    let (time, percent) = metric.strip_suffix("_seconds")?.rsplit_once("_p")?;
    let is_of_requests = ["ttft", "tpot", "latency", "first_answer"].contains(&time);
    Some((format!("{time}_seconds"), percent.parse::<f64>().ok().filter(|_| is_of_requests)? / 100.0))
}

/// Whether it is a cost of each token, or a number of tokens for a cost.
pub fn is_per_token(metric: &str) -> bool {
    [PER_TOKEN, PER_ANY_TOKEN, EDP_PER_TOKEN, USD_PER_MILLION, CARBON_PER_MILLION].contains(&metric)
        || find(metric).is_some_and(|entry| {
            entry.unit.starts_with("tokens/")
                || ["TPOT", "ITL"].iter().any(|pace| entry.title.starts_with(pace))
        })
}

/// Whether it adds up over the window, and so grows with the work in it.
pub fn is_total(metric: &str) -> bool {
    let is_energy = source(metric) == Some(Meter) && metric.ends_with("joules");
    is_energy || [EDP, WALL, WINDOW, MEASURED_PHASE, USD, CARBON].contains(&metric)
}

/// Whether the energy scope decides what it means.
pub fn is_scoped(metric: &str) -> bool {
    match find(metric) {
        Some(entry) => {
            entry.source == Formula || entry.name == PER_JOULE || entry.unit.starts_with(['J', 'W'])
        }
        None => !metric.starts_with(OWN) && guess::is_of_energy(metric),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_source() {
        let names = ["phase.a.b.joules", "gpu.3.joules", "answered_requests", "phase.x.loss", "own.usd"];
        assert_eq!(names.map(source), [Some(Meter), Some(Meter), Some(Count), None, None]);
        assert_eq!(source("phase.seconds"), None);
        for entry in CATALOGUE {
            assert_eq!(find(entry.name).map(|found| found.name), Some(entry.name));
        }
    }

    #[test]
    fn rates_and_scores_are_better_high_and_costs_low() {
        let high = "output_tokens_per_second goodput_per_second tokens_per_joule Accuracy pass@1 exact_match mfu tok/s \
                    slo_attainment cache_hit_rate own.slo_attainment";
        let low = "wall_seconds joules_per_output_token score_seconds errors_per_second error_rate perplexity \
                   phase.score.joules max_rss_bytes failed_requests seconds_per_pass phase.match.count";
        high.split(' ').for_each(|metric| assert_eq!(Better::known(metric), Some(High), "{metric}"));
        low.split(' ').for_each(|metric| assert_eq!(Better::known(metric).unwrap_or(Low), Low, "{metric}"));
    }
}
