//! The judge's ruling on a report's experiments, with their summaries and their ratios to a baseline.

use std::collections::{HashMap, HashSet};

use super::places::Places;
use super::search::SearchSummary;
use crate::judge::{self, Entrant, Fitness, Proof, Ruling, Verdict};
use crate::record::metric::Better;
use crate::refuse;
use crate::report::config::{Config, Trial};
use crate::report::query::Query;
use crate::report::reading::Reading;
use crate::report::results::Results;
use crate::stats::{self, Blocks, Contrast, Model, Observation, Summary};
use crate::study::{Condition, Goal, Params};

/// The experiments that share the values of `--by`.
pub struct Group {
    pub params: Params,
    pub label: String,
    /// Best first.
    pub ranked: Vec<usize>,
    pub best: Option<usize>,
    pub baseline: Option<usize>,
    pub unlike_tokens: Option<[usize; 2]>,
    pub search: Option<SearchSummary>,
}

impl Group {
    /// ` for model=small`, or nothing.
    pub fn within(&self) -> String {
        if self.params.is_empty() { String::new() } else { format!(" for {}", self.label) }
    }

    /// What ratios are taken to.
    pub fn reference(&self) -> Option<usize> {
        self.baseline.or(self.best)
    }

    /// The points that its search found, if that looked for the front of the answer's metric and `other`.
    pub fn searched_front(&self, other: &str) -> Option<&[usize]> {
        let searched = self.search.as_ref().filter(|searched| searched.against.as_deref() == Some(other))?;
        Some(&searched.front)
    }
}

pub struct Answer {
    pub reading: Reading,
    /// The metric is a numeric param, which has no noise.
    pub is_param: bool,
    pub better: Better,
    pub is_direction_guessed: bool,
    pub model: Model,
    pub limits: Vec<Condition>,
    pub groups: Vec<Group>,
    /// These four are by experiment.
    pub fitness: Vec<Fitness>,
    pub summaries: Vec<Option<Summary>>,
    pub verdicts: Vec<Verdict>,
    pub contrasts: Vec<Option<Contrast>>,
    typical_noise: f64,
}

impl Answer {
    /// With ratios to the best of each group.
    pub fn new(results: &Results, goal: &Goal, mut searches: HashMap<Params, SearchSummary>) -> Self {
        let mut summaries = results.summaries(&goal.metric);
        for summary in summaries.iter_mut().flatten().filter(|_| goal.is_param) {
            (summary.stddev, summary.ci95) = (None, None);
        }
        let model =
            model(results, &goal.metric, Places::devices(results).observations(results, &goal.metric));
        let fitness_of = |config: &Config| Fitness::new(goal, config.experiment, config.trials.iter());
        let fitness: Vec<Fitness> = results.configs.iter().map(fitness_of).collect();
        for searched in searches.values_mut().filter(|searched| searched.against.is_some()) {
            searched.front.retain(|&point| fitness[point].verdict.is_in_contest());
            searched.leader = searched.front.first().copied().filter(|_| searched.is_read_off);
        }
        let leaders = HashSet::<usize>::from_iter(searches.values().filter_map(|searched| searched.leader));
        let entrants =
            results.configs.iter().zip(&fitness).enumerate().map(|(at, (config, fitness))| Entrant {
                experiment: config.experiment,
                fitness,
                mean: Box::new(|metric| config.mean(metric)),
                leads_search: leaders.contains(&at),
            });
        let Ruling { groups, mut verdicts, mut contrasts } =
            Ruling::new(goal, &Vec::from_iter(entrants), &model);
        let groups =
            groups.into_iter().map(|judge::Group { params, mut ranked, mut best, unlike_tokens }| {
                let mut search = searches.remove(&params);
                // A front has no winner, and probes make none.
                let cannot_win = |searched: &SearchSummary, best: usize| {
                    searched.has_only_probes(results, best)
                        || (searched.against.is_some() && searched.leader.is_none())
                };
                if search.as_ref().zip(best).is_some_and(|(searched, best)| cannot_win(searched, best)) {
                    best = None;
                    ranked
                        .sort_by_key(|config| search.iter().all(|searched| !searched.front.contains(config)));
                    for &config in &ranked {
                        (verdicts[config], contrasts[config]) =
                            (verdicts[config].max(Verdict::Undecided), None);
                    }
                }
                search.iter_mut().for_each(|searched| searched.settled &= searched.leader == best);
                Group {
                    label: results.describe(&params),
                    params,
                    ranked,
                    best,
                    baseline: None,
                    unlike_tokens,
                    search,
                }
            });
        let groups = groups.collect();
        Self {
            reading: results.reading(&goal.metric).resolving(&summaries),
            is_param: goal.is_param,
            better: goal.better,
            is_direction_guessed: goal.is_direction_guessed,
            limits: goal.limits.clone(),
            groups,
            typical_noise: typical_noise(&summaries),
            model,
            fitness,
            summaries,
            verdicts,
            contrasts,
        }
    }

    /// None for a group with no best.
    pub fn are_limits_shown(&self, group: &Group) -> Option<bool> {
        Some(self.fitness[group.best?].proof() == Proof::Shown)
    }

    pub fn mean(&self, config: usize) -> Option<f64> {
        self.summaries[config].map(|summary| summary.mean)
    }

