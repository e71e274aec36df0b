//! Turns one device's samples into energy: by its counter, and by its power as cross-check and fallback.

use super::conditions::Conditions;
use super::curve::{Cell, Curve, Flaw};
use super::lag::LagCheck;
use super::measured::Measured;
use super::phases::Span;
use super::spikes::SpikeFilter;
use super::stalls::StallCheck;
use super::steps::{CounterStep, StepClock};
use super::tracker::Sample;
use crate::meter::device::{CounterUse, Device};
use crate::meter::sensor::Fault;

/// A curve that is being built, and what has happened since its last good value.
struct Trace<'a> {
    curve: Curve<'a>,
    longest_gap: f64,
    /// The time and value of the last good reading.
    good: Option<(f64, f64)>,
    fault: Option<Fault>,
    flaw: Option<Flaw>,
    /// Of the power readings.
    peak: f64,
}

impl<'a> Trace<'a> {
    fn new(edges: &'a [f64], longest_gap: f64) -> Self {
        Self { curve: Curve::new(edges), longest_gap, good: None, fault: None, flaw: None, peak: 0.0 }
    }

    fn cause(&self) -> Fault {
        match self.flaw {
            Some(Flaw::Broken(fault)) => fault,
            _ => self.fault.unwrap_or(Fault::Silent),
        }
    }

    /// The step that this reading of a counter shows, if it shows one.
    fn step(&mut self, at: f64, joules: Result<f64, Fault>) -> Option<CounterStep> {
        match joules {
            Ok(_) | Err(Fault::Skipped) => {}
            // The counter runs on while it cannot be read.
            Err(fault @ (Fault::Failed | Fault::Slow | Fault::Unsupported)) => self.fault = Some(fault),
            Err(_) if matches!(self.flaw, Some(Flaw::Broken(_))) => {}
            Err(fault) => self.flaw = Some(Flaw::Broken(fault)),
        }
        let joules = joules.ok()?;
        let (after, before) = self.good.replace((at, joules))?;
        if at - after > self.longest_gap && self.flaw.is_none() {
            self.flaw = Some(Flaw::Bridged(self.cause()));
        }
        self.fault = None;
        (joules > before).then(|| CounterStep { after, seen: at, joules, flaw: self.flaw.take() })
    }

    fn add_power(&mut self, (at, watts): (f64, Result<f64, Fault>)) {
        self.fault = self.fault.filter(|&fault| fault == Fault::RowAdded).or(watts.err()).or(self.fault);
        // A card that is powered down adds no energy, and the window gets a warning.
        let Some(watts) = watts.ok().or((watts == Err(Fault::Asleep)).then_some(0.0)) else { return };
        if self.curve.covers(at) {
            self.peak = self.peak.max(watts);
        }
        if let Some((begin, before)) = self.good.replace((at, watts)) {
            let span = Span { begin, end: at };
            let is_lost = span.seconds() > self.longest_gap || self.fault == Some(Fault::RowAdded);
            let flaw = if is_lost { Some(Flaw::Broken(self.cause())) } else { self.fault.map(Flaw::Patched) };
            self.curve.push(Cell { span, joules: span.seconds() * (before + watts) / 2.0, flaw });
        }
        self.fault = None;
    }

    fn finish(mut self) -> Curve<'a> {
        self.curve.finish(self.cause());
        self.curve
    }
}

/// Takes a device's samples in order.
pub struct Integrator<'a> {
    device: &'a Device,
    counter: Trace<'a>,
    stalls: StallCheck,
    clock: StepClock,
    last_step: Option<(f64, f64)>,
    power: Trace<'a>,
    spikes: SpikeFilter,
    lag: LagCheck,
}

impl<'a> Integrator<'a> {
    /// `edges` are all the moments, in order, at which a window will begin or end.
    pub fn new(device: &'a Device, edges: &'a [f64], longest_gap: f64) -> Self {
        Self {
            device,
            counter: Trace::new(edges, longest_gap),
            stalls: StallCheck::default(),
            clock: StepClock::default(),
            last_step: None,
            power: Trace::new(edges, longest_gap),
            spikes: SpikeFilter::new(device),
            lag: LagCheck::default(),
        }
    }

