//! Comparing experiments: variance pooled on logarithms with cycles and devices as blocks where
//! the variances allow, Welch's method with moderated variances where they do not,
//! and Bonferroni's correction. `starts` takes over where runs share the start of an engine.

use std::sync::Arc;

use super::fit::Fit;
use super::gains::{self, Shares};
use super::grades::{self, Grades, Reliance};
use super::pool::{Prior, Spread, pool, residual_spreads};
use super::starts::SharedStarts;
use super::student::TwoParts;
use super::summary::variance;
use super::{Blocks, Confidence, Estimate, Observation, mean};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// Noise grows with the value, so positive values are compared by their logarithms.
    Ratio,
    /// For a metric that reaches zero or less.
    Difference,
}

impl Scale {
    /// Chooses the scale, and moves the samples onto it.
    pub(super) fn apply(samples: &mut [Vec<Observation>]) -> Self {
        if samples.iter().flatten().any(|run| run.value <= 0.0) {
            return Self::Difference;
        }
        samples.iter_mut().flatten().for_each(|run| run.value = run.value.ln());
        Self::Ratio
    }

    /// What a contrast is when nothing differs.
    pub fn neutral(self) -> f64 {
        self.restore(0.0)
    }

    fn restore(self, value: f64) -> f64 {
        match self {
            Self::Ratio => value.exp(),
            Self::Difference => value,
        }
    }

    /// One of `family` contrasts, all of whose intervals should hold at once.
    pub(super) fn contrast(self, estimate: Estimate, confidence: Confidence, family: usize) -> Contrast {
        let family = family.max(1) as f64;
        let ends = estimate.interval(confidence.alpha() / family);
        self.restored(estimate.value, ends, estimate.p_value().map(|p| (p * family).min(1.0)))
    }

    fn split_contrast(self, parts: TwoParts, confidence: Confidence) -> Contrast {
        self.restored(parts.value(), parts.interval(confidence.alpha()), Some(parts.p_value()))
    }

    fn restored(self, value: f64, ends: Option<[f64; 2]>, p_value: Option<f64>) -> Contrast {
        Contrast {
            scale: self,
            value: self.restore(value),
            ci95: ends.map(|ends| ends.map(|end| self.restore(end).min(f64::MAX))),
            p_value: ends.and(p_value),
        }
    }
}

/// A ratio or a difference. Its interval and p-value are corrected for multiple comparisons.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Contrast {
    pub scale: Scale,
    pub value: f64,
    pub ci95: Option<[f64; 2]>,
    pub p_value: Option<f64>,
}

impl Contrast {
    /// Whether the interval excludes "no difference". `None` without an interval.
    pub fn is_clear(&self) -> Option<bool> {
        self.ci95.map(|[low, high]| !(low..=high).contains(&self.scale.neutral()))
    }
}

struct Group {
    n: usize,
    level: Option<f64>,
    spread: Option<Spread>,
    /// As `spread`, with no block taken away.
    raw: Option<Spread>,
    /// Its position in the pooled fit.
    slot: Option<usize>,
}

pub struct Model {
    pub scale: Scale,
    /// Those that levels and variances are adjusted for.
    pub blocks: Blocks,
    /// How many repeated experiments are compared by their own variance.
    pub unpooled: usize,
    confidence: Confidence,
    /// By sample, where the metric rests on sensors.
    sensors: Vec<Shares>,
    groups: Vec<Group>,
    pooled: Option<Fit>,
    /// Only where nothing is pooled.
    prior: Option<Prior>,
    /// In place of both, where runs share starts.
    starts: Option<SharedStarts>,
    /// The variance of the noisiest experiment.
    most_noise: f64,
    /// By sample, where the metric rests on graded answers.
    grades: Vec<Option<(Arc<Grades>, Reliance)>>,
}

