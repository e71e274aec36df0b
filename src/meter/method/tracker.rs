//! Checks one device's readings as they come, and unwraps its counter.

use super::pace::Pace;
use crate::meter::device::{Device, Part};
use crate::meter::sensor::{DeviceState, Fault, Occupancy, Reading};
use crate::record::MeterSource;

/// A counter that stands still for longer is frozen.
pub const FROZEN_SECONDS: f64 = 1.0;
/// The same for an exporter whose pace is not yet known. DCGM's refreshes every 30 s by default.
const EXPORTER_FROZEN_SECONDS: f64 = 75.0;

/// A checked reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub at: f64,
    /// Since the first reading; it never falls.
    pub joules: Result<f64, Fault>,
    pub watts: Result<f64, Fault>,
    /// For people and plots: the power reading, or else the counter's slope.
    pub shown_watts: Option<f64>,
    /// The latest known.
    pub state: DeviceState,
    pub state_is_fresh: bool,
    /// Only where it was read just now.
    pub occupancy: Option<Occupancy>,
}

#[derive(Clone, Copy)]
struct Counter {
    raw: f64,
    read_at: f64,
    stepped_at: f64,
}

pub struct Tracker {
    impossible_watts: f64,
    zero_watts_is_possible: bool,
    /// For an exporter alone.
    refreshes: Option<Pace>,
    wraps_at_joules: Option<f64>,
    slope_seconds: f64,
    counter: Option<Counter>,
    joules: f64,
    slope_from: Option<(f64, f64)>,
    slope: Option<f64>,
    state: DeviceState,
}

impl Tracker {
    pub fn new(device: &Device, cadence: f64) -> Self {
        Self {
            impossible_watts: device.part.as_ref().map_or(0.0, Part::impossible_watts),
            zero_watts_is_possible: device.source == Some(MeterSource::Jetson),
            refreshes: device.is_exporter().then(Pace::default),
            wraps_at_joules: device.wraps_at_joules,
            slope_seconds: cadence * 0.9,
            counter: None,
            joules: 0.0,
            slope_from: None,
            slope: None,
            state: DeviceState::default(),
        }
    }

    pub fn check(&mut self, reading: Reading) -> Sample {
        let joules = reading.joules.and_then(|raw| self.count(raw, reading.at));
        if joules != Err(Fault::Skipped) {
            self.follow_slope(joules.ok(), reading.at);
        }
        let possible =
            |watts: f64| (watts > 0.0 || self.zero_watts_is_possible) && watts < self.impossible_watts;
        let watts = reading.watts.and_then(|watts| possible(watts).then_some(watts).ok_or(Fault::Nonsense));
        if let Some(state) = reading.state {
            self.state = DeviceState {
                celsius: state.celsius.filter(|celsius| (1.0..150.0).contains(celsius)),
                clock_mhz: state.clock_mhz.filter(|mhz| (1.0..20_000.0).contains(mhz)),
                ..state
            };
        }
        let shown_watts = if watts == Err(Fault::Asleep) { Some(0.0) } else { watts.ok().or(self.slope) };
        Sample {
            at: reading.at,
            joules,
            watts,
            shown_watts,
            state: self.state,
            state_is_fresh: reading.state.is_some(),
            occupancy: reading.occupancy,
        }
    }

    fn count(&mut self, raw: f64, at: f64) -> Result<f64, Fault> {
        let Some(last) = self.counter.replace(Counter { raw, read_at: at, stepped_at: at }) else {
            return Ok(self.joules);
        };
        let since_step = at - last.stepped_at;
        if raw == last.raw {
            self.counter = Some(Counter { read_at: at, ..last });
            return if since_step > self.frozen_seconds() { Err(Fault::Frozen) } else { Ok(self.joules) };
        }
        self.refreshes.iter_mut().for_each(|pace| pace.note(at));
        let unread = at - last.read_at;
        let may_hide_a_wrap = |range: f64| unread > 2.0 && unread * self.impossible_watts > range;
        if self.wraps_at_joules.is_some_and(may_hide_a_wrap) {
            return Err(Fault::Silent);
        }
        let fell = raw < last.raw;
        let step = raw - last.raw + if fell { self.wraps_at_joules.unwrap_or(0.0) } else { 0.0 };
        if !(0.0..self.impossible_watts * (since_step + FROZEN_SECONDS)).contains(&step) {
            return Err(if fell { Fault::Reset } else { Fault::Nonsense });
        }
        self.joules += step;
        Ok(self.joules)
    }

    fn frozen_seconds(&self) -> f64 {
        let of_exporter =
            |pace: &Pace| pace.seconds().map_or(EXPORTER_FROZEN_SECONDS, |usual| 2.0 * usual + 2.0);
        self.refreshes.as_ref().map_or(FROZEN_SECONDS, of_exporter)
    }

    fn follow_slope(&mut self, joules: Option<f64>, at: f64) {
        match (joules, self.slope_from) {
            (None, _) => (self.slope_from, self.slope) = (None, None),
            (Some(joules), None) => self.slope_from = Some((at, joules)),
            (Some(joules), Some((then, before))) if joules > before && at - then >= self.slope_seconds => {
                self.slope = Some((joules - before) / (at - then));
                self.slope_from = Some((at, joules));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(wraps_at_joules: Option<f64>, readings: &[(f64, f64)]) -> Vec<Result<f64, Fault>> {
        let device = Device { wraps_at_joules, ..Device::new("cpu.0", Part::Cpu, MeterSource::Rapl) };
        let mut tracker = Tracker::new(&device, 0.1);
        let check =
            |&(at, raw): &(f64, f64)| tracker.check(Reading { joules: Ok(raw), ..Reading::empty(at) });
        readings.iter().map(check).map(|sample| sample.joules).collect()
    }

    #[test]
    fn wraps_add_up() {
        let readings = [(0.0, 90.0), (0.1, 20.0), (0.2, 95.0), (0.3, 5.0)];
        assert_eq!(counts(Some(100.0), &readings), [Ok(0.0), Ok(30.0), Ok(105.0), Ok(115.0)]);
    }

    #[test]
    fn a_reset_is_no_wrap() {
        let readings = [(0.0, 9_000.0), (0.1, 0.0), (0.2, 5.0)];
        for range in [None, Some(262_143.0)] {
            assert_eq!(counts(range, &readings), [Ok(0.0), Err(Fault::Reset), Ok(5.0)]);
        }
    }

    #[test]
    fn a_pause_long_enough_to_hide_a_wrap_is_a_fault() {
        let readings = [(0.0, 10.0), (5.0, 60.0), (600.0, 70.0)];
        assert_eq!(counts(Some(262_143.0), &readings), [Ok(0.0), Ok(50.0), Err(Fault::Silent)]);
    }

    #[test]
    fn freezing_takes_more_than_a_second_and_leaps_are_nonsense() {
        let readings = [(0.0, 7.0), (1.0, 7.0), (1.1, 7.0), (1.2, 1e12)];
        assert_eq!(counts(None, &readings), [Ok(0.0), Ok(0.0), Err(Fault::Frozen), Err(Fault::Nonsense)]);
    }
}
