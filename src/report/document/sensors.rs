//! How far the sensors can be trusted, and how they agree with an outside meter.

use std::collections::BTreeSet;

use crate::record::{metric, text};
use crate::report::config::Trial;
use crate::report::results::Results;
use crate::stats::{self, SENSOR_TOLERANCE};

const GPU_JOULES: &str = "gpu_joules";
/// The GPUs' power must differ by this share between runs to show how a meter follows it.
const LEAST_RANGE: f64 = 0.2;

pub fn trust(results: &Results) -> String {
    let tolerance = format!(
        "Absolute joules are as true as the sensor, taken to be within ±{}; a comparison's interval holds that \
         wherever its two sides rest on different sensors.",
        text::percent(SENSOR_TOLERANCE)
    );
    let meters = results.runs.iter().flat_map(|run| &run.study.measurement.meters);
    let names = BTreeSet::from_iter(meters.map(|meter| meter.name.as_str()));
    names
        .into_iter()
        .filter_map(|name| agreement(results, name))
        .fold(tolerance, |all, next| format!("{all} {next}"))
}

fn agreement(results: &Results, meter: &str) -> Option<String> {
    let own = format!("meter.{meter}.joules");
    let watts = |(_, trial): (_, &Trial)| {
        let seconds = trial.measured(metric::WINDOW)?;
        Some([trial.measured(GPU_JOULES)? / seconds, trial.measured(&own)? / seconds])
    };
    let pairs = Vec::from_iter(results.trials().filter_map(watts));
    let range =
        |values: &[f64]| [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
    let ratios = Vec::from_iter(pairs.iter().map(|[gpus, outside]| outside / gpus));
    let (ratio, [lowest, highest]) = (stats::mean(&ratios)?, range(&ratios));
    let mut sentence = format!(
        "Over {}, the outside meter {meter} read {ratio:.2} times the GPUs' own energy ({lowest:.2} to {highest:.2})",
        text::counted(pairs.len(), "run")
    );
    let [gpus, outside] = [0, 1].map(|side| Vec::from_iter(pairs.iter().map(|pair| pair[side])));
    let ([least, most], middle, level) = (range(&gpus), stats::mean(&gpus)?, stats::mean(&outside)?);
    if most > (1.0 + LEAST_RANGE) * least {
        let sum = |side: usize| pairs.iter().map(|pair| (pair[0] - middle) * pair[side]).sum::<f64>();
        let slope = sum(1) / sum(0);
        sentence += &format!(": {slope:.2} W for each of their watts, {:+.0} W", level - slope * middle);
    }
    Some(sentence + ".")
}
