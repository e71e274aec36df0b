//! The idle baseline: waiting for the devices to settle, then measuring them at rest.

use std::collections::VecDeque;
use std::time::Duration;

use super::context::Live;
use super::device::Part;
use super::host;
use super::idle::{STEADY_CELSIUS, means_of_halves};
use super::method::phases::Span;
use super::method::{AttemptTimes, BUSY_PERCENT, Measured};
use super::recording::Recording;
use super::results::DeviceResults;
use crate::record::{Baseline, IdleDevice, Warning, code, text};
use crate::stats::mean;
use crate::sys;

const TICK_SECONDS: f64 = 0.04;
const MOST_BLOCKS: f64 = 10.0;
/// The machine is busy above both of these.
const BUSY_CORES: f64 = 0.75;
const BUSY_SHARE_OF_CORES: f64 = 0.02;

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
            means_of_halves(&self.seen.iter().filter_map(|(_, live)| value(live)).collect::<Vec<_>>())
        };
        watched_enough
            && halves(|live| live.watts)
                .is_none_or(|(first, second)| (first - second).abs() <= (0.03 * second).max(1.0))
            && halves(|live| live.celsius)
                .is_none_or(|(first, second)| (first - second).abs() <= STEADY_CELSIUS)
    }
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

/// Blocks until done. None if `keep_going` said no.
pub fn measure(
    mut recording: Recording,
    seconds: f64,
    keep_going: &mut dyn FnMut(BaselineProgress) -> bool,
) -> Option<Baseline> {
    let asked = sys::monotonic();
    let settled = settle(&recording, seconds, keep_going)?;
    let (begin, cpu_before) = (sys::monotonic(), host::busy_cpu_seconds());
    let whole = Span { begin, end: begin + seconds };
    while let remaining_seconds @ f64::MIN_POSITIVE.. = whole.end - sys::monotonic() {
        keep_going(BaselineProgress::Measuring { remaining_seconds }).then_some(())?;
        tick(remaining_seconds);
    }
    let cpu_seconds = host::busy_cpu_seconds().zip(cpu_before).map(|(after, before)| after - before);
    let busy_cores = cpu_seconds.map(|cpu_seconds| cpu_seconds / (sys::monotonic() - begin));
    let blocks = blocks_of(whole);
    // The devices are nearest to their idle temperature at the end.
    let window = &blocks[blocks.len() - 1..];
    let times = AttemptTimes { attempt: whole, window, loaded_idle: None, free_since: None, freed_at: None };
    let mut baseline = Baseline { seconds, settling_seconds: begin - asked, ..Baseline::default() };
    baseline.warnings = recording.analyse(blocks.iter().copied().chain([whole]), times, |results| {
        // One busy GPU is enough to keep the sum from settling.
        let none_is_busy = results.devices.iter().all(|measured| busy_percent(measured).is_none());
        let unsettled_after = (!settled && none_is_busy).then_some(begin - asked);
        let doubt = |measured: &Measured| {
            busy(measured, busy_cores).or_else(|| unsteady(measured, &blocks, unsettled_after))
        };
        let doubts: Vec<_> = results.devices.iter().map(doubt).collect();
        fill_in(&mut baseline, results, whole, &doubts);
        warnings(results, whole, doubts)
    });
    recording.rules().drop_repeated_notes(&mut baseline.warnings);
    Some(baseline)
}

/// Whether the devices settled before patience ran out. None if `keep_going` said no.
fn settle(
    recording: &Recording,
    baseline_seconds: f64,
    keep_going: &mut dyn FnMut(BaselineProgress) -> bool,
) -> Option<bool> {
    // Only a long look shows a slow drift, and that is worth its time only to a study that rests on idle.
    let look = if recording.rules().needs_true_idle { 3.0 } else { 1.0 / 3.0 };
    let seconds_watched = (look * baseline_seconds).clamp(1.0, 10.0);
    let mut settling = Settling { seconds_watched, seen: VecDeque::new() };
    let deadline = sys::monotonic() + (30.0 * look * baseline_seconds).clamp(10.0, 300.0);
    loop {
        keep_going(BaselineProgress::Settling).then_some(())?;
        let now = sys::monotonic();
        let settled = settling.has_settled(now, recording.live());
        if settled || now > deadline {
            return Some(settled);
        }
        tick(TICK_SECONDS);
    }
}

