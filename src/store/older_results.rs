//! Gives the results of formats 1 and 2 what later ones have. The journal stays as it is.

use std::path::Path;

use super::{History, Outcome};
use crate::plan::Plan;
use crate::record::metric::{self, Source};
use crate::record::{METRICS, Metrics, UNSCORED_METRICS, Warning, Written, code};
use crate::study::{Experiment, Study};

/// Before format 3, a warning did not say how far its defect could move the figures.
pub fn bound_warnings(outcome: &mut Outcome) {
    let Outcome { metrics, warnings, .. } = outcome;
    for warning in warnings.iter_mut().filter(|warning| warning.share.is_none()) {
        let of_tokens = metrics.get(metric::HIT_RATE).filter(|_| warning.is(code::CACHE_HITS));
        warning.share = of_tokens.or(share_of_requests(warning));
    }
}

/// A warning about requests began "3 of 100 requests".
fn share_of_requests(warning: &Warning) -> Option<f64> {
    let [some, "of", all, ..] = warning.message.split(' ').take(3).collect::<Vec<_>>()[..] else {
        return None;
    };
    let [some, all] = [some, all].map(|count| count.replace(',', "").parse::<f64>().ok());
    Some(some? / all?).filter(|share| share.is_finite() && warning.effect().spoils())
}

/// Format 1 had no `own.NAME`, and its journal does not say who wrote a metric. The attempt's folder has the
/// command's file, so its numbers are moved there, with the warning that such a run gets now.
pub fn upgrade_format_1(history: &mut History, study: &Study, plan: &Plan, run_dir: &Path) {
    let History { sessions, nodes, .. } = history;
    if sessions.iter().all(|session| session.opened.format > 1) {
        return;
    }
    for (_, node) in plan.nodes() {
        let Some((experiment, state)) = node.experiment(study).zip(nodes.get_mut(&node.id)) else { continue };
        let is_old = sessions.get(state.session).is_some_and(|session| session.opened.format == 1);
        if let Some(dir) = state.dir.as_ref().filter(|_| is_old).map(|dir| run_dir.join(dir)) {
            let moved = move_written(&mut state.outcome.metrics, experiment, &dir);
            let message = metric::own_names_message(&moved);
            state.outcome.warnings.extend(message.map(|message| Warning::new(code::BAD_METRICS, message)));
            if experiment.has_slo() {
                add_attainment(&mut state.outcome.metrics);
            }
        }
    }
}

/// Returns the names that it moved.
fn move_written(journalled: &mut Metrics, experiment: &Experiment, dir: &Path) -> Vec<&'static str> {
    let (is_harness, was_scored) = (experiment.engine.is_some(), !experiment.score.is_empty());
    if is_harness && !was_scored {
        return Vec::new();
    }
    let read = |file: &str| Written::read(&dir.join(file)).numbers;
    let (last, unscored) =
        (read(METRICS), if was_scored { read(UNSCORED_METRICS) } else { Metrics::default() });
    let (of_harness, of_command) =
        if is_harness { (unscored, Metrics::default()) } else { (Metrics::default(), unscored) };
    let is_llems = |name: &str| {
        metric::is_measured_by_llem(name) || is_harness && metric::source(name) == Some(Source::Engine)
    };
    let mut moved = Vec::new();
    for (name, value) in last.iter().chain(of_command.iter()) {
        let is_journalled = journalled.get(name) == Some(value) && of_harness.get(name) != Some(value);
        if is_journalled && is_llems(name) {
            journalled.move_to_own(name);
            journalled.set(name, of_harness.get(name));
            moved.push(name);
        }
    }
    moved
}

/// Format 1 has only the rates and counts that it comes from.
fn add_attainment(metrics: &mut Metrics) {
    let attainment = || {
        let answered = metrics.get(metric::ANSWERED_REQUESTS).zip(metrics.get(metric::REQUESTS));
        let answered = answered.map_or(1.0, |(answered, all)| answered / all);
        Some(metrics.get(metric::GOODPUT)? / metrics.get("requests_per_second")? * answered)
    };
    metrics.set(metric::ATTAINMENT, metrics.get(metric::ATTAINMENT).or_else(attainment));
}
