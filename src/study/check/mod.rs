//! From plain data to a checked, normalised study, or to every independent mistake in it.

mod advice;
mod conform;
mod experiment;
mod steps;
mod whole;
mod workload;

use serde::de::DeserializeOwned;

use super::defaults::AUTO;
use super::problem::Problem;
use super::schema::{self, STUDY, Shape};
use super::tree::{Data, Term};
use super::{Defaults, Overrides, Study};
use crate::record::metric;
use conform::Conformer;
pub use experiment::url_mistake;
pub use whole::too_large;

pub fn check(root: &Term, overrides: &Overrides, defaults: Defaults) -> Result<Study, Vec<Problem>> {
    let mut conformer = Conformer::default();
    conformer.defaults = defaults;
    let asked = root.field("question").and_then(|question| question.field("metric")).map(|term| &term.kind);
    conformer.asks_for_total = matches!(asked, Some(Data::Text(name)) if metric::is_total(name));
    let outline = conformer.value(Shape::Record(&STUDY), root);
    let Conformer { mut problems, mut experiments, flaws, .. } = conformer;
    let Some(outline) = outline else { return Err(problems) };
    let names_order = overrides.order.is_some() || outline["execution"].get("order").is_some();
    let names_baseline = outline["measurement"].get("baseline_seconds").is_some();
    let mut study: Study =
        serde_json::from_value(outline).map_err(|error| vec![Problem::new(error.to_string())])?;
    study.defaults = defaults;
    if !names_baseline {
        study.measurement.baseline_seconds = defaults.baseline_seconds();
    }

    for found in experiments.iter_mut().filter(|found| !found.flawed) {
        let before = problems.len();
        problems.extend(experiment::mistakes(&found.experiment, &found.path, defaults));
        found.flawed = problems.len() > before;
        experiment::normalise(&mut found.experiment);
    }
    problems.extend(experiment::duplicates(&experiments));
    problems.extend(steps::mistakes(&study, &experiments, root));
    whole::normalise_scope(&mut study.measurement);
    problems.extend(whole::mistakes(&study, root));
    if flaws > 0 || !problems.is_empty() {
        return Err(problems);
    }

    study.experiments = experiments.into_iter().map(|found| found.experiment).collect();
    let unanswerable = super::unanswerable::mistakes(&study);
    if !unanswerable.is_empty() {
        return Err(unanswerable);
    }
    overrides.apply(&mut study).map_err(|message| vec![Problem::new(message).nowhere()])?;
    if !names_order {
        study.execution.order = defaults.order(&study.execution);
    }
    too_large(&study, overrides).map_or(Ok(study), |problem| Err(vec![problem]))
}

/// Reads a word of the command line as a study's field would: `parse_choice("execution.order", "Shuffle")`.
pub fn parse_choice<T: DeserializeOwned>(field: &str, word: &str) -> Result<T, String> {
    let Some(Shape::Choice(choice)) = schema::field(field).map(|field| field.shape) else {
        return Err(format!("{field} is no choice"));
    };
    let words: Vec<_> = choice.words.iter().copied().filter(|word| *word != AUTO).collect();
    serde_json::from_value(conform::choose(word, &words)?.into()).map_err(|error| error.to_string())
}
