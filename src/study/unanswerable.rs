//! Finds what would leave the study's question without an answer: at `plan` where that can be known,
//! and else after the first run.

use std::collections::{BTreeMap, BTreeSet};

use super::condition::Condition;
use super::derived::{BadDefinition, Derived};
use super::goal::PLACES;
use super::missing_metric::{hint, needs_a_count};
use super::problem::Problem;
use super::tree::FieldPath;
use super::{Api, Defaults, Goal, Params, Study, Workload, suggest};
use crate::record::metric::{self, Source};
use crate::record::{Metrics, text};

/// The mistakes in `question` and `metrics`, for a study that has all its experiments.
pub(super) fn mistakes(study: &Study) -> Vec<Problem> {
    let (derived, bad) = Derived::checked(study.metrics.clone(), study.cost, study.metric_mentions());
    let of_definition = |BadDefinition { index, field, message }| {
        Problem::about(FieldPath::of("metrics").index(index).field(field), message)
    };
    let mut problems: Vec<Problem> = bad.into_iter().map(of_definition).collect();
    for (index, definition) in study.metrics.iter().enumerate() {
        if definition.formula.is_some() && study.has_param(&definition.name) {
            let message = format!("`{}` is a param; choose another name", definition.name);
            problems.push(of_definition(BadDefinition { index, field: "name", message }));
        }
    }
    problems.extend(study.question.conditions.iter().enumerate().filter_map(|(index, text)| {
        let message = match text.parse::<Condition>() {
            Err(_) => format!("expected a condition such as \"tpot_p95_seconds<=0.1\", found {text:?}"),
            Ok(choice) if study.is_choice(&choice) => {
                let is_met = study.experiments.iter().any(|experiment| choice.selects(experiment));
                (!is_met).then(|| format!("no experiment has {choice}"))?
            }
            Ok(limit) => limit.mistake_as_limit()?,
        };
        Some(Problem::about(FieldPath::of("question.where").index(index), message))
    }));
    let goal = Goal::of(study);
    if problems.is_empty() && goal.as_ref().is_some_and(|goal| !goal.admits_any(study)) {
        let message = "no experiment meets all these conditions on params at once; leave one out";
        problems.push(Problem::about(FieldPath::of("question.where"), message.to_owned()));
    }
    let must_know_direction = study.execution.search.is_some() && study.defaults != Defaults::Format2;
    if let Some(goal) = goal.filter(|goal| must_know_direction && goal.is_direction_guessed)
        && why_never(&goal.metric, study, &derived).is_none()
    {
        let message = format!(
            "nothing says which end of `{}` is best; set question.better to low or high",
            goal.metric
        );
        problems.push(Problem::about(FieldPath::of("question.metric"), message));
    }
    for (index, name) in study.question.by.iter().enumerate() {
        if name != "name" && !PLACES.contains(&name.as_str()) && !study.has_param(name) {
            let message =
                format!("no experiment has the param `{name}`{}", suggest::did_you_mean(name, params(study)));
            problems.push(Problem::about(FieldPath::of("question.by").index(index), message));
        }
    }
    let of_formulas = (0..study.metrics.len()).flat_map(|index| inputs(study, &derived, index));
    for (path, name) in asked(study).into_iter().chain(of_formulas) {
        problems.extend(why_never(&name, study, &derived).map(|message| Problem::about(path, message)));
    }
    problems
}

