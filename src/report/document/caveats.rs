//! What a reader must know before trusting any number.

use std::collections::BTreeSet;

use crate::judge::{Filter, Standing};
use crate::record::text::{self, list};
use crate::record::{NodeStatus, RunStatus, metric};
use crate::report::analysis::{Places, Report, Savings};
use crate::report::config::{Config, Trial};
use crate::report::names::absences;
use crate::report::results::{Results, describe_scope};
use crate::report::split::gpu_model;
use crate::store::RunFolder;
use crate::study::{Condition, KeepEngine, Order};

pub const SIMULATED: &str = "simulated device";

pub fn progress(results: &Results) -> String {
    let asked: usize = results.configs.iter().map(|config| config.asked().count()).sum();
    let completed: usize = results.configs.iter().map(|config| config.count(NodeStatus::Completed)).sum();
    let experiments = text::counted(results.configs.len(), "experiment");
    format!("{experiments}, {completed} of {} completed", text::counted(asked, "run"))
}

pub fn report_caveats(report: &Report) -> Vec<String> {
    let mut lines = caveats(&report.results, &report.choices);
    lines.splice(..0, unlike_hardware(&report.results));
    lines.extend(of_question(report));
    lines
}

/// What must not be cut comes first. `exec` says for itself how the run ended.
pub fn screen_caveats(report: &Report, ends_a_run: bool) -> Vec<String> {
    let (results, mut lines) = (&report.results, report_caveats(report));
    let first = [unlike_hardware(results), energy(results)];
    lines.sort_by_key(|line| !first.iter().flatten().any(|other| other == line));
    let said = Vec::from_iter(of_folder(results.first, false).filter(|_| ends_a_run));
    lines.retain(|line| !said.contains(line));
    lines
}

pub fn caveats(results: &Results, choices: &[Condition]) -> Vec<String> {
    let mut lines: Vec<String> =
        results.runs.iter().flat_map(|run| of_folder(run, results.runs.len() > 1)).collect();
    lines.extend(
        [pooling(results), chosen(choices), exclusion(results), inclusion(results)].into_iter().flatten(),
    );
    lines.extend(of_measurement(results));
    lines
}

fn chosen(choices: &[Condition]) -> Option<String> {
    (!choices.is_empty()).then(|| format!("Only experiments with {} are reported.", Condition::join(choices)))
}

fn of_question(report: &Report) -> Vec<String> {
    let Report { results, question, answer, .. } = report;
    let limited = answer.limits.iter().map(|limit| limit.name.as_str());
    let mut lines = absences(question.metric.as_deref().into_iter().chain(limited.clone()), results);
    lines.extend(super::search::other_question(report));
    let repeats_a_start = |best: usize| {
        let (mut seen, counted) =
            (BTreeSet::new(), results.configs[best].trials.iter().filter(|trial| trial.counts()));
        !counted.filter_map(|trial| trial.start).all(|start| seen.insert(start.number))
    };
    if shared_starts(results).is_none() && answer.winners().any(repeats_a_start) {
        lines.push(
            "Some of the winner's runs shared a start of the server, so its interval may be too narrow."
                .into(),
        );
    }
    if answer.is_direction_guessed {
        lines.push(format!(
            "Nothing says which end of {} is best, so low is taken; see --better.",
            answer.reading.metric
        ));
    }
    let mut others = limited.chain(question.columns.iter().chain(&question.against).map(String::as_str));
    if others.any(|name| name == metric::EDP) && results.configs.iter().any(Config::has_set_duration) {
        lines.push(format!(
            "The load lasts a set time, so {} favours whatever does the least work; use {}.",
            metric::EDP,
            metric::EDP_PER_TOKEN
        ));
    }
    lines
}

/// Points to `--by` where one row may hold runs of unlike machines.
fn unlike_hardware(results: &Results) -> Option<String> {
    if results.machines().all(|machine| machine.gpus.len() <= 1) && results.machines().count() <= 1 {
        return None;
    }
    let gpus: BTreeSet<String> =
        results.counted().filter_map(|trial| gpu_model(trial, &results.runs[trial.source])).collect();
    let cpus: BTreeSet<String> = results.machines().filter_map(|machine| machine.cpu.clone()).collect();
    let (kind, models, flags): (_, _, &[&str]) = if gpus.len() > 1 {
        ("GPUs", gpus, &["gpu", "host", "run"])
    } else {
        ("CPUs", cpus, &["host", "run"])
    };
    let hosts: BTreeSet<&str> = results.machines().map(|machine| machine.host.as_str()).collect();
    let parts = |name: &&&str| match **name {
        "host" => hosts.len() > 1,
        "run" => results.runs.len() > 1,
        _ => true,
    };
    let mut flags = flags.iter().filter(parts);
    if models.len() < 2 || flags.clone().any(|flag| results.places.contains(flag)) {
        return None;
    }
    let flag = flags.find(|flag| results.param(flag).is_none())?;
    let models = list(&Vec::from_iter(models), 4);
    Some(format!("These results mix unlike {kind} ({models}); --by {flag} puts them side by side."))
}

