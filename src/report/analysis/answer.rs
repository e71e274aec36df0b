//! Which experiment is best, by how much, and which cannot be told from it.

use std::collections::HashMap;

use serde::Serialize;

use super::places::Places;
use super::search::SearchSummary;
use crate::record::metric::{self, Better};
use crate::record::text::list;
use crate::refuse;
use crate::report::config::{Config, Trial};
use crate::report::question::Question;
use crate::report::reading::Reading;
use crate::report::results::Results;
use crate::stats::{self, Blocks, Contrast, Model, Summary};
use crate::study::{Condition, Params, goal};

/// In the order in which tables list them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Best,
    /// Cannot be told from the best.
    Tied,
    Worse,
    /// It, or the best, has a single run.
    Undecided,
    OutsideLimit,
    Unmeasured,
}

/// The experiments that share the values of `--by`.
pub struct Group {
    pub params: Params,
    label: String,
    /// Best first.
    pub ranked: Vec<usize>,
    pub best: Option<usize>,
    pub baseline: Option<usize>,
    pub search: Option<SearchSummary>,
}

impl Group {
    pub fn label(&self) -> String {
        self.label.clone()
    }

    /// What ratios are taken to.
    pub fn reference(&self) -> Option<usize> {
        self.baseline.or(self.best)
    }
}

pub struct Answer {
    pub reading: Reading,
    /// The metric is a numeric param, which has no noise.
    pub is_param: bool,
    pub better: Better,
    pub model: Model,
    pub limits: Vec<Condition>,
    pub groups: Vec<Group>,
    /// These three are by experiment.
    pub summaries: Vec<Option<Summary>>,
    pub verdicts: Vec<Verdict>,
    pub contrasts: Vec<Option<Contrast>>,
    typical_noise: f64,
}

impl Answer {
    /// With ratios to the best of each group.
    pub fn new(
        results: &Results,
        question: &Question,
        limits: Vec<Condition>,
        is_param: bool,
        mut searches: HashMap<Params, SearchSummary>,
    ) -> Self {
        let chosen = question.measure.metric.as_deref();
        let metric = chosen.or_else(|| results.leading_metrics().next()).unwrap_or(metric::WALL);
        let samples = Places::devices(results).observations(results, metric);
        let mut summaries = results.summaries(metric);
        for summary in summaries.iter_mut().flatten().filter(|_| is_param) {
            (summary.stddev, summary.ci95) = (None, None);
        }
        let usual = if is_param { goal::better_param(metric) } else { results.derived.better(metric) };
        let verdict = |(config, summary): (&Config, &Option<Summary>)| {
            let meets =
                |limit: &Condition| config.mean(&limit.name).is_some_and(|mean| limit.holds_for(mean));
            match summary {
                None => Verdict::Unmeasured,
                Some(_) if !searches.is_empty() && config.is_overloaded() => Verdict::OutsideLimit,
                Some(_) if limits.iter().all(meets) => Verdict::Undecided,
                Some(_) => Verdict::OutsideLimit,
            }
        };
        let mut answer = Self {
            reading: results.reading(metric).resolving(&summaries),
            is_param,
            better: question.measure.better.unwrap_or(usual),
            model: Model::new(samples, Blocks { cycles: true, places: true }, results.confidence),
            groups: Vec::new(),
            verdicts: results.configs.iter().zip(&summaries).map(verdict).collect(),
            contrasts: vec![None; summaries.len()],
            typical_noise: typical_noise(&summaries),
            summaries,
            limits,
        };
        let groups = group(results, &question.by).into_iter();
        answer.groups = groups
            .map(|group| answer.rank(Group { search: searches.remove(&group.params), ..group }))
            .collect();
        answer.judge();
        answer
    }

    fn rank(&self, mut group: Group) -> Group {
        let level = |config: usize| if self.is_param { self.mean(config) } else { self.model.level(config) };
        let cost = |config: usize| level(config).map_or(f64::INFINITY, |level| self.better.cost(level));
        group
            .ranked
            .sort_by(|&a, &b| self.verdicts[a].cmp(&self.verdicts[b]).then(cost(a).total_cmp(&cost(b))));
        group.best =
            group.ranked.first().copied().filter(|&first| self.verdicts[first] == Verdict::Undecided);
        if let Some(searched) = &group.search {
            // The search has weighed all the runs, where the best of the means would be the luckiest.
            group.best = match searched.leader {
                Some(leader) if searched.confirming > 0 || self.verdicts[leader] == Verdict::Undecided => {
                    Some(leader)
                }
                None if searched.settled => None,
                _ => group.best,
            };
            group.ranked.sort_by_key(|&config| Some(config) != group.best);
        }
        group
    }

    pub fn mean(&self, config: usize) -> Option<f64> {
        self.summaries[config].map(|summary| summary.mean)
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

    /// The best was chosen by looking at the results, so every pair counts as a comparison.
    fn judge(&mut self) {
        let pairs = |count: usize| count * count.saturating_sub(1) / 2;
        let family = self.groups.iter().map(|group| pairs(self.measured(group))).sum();
        for group in &self.groups {
            let Some(best) = group.best else { continue };
            self.verdicts[best] = Verdict::Best;
            for &config in group.ranked.iter().filter(|&&config| config != best) {
                let is_clear = if self.is_param {
                    Some(self.mean(config) != self.mean(best))
                } else {
                    self.contrasts[config] = self.model.compare(config, best, family);
                    self.contrasts[config].and_then(|contrast| contrast.is_clear())
                };
                let cost = |config: usize| self.mean(config).map(|mean| self.better.cost(mean));
                let looks_better = group.search.is_some() && cost(config) < cost(best);
                let is_clear = is_clear.filter(|&is_clear| !(is_clear && looks_better));
                if let (Verdict::Undecided, Some(is_clear)) = (self.verdicts[config], is_clear) {
                    self.verdicts[config] = if is_clear { Verdict::Worse } else { Verdict::Tied };
                }
            }
        }
    }

    /// Takes ratios to `--baseline`: in each group its own, or else one for all.
    pub fn rebase(&mut self, results: &Results, question: &Question) -> anyhow::Result<()> {
        let Some(wanted) = &question.baseline else { return Ok(()) };
        let is_named: Vec<bool> = named_by(wanted, results);
        let labels = |configs: &[usize]| {
            list(&configs.iter().map(|&at| &results.configs[at].label).collect::<Vec<_>>(), 5)
        };
        let all: Vec<usize> = (0..is_named.len()).collect();
        let named =
            |configs: &[usize]| configs.iter().copied().filter(|&at| is_named[at]).collect::<Vec<_>>();
        let shared = match named(&all)[..] {
            [] => refuse!(
                "--baseline: no experiment is `{wanted}`; give a name or params, such as {}",
                labels(&all)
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
                    labels(several)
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

fn group(results: &Results, by: &[String]) -> Vec<Group> {
    let (mut groups, mut known) = (Vec::new(), HashMap::new());
    for (at, config) in results.configs.iter().enumerate() {
        let params = goal::group(by, config.experiment);
        let position = *known.entry(params.clone()).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Group {
                label: results.describe(&params),
                params,
                ranked: Vec::new(),
                best: None,
                baseline: None,
                search: None,
            });
        }
        groups[position].ranked.push(at);
    }
    groups
}