    /// Its mean, turned so that less is better.
    pub fn cost(&self, config: usize) -> Option<f64> {
        self.mean(config).map(|mean| self.better.cost(mean))
    }

    /// The best of each group that has one.
    pub fn winners(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().filter_map(|group| group.best)
    }

    /// The experiments of the group that have this verdict, best first.
    pub fn with(&self, group: &Group, verdict: Verdict) -> Vec<usize> {
        group.ranked.iter().copied().filter(|&config| self.verdicts[config] == verdict).collect()
    }

    /// Whether the group has rivals to its best, and none of them can be told from it.
    pub fn is_all_tied(&self, group: &Group) -> bool {
        let has = |verdict| group.ranked.iter().any(|&config| self.verdicts[config] == verdict);
        !self.is_param && group.search.is_none() && has(Verdict::Tied) && !has(Verdict::Worse)
    }

    fn measured(&self, group: &Group) -> usize {
        group.ranked.iter().filter(|&&config| self.summaries[config].is_some()).count()
    }

    /// Takes ratios to `--baseline`: in each group its own, or else one for all.
    pub fn rebase(&mut self, results: &Results, question: &Query) -> anyhow::Result<()> {
        let Some(wanted) = &question.baseline else { return Ok(()) };
        let is_named: Vec<bool> = named_by(wanted, results);
        let all: Vec<usize> = (0..is_named.len()).collect();
        let named =
            |configs: &[usize]| configs.iter().copied().filter(|&at| is_named[at]).collect::<Vec<_>>();
        let shared = match named(&all)[..] {
            [] => refuse!(
                "--baseline: no experiment is `{wanted}`; give a name or params, such as {}",
                results.labels(&all, 5)
            ),
            [only] => Some(only),
            _ => None,
        };
        for group in &mut self.groups {
            group.baseline = match &named(&group.ranked)[..] {
                [] => shared,
                [only] => Some(*only),
                several => refuse!(
                    "--baseline `{wanted}` could be {}; give more of its params, or use --by",
                    results.labels(several, 5)
                ),
            };
        }
        let family =
            self.groups.iter().map(|group| self.measured(group) - usize::from(self.holds_own(group))).sum();
        for group in &self.groups {
            for &config in &group.ranked {
                let baseline = group.baseline.filter(|&baseline| baseline != config);
                self.contrasts[config] =
                    baseline.and_then(|baseline| self.model.compare(config, baseline, family));
            }
        }
        Ok(())
    }

    fn holds_own(&self, group: &Group) -> bool {
        group
            .baseline
            .is_some_and(|baseline| self.summaries[baseline].is_some() && group.ranked.contains(&baseline))
    }

    pub fn outliers<'t, 'a>(&self, config: &'t Config<'a>) -> Vec<&'t Trial<'a>> {
        let metric = &self.reading.metric;
        let nth = |at: usize| config.trials.iter().filter(|trial| trial.value(metric).is_some()).nth(at);
        stats::outliers(config.values(metric), self.typical_noise).into_iter().filter_map(nth).collect()
    }

    /// Whether being its best means anything.
    pub fn is_contested(&self, group: &Group) -> bool {
        group.ranked.get(1).is_some_and(|&second| self.summaries[second].is_some())
    }

    pub fn has_baseline(&self) -> bool {
        self.groups.iter().any(|group| group.baseline.is_some())
    }

    /// Every experiment with its group, in the order of a table.
    pub fn ranked(&self) -> impl Iterator<Item = (usize, &Group)> {
        self.groups.iter().flat_map(|group| group.ranked.iter().map(move |&config| (config, group)))
    }
}

/// With the errors that sensors and grades add. `samples` are by experiment.
pub(super) fn model(results: &Results, metric: &str, samples: Vec<Vec<Observation>>) -> Model {
    let configs = || results.configs.iter();
    Model::new(samples, Blocks { cycles: true, places: true }, results.confidence)
        .with_sensors(configs().map(|config| results.sensor_shares(config, metric)).collect())
        .with_grades(configs().map(|config| results.reliance(config, metric)).collect())
}

/// By experiment, whether `--baseline` names it. A label is more exact than a name or params.
fn named_by(wanted: &str, results: &Results) -> Vec<bool> {
    let is_label: Vec<bool> = results.configs.iter().map(|config| config.label == wanted).collect();
    if is_label.contains(&true) && results.params.iter().any(|param| param.is_ambiguous) {
        return is_label;
    }
    let is_named = |config: &Config| {
        let matches = |part: &str| match part.parse::<Condition>() {
            Ok(condition) => results.selects(&condition, config),
            Err(_) => part == config.experiment.name,
        };
        let mut parts = wanted.split([',', ' ']).filter(|part| !part.is_empty()).peekable();
        [&config.label, &config.experiment.name, &config.experiment.label()]
            .iter()
            .any(|name| *name == wanted)
            || (wanted.contains('=') && matches(wanted))
            || (parts.peek().is_some() && parts.all(matches))
    };
    results.configs.iter().map(is_named).collect()
}

/// The median standard deviation as a share of the mean. With few experiments, an outlier would set it.
fn typical_noise(summaries: &[Option<Summary>]) -> f64 {
    let shares: Vec<f64> = summaries.iter().flatten().filter_map(Summary::noise).collect();
    stats::median(&shares).filter(|_| shares.len() >= 3).unwrap_or_default()
}