/// The experiments that a replan added after the others had gone through their cycles.
fn added_later(results: &Results) -> Option<String> {
    let execution = &results.first.study.execution;
    let is_in_cycles = execution.order != Order::Sequential && execution.search.is_none();
    if results.runs.len() > 1 || results.first.history.sessions.len() < 2 || !is_in_cycles {
        return None;
    }
    let places = Places::hosts(results);
    let repeats = results.counted().filter(|trial| trial.cycle > 1);
    let first_repeat = repeats.map(|trial| places.session(trial)).min()?;
    let is_later = |config: &&Config| {
        let sessions = config.trials.iter().filter(|trial| trial.counts()).map(|trial| places.session(trial));
        sessions.min().is_some_and(|first| first > first_repeat)
    };
    let later: Vec<&String> = results.configs.iter().filter(is_later).map(|config| &config.label).collect();
    (!later.is_empty()).then(|| {
        format!(
            "{} ran later than the rest ({}), so a difference from those includes whatever changed in between.",
            text::counted(later.len(), "experiment"),
            list(&later, 3)
        )
    })
}

/// An interval holds the variation between starts only if each of its runs had another.
fn shared_starts(results: &Results) -> Option<String> {
    let is_kept_throughout = |trial: &Trial| {
        trial.start.is_some() && results.runs[trial.source].study.execution.keep_engine == KeepEngine::Study
    };
    let line = "Each server started only once, and another start may give other figures; \
                    keep_engine = 'cycle measures that.";
    results.trials().any(|(_, trial)| is_kept_throughout(trial)).then(|| line.to_owned())
}

fn energy(results: &Results) -> Option<String> {
    let scope = match results.scope() {
        [] => None,
        scope => Some(format!("Energy scope: {}.", describe_scope(scope))),
    };
    let simulated =
        results.is_simulated().then(|| format!("From a {SIMULATED}: these are not real measurements."));
    [scope, simulated].into_iter().flatten().reduce(|scope, simulated| format!("{scope} {simulated}"))
}

fn of_measurement(results: &Results) -> Vec<String> {
    let until = Savings::of(results).map(until);
    [
        energy(results),
        unlike_methods(results),
        hardware(results),
        shared_starts(results),
        added_later(results),
        until,
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn of_folder(run: &RunFolder, is_pooled: bool) -> impl Iterator<Item = String> {
    let name = if is_pooled { format!("The run {}", run.shown_dir()) } else { "The run".to_owned() };
    let status = match run.status() {
        _ if run.has_all_results() => None,
        RunStatus::Running => Some(format!("{name} is still running, so these results are partial.")),
        _ => Some(format!("{name} was interrupted, so these results are partial.")),
    };
    let damage = (!run.damage.is_empty())
        .then(|| format!("The journal is damaged at {}, so results may be missing.", list(&run.damage, 3)));
    status.into_iter().chain(damage)
}

fn pooling(results: &Results) -> Option<String> {
    let dirs: Vec<_> = results.runs.iter().map(|run| run.shown_dir()).collect();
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
    let codes = Some(&results.filter.exclude).filter(|codes| !codes.is_empty())?.join(" or ");
    let present = Vec::from_iter(BTreeSet::from_iter(results.configs.iter().flat_map(Config::warning_codes)));
    Some(match results.count(Standing::Excluded) {
        0 if present.is_empty() => format!("Nothing was excluded: no run has the warning {codes}."),
        0 => format!(
            "Nothing was excluded: no completed run has the warning {codes}, only {}.",
            list(&present, 10)
        ),
        count => format!("Excluded: {} with the warning {codes}.", text::counted(count, "completed run")),
    })
}

fn inclusion(results: &Results) -> Option<String> {
    let is_included = |trial: &Trial| {
        trial.is_measured() && trial.state.outcome.standing(&Filter::default()) == Standing::Spoiled
    };
    let count = results.trials().filter(|(_, trial)| is_included(trial)).count();
    let codes = results.filter.include.join(" or ");
    (count > 0).then(|| format!("Counted although spoiled by {codes}: {}.", text::counted(count, "run")))
}

/// Runs that an earlier llem measured in another way than the rest.
fn unlike_methods(results: &Results) -> Option<String> {
    let method = results.counted().find_map(|trial| trial.former_method)?;
    let former = results.counted().filter(|trial| trial.former_method.is_some()).count();
    let rest = if former < results.counted().count() { ", unlike the rest" } else { "" };
    Some(format!("Measured with {method}: {}{rest}.", text::counted(former, "run")))
}

fn until(savings: Savings) -> String {
    let Savings { metric, precision, precise, experiments, runs, fixed_cycles, saved } = savings;
    format!(
        "Repeated until {metric} was within ±{}: {precise} of {} reached that, in {}; {} saved against the {} that \
         the noisiest took.",
        text::percent(precision),
        text::counted(experiments, "experiment"),
        text::counted(runs, "run"),
        text::counted(saved, "run"),
        text::counted(fixed_cycles, "cycle"),
    )
}
