//! What a study's author would want to hear before spending GPU-hours on it.

use std::collections::BTreeSet;

use serde_json::json;

use super::likely_mistakes::likely_mistakes;
use super::order::williams_period;
use super::servers::keepable_servers;
use crate::record::{Warning, code, metric, secrets};
use crate::study::{KeepEngine, Order, Study, replace_secrets, restart_reason};

pub fn advice(study: &Study) -> Vec<Warning> {
    let single = [no_gaps, unbalanced, many_starts, restarts].map(|check| check(study));
    let several = misspelt_metrics(study).chain(recorded_secrets(study)).chain(likely_mistakes(study));
    single.into_iter().flatten().chain(several).collect()
}

/// Any name may be a command's own metric, so only a near miss of one of llem's is suspect.
fn misspelt_metrics(study: &Study) -> impl Iterator<Item = Warning> {
    let watched =
        study.execution.until.iter().map(|until| (until.metric.clone(), code::UNKNOWN_UNTIL_METRIC));
    let question = &study.question;
    let limited = question.parsed_conditions().map(|limit| limit.name);
    let asked = question.metric.iter().chain(&question.against).cloned().chain(limited);
    let is_own = |name: &str| study.has_param(name) || study.metrics.iter().any(|own| own.name == name);
    let named = watched.chain(asked.map(|name| (name, code::UNKNOWN_METRIC)));
    named.filter(move |(name, _)| metric::source(name).is_none() && !is_own(name)).filter_map(
        |(name, code)| {
            let nearest = metric::names().find(|known| strsim::damerau_levenshtein(&name, known) == 1)?;
            Some(Warning::new(code, format!("llem measures no `{name}`; did you mean `{nearest}`?")))
        },
    )
}

fn no_gaps(study: &Study) -> Option<Warning> {
    let execution = &study.execution;
    let has_gaps = execution.config_gap_seconds + execution.cycle_gap_seconds > 0.0
        || execution.cool_down.is_some()
        || (execution.heat_up.is_some() && study.has_engine());
    let has_neighbours = study.experiments.len() > 1 || execution.most_cycles() > 1;
    // Only an engine's load heats up.
    let heat_up = if study.has_engine() { "execution.heat_up, " } else { "" };
    let message = format!(
        "this study has no gaps, so each experiment starts on hardware that the last one heated; \
         set {heat_up}execution.config_gap_seconds or execution.cool_down"
    );
    (has_neighbours && !has_gaps).then(|| Warning::new(code::NO_GAPS, message))
}

/// Fewer than this are not worth a warning.
const MANY_STARTS_SAVED: usize = 8;

fn many_starts(study: &Study) -> Option<Warning> {
    let execution = &study.execution;
    if execution.keep_engine != KeepEngine::Run {
        return None;
    }
    let keepable: Vec<usize> = keepable_servers(study).into_iter().flatten().collect();
    let (servers, cycles) = (keepable.iter().max()? + 1, execution.fixed_cycles().max(1) as usize);
    let others = study.experiments.iter().filter_map(|each| each.own_engine()).count() - keepable.len();
    let message = match execution.search {
        Some(_) => "every run of this search starts its engine anew; with execution.keep_engine = 'cycle, \
                    runs share a start"
            .to_owned(),
        None => format!(
            "this study starts an engine {} times; with execution.keep_engine = 'cycle it would be {}",
            (keepable.len() + others) * cycles,
            (servers + others) * cycles
        ),
    };
    ((keepable.len() - servers) * cycles >= MANY_STARTS_SAVED)
        .then(|| Warning::new(code::MANY_ENGINE_STARTS, message))
}

fn restarts(study: &Study) -> Option<Warning> {
    let is_kept = study.execution.keep_engine != KeepEngine::Run;
    let mut restarted =
        study.experiments.iter().filter(|_| is_kept).filter_map(|each| Some((each, restart_reason(each)?)));
    let (first, why) = restarted.next()?;
    let others = match restarted.count() {
        0 => String::new(),
        count => format!(" (and of {count} more)"),
    };
    let label = first.label();
    let message =
        format!("the engine of {}{others} starts again for every run: {why}", secrets::hide(&label));
    Some(Warning::new(code::ENGINE_RESTARTS, message))
}

fn unbalanced(study: &Study) -> Option<Warning> {
    let (count, cycles) = (study.experiments.len(), study.execution.fixed_cycles() as usize);
    let period = williams_period(count);
    (study.execution.order == Order::LatinSquare && !cycles.is_multiple_of(period)).then(|| {
        let message = format!(
            "a Latin square of {count} experiments is unbalanced with cycles = {cycles}; use a multiple of {period}"
        );
        Warning::new(code::UNBALANCED_LATIN_SQUARE, message)
    })
}

fn recorded_secrets(study: &Study) -> impl Iterator<Item = Warning> {
    let mut fields = BTreeSet::new();
    let mut note = |field: &str, _: &str| {
        fields.insert(field.to_owned());
        String::new()
    };
    let steps = study.setup.iter().chain(&study.finish).map(|step| json!(step));
    let others = [json!({"meters": study.measurement.meters, "notify": study.execution.notify})];
    for mut part in study.experiments.iter().map(|each| json!(each)).chain(steps).chain(others) {
        replace_secrets("", &mut part, &mut note);
    }
    // A made name only repeats the command.
    fields.into_iter().filter(|field| field != "name").map(|field| {
        let message = format!(
            "{field} seems to hold a secret. Reports hide it, but the run's folder records it; \
             export it in your shell instead: inherited variables are never recorded"
        );
        Warning::new(
            if field.starts_with("env.") { code::SECRET_IN_ENV } else { code::SECRET_IN_COMMAND },
            message,
        )
    })
}
