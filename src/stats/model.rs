//! Comparing experiments: variance pooled on logarithms with cycles and devices as blocks where
//! the variances allow, Welch's method where they do not, and Bonferroni's correction.

use std::collections::BTreeSet;

use super::fit::Fit;
use super::pool::{Prior, Spread, too_noisy};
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
        Contrast {
            scale: self,
            value: self.restore(estimate.value),
            ci95: ends.map(|ends| ends.map(|end| self.restore(end).min(f64::MAX))),
            p_value: ends.and(estimate.p_value()).map(|p| (p * family).min(1.0)),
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
    variance: Option<f64>,
    /// Its position in the pooled fit.
    slot: Option<usize>,
}

pub struct Model {
    pub scale: Scale,
    /// How many repeated experiments are compared by their own variance.
    pub unpooled: usize,
    confidence: Confidence,
    groups: Vec<Group>,
    pooled: Option<Fit>,
    /// Only where nothing is pooled.
    prior: Option<Prior>,
}

impl Model {
    /// One sample for each experiment; any may be empty.
    pub fn new(mut samples: Vec<Vec<Observation>>, allowed: Blocks, confidence: Confidence) -> Self {
        let scale = Scale::apply(&mut samples);
        let describe = |sample: &Vec<Observation>| {
            let values: Vec<f64> = sample.iter().map(|run| run.value).collect();
            Group { n: values.len(), level: mean(&values), variance: variance(&values), slot: None }
        };
        let mut groups: Vec<Group> = samples.iter().map(describe).collect();
        let spread = |(sample, group): (usize, &Group)| {
            let freedom = group.n as f64 - 1.0;
            Some(Spread { sample, squares: group.variance? * freedom, freedom })
        };
        let spreads: Vec<Spread> = groups.iter().enumerate().filter_map(spread).collect();
        let pooled = pool(&samples, spreads.clone(), allowed).map(|(members, fit)| {
            for (slot, member) in members.into_iter().enumerate() {
                groups[member].slot = Some(slot);
                groups[member].level = Some(fit.levels[slot]);
            }
            fit
        });
        let prior = if pooled.is_none() { Prior::fit(&spreads) } else { None };
        let unpooled = groups.iter().filter(|group| group.n > 1 && group.slot.is_none()).count();
        Self { scale, confidence, groups, pooled, prior, unpooled }
    }

    /// What experiments are ranked by: the mean on the model's scale, adjusted for the blocks.
    pub fn level(&self, sample: usize) -> Option<f64> {
        self.groups.get(sample)?.level
    }

    /// The blocks of the pooled estimate of noise, if there is one.
    pub fn blocks(&self) -> Option<Blocks> {
        self.pooled.as_ref().map(|fit| fit.blocks)
    }

    /// Whether each variance is drawn towards the typical one.
    pub fn is_moderated(&self) -> bool {
        self.prior.is_some()
    }

    /// One of `family` comparisons. Those of an experiment that was set aside all turn on its own
    /// noise, so they count as one, and together get half the usual chance of a false alarm.
    pub fn compare(&self, sample: usize, reference: usize, family: usize) -> Option<Contrast> {
        let is_aside = |at: usize| {
            self.pooled.is_some() && self.groups.get(at).is_some_and(|group| group.slot.is_none())
        };
        let family = if is_aside(sample) { family.min(2 * self.unpooled) } else { family };
        self.contrast(&[(sample, 1.0), (reference, -1.0)], family)
    }

    /// A sum of distinct samples' levels, whose weights add up to zero.
    pub fn contrast(&self, weights: &[(usize, f64)], family: usize) -> Option<Contrast> {
        let term = |&(sample, weight): &(usize, f64)| Some(weight * self.level(sample)?);
        let value = weights.iter().map(term).sum::<Option<f64>>()?;
        let slot = |&(sample, weight): &(usize, f64)| Some((self.groups[sample].slot?, weight));
        let estimate = match (&self.pooled, weights.iter().map(slot).collect::<Option<Vec<_>>>()) {
            (Some(fit), Some(slots)) => Some(fit.contrast(&slots)),
            _ => self.welch(value, weights),
        };
        let bare =
            Contrast { scale: self.scale, value: self.scale.restore(value), ci95: None, p_value: None };
        let contrast =
            estimate.map_or(bare, |estimate| self.scale.contrast(estimate, self.confidence, family));
        contrast.value.is_finite().then_some(contrast)
    }