    pub fn push(&mut self, sample: &Sample) {
        sample.watts.iter().for_each(|&watts| self.lag.push(sample.at, watts));
        if let Some(mut step) = self.counter.step(sample.at, sample.joules) {
            let has_power = sample.watts.is_ok() && self.device.allows_power;
            step.flaw = self.stalls.flaw(&step, has_power).or(step.flaw);
            let mut place = cells_into(&mut self.counter.curve, &mut self.last_step);
            match self.device.counter {
                CounterUse::Seldom { step_seconds } => place(step.seen - step_seconds / 2.0, &step),
                CounterUse::Often | CounterUse::Never => self.clock.push(step, place),
            }
        }
        self.spikes.push(sample.at, sample.watts, |power| self.power.add_power(power));
    }

    pub fn finish(mut self, conditions: Conditions) -> Measured<'a> {
        self.clock.finish(cells_into(&mut self.counter.curve, &mut self.last_step));
        self.spikes.finish(|power| self.power.add_power(power));
        let peak_counted_watts = self.power.peak;
        let (counter, power) = (self.counter.finish(), self.power.finish());
        let power_lags =
            self.device.power_may_lag && conditions.all_watts.is_some_and(|range| self.lag.shows_lag(range));
        let (refresh_seconds, held_seconds, rejection) = (None, None, None);
        Measured {
            device: self.device,
            conditions,
            refresh_seconds,
            held_seconds,
            rejection,
            peak_counted_watts,
            power_lags,
            counter,
            power,
        }
    }
}