/// `doubts` holds, for each device, why its power is not the idle one.
fn fill_in(baseline: &mut Baseline, results: &DeviceResults, whole: Span, doubts: &[Option<Warning>]) {
    let idle = |(measured, doubt): (&Measured, &Option<Warning>)| IdleDevice {
        name: measured.device.name.clone(),
        watts: measured.joules(&[whole]).filter(|_| doubt.is_none()).map(|joules| joules / baseline.seconds),
        celsius: measured.conditions.celsius.value(),
        busy_percent: busy_percent(measured),
    };
    baseline.devices = results.devices.iter().zip(doubts).map(idle).collect();
    baseline.watts = results.idle_watts_in(baseline);
    baseline.celsius =
        results.watched().filter_map(|measured| measured.conditions.celsius.value()).reduce(f64::max);
}

/// The sensors' faults, and one doubt of each kind about the devices in the scope.
fn warnings(results: &DeviceResults, whole: Span, doubts: Vec<Option<Warning>>) -> Vec<Warning> {
    let fault = |measured: &Measured| {
        // Power at rest is steady, so a few refreshes of a page are enough.
        let is_enough =
            |warning: &Warning| warning.is(code::SLOW_REFRESH) && measured.joules(&[whole]).is_some();
        results.sensor_warning(measured, &[whole]).filter(|warning| !is_enough(warning))
    };
    let mut found: Vec<_> = results.metered().filter_map(fault).collect();
    for (measured, doubt) in results.devices.iter().zip(doubts) {
        if let Some(doubt) = doubt
            && results.context.rules.scope.holds(measured.device)
            && found.iter().all(|known| known.code != doubt.code)
        {
            found.push(doubt);
        }
    }
    found
}

fn busy_percent(measured: &Measured) -> Option<f64> {
    measured.conditions.busy_percent.value().filter(|&percent| percent >= BUSY_PERCENT)
}

/// Steady work by others looks like a steady baseline, and only the devices' own load gives it away.
fn busy(measured: &Measured, busy_cores: Option<f64>) -> Option<Warning> {
    let device = measured.device;
    let busy_gpu = busy_percent(measured).map(|percent| format!("{} was {percent:.0}% busy", device.name));
    let counts_cpu =
        device.includes_cpu || device.is_command() || matches!(device.part, Some(Part::Cpu | Part::Dram));
    let cores = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
    let busy_cores =
        busy_cores.filter(|&busy| counts_cpu && busy > BUSY_CORES.max(BUSY_SHARE_OF_CORES * cores));
    let cause = busy_gpu.or(busy_cores.map(|busy| format!("{busy:.1} cores of this machine were busy")))?;
    let message = format!(
        "{cause} during the baseline, so runs charged for it have no `idle_watts` or `net_joules`. \
         Stop the other work; a resume measures the baseline again"
    );
    Some(Warning::new(code::BUSY_BASELINE, message))
}

fn unsteady(measured: &Measured, blocks: &[Span], unsettled_after: Option<f64>) -> Option<Warning> {
    // Over so short a block, power readings are steadier than a counter's edges. An exporter
    // whose page refreshes too seldom gives neither, and is then not judged.
    let block_watts = |&block: &Span| {
        let energy = measured.energy(&[block]);
        Some(energy.power.or(energy.counter).ok()?.joules / block.seconds())
    };
    let (name, watts) = (&measured.device.name, blocks.iter().filter_map(block_watts).collect::<Vec<_>>());
    let (lowest, highest) =
        watts.iter().fold((f64::MAX, 0.0), |(low, high), &watts| (watts.min(low), watts.max(high)));
    let cause = if highest - lowest > (0.1 * mean(&watts)?).max(2.0) {
        format!("{name}'s idle power moved between {lowest:.1} and {highest:.1} W")
    } else {
        format!("the devices had not settled after {}", text::duration(unsettled_after?.round()))
    };
    let message = format!(
        "{cause}, so runs charged for it have no `idle_watts` or `net_joules`. Stop other work on this \
         machine, or raise `measurement.baseline_seconds`"
    );
    Some(Warning::new(code::UNSTEADY_BASELINE, message))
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