    fn welch(&self, value: f64, weights: &[(usize, f64)]) -> Option<Estimate> {
        let (mut total, mut uncertainty) = (0.0, 0.0);
        for &(sample, weight) in weights {
            let group = &self.groups[sample];
            let (own, prior) = (group.n as f64 - 1.0, self.prior.unwrap_or_default());
            let variance = (group.variance? * own + prior.variance * prior.freedom) / (own + prior.freedom);
            let part = weight * weight * variance / group.n as f64;
            total += part;
            uncertainty += part * part / (own + prior.freedom);
        }
        let freedom = if uncertainty > 0.0 { total * total / uncertainty } else { 1.0 };
        Some(Estimate { value, error: total.sqrt(), freedom })
    }
}

/// The experiments that share an estimate of noise, and their fit.
///
/// Variances are tested as measured and as residuals: a strong cycle effect hides their
/// differences from the first, and few experiments hide them from the second.
fn pool(samples: &[Vec<Observation>], spreads: Vec<Spread>, allowed: Blocks) -> Option<(Vec<usize>, Fit)> {
    let fit = |members: &[usize]| {
        Fit::richest(&members.iter().map(|&member| samples[member].as_slice()).collect::<Vec<_>>(), allowed)
    };
    let without = |members: &[usize], noisy: Vec<usize>| {
        let noisy = BTreeSet::from_iter(noisy);
        members.iter().copied().filter(|member| !noisy.contains(member)).collect::<Vec<_>>()
    };
    let repeated: Vec<usize> = spreads.iter().map(|spread| spread.sample).collect();
    let members = without(&repeated, too_noisy(spreads)?);
    let first = fit(&members)?;
    let noisy = too_noisy(residual_spreads(&members, &first))?;
    if noisy.is_empty() {
        return Some((members, first));
    }
    let members = without(&members, noisy);
    fit(&members).map(|second| (members, second))
}