fn cells_into(curve: &mut Curve, last: &mut Option<(f64, f64)>) -> impl FnMut(f64, &CounterStep) {
    move |at, step| {
        if let Some((begin, before)) = last.replace((at, step.joules)) {
            curve.push(Cell { span: Span { begin, end: at }, joules: step.joules - before, flaw: step.flaw });
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::super::{Energy, Tracker, cadence, sum_over};
    use super::*;
    use crate::meter::device::Part;
    use crate::meter::sensor::Reading;
    use crate::record::MeterSource;

    const IDLE: f64 = 50.0;
    const LOAD: f64 = 400.0;

    /// A load that fills the window exactly, under a counter that steps every `period`.
    struct Trial {
        window: Span,
        period: f64,
        /// The share of readings that come up to 60 ms late.
        late: f64,
    }

    impl Trial {
        fn truth(&self, at: f64) -> f64 {
            IDLE * at + (LOAD - IDLE) * (at - self.window.begin).clamp(0.0, self.window.seconds())
        }

        fn energy(&self, random: &mut ChaCha8Rng, spoil: impl Fn(&mut Reading)) -> Energy {
            let device = Device::new("gpu.0", Part::Gpu, MeterSource::Nvml);
            let edges = [self.window.begin, self.window.end];
            let (mut tracker, mut integrator) =
                (Tracker::new(&device, 0.1), Integrator::new(&device, &edges, 1.0));
            let mut at = random.random_range(0.0..0.1);
            while at < self.window.end + 1.5 {
                let joules = Ok(self.truth((at / self.period).floor() * self.period));
                let watts = Ok(if (self.window.begin..self.window.end).contains(&at) { LOAD } else { IDLE });
                let mut reading = Reading { joules, watts, ..Reading::empty(at) };
                spoil(&mut reading);
                integrator.push(&tracker.check(reading));
                let delay = if random.random_bool(self.late) { 0.06 } else { 0.002 };
                at += cadence(0.1) + random.random_range(0.0..delay);
            }
            integrator.finish(Conditions::default()).energy(&[self.window])
        }
    }

    /// The errors of 1,000 windows at random phases, smallest first.
    fn errors(seconds: f64, period: f64, late: f64) -> Vec<f64> {
        let mut random = ChaCha8Rng::seed_from_u64(4);
        let error = |_| {
            let begin = random.random_range(3.0..4.0);
            let window = Span { begin, end: begin + seconds + random.random_range(0.0..0.1) };
            let joules = Trial { window, period, late }.energy(&mut random, |_| {}).counter.unwrap().joules;
            (joules / (LOAD * window.seconds()) - 1.0).abs()
        };
        let mut errors: Vec<_> = (0..1000).map(error).collect();
        errors.sort_by(f64::total_cmp);
        errors
    }

    #[test]
    fn edges_are_placed_between_the_steps_at_every_phase() {
        for (seconds, period, most) in
            [(3.0, 0.1, 0.006), (10.0, 0.1, 0.002), (3.0, 0.02, 0.01), (3.0, 0.001, 0.002)]
        {
            let worst = errors(seconds, period, 0.0)[999];
            assert!(worst < most, "{worst} on {seconds} s with steps of {period} s");
        }
    }

    #[test]
    fn late_readings_keep_the_promised_accuracy() {
        for (seconds, most) in [(3.0, 0.02), (10.0, 0.005)] {
            let errors = errors(seconds, 0.1, 0.05);
            assert!(errors[989] < most, "{:?} on {seconds} s", &errors[980..]);
        }
    }

    fn spoiled(during: std::ops::Range<f64>, spoil: impl Fn(&mut Reading)) -> Energy {
        let trial = Trial { window: Span { begin: 3.03, end: 13.03 }, period: 0.1, late: 0.0 };
        trial.energy(&mut ChaCha8Rng::seed_from_u64(4), |reading| {
            if during.contains(&reading.at) {
                spoil(reading);
            }
        })
    }

    #[test]
    fn a_counter_bridges_an_outage_inside_the_window_but_not_across_its_edge() {
        let fail = |reading: &mut Reading| {
            (reading.joules, reading.watts) = (Err(Fault::Failed), Err(Fault::Failed))
        };
        let inside = spoiled(5.0..8.0, fail);
        let sum = inside.counter.unwrap();
        assert!((sum.joules / 4000.0 - 1.0).abs() < 0.005, "{sum:?}");
        assert_eq!((sum.covered_fault, inside.power), (Some(Fault::Failed), Err(Fault::Failed)));
        assert_eq!(spoiled(12.0..14.0, fail).best(), None);
        assert_eq!(spoiled(2.0..4.0, fail).best(), None);
    }

    #[test]
    fn power_stands_in_for_a_broken_counter() {
        let energy = spoiled(5.0..5.1, |reading| reading.joules = Ok(1e15));
        assert_eq!(energy.counter, Err(Fault::Nonsense));
        assert!((energy.best().unwrap().joules / 4000.0 - 1.0).abs() < 0.01, "{energy:?}");
    }

    #[test]
    fn a_counter_that_stands_still_for_under_a_second_loses_no_energy() {
        for seconds in [0.4, 0.8] {
            let energy = spoiled(5.0..20.0, |reading| {
                let at_stall = IDLE * 5.0 + (LOAD - IDLE) * (5.0 - 3.03);
                reading.joules = reading.joules.map(|joules| (joules - LOAD * seconds).max(at_stall));
            });
            assert!((energy.best().unwrap().joules / 4000.0 - 1.0).abs() < 0.01, "{energy:?}");
        }
    }

    #[test]
    fn a_fault_before_the_window_does_not_touch_it() {
        assert!(spoiled(1.0..1.1, |reading| reading.joules = Ok(0.0)).counter.is_ok());
    }

    #[test]
    fn a_sum_is_absent_if_any_part_is() {
        let [a, b] = ["cpu.0", "cpu.1"].map(|name| Device::new(name, Part::Cpu, MeterSource::Rapl));
        let sum = |parts: &[Part], second| sum_over(parts, [(&a, Some(1.0)), (&b, second)].into_iter());
        assert_eq!(sum(&[Part::Cpu], Some(2.0)), Some(3.0));
        assert_eq!(sum(&[Part::Cpu], None), None);
        assert_eq!(sum(&[Part::Cpu, Part::Dram], Some(2.0)), None);
        assert_eq!(sum(&[], Some(2.0)), None);
    }
}
