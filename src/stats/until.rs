//! The stopping rule of `execution.until`.

use super::{Confidence, Summary};

/// Two runs agree by luck too often to stop on.
const FEWEST_RUNS: usize = 3;

/// Whether an experiment needs no further cycle, given its completed results so far.
///
/// It judges the widened interval, which is the one that reports print, so that an experiment that
/// stops early is seen to be as precise as was asked.
pub fn is_precise(values: &[f64], precision: f64, max_cycles: u32) -> bool {
    values.len() >= max_cycles as usize || (values.len() >= FEWEST_RUNS && reaches(values, precision))
}

/// Whether the widened interval lies within ± `precision` of the mean.
pub fn reaches(values: &[f64], precision: f64) -> bool {
    let summary = Summary::of(values, Confidence::Widened);
    summary.is_some_and(|summary| {
        summary.half_width().is_some_and(|half| half <= precision * summary.mean.abs())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::noise::Noise;

    const TRUTH: f64 = 100.0;
    const NOISES: [f64; 7] = [0.005, 0.01, 0.02, 0.03, 0.04, 0.06, 0.1];

    fn run_until(noise: &mut Noise, share: f64, mut stops: impl FnMut(&[f64]) -> bool) -> Vec<f64> {
        let mut values = Vec::new();
        while !stops(&values) {
            values.push(noise.around(TRUTH, share));
        }
        values
    }

    fn coverage(share: f64, confidence: Confidence, stops: impl Fn(&[f64]) -> bool) -> f64 {
        const TRIALS: usize = 3000;
        let mut noise = Noise::seeded(7);
        let covers = |_: &usize| {
            let values = run_until(&mut noise, share, &stops);
            let [low, high] = Summary::of(&values, confidence).unwrap().ci95.unwrap();
            (low..=high).contains(&TRUTH)
        };
        (0..TRIALS).filter(covers).count() as f64 / TRIALS as f64
    }

    #[test]
    fn the_reported_interval_covers_the_truth_at_least_93_times_in_100() {
        for most in [10, 30] {
            for share in NOISES {
                let covered = coverage(share, Confidence::Widened, |values| is_precise(values, 0.02, most));
                println!("up to {most} cycles, noise {share}: coverage {covered:.3}");
                assert!(covered >= 0.93);
            }
        }
    }

    #[test]
    fn stopping_on_the_plain_interval_would_not() {
        let is_narrow = |plain: Summary| plain.half_width().is_some_and(|half| half <= 0.02 * plain.mean);
        let stops =
            |values: &[f64]| values.len() >= 3 && is_narrow(Summary::of(values, Confidence::Plain).unwrap());
        let covered = coverage(0.03, Confidence::Plain, stops);
        println!("plain rule, noise 0.03: coverage {covered:.3}");
        assert!(covered < 0.92);
    }

    #[test]
    fn mixed_noise_takes_under_half_the_runs_of_a_fixed_count() {
        let mut noise = Noise::seeded(11);
        let shares = [0.005, 0.01, 0.02, 0.05].iter().cycle().take(400);
        let stops = |values: &[f64]| is_precise(values, 0.02, 100);
        let runs: usize = shares.map(|&share| run_until(&mut noise, share, stops).len()).sum();
        // With 5% noise, Student's interval is expected to reach ±2% at 27 runs.
        let share_of_fixed = runs as f64 / (400.0 * 27.0);
        println!("runs, as a share of the fixed count: {share_of_fixed:.3}");
        assert!(share_of_fixed < 0.5);
    }

    #[test]
    fn a_very_precise_experiment_stops_within_two_further_cycles() {
        assert!(!is_precise(&[100.0, 100.01], 0.02, 10));
        assert!(is_precise(&[100.0, 100.01, 100.1], 0.02, 10));
        assert!(is_precise(&[0.0; 3], 0.02, 10));
    }

    #[test]
    fn a_noisy_experiment_stops_only_at_the_limit() {
        assert!(!is_precise(&[], 0.02, 4));
        assert!(!is_precise(&[1.0, 2.0, 3.0], 0.02, 4));
        assert!(is_precise(&[1.0, 2.0, 3.0, 4.0], 0.02, 4));
    }
}