impl Model {
    /// One sample for each experiment; any may be empty.
    pub fn new(mut samples: Vec<Vec<Observation>>, allowed: Blocks, confidence: Confidence) -> Self {
        let scale = Scale::apply(&mut samples);
        let describe = |(sample, runs): (usize, &Vec<Observation>)| {
            let (values, freedom) =
                (Vec::from_iter(runs.iter().map(|run| run.value)), runs.len() as f64 - 1.0);
            let spread =
                variance(&values).map(|variance| Spread { sample, squares: variance * freedom, freedom });
            Group { n: values.len(), level: mean(&values), spread, raw: spread, slot: None }
        };
        let groups: Vec<Group> = samples.iter().enumerate().map(describe).collect();
        let spreads: Vec<Spread> = groups.iter().filter_map(|group| group.spread).collect();
        let repeated: Vec<usize> = spreads.iter().map(|spread| spread.sample).collect();
        let (blocks, unpooled) = (Blocks::default(), repeated.len());
        let most_noise = spreads.iter().map(|spread| spread.squares / spread.freedom).fold(0.0, f64::max);
        let mut model = Self {
            scale,
            blocks,
            unpooled,
            confidence,
            sensors: Vec::new(),
            groups,
            pooled: None,
            prior: None,
            starts: None,
            most_noise,
            grades: Vec::new(),
        };
        let chosen =
            |members: &[usize]| Vec::from_iter(members.iter().map(|&member| samples[member].as_slice()));
        let fit = |members: &[usize]| Fit::richest(&chosen(members), allowed);
        if let Some(starts) = SharedStarts::fit(&chosen(&repeated), allowed) {
            model.adopt(&repeated, &starts.fit);
            (model.unpooled, model.starts) = (starts.unpooled(), Some(starts));
        } else if let Some((members, fit)) = pool(spreads, fit) {
            model.adopt(&members, &fit);
            (model.unpooled, model.pooled) = (unpooled - members.len(), Some(fit));
        } else if let Some(fit) = fit(&repeated) {
            model.moderate(&repeated, &fit);
        }
        model
    }

    pub fn with_grades(self, grades: Vec<Option<(Arc<Grades>, Reliance)>>) -> Self {
        Self { grades, ..self }
    }

    pub fn with_sensors(self, sensors: Vec<Shares>) -> Self {
        Self { sensors, ..self }
    }

    fn adopt(&mut self, members: &[usize], fit: &Fit) {
        for (slot, &member) in members.iter().enumerate() {
            self.groups[member].slot = Some(slot);
            self.groups[member].level = Some(fit.levels[slot]);
        }
        self.blocks = fit.blocks;
    }

    /// With enough experiments for a prior, the blocks are also known well enough to take away.
    fn moderate(&mut self, members: &[usize], fit: &Fit) {
        let spreads = residual_spreads(members, fit);
        let Some(prior) = Prior::fit(&spreads) else { return };
        for (spread, &level) in spreads.into_iter().zip(&fit.levels) {
            let group = &mut self.groups[spread.sample];
            (group.spread, group.level) = (Some(spread), Some(level));
        }
        (self.blocks, self.prior) = (fit.blocks, Some(prior));
    }

    /// What experiments are ranked by: the mean on the model's scale, adjusted for the blocks.
    pub fn level(&self, sample: usize) -> Option<f64> {
        self.groups.get(sample)?.level
    }

    pub fn is_pooled(&self) -> bool {
        self.pooled.is_some()
            || self.starts.as_ref().is_some_and(|starts| self.unpooled < starts.fit.levels.len())
    }

    /// Whether the variation between starts is estimated apart from that between runs.
    pub fn has_start_effects(&self) -> bool {
        self.starts.is_some()
    }

    /// Whether each variance is drawn towards the typical one.
    pub fn is_moderated(&self) -> bool {
        self.prior.is_some() || self.starts.as_ref().is_some_and(|starts| starts.is_moderated)
    }

    /// One of `family` comparisons. Those of an experiment that was set aside all turn on its own
    /// noise, so they count as one, and together get half the usual chance of a false alarm.
    pub fn compare(&self, sample: usize, reference: usize, family: usize) -> Option<Contrast> {
        let is_aside = |at: usize| {
            self.pooled.is_some() && self.groups.get(at).is_some_and(|group| group.slot.is_none())
        };
        let family = if is_aside(sample) { family.min(2 * self.unpooled) } else { family };
        let weights = [(sample, 1.0), (reference, -1.0)];
        let found = self.contrast(&weights, family)?;
        let is_open = found.is_clear() == Some(false);
        let bounded = is_open.then(|| self.beyond_any_noise(&weights, family)).flatten();
        Some(bounded.unwrap_or(found))
    }

