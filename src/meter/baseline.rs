//! The idle baseline: waiting for the devices to settle, then measuring them at rest.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use super::lane::{Lane, Live};
use super::method::phases::Span;
use super::method::{Frame, Measured, doubts, sum_over};
use super::results::Results;
use crate::record::{Baseline, IdleDevice, Warning, text};
use crate::sys;

pub(super) const UNSTEADY: &str = "unsteady_baseline";
const TICK_SECONDS: f64 = 0.04;
const MOST_BLOCKS: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BaselineProgress {
    Settling,
    Measuring { remaining_seconds: f64 },
}

/// Tells whether power and temperature have stopped drifting.
struct Settling {
    seconds_watched: f64,
    seen: VecDeque<(f64, Live)>,
}

impl Settling {
    fn has_settled(&mut self, at: f64, live: Live) -> bool {
        self.seen.push_back((at, live));
        let mut watched_enough = false;
        while self.seen.pop_front_if(|(then, _)| at - *then > self.seconds_watched).is_some() {
            watched_enough = true;
        }
        let halves = |value: fn(&Live) -> Option<f64>| {
            let values: Vec<_> = self.seen.iter().filter_map(|(_, live)| value(live)).collect();
            let (first, second) = values.split_at(values.len() / 2);
            mean(first).zip(mean(second))
        };
        watched_enough
            && halves(|live| live.watts)
                .is_none_or(|(first, second)| (first - second).abs() <= (0.03 * second).max(1.0))
            && halves(|live| live.celsius).is_none_or(|(first, second)| (first - second).abs() <= 0.25)
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn tick(at_most_seconds: f64) {
    std::thread::sleep(Duration::try_from_secs_f64(at_most_seconds.min(TICK_SECONDS)).unwrap_or_default());
}

/// Equal parts of at least a second, and at least two.
fn blocks_of(whole: Span) -> Vec<Span> {
    let count = whole.seconds().floor().clamp(2.0, MOST_BLOCKS);
    let edge = |index: u32| whole.begin + whole.seconds() * f64::from(index) / count;
    (0..count as u32).map(|index| Span { begin: edge(index), end: edge(index + 1) }).collect()
}

impl Lane {
    /// Blocks until done, and remembers the result. None if `keep_going` said no.
    pub fn measure_baseline(
        &self,
        seconds: f64,
        series_dir: &Path,
        keep_going: &mut dyn FnMut(BaselineProgress) -> bool,
    ) -> Option<Baseline> {
        let (mut recording, asked) = (self.record(None, series_dir), sys::monotonic());
        let Some(settled) = self.settle(seconds, keep_going) else {
            self.note_idle();
            return None;
        };
        let begin = sys::monotonic();
        let whole = Span { begin, end: begin + seconds };
        while let remaining_seconds @ f64::MIN_POSITIVE.. = whole.end - sys::monotonic() {
            if !keep_going(BaselineProgress::Measuring { remaining_seconds }) {
                self.note_idle();
                return None;
            }
            tick(remaining_seconds);
        }
        let blocks = blocks_of(whole);
        // The devices are nearest to their idle temperature at the end.
        let frame = Frame { attempt: whole, window: &blocks[blocks.len() - 1..], cap_was_asked: false };
        let mut baseline = Baseline { seconds, settling_seconds: begin - asked, ..Baseline::default() };
        baseline.warnings = recording.analyse(blocks.iter().copied().chain([whole]), frame, |results| {
            fill_in(&mut baseline, results, whole);
            let faults = results
                .metered()
                .filter_map(|measured| doubts::sensor(measured.device, measured.energy(&[whole])));
            faults.chain(unsteady(results, &blocks, settled, begin - asked)).collect()
        });
        self.remember(baseline.clone());
        Some(baseline)
    }

    /// Whether the devices settled before patience ran out.
    fn settle(
        &self,
        baseline_seconds: f64,
        keep_going: &mut dyn FnMut(BaselineProgress) -> bool,
    ) -> Option<bool> {
        let mut settling =
            Settling { seconds_watched: (baseline_seconds / 3.0).clamp(1.0, 10.0), seen: VecDeque::new() };
        let deadline = sys::monotonic() + (10.0 * baseline_seconds).clamp(10.0, 300.0);
        loop {
            keep_going(BaselineProgress::Settling).then_some(())?;
            let now = sys::monotonic();
            let settled = settling.has_settled(now, self.live());
            if settled || now > deadline {
                return Some(settled);
            }
            tick(TICK_SECONDS);
        }
    }
}

fn fill_in(baseline: &mut Baseline, results: &Results, whole: Span) {
    let scope = &results.plan.rules.scope;
    let watts = |joules: f64| joules / whole.seconds();
    let idle = |measured: &Measured| IdleDevice {
        name: measured.device.name.clone(),
        watts: measured.energy(&[whole]).joules().map(watts),
        celsius: measured.conditions.mean_celsius(),
    };
    baseline.devices = results.devices.iter().map(idle).collect();
    baseline.watts = results.joules(&scope.parts, &[whole]).map(watts);
    let minded = results.devices.iter().filter(|measured| scope.minds_heat_of(measured.device));
    baseline.celsius = minded.filter_map(|measured| measured.conditions.mean_celsius()).reduce(f64::max);
}

fn unsteady(results: &Results, blocks: &[Span], settled: bool, settling_seconds: f64) -> Option<Warning> {
    // Over so short a block, power readings are steadier than a counter's edges.
    let block_watts = |&block: &Span| {
        let joules = results.devices.iter().map(|measured| {
            let energy = measured.energy(&[block]);
            (measured.device, energy.power.or(energy.counter).ok().map(|sum| sum.joules))
        });
        Some(sum_over(&results.plan.rules.scope.parts, joules)? / block.seconds())
    };
    let watts: Vec<_> = blocks.iter().filter_map(block_watts).collect();
    let (lowest, highest) =
        watts.iter().fold((f64::MAX, 0.0), |(low, high), &watts| (watts.min(low), watts.max(high)));
    let cause = if highest - lowest > (0.1 * mean(&watts)?).max(2.0) {
        format!("idle power moved between {lowest:.1} and {highest:.1} W")
    } else if !settled {
        format!("the devices had not settled after {}", text::duration(settling_seconds.round()))
    } else {
        return None;
    };
    let fix = "Stop other work on this machine, or raise `measurement.baseline_seconds`";
    Some(Warning::new(UNSTEADY, format!("{cause}, so `idle_watts` and `net_joules` are doubtful. {fix}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_to_settle(live_at: impl Fn(f64) -> (f64, f64)) -> f64 {
        let mut settling = Settling { seconds_watched: 10.0, seen: VecDeque::new() };
        let mut settled = |&at: &f64| {
            let (watts, celsius) = live_at(at);
            settling
                .has_settled(at, Live { watts: Some(watts), celsius: Some(celsius.round()), gpu_busy: false })
        };
        (0..10_000).map(|tick| f64::from(tick) * 0.04).find(&mut settled).unwrap()
    }

    #[test]
    fn settling_lasts_until_the_drift_has_died_down() {
        assert!(seconds_to_settle(|_| (60.0, 35.0)) < 10.1);
        let cooling = seconds_to_settle(|at| (60.0, 35.0 + 40.0 * (-at / 30.0).exp()));
        assert!(40.0 * (-cooling / 30.0).exp() < 3.0, "{cooling}");
        let draining = seconds_to_settle(|at| (60.0 + 100.0 * (-at / 8.0).exp(), 35.0));
        assert!(100.0 * (-draining / 8.0).exp() < 2.0, "{draining}");
    }
}