fn residual_spreads(members: &[usize], fit: &Fit) -> Vec<Spread> {
    let within: usize = fit.residuals.iter().map(|residuals| residuals.len() - 1).sum();
    let spread = |(&sample, residuals): (&usize, &Vec<f64>)| Spread {
        sample,
        squares: residuals.iter().map(|residual| residual * residual).sum(),
        freedom: (residuals.len() - 1) as f64 * fit.freedom / within as f64,
    };
    members.iter().zip(&fit.residuals).map(spread).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::noise::Noise;

    const BOTH: Blocks = Blocks { cycles: true, places: true };

    /// Three cycles of experiments, each a true mean and a noise, rotating over devices. Cycles
    /// differ by `drift` and devices by 3%.
    fn study(noise: &mut Noise, truths: &[(f64, f64)], drift: f64, devices: usize) -> Model {
        let mut run = |at: usize, cycle: usize| {
            let ((mean, share), place) = (truths[at], (at + cycle) % devices);
            let mean = mean * (1.0 + drift * cycle as f64) * (1.0 + 0.03 * place as f64);
            Observation { value: noise.around(mean, share), cycle, place }
        };
        let samples = (0..truths.len()).map(|at| (0..3).map(|cycle| run(at, cycle)).collect()).collect();
        Model::new(samples, BOTH, Confidence::Plain)
    }

    /// Which experiments a report would call clearly worse than the one that looks best.
    fn clearly_worse(model: &Model) -> Vec<bool> {
        let count = model.groups.len();
        let best =
            (0..count).min_by(|&a, &b| model.level(a).unwrap().total_cmp(&model.level(b).unwrap())).unwrap();
        let is_worse = |at| model.compare(at, best, count * (count - 1) / 2).unwrap().is_clear().unwrap();
        (0..count).map(|at| at != best && is_worse(at)).collect()
    }

    fn power(drift: f64, devices: usize, spoiled: bool) -> f64 {
        let worse = (0..60).map(|at| (105.0 + 5.0 * at as f64 / 59.0, 0.01));
        let mut truths: Vec<_> = [(100.0, 0.01)].into_iter().chain(worse).collect();
        truths.extend(spoiled.then_some((300.0, 0.2)));
        let mut noise = Noise::seeded(3);
        let mut found = |_| clearly_worse(&study(&mut noise, &truths, drift, devices))[1..61].to_vec();
        let power = (0..200).flat_map(&mut found).filter(|found| *found).count() as f64 / (200.0 * 60.0);
        println!("drift {drift}, {devices} devices, one spoiled {spoiled}: power {power:.3}");
        power
    }

    fn false_alarms(shares: &[f64], drift: f64, devices: usize) -> f64 {
        let truths: Vec<_> = shares.iter().map(|&share| (100.0, share)).collect();
        let (mut noise, trials) = (Noise::seeded(5), if shares.len() > 20 { 300 } else { 2000 });
        let alarms = (0..trials)
            .filter(|_| clearly_worse(&study(&mut noise, &truths, drift, devices)).contains(&true));
        let rate = alarms.count() as f64 / f64::from(trials);
        println!(
            "{} equal experiments, drift {drift}, {devices} devices: false alarms {rate:.3}",
            shares.len()
        );
        rate
    }

    #[test]
    fn three_cycles_find_differences_of_5_to_10_percent_among_61_experiments() {
        assert!(power(0.0, 1, false) > 0.98);
        assert!(power(0.03, 1, false) > 0.98);
        assert!(power(0.03, 4, false) > 0.97);
        assert!(power(0.0, 1, true) > 0.97);
    }

    #[test]
    fn equal_experiments_are_rarely_told_apart() {
        for count in [2, 3, 8, 61] {
            assert!(false_alarms(&vec![0.01; count], 0.0, 1) < 0.065);
        }
        assert!(false_alarms(&[0.01; 61], 0.03, 4) < 0.065);
    }

    #[test]
    fn unequal_noise_does_not_multiply_false_alarms() {
        let one_noisy =
            |count: usize| (0..count).map(|at| if at == 0 { 0.1 } else { 0.01 }).collect::<Vec<_>>();
        let halves: Vec<f64> = (0..60).map(|at| [0.01, 0.05][at % 2]).collect();
        for shares in [one_noisy(2), one_noisy(4), one_noisy(61), halves] {
            assert!(false_alarms(&shares, 0.0, 1) < 0.1);
        }
    }

    #[test]
    fn noise_that_differs_everywhere_still_leaves_power() {
        let mut noise = Noise::seeded(9);
        let shares: Vec<f64> = (0..61).map(|_| 0.01 * (noise.around(1.0, 0.7) - 1.0).exp()).collect();
        let mean = |at: usize| if at == 0 { 100.0 } else { 110.0 + 40.0 * at as f64 / 60.0 };
        let truths: Vec<_> = shares.iter().enumerate().map(|(at, &share)| (mean(at), share)).collect();
        let found =
            (0..200).flat_map(|_| clearly_worse(&study(&mut noise, &truths, 0.0, 1))).filter(|found| *found);
        let power = found.count() as f64 / (200.0 * 60.0);
        println!("noise from experiment to experiment varies twofold: power {power:.3}");
        assert!(power > 0.8 && false_alarms(&shares, 0.0, 1) < 0.1);
    }

    #[test]
    fn one_spoiled_run_does_not_make_a_far_worse_experiment_a_tie() {
        let mut samples: Vec<[f64; 3]> =
            (0..30).map(|at| [0, 1, 2].map(|cycle| [1.0, 1.01, 0.99][(at + cycle) % 3])).collect();
        samples.push([3.0, 4.5, 3.0]);
        let model = plain(&samples.iter().map(|sample| &sample[..]).collect::<Vec<_>>());
        assert_eq!((model.unpooled, model.compare(30, 0, 465).unwrap().is_clear()), (1, Some(true)));
    }

    fn plain(samples: &[&[f64]]) -> Model {
        let run = |(cycle, &value)| Observation { value, cycle, place: 0 };
        let samples = samples.iter().map(|values| values.iter().enumerate().map(run).collect()).collect();
        Model::new(samples, BOTH, Confidence::Plain)
    }

    #[test]
    fn a_single_run_gets_a_ratio_but_no_interval() {
        let model = plain(&[&[2.0, 2.0, 2.0], &[3.0], &[]]);
        let contrast = model.compare(1, 0, 1).unwrap();
        assert!((contrast.value - 1.5).abs() < 1e-12 && contrast.is_clear().is_none());
        assert_eq!(model.compare(2, 0, 1), None);
    }

    #[test]
    fn cycles_that_explain_everything_leave_small_differences_clear() {
        let samples = (1..40).map(|at| [1.0, 1.3, 0.9].map(|cycle| cycle * (0.9 + 0.005 * f64::from(at))));
        let samples: Vec<[f64; 3]> = samples.collect();
        let model = plain(&samples.iter().map(|sample| &sample[..]).collect::<Vec<_>>());
        assert_eq!((model.unpooled, model.compare(1, 0, 741).unwrap().is_clear()), (0, Some(true)));
    }

    #[test]
    fn values_that_never_vary_differ_only_if_they_differ() {
        let model = plain(&[&[0.0; 3], &[0.0; 3], &[0.5; 3]]);
        assert_eq!(model.scale, Scale::Difference);
        assert_eq!([1, 2].map(|at| model.compare(at, 0, 3).unwrap().is_clear()), [Some(false), Some(true)]);
    }
}