/// What to tell the user if the first completed run lacks a metric that the question
/// needs. `metrics` are as the journal has them. A sensor or a request that fails once is no reason.
pub fn missing_after_first_run(study: &Study, metrics: &Metrics, has_meter: bool) -> Option<String> {
    let derived = Derived::new(study);
    let mut worked_out = metrics.clone();
    derived.apply(&Params::new(), &mut worked_out);
    // With energy measured, these lack only what no later run will have: a count or a baseline.
    let lacks_input = |name: &str| {
        let per_count = needs_a_count(name) && !study.has_engine();
        (per_count || name == metric::NET_ENERGY)
            && metrics.get(metric::ENERGY).is_some()
            && worked_out.get(name).is_none()
            && metrics.get(metric::OUTPUT_TOKENS) != Some(0.0)
    };
    let is_missing = |name: &str| {
        let is_known = study.has_numeric_param(name) || metrics.get(name).is_some();
        !is_known
            && match metric::source(name) {
                Some(Source::Process | Source::Meter) if name.starts_with("phase.") => {
                    let phase = name.rsplit_once('.').map_or(name, |(phase, _)| phase);
                    metrics.get(&format!("{phase}.seconds")).is_none()
                        || (!has_meter && metric::is_scoped(name))
                }
                Some(Source::Meter) => !has_meter && metric::is_scoped(name) || lacks_input(name),
                Some(Source::Process) => false,
                Some(Source::Offered) if derived.inputs(name).is_empty() => {
                    !study.has_engine()
                        || ([metric::ACCURACY, metric::PER_CORRECT].contains(&name)
                            && metrics.get(metric::ACCURACY).is_none()
                            && !any_workload(study, |load| load.grade.is_some()))
                        || (!has_meter && (name == metric::PER_GPU || metric::is_scoped(name)))
                }
                Some(Source::Engine | Source::Count) => !study.has_engine(),
                Some(Source::Formula) if derived.names().any(|known| known == name) => {
                    !has_meter || lacks_input(name)
                }
                Some(Source::Formula | Source::Offered) | None => derived.names().all(|known| known != name),
            }
    };
    let (path, name) = needed(study, &derived).into_iter().find(|(_, name)| is_missing(name))?;
    let given: Vec<&str> = metrics.iter().map(|(name, _)| name).collect();
    let mut known = Vec::from_iter(given.iter().copied().chain(derived.names()).chain(params(study)));
    known.extend(metric::names().filter(|_| metric::source(&name).is_none()).map(|known| known as &str));
    let hint = hint(&name, &known);
    Some(format!(
        "{path} needs `{name}`, which the first run did not give{hint} It gave {}",
        text::list(&given, 12)
    ))
}

/// The question's metric and those of its limits, each with the field that names it.
fn asked(study: &Study) -> Vec<(FieldPath, String)> {
    let question = &study.question;
    let mut names =
        Vec::from_iter(question.metric.clone().map(|name| (FieldPath::of("question.metric"), name)));
    names.extend(question.against.clone().map(|name| (FieldPath::of("question.against"), name)));
    for (index, text) in question.conditions.iter().enumerate() {
        let limit = text.parse().ok().filter(|condition| !study.is_choice(condition));
        names
            .extend(limit.map(|limit: Condition| (FieldPath::of("question.where").index(index), limit.name)));
    }
    names
}

/// What the formula of `study.metrics[index]` reads.
fn inputs(study: &Study, derived: &Derived, index: usize) -> Vec<(FieldPath, String)> {
    let path = FieldPath::of("metrics").index(index).field("formula");
    derived.inputs(&study.metrics[index].name).iter().map(|input| (path.clone(), input.clone())).collect()
}

/// `asked`, and what their formulas read. Another formula may lack an input, and is then absent.
fn needed(study: &Study, derived: &Derived) -> Vec<(FieldPath, String)> {
    let mut unread: BTreeMap<&String, usize> = study.metrics.iter().map(|each| &each.name).zip(0..).collect();
    let (mut names, mut done) = (asked(study), 0);
    while let Some((_, name)) = names.get(done) {
        names.extend(unread.remove(name).into_iter().flat_map(|index| inputs(study, derived, index)));
        done += 1;
    }
    names
}

fn any_workload(study: &Study, holds: impl Fn(&Workload) -> bool) -> bool {
    study.experiments.iter().filter_map(|experiment| experiment.workload.as_deref()).any(holds)
}

fn params(study: &Study) -> BTreeSet<&str> {
    study.experiments.iter().flat_map(|experiment| experiment.params.keys()).map(String::as_str).collect()
}

/// Why no run of this study can have the metric, if that is certain.
fn why_never(name: &str, study: &Study, derived: &Derived) -> Option<String> {
    let is_declared = derived.definition(name).is_some_and(|definition| definition.formula.is_some());
    if study.has_numeric_param(name) || is_declared || derived.names().any(|known| known == name) {
        return None;
    }
    if study.has_param(name) && metric::source(name).is_none() {
        return Some(format!("the param `{name}` is not a number"));
    }
    // A command, or a `score`, may write any name.
    if study.experiments.iter().any(|experiment| experiment.engine.is_none() || !experiment.score.is_empty())
    {
        return None;
    }
    let is_missing = match name {
        metric::ATTAINMENT | metric::GOODPUT | metric::SLO_RATIO => {
            !any_workload(study, |load| load.slo.is_some())
        }
        metric::ACCURACY | metric::PER_CORRECT => !any_workload(study, |load| load.grade.is_some()),
        metric::PER_TEXT | metric::TEXT_RATE => !any_workload(study, |load| load.api == Api::Embeddings),
        metric::USD | metric::USD_PER_MILLION | metric::CARBON | metric::CARBON_PER_MILLION => true,
        _ => metric::source(name).is_none(),
    };
    let known = derived.names().chain(params(study)).chain(metric::names().map(|known| known as &str));
    is_missing.then(|| format!("no experiment measures `{name}`{}", hint(name, &Vec::from_iter(known))))
}
