//! One device's energy in any window: by its counter, and by its power as cross-check and fallback.

use super::curve::{Cell, Curve, Flaw, Sum};
use super::phases::Span;
use super::steps::{Step, StepClock};
use super::{Conditions, Sample};
use crate::meter::sensor::{Device, Fault, Part};

/// What is known of a series since its last good value.
#[derive(Default)]
struct Trouble {
    /// The time and value of that last good one.
    good: Option<(f64, f64)>,
    fault: Option<Fault>,
    flaw: Option<Flaw>,
}

impl Trouble {
    fn cause(&self) -> Fault {
        match self.flaw {
            Some(Flaw::Broken(fault)) => fault,
            _ => self.fault.unwrap_or(Fault::Silent),
        }
    }
}

/// Takes a device's samples in order.
pub struct Integrator<'a> {
    longest_gap: f64,
    counter: Curve<'a>,
    counter_trouble: Trouble,
    clock: StepClock,
    last_step: Option<(f64, f64)>,
    power: Curve<'a>,
    power_trouble: Trouble,
}

impl<'a> Integrator<'a> {
    /// `edges` are all the moments, in order, at which a window will begin or end.
    pub fn new(edges: &'a [f64], longest_gap: f64) -> Self {
        Self {
            longest_gap,
            counter: Curve::new(edges),
            counter_trouble: Trouble::default(),
            clock: StepClock::default(),
            last_step: None,
            power: Curve::new(edges),
            power_trouble: Trouble::default(),
        }
    }

    pub fn push(&mut self, sample: &Sample) {
        self.push_counter(sample);
        self.push_power(sample);
    }

    fn push_counter(&mut self, sample: &Sample) {
        let trouble = &mut self.counter_trouble;
        let joules = match sample.joules {
            Ok(joules) => joules,
            // The counter runs on while it cannot be read.
            Err(fault @ (Fault::Failed | Fault::Slow | Fault::Unsupported)) => {
                return trouble.fault = Some(fault);
            }
            Err(_) if matches!(trouble.flaw, Some(Flaw::Broken(_))) => return,
            Err(fault) => return trouble.flaw = Some(Flaw::Broken(fault)),
        };
        let Some((after, before)) = trouble.good.replace((sample.at, joules)) else { return };
        if sample.at - after > self.longest_gap && trouble.flaw.is_none() {
            trouble.flaw = Some(Flaw::Bridged(trouble.cause()));
        }
        trouble.fault = None;
        if joules > before {
            let step = Step { after, seen: sample.at, joules, flaw: trouble.flaw.take() };
            self.clock.push(step, cells_into(&mut self.counter, &mut self.last_step));
        }
    }

    fn push_power(&mut self, sample: &Sample) {
        let trouble = &mut self.power_trouble;
        let watts = match sample.watts {
            Ok(watts) => watts,
            Err(fault) => return trouble.fault = Some(fault),
        };
        if let Some((begin, before)) = trouble.good.replace((sample.at, watts)) {
            let span = Span { begin, end: sample.at };
            let too_long = span.seconds() > self.longest_gap;
            let flaw =
                if too_long { Some(Flaw::Broken(trouble.cause())) } else { trouble.fault.map(Flaw::Patched) };
            self.power.push(Cell { span, joules: span.seconds() * (before + watts) / 2.0, flaw });
        }
        trouble.fault = None;
    }

    pub fn finish(mut self, device: &'a Device, conditions: Conditions) -> Measured<'a> {
        self.clock.finish(cells_into(&mut self.counter, &mut self.last_step));
        self.counter.finish(self.counter_trouble.cause());
        self.power.finish(self.power_trouble.cause());
        Measured { device, conditions, counter: self.counter, power: self.power }
    }
}

fn cells_into(curve: &mut Curve, last: &mut Option<(f64, f64)>) -> impl FnMut(f64, &Step) {
    move |at, step| {
        if let Some((begin, before)) = last.replace((at, step.joules)) {
            curve.push(Cell { span: Span { begin, end: at }, joules: step.joules - before, flaw: step.flaw });
        }
    }
}

pub struct Measured<'a> {
    pub device: &'a Device,
    pub conditions: Conditions,
    counter: Curve<'a>,
    power: Curve<'a>,
}

impl Measured<'_> {
    pub fn energy(&self, spans: &[Span]) -> Energy {
        Energy { counter: self.counter.sum(spans), power: self.power.sum(spans) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Energy {
    pub counter: Result<Sum, Fault>,
    pub power: Result<Sum, Fault>,
}

impl Energy {
    pub fn best(self) -> Option<Sum> {
        self.counter.or(self.power).ok()
    }

    pub fn joules(self) -> Option<f64> {
        self.best().map(|sum| sum.joules).filter(|&joules| joules > 0.0)
    }
}

/// The sum of a value over the devices of some parts. None unless each part has a device, and each of
/// those a value.
pub fn sum_over<'a, I>(parts: &[Part], values: I) -> Option<f64>
where
    I: Iterator<Item = (&'a Device, Option<f64>)> + Clone,
{
    let of_part = |part: &Part| {
        let own = values.clone().filter(|(device, _)| device.part.as_ref() == Some(part));
        own.map(|(_, value)| value).reduce(|a, b| Some(a? + b?)).flatten()
    };
    parts.iter().map(of_part).reduce(|a, b| Some(a? + b?)).flatten()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::super::{Tracker, cadence};
    use super::*;
    use crate::meter::sensor::Reading;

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
            let device = Device::new("gpu.0", Some(Part::Gpu));
            let edges = [self.window.begin, self.window.end];
            let (mut tracker, mut integrator) = (Tracker::new(&device, 0.1), Integrator::new(&edges, 1.0));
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
            integrator.finish(&device, Conditions::default()).energy(&[self.window])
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
        assert_eq!((sum.mended, inside.power), (Some(Fault::Failed), Err(Fault::Failed)));
        assert_eq!(spoiled(12.0..14.0, fail).joules(), None);
        assert_eq!(spoiled(2.0..4.0, fail).joules(), None);
    }

    #[test]
    fn power_stands_in_for_a_broken_counter() {
        let energy = spoiled(5.0..5.1, |reading| reading.joules = Ok(1e15));
        assert_eq!(energy.counter, Err(Fault::Nonsense));
        assert!((energy.joules().unwrap() / 4000.0 - 1.0).abs() < 0.01, "{energy:?}");
    }

    #[test]
    fn a_fault_before_the_window_does_not_touch_it() {
        assert!(spoiled(1.0..1.1, |reading| reading.joules = Ok(0.0)).counter.is_ok());
    }

    #[test]
    fn a_sum_is_absent_if_any_part_is() {
        let [a, b] = ["cpu.0", "cpu.1"].map(|name| Device::new(name, Some(Part::Cpu)));
        let sum = |parts: &[Part], second| sum_over(parts, [(&a, Some(1.0)), (&b, second)].into_iter());
        assert_eq!(sum(&[Part::Cpu], Some(2.0)), Some(3.0));
        assert_eq!(sum(&[Part::Cpu], None), None);
        assert_eq!(sum(&[Part::Cpu, Part::Dram], Some(2.0)), None);
        assert_eq!(sum(&[], Some(2.0)), None);
    }
}
