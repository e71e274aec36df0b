//! Two runs against each other, experiment by experiment, and whether the second passes a gate.

mod output;

use std::collections::HashMap;

use serde::Serialize;
use serde_json::json;

use super::analysis::{Places, Report};
use super::config::Config;
use super::query::Query;
use super::reading::Reading;
use super::results::{Results, describe_scope, share_scope};
use crate::judge::{Proof, Standing, Verdict};
use crate::record::metric::{self, Better};
use crate::record::{Exit, NodeStatus};
use crate::refuse;
use crate::stats::{Blocks, Confidence, Contrast, Model, Scale, Summary};
use crate::store::RunFolder;
use crate::study::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    /// Its workload, or the way in which it was measured, differs.
    Incomparable,
    /// Its whole interval lies beyond `--fail-above`.
    Regression,
    /// It had results, and now they are failed, spoiled, skipped or without the metric.
    Broken,
    LeftLimit,
    Worse,
    Better,
    Unclear,
    /// A side has fewer than two results.
    Undecided,
    /// It only failed in the first run, so there is nothing to lose.
    NoBaseline,
}

struct Pair {
    /// Positions in the two sides' experiments.
    configs: [usize; 2],
    summaries: [Option<Summary>; 2],
    contrast: Option<Contrast>,
    outcome: Outcome,
    /// Shown to be within `--fail-above`, and as sure to meet the limits as it was.
    passes: bool,
}

pub struct Comparison<'a> {
    sides: [Report<'a>; 2],
    reading: Reading,
    better: Better,
    confidence: Confidence,
    /// A share of the first run's value.
    tolerance: Option<f64>,
    pairs: Vec<Pair>,
}

impl<'a> Comparison<'a> {
    pub fn new(runs: &'a [RunFolder; 2], flags: &Query, tolerance: Option<f64>) -> anyhow::Result<Self> {
        let question = flags.over(&runs[0].study);
        let derived = question.derived(runs)?;
        let (a, b) = runs.split_at(1);
        let first = Report::asking(a, flags, question, derived.clone())?;
        // Both are judged by the first's metric, so that a meter lost since then is no silent change of subject.
        let mut same = first.question.clone();
        (same.metric, same.better) = (Some(first.answer.reading.metric.clone()), Some(first.answer.better));
        let unchecked = Query { metric: None, ..flags.clone() };
        let sides = [first, Report::asking(b, &unchecked, same, derived.clone())?];
        let (a, b) = (&sides[0].results, &sides[1].results);
        // A param is the same on both sides.
        let (metric, better) = match &sides[0].answer {
            answer if !answer.is_param => (answer.reading.metric.as_str(), answer.better),
            _ => a
                .leading_metrics()
                .next()
                .map_or((metric::WALL, Better::Low), |name| (name, derived.better(name))),
        };
        check_comparable(metric, a, b)?;
        let later: HashMap<String, usize> = b.configs.iter().map(Config::key).zip(0..).collect();
        let matched =
            a.configs.iter().enumerate().filter_map(|(at, config)| Some([at, *later.get(&config.key())?]));
        let matched: Vec<[usize; 2]> = matched.filter(|[at, _]| !a.configs[*at].trials.is_empty()).collect();
        if matched.is_empty() {
            let [a, b] = runs.each_ref().map(|run| run.dir.display());
            refuse!(
                "{a} and {b} have no experiment with the same name and params; compare runs of one study"
            );
        }
        let is_widened = [a, b].iter().any(|side| side.confidence == Confidence::Widened);
        let mut comparison = Self {
            reading: a.reading(metric).resolving(&a.summaries(metric)),
            better,
            confidence: if is_widened { Confidence::Widened } else { Confidence::Plain },
            sides,
            tolerance,
            pairs: Vec::new(),
        };
        comparison.pairs = comparison.judge_all(&matched);
        Ok(comparison)
    }