    /// Two runs say so little of their noise that Student's interval holds almost anything. A difference is
    /// clear all the same if it stays so after adding two runs to each side, with twice the noise of the noisiest.
    fn beyond_any_noise(&self, weights: &[(usize, f64)], family: usize) -> Option<Contrast> {
        const HIGH_NOISE: f64 = 0.15;
        let prior = Prior { variance: (4.0 * self.most_noise).max(HIGH_NOISE.powi(2)), freedom: 2.0 };
        let estimate =
            self.welch(weights, prior, |group| group.raw).filter(|_| self.scale == Scale::Ratio)?;
        let found = self.widened(self.scale.contrast(estimate, self.confidence, family), weights, family);
        (found.is_clear() == Some(true)).then_some(found)
    }

    /// A sum of distinct samples' levels, whose weights add up to zero.
    pub fn contrast(&self, weights: &[(usize, f64)], family: usize) -> Option<Contrast> {
        let value = self.weighted(weights)?;
        let slot = |&(sample, weight): &(usize, f64)| Some((self.groups[sample].slot?, weight));
        let corrected = |estimate| self.scale.contrast(estimate, self.confidence, family);
        let contrast =
            match (weights.iter().map(slot).collect::<Option<Vec<_>>>(), &self.starts, &self.pooled) {
                (Some(slots), Some(starts), _) => {
                    Some(self.scale.split_contrast(starts.contrast(&slots, family), self.confidence))
                }
                (Some(slots), _, Some(fit)) => Some(corrected(fit.contrast(&slots))),
                _ => self.welch(weights, self.prior.unwrap_or_default(), |group| group.spread).map(corrected),
            };
        let contrast = contrast.unwrap_or_else(|| self.scale.restored(value, None, None));
        let contrast = self.widened(contrast, weights, family);
        contrast.value.is_finite().then_some(contrast)
    }

    /// Adds what no number of runs averages away.
    fn widened(&self, of_runs: Contrast, weights: &[(usize, f64)], family: usize) -> Contrast {
        self.over_sensors(self.over_questions(of_runs, weights, family), weights)
    }

    fn over_questions(&self, found: Contrast, weights: &[(usize, f64)], family: usize) -> Contrast {
        let side = |&(sample, weight): &(usize, f64)| {
            let (grades, reliance) = self.grades.get(sample)?.as_ref()?;
            Some((weight, &**grades, *reliance))
        };
        let sides = Vec::from_iter(weights.iter().filter_map(side));
        if sides.len() == weights.len() {
            grades::widen(found, &sides, self.confidence, family)
        } else {
            found
        }
    }

    /// A device that is a block has had its gain taken away with it.
    fn over_sensors(&self, found: Contrast, weights: &[(usize, f64)]) -> Contrast {
        let is_adjusted =
            |&(sample, _): &(usize, f64)| self.prior.is_some() || self.groups[sample].slot.is_some();
        if self.blocks.places && weights.iter().all(is_adjusted) {
            return found;
        }
        let side =
            |&(sample, weight): &(usize, f64)| Some((weight, self.level(sample)?, self.sensors.get(sample)?));
        gains::widen(found, &Vec::from_iter(weights.iter().filter_map(side)))
    }

    fn weighted(&self, weights: &[(usize, f64)]) -> Option<f64> {
        weights.iter().map(|&(sample, weight)| Some(weight * self.level(sample)?)).sum()
    }

    fn welch(
        &self,
        weights: &[(usize, f64)],
        prior: Prior,
        spread: fn(&Group) -> Option<Spread>,
    ) -> Option<Estimate> {
        let part = |&(sample, weight): &(usize, f64)| {
            let group = &self.groups[sample];
            let own = spread(group)?;
            let freedom = own.freedom + prior.freedom;
            let variance = (own.squares + prior.variance * prior.freedom) / freedom;
            Some((weight * weight * variance / group.n as f64, freedom))
        };
        Some(Estimate::of_parts(
            self.weighted(weights)?,
            weights.iter().map(part).collect::<Option<Vec<_>>>()?,
        ))
    }
}
