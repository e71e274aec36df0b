//! What a reader must know before trusting any number.

use std::collections::BTreeSet;

use super::list;
use crate::record::{NodeStatus, RunStatus, text};
use crate::report::analysis::Savings;
use crate::report::question::{Condition, join};
use crate::report::results::{Results, describe_scope};
use crate::stats::Confidence;
use crate::store::Run;

pub const SIMULATED: &str = "simulated device";

pub fn progress(results: &Results) -> String {
    let asked: usize = results.configs.iter().map(|config| config.asked().count()).sum();
    let completed: usize = results.configs.iter().map(|config| config.count(NodeStatus::Completed)).sum();
    let experiments = text::counted(results.configs.len(), "experiment");
    format!("{experiments}, {completed} of {} completed", text::counted(asked, "run"))
}

pub fn caveats(results: &Results, choices: &[Condition]) -> Vec<String> {
    let mut lines: Vec<String> =
        results.runs.iter().flat_map(|run| of_folder(run, results.runs.len() > 1)).collect();
    lines.extend(pooling(results));
    lines.extend(
        (!choices.is_empty()).then(|| format!("Only experiments with {} are reported.", join(choices))),
    );
    lines.extend(exclusion(results));
    lines.extend(of_measurement(results));
    lines
}

pub fn of_measurement(results: &Results) -> Vec<String> {
    let scope = match results.scope() {
        [] => None,
        scope => Some(format!("Energy scope: {}.", describe_scope(scope))),
    };
    let simulated =
        results.is_simulated().then(|| format!("From a {SIMULATED}: these are not real measurements."));
    let energy =
        [scope, simulated].into_iter().flatten().reduce(|scope, simulated| format!("{scope} {simulated}"));
    [energy, hardware(results), Savings::of(results).map(until)].into_iter().flatten().collect()
}

fn of_folder(run: &Run, is_pooled: bool) -> impl Iterator<Item = String> {
    let name = if is_pooled { format!("The run {}", run.dir.display()) } else { "The run".to_owned() };
    let status = match run.status() {
        RunStatus::Running => Some(format!("{name} is still running, so these results are partial.")),
        _ if !run.is_finished() => Some(format!("{name} was interrupted, so these results are partial.")),
        _ => None,
    };
    let damage = (!run.damage.is_empty())
        .then(|| format!("The journal is damaged at {}, so results may be missing.", list(&run.damage, 3)));
    status.into_iter().chain(damage)
}

fn pooling(results: &Results) -> Option<String> {
    let dirs: Vec<_> = results.runs.iter().map(|run| run.dir.display()).collect();
    let redefined = match results.redefined {
        0 => String::new(),
        count => format!(
            " For {}, the command or its settings differ between them.",
            text::counted(count, "experiment")
        ),
    };
    (dirs.len() > 1).then(|| format!("Pooled from {} runs: {}.{redefined}", dirs.len(), list(&dirs, 5)))
}

/// Lanes have devices of their own by design, so within one folder only a change of kind counts.
fn hardware(results: &Results) -> Option<String> {
    let mut machines = results.runs.iter().flat_map(|run| {
        let has_lanes = run.nodes().any(|(node, _)| node.lane > 0);
        run.history.sessions.iter().filter_map(move |session| Some((session.machine.as_ref()?, has_lanes)))
    });
    let (first, _) = machines.next()?;
    let mut differences = BTreeSet::new();
    for (machine, has_lanes) in machines {
        let mut machine = machine.clone();
        for gpu in machine.gpus.iter_mut().filter(|_| has_lanes) {
            if let Some(alike) = first.gpus.iter().find(|known| known.describe() == gpu.describe()) {
                gpu.uuid.clone_from(&alike.uuid);
            }
        }
        differences.extend(machine.differences(first));
    }
    let differences = Vec::from_iter(differences);
    (!differences.is_empty())
        .then(|| format!("The hardware differs between results: {}.", list(&differences, 4)))
}

fn exclusion(results: &Results) -> Option<String> {
    let codes = Some(results.excluded_codes).filter(|codes| !codes.is_empty())?.join(" or ");
    let present: Vec<&str> = results.warning_counts().into_keys().collect();
    Some(match results.trials().filter(|(_, trial)| trial.excluded).count() {
        0 if present.is_empty() => format!("Nothing was excluded: no run has the warning {codes}."),
        0 => format!(
            "Nothing was excluded: no completed run has the warning {codes}, only {}.",
            list(&present, 10)
        ),
        count => format!("Excluded: {} with the warning {codes}.", text::counted(count, "completed run")),
    })
}

fn until(savings: Savings) -> String {
    let Savings { metric, precision, precise, experiments, runs, fixed_cycles, saved } = savings;
    format!(
        "Repeated until {metric} was within ±{}%: {precise} of {} reached that, in {}; {} saved against the {} that \
         the noisiest took.",
        (precision * 1e6).round() / 1e4,
        text::counted(experiments, "experiment"),
        text::counted(runs, "run"),
        text::counted(saved, "run"),
        text::counted(fixed_cycles, "cycle"),
    )
}

pub fn interval_legend(confidence: Confidence) -> &'static str {
    match confidence {
        Confidence::Plain => "± is Student's 95% interval of the mean.",
        Confidence::Widened => "± is a 95% interval, widened because runs stopped once it was narrow.",
    }
}