    fn config(&self, side: usize, at: usize) -> &Config<'a> {
        &self.sides[side].results.configs[at]
    }

    /// The two runs share no cycle, so differences between cycles count as noise.
    fn judge_all(&self, matched: &[[usize; 2]]) -> Vec<Pair> {
        let metric = &self.reading.metric;
        let sides = self.sides.each_ref().map(|side| &side.results);
        let mut observed = sides.map(|side| Places::devices(side).observations(side, metric));
        let samples = matched
            .iter()
            .flat_map(|configs| [0, 1].map(|side| std::mem::take(&mut observed[side][configs[side]])));
        let model = Model::new(samples.collect(), Blocks::default(), self.confidence);
        let sensors = matched.iter().flat_map(|configs| {
            [0, 1].map(|side| sides[side].sensor_shares(self.config(side, configs[side]), metric))
        });
        let grades = matched.iter().flat_map(|configs| {
            [0, 1].map(|side| sides[side].reliance(self.config(side, configs[side]), metric))
        });
        let model = model.with_sensors(sensors.collect()).with_grades(grades.collect());
        let pair = |(at, &configs): (usize, &[usize; 2])| {
            let summaries = [0, 1].map(|side| sides[side].summary(self.config(side, configs[side]), metric));
            let [a, b] = [0, 1].map(|side| &self.sides[side].answer.fitness[configs[side]]);
            // A pass takes every experiment, so only a failure needs the correction for their number.
            let [contrast, alone] =
                [matched.len(), 1].map(|family| model.compare(2 * at + 1, 2 * at, family));
            let loss = |contrast: Option<Contrast>| self.loss(&contrast?, summaries[0]?.mean);
            let outcome = match loss(contrast) {
                _ if !self.is_alike(configs) => Outcome::Incomparable,
                _ if self.never_ran(configs[0]) => Outcome::NoBaseline,
                _ if summaries[0].is_some() && self.has_lost_results(configs) => Outcome::Broken,
                _ if a.verdict.is_in_contest() && b.verdict == Verdict::OutsideLimit => Outcome::LeftLimit,
                None => Outcome::Undecided,
                Some([least, _]) if self.tolerance.is_some_and(|share| least > share) => Outcome::Regression,
                Some([least, _]) if least > 0.0 => Outcome::Worse,
                Some([_, most]) if most < 0.0 => Outcome::Better,
                Some(_) => Outcome::Unclear,
            };
            let is_within = loss(alone).zip(self.tolerance).is_some_and(|([_, most], share)| most <= share);
            let passes = match outcome {
                Outcome::Worse | Outcome::Better | Outcome::Unclear => {
                    is_within && b.proof() <= a.proof().max(Proof::Unrefuted)
                }
                outcome => outcome == Outcome::NoBaseline,
            };
            Pair { configs, summaries, contrast, outcome, passes }
        };
        matched.iter().enumerate().map(pair).collect()
    }

    /// The least and the most by which B may be worse, as a share of A.
    fn loss(&self, contrast: &Contrast, earlier_mean: f64) -> Option<[f64; 2]> {
        let whole =
            if contrast.scale == Scale::Ratio { 1.0 } else { earlier_mean.abs().max(f64::MIN_POSITIVE) };
        let [one, other] = contrast.ci95?.map(|end| self.better.cost(end - contrast.scale.neutral()) / whole);
        Some([one.min(other), one.max(other)])
    }

    fn is_alike(&self, configs: [usize; 2]) -> bool {
        let [a, b] = [0, 1].map(|side| {
            let (config, inputs) =
                (self.config(side, configs[side]), &self.sides[side].results.first.history.inputs);
            let work = config.experiment.workload.clone().map(|workload| {
                let files = [&workload.prompts, &workload.trace].map(|file| inputs.get(file.as_ref()?));
                json!([files, Workload { request_timeout_seconds: None, save_responses: false, ..*workload }])
            });
            (work, config.trials.iter().any(|trial| trial.counts() && trial.former_method.is_some()))
        });
        a == b
    }

    fn never_ran(&self, at: usize) -> bool {
        let config = self.config(0, at);
        config.count(NodeStatus::Failed) > 0 && config.count(NodeStatus::Completed) == 0
    }

    /// Runs that are still to come are not lost.
    fn has_lost_results(&self, configs: [usize; 2]) -> bool {
        let [earlier, later] = [0, 1].map(|side| self.config(side, configs[side]));
        let [had, has] = [earlier, later].map(|config| config.values(&self.reading.metric).len());
        let ended = later.asked().filter(|trial| trial.state.status().has_ended() && !trial.chose_winner);
        let is_unreliable =
            [0, 1].map(|side| self.sides[side].answer.fitness[configs[side]].verdict == Verdict::Unreliable);
        is_unreliable == [false, true]
            || has < had.min(2) && ended.filter(|trial| trial.standing != Standing::Excluded).count() > has
    }

    /// A search repeats only its winners, so the rest of its candidates cannot be shown to pass.
    fn must_pass(&self, at: usize) -> bool {
        let first = &self.sides[0];
        !first.results.is_searched() || first.answer.verdicts[at] == Verdict::Best
    }

    /// Positions among a side's experiments.
    fn unmatched(&self, side: usize) -> Vec<usize> {
        let mut is_matched = vec![false; self.sides[side].results.configs.len()];
        self.pairs.iter().for_each(|pair| is_matched[pair.configs[side]] = true);
        (0..is_matched.len())
            .filter(|&at| !is_matched[at] && !self.config(side, at).trials.is_empty())
            .collect()
    }

    /// The pairs that the runs are too few to pass or to fail.
    fn unshown(&self) -> impl Iterator<Item = &Pair> {
        let is_open =
            |pair: &&Pair| !pair.passes && !pair.outcome.fails() && pair.outcome != Outcome::Incomparable;
        self.pairs.iter().filter(is_open).filter(|pair| self.must_pass(pair.configs[0]))
    }

    fn has_regressed(&self) -> bool {
        let is_lost = |at: usize| self.must_pass(at) && self.config(0, at).counted() > 0;
        self.pairs.iter().any(|pair| pair.outcome.fails()) || self.unmatched(0).into_iter().any(is_lost)
    }

    pub fn exit(&self) -> Exit {
        let has_shown = self.pairs.iter().any(|pair| pair.passes && pair.outcome != Outcome::NoBaseline);
        match self.tolerance {
            None => Exit::SUCCESS,
            _ if self.pairs.iter().any(|pair| pair.outcome == Outcome::Incomparable) => Exit::REFUSED,
            _ if self.has_regressed() => Exit::FAILED,
            _ if !has_shown || self.unshown().next().is_some() => Exit::UNDECIDED,
            _ => Exit::SUCCESS,
        }
    }

    /// The labels of the two winners, in each group whose winner in A is no longer the best, nor tied with it.
    fn changed_winners(&self) -> Vec<[&str; 2]> {
        let [a, b] = self.sides.each_ref().map(|side| &side.answer);
        let change = |group: &super::analysis::Group| {
            let (was, now) = (group.best?, b.groups.iter().find(|other| other.params == group.params)?.best);
            let same = self.pairs.iter().find(|pair| pair.configs[0] == was).map(|pair| pair.configs[1]);
            let still_leads = same.is_some_and(|same| b.verdicts[same] <= Verdict::Tied);
            let now = now.map_or("none", |now| &self.config(1, now).label);
            (!still_leads && a.is_contested(group)).then_some([self.config(0, was).label.as_str(), now])
        };
        a.groups.iter().filter_map(change).collect()
    }
}

impl Outcome {
    fn fails(self) -> bool {
        matches!(self, Self::Regression | Self::Broken | Self::LeftLimit)
    }
}

fn check_comparable(metric: &str, a: &Results, b: &Results) -> anyhow::Result<()> {
    if a.derived.is_scoped(metric) && !share_scope(a.first, b.first) {
        refuse!(
            "the energy scope of {} is {} and that of {} is {}, so their {metric} cannot be compared; choose another, \
             such as --metric {}",
            a.first.shown_dir(),
            describe_scope(a.scope()),
            b.first.shown_dir(),
            describe_scope(b.scope()),
            metric::WALL
        );
    }
    Ok(())
}
