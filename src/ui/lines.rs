//! The words of the live lines. Pure.

use crate::record::{Metrics, metric, text};

pub struct Frame {
    /// Each lane's prefix, and what it is doing.
    pub lanes: Vec<(String, Activity)>,
    pub ended: usize,
    pub all: usize,
    pub seconds_left: Option<f64>,
    /// The run may well end sooner.
    pub at_most: bool,
    /// A search's best so far.
    pub leader: Option<String>,
}

pub enum Activity {
    Idle,
    Settling,
    StoppingEngine,
    Baseline { remaining_seconds: f64 },
    Attempt { label: String, seconds: f64, watts: Option<f64>, celsius: Option<f64> },
    Gap { name: &'static str, remaining_seconds: f64, warmth: Option<String>, until_cool: bool },
}

impl Activity {
    pub fn line(&self, can_skip: bool) -> String {
        match self {
            Self::Idle => String::new(),
            Self::Settling => "Idle baseline: waiting for the devices to settle".into(),
            Self::StoppingEngine => "Stopping the engine".into(),
            Self::Baseline { remaining_seconds } => {
                format!("Idle baseline: {} remaining", text::countdown(*remaining_seconds))
            }
            Self::Attempt { label, seconds, watts, celsius } => {
                let readings = [
                    watts.map(|watts| format!(", {watts:.0} W")),
                    celsius.map(|celsius| format!(", {celsius:.0} °C")),
                ];
                let readings: String = readings.into_iter().flatten().collect();
                format!(
                    "Running ({}{readings}): {}",
                    text::countdown(seconds.floor()),
                    text::printable(label)
                )
            }
            Self::Gap { name, remaining_seconds, warmth, until_cool } => {
                let (remaining, hint) =
                    (text::countdown(*remaining_seconds), if can_skip { " (Enter to skip)" } else { "" });
                match warmth {
                    Some(warmth) if *until_cool => {
                        format!("{name}: {warmth}, at most {remaining} remaining{hint}")
                    }
                    Some(warmth) => format!("{name}: {remaining} remaining{hint}; {warmth}"),
                    None => format!("{name}: {remaining} remaining{hint}"),
                }
            }
        }
    }
}

impl Frame {
    pub fn time_left(&self) -> String {
        let about = if self.at_most { "at most about" } else { "about" };
        self.seconds_left
            .map(|seconds| format!(", {about} {} left", text::countdown(seconds)))
            .unwrap_or_default()
    }
}

/// The few figures that a finished attempt's line has room for.
pub fn headline(metrics: &Metrics) -> String {
    const SHOWN: [(&str, &str); 3] =
        [(metric::ENERGY, "J"), (metric::PER_TOKEN, "J/token"), (metric::THROUGHPUT, "tokens/s")];
    let figure = |value: f64| match value.abs() {
        100.0.. => format!("{value:.0}"),
        1.0.. => format!("{value:.1}"),
        _ => format!("{value:.3}"),
    };
    let figures =
        SHOWN.iter().filter_map(|(name, unit)| Some(format!(", {} {unit}", figure(metrics.get(name)?))));
    let took = metrics
        .get(metric::WALL)
        .map(|seconds| format!(" in {}", text::duration(seconds)))
        .unwrap_or_default();
    format!("completed{took}{}", figures.collect::<String>())
}
