//! Finds a command's numbers among the measurements, in journals of format 1, which had no `own.NAME`.
//!
//! Such a journal does not say who wrote a metric, but the attempt's folder has the command's file.

use std::path::Path;

use crate::process::{METRICS, UNSCORED_METRICS};
use crate::record::metric::{self, OWN, Source};
use crate::record::{Metrics, Written};
use crate::study::Experiment;

/// The journal's metrics with those that a command wrote moved to `own.NAME`. `None` if there are none.
pub fn corrected(
    journalled: &Metrics,
    experiment: &Experiment,
    run_dir: &Path,
    attempt_dir: &str,
) -> Option<Metrics> {
    let (is_harness, was_scored) = (experiment.engine.is_some(), !experiment.score.is_empty());
    if is_harness && !was_scored {
        return None;
    }
    let read = |file: &str| Written::read(&run_dir.join(attempt_dir).join(file)).numbers;
    let (last, unscored) =
        (read(METRICS), if was_scored { read(UNSCORED_METRICS) } else { Metrics::default() });
    let (of_harness, of_command) =
        if is_harness { (unscored, Metrics::default()) } else { (Metrics::default(), unscored) };
    let is_llems = |name: &str| {
        metric::is_measured_by_llem(name) || is_harness && metric::source(name) == Some(Source::Engine)
    };
    let passes_as_measured = |&(name, value): &(&str, f64)| {
        journalled.get(name) == Some(value)
            && of_harness.get(name) != Some(value)
            && is_llems(name)
            && journalled.get(&format!("{OWN}{name}")).is_none()
    };
    let mut corrected: Option<Metrics> = None;
    for (name, _) in last.iter().chain(of_command.iter()).filter(passes_as_measured) {
        let metrics = corrected.get_or_insert_with(|| journalled.clone());
        metrics.disown(name);
        metrics.set(name, of_harness.get(name));
    }
    corrected
}
