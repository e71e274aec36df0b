//! The runs, the question and its answer: what every format is written from.

use super::answer::Answer;
use super::search::SearchSummary;
use crate::record::metric;
use crate::refuse;
use crate::report::names;
use crate::report::query::Query;
use crate::report::results::Results;
use crate::store::RunFolder;
use crate::study::goal::PLACES;
use crate::study::{Condition, Derived, Goal};

pub struct Report<'a> {
    pub(in crate::report) results: Results<'a>,
    /// The flags, over the study's own question.
    pub(in crate::report) question: Query,
    /// The conditions that chose which experiments to report.
    pub(in crate::report) choices: Vec<Condition>,
    pub(in crate::report) answer: Answer,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [RunFolder], flags: &Query) -> anyhow::Result<Self> {
        let Some(study) = runs.first().map(|run| &run.study) else { refuse!("name a run's folder") };
        let question = flags.over(study);
        let derived = question.derived(runs)?;
        Self::asking(runs, flags, question, derived)
    }

    /// `question` is `flags` over a study's own. Only what the flags name must be in the runs.
    pub(in crate::report) fn asking(
        runs: &'a [RunFolder],
        flags: &Query,
        question: Query,
        derived: Derived,
    ) -> anyhow::Result<Self> {
        let mut results = Results::pool(runs, flags.filter.clone(), derived)?;
        let asked = question.asked();
        let is_wanted = |name: &&str| {
            let is_chosen_by = asked.parsed_conditions().any(|condition| condition.name == *name);
            asked.by.iter().any(|by| by == name) || is_chosen_by && !results.metrics.contains(name)
        };
        let places = PLACES.into_iter().filter(is_wanted).collect();
        results.split(places);
        names::check_flags(flags, &results)?;

        let choices = Vec::from_iter(asked.parsed_conditions().filter(|each| results.is_key(&each.name)));
        let has_chosen = results.choose(&choices);
        // `--only` may have left out all that the study's own question is about, and then all are reported.
        if !has_chosen && !flags.conditions.is_empty() {
            refuse!("--where: no experiment has {}; `llem report` lists them", Condition::join(&choices));
        }

        let param = question.metric.as_deref().filter(|&name| {
            let is_goal =
                || Goal::of(&results.first.study).is_some_and(|goal| goal.is_param && goal.metric == name);
            names::is_numeric_param(name, &results) && (!results.metrics.contains(name) || is_goal())
        });
        if let Some(name) = param {
            results.measure_param(name);
        }
        let metric = question.metric.as_deref().or_else(|| results.leading_metrics().next());
        let implies_limit = !flags.conditions.contains(&String::new())
            && results.configs.iter().any(|config| config.experiment.has_slo());
        let goal = Goal::new(
            &asked,
            metric.unwrap_or(metric::WALL).to_owned(),
            param.is_some(),
            &results.derived,
            implies_limit,
            |condition| choices.contains(condition),
        );
        let searches = SearchSummary::of_each_group(&results, &goal, &question);
        searches.values().for_each(|searched| searched.keep_only_confirming_runs(&mut results));
        let mut answer = Answer::new(&results, &goal, searches);
        answer.rebase(&results, &question)?;
        let choices = if has_chosen { goal.choices } else { Vec::new() };
        Ok(Self { results, question, choices, answer })
    }
}
