//! What should not matter, and may: when a run took place, how hot it started, and where it ran.

use std::collections::BTreeSet;

use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::fit::Fit;
use super::starts::{fit_within, per_start, servers};
use super::{Blocks, Confidence, Contrast, Estimate, Observation, Scale};

fn borrowed(samples: &[Vec<Observation>]) -> Vec<&[Observation]> {
    samples.iter().filter(|sample| !sample.is_empty()).map(Vec::as_slice).collect()
}

/// Runs on one start share its luck, so each shared start counts as one observation.
fn independent(samples: Vec<Vec<Observation>>) -> Vec<Vec<Observation>> {
    per_start(&borrowed(&samples)).unwrap_or(samples)
}

/// The runs' values on their scale, and their covariates in the same form.
fn columns(runs: &[Vec<(Observation, f64)>]) -> (Scale, [Vec<Vec<Observation>>; 2]) {
    let column = |pick: fn(&(Observation, f64)) -> f64| -> Vec<Vec<Observation>> {
        let picked = |run: &(Observation, f64)| Observation { value: pick(run), ..run.0 };
        runs.iter().map(|sample| sample.iter().map(picked).collect()).collect()
    };
    let mut values = column(|run| run.0.value);
    (Scale::apply(&mut values), [values, column(|run| run.1)])
}

/// The change over `span` units of a covariate, within experiments and places (an analysis of
/// covariance). Each run is an observation and its covariate.
pub fn trend(runs: &[Vec<(Observation, f64)>], span: f64, family: usize) -> Option<Contrast> {
    let (scale, columns) = columns(runs);
    let [values, covariates] = columns.map(independent);
    let y = Fit::richest(&borrowed(&values), Blocks { cycles: false, places: true })?;
    let x = Fit::new(&borrowed(&covariates), y.blocks)?;
    slope(&[(x, y)], scale, span, family)
}

/// The same within experiments and starts. `None` if no start served two runs, or if the covariate
/// follows from the experiment and the start.
pub fn trend_within_starts(runs: &[Vec<(Observation, f64)>], span: f64, family: usize) -> Option<Contrast> {
    let (scale, [values, covariates]) = columns(runs);
    let (values, covariates) = (borrowed(&values), borrowed(&covariates));
    let servers = servers(&values).unwrap_or_else(|| (0..values.len()).map(|alone| vec![alone]).collect());
    let fit = |members: &Vec<usize>| fit_within(&covariates, members).zip(fit_within(&values, members));
    slope(&Vec::from_iter(servers.iter().filter_map(fit)), scale, span, family)
}

/// From fits of a covariate, each with the same fit of the values.
fn slope(fits: &[(Fit, Fit)], scale: Scale, span: f64, family: usize) -> Option<Contrast> {
    let squares = Some(fits.iter().map(|(x, _)| x.squares).sum::<f64>()).filter(|squares| *squares > 1e-9)?;
    let freedom =
        Some(fits.iter().map(|(x, _)| x.freedom).sum::<f64>() - 1.0).filter(|freedom| *freedom > 0.0)?;
    let pairs =
        || fits.iter().flat_map(|(x, y)| x.residuals.iter().flatten().zip(y.residuals.iter().flatten()));
    let slope = pairs().map(|(x, y)| x * y).sum::<f64>() / squares;
    let noise = pairs().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / freedom;
    let estimate = Estimate { value: slope * span, error: (noise / squares).sqrt() * span, freedom };
    Some(scale.contrast(estimate, Confidence::Plain, family)).filter(|trend| trend.value.is_finite())
}

pub struct PlaceEffect {
    /// Of the F test that all places measure alike.
    pub p_value: f64,
    /// Each place against the average of all.
    pub places: Vec<(usize, Contrast)>,
}

/// `None` with a single place, or where places cannot be told from the experiments that ran there.
pub fn place_effect(mut samples: Vec<Vec<Observation>>) -> Option<PlaceEffect> {
    let scale = Scale::apply(&mut samples);
    let samples = independent(samples);
    let places: BTreeSet<usize> = samples.iter().flatten().map(|run| run.place).collect();
    let samples = borrowed(&samples);
    let with =
        Fit::richest(&samples, Blocks { cycles: true, places: true }).filter(|fit| fit.blocks.places)?;
    let without = Fit::new(&samples, Blocks { places: false, ..with.blocks })?;
    let others = places.len() as f64 - 1.0;
    let ratio = ((without.squares - with.squares) / others) / (with.squares / with.freedom);
    // Where nothing varies at all, the ratio is 0/0.
    let ratio = if ratio > 0.0 { ratio.min(1e100) } else { 0.0 };
    let p_value = FisherSnedecor::new(others, with.freedom).ok()?.sf(ratio);
    let effect = |&place| {
        (place, scale.contrast(with.place_contrast(place, places.len()), Confidence::Plain, places.len()))
    };
    Some(PlaceEffect { p_value, places: places.iter().map(effect).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::noise::Noise;

    /// Eight unlike experiments in four cycles over two places, each with its position in the run.
    fn runs(noise: &mut Noise, drift: f64, second_place: f64) -> Vec<Vec<(Observation, f64)>> {
        let mut run = |at: usize, cycle: usize| {
            let (place, position) = ((at + cycle) % 2, (cycle * 8 + at) as f64);
            let mean = (at + 1) as f64 * (drift * position / 31.0).exp() * [1.0, second_place][place];
            (Observation { value: noise.around(mean, 0.01), cycle, place, start: None }, position)
        };
        (0..8).map(|at| (0..4).map(|cycle| run(at, cycle)).collect()).collect()
    }

    fn observations(runs: Vec<Vec<(Observation, f64)>>) -> Vec<Vec<Observation>> {
        runs.into_iter().map(|sample| sample.into_iter().map(|(run, _)| run).collect()).collect()
    }

    #[test]
    fn a_drift_is_found_at_its_size() {
        let found = trend(&runs(&mut Noise::seeded(1), 0.05, 1.1), 31.0, 1).unwrap();
        let [low, high] = found.ci95.unwrap();
        assert!(1.02 < low && (low..high).contains(&0.05_f64.exp()), "{found:?}");
    }

    #[test]
    fn a_slower_place_is_found_at_its_size() {
        let found = place_effect(observations(runs(&mut Noise::seeded(1), 0.05, 1.04))).unwrap();
        assert!(found.p_value < 1e-6);
        assert!((found.places[1].1.value / found.places[0].1.value - 1.04).abs() < 0.01);
    }

    #[test]
    fn noise_alone_raises_one_alarm_in_twenty() {
        let mut noise = Noise::seeded(2);
        let (mut drifts, mut places) = (0, 0);
        for _ in 0..1000 {
            let runs = runs(&mut noise, 0.0, 1.0);
            drifts += usize::from(trend(&runs, 1.0, 1).unwrap().is_clear().unwrap());
            places += usize::from(place_effect(observations(runs)).unwrap().p_value < 0.05);
        }
        assert!((30..70).contains(&drifts) && (30..70).contains(&places), "{drifts} {places}");
    }
}
