//! What a device went through in an attempt: heat, clocks, throttling and company.

use super::Sample;
use super::phases::{Span, contains, overlap};
use crate::meter::sensor::{POWER_CAP, State, Usage};

/// NVML's other reasons (idle, application clocks, sync boost, display) hold back no work unasked.
const SLOWDOWNS: [(u32, &str); 4] =
    [(POWER_CAP, "its power limit"), (0x8, "a hardware slowdown"), (0x60, "heat"), (0x80, "the power brake")];

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    last_at: Option<f64>,
    state: Option<State>,
    unassigned_seconds: f64,
    /// When the command began.
    pub start_celsius: Option<f64>,
    pub peak_celsius: Option<f64>,
    lowest_and_highest_watts: Option<(f64, f64)>,
    celsius: Mean,
    clock_mhz: Mean,
    pub throttled_seconds: Option<f64>,
    /// Without the time under a power limit that was asked for.
    pub unasked_seconds: f64,
    unasked_bits: u32,
    pub usage_before: Option<Usage>,
    pub usage_after: Option<Usage>,
    pub peak_memory_bytes: Option<f64>,
    pub saw_strangers: bool,
}

/// Over time. Updated in place, so that a constant's mean is exactly that constant.
#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    seconds: f64,
    mean: f64,
}

impl Mean {
    fn add(&mut self, value: Option<f64>, seconds: f64) {
        if let Some(value) = value {
            self.seconds += seconds;
            self.mean += (value - self.mean) * (seconds / self.seconds);
        }
    }

    fn value(self) -> Option<f64> {
        (self.seconds > 0.0).then_some(self.mean)
    }
}

/// The times that conditions are told for.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub attempt: Span,
    pub window: &'a [Span],
    pub cap_was_asked: bool,
}

fn raise(peak: &mut Option<f64>, value: Option<f64>) {
    *peak = peak.iter().copied().chain(value).reduce(f64::max);
}

impl Conditions {
    pub fn push(&mut self, sample: &Sample, frame: Frame, longest_gap: f64) {
        if (frame.attempt.begin - longest_gap..=frame.attempt.begin).contains(&sample.at) {
            self.start_celsius = sample.state.celsius;
        }
        if let Some(usage) = sample.usage {
            self.note_usage(usage, frame.attempt);
        }
        let begin = self.last_at.replace(sample.at).unwrap_or(sample.at).max(sample.at - longest_gap);
        let seconds = overlap(frame.window, Span { begin, end: sample.at });
        if seconds <= 0.0 {
            return;
        }
        if let Ok(watts) = sample.watts {
            let (lowest, highest) = self.lowest_and_highest_watts.unwrap_or((watts, watts));
            self.lowest_and_highest_watts = Some((lowest.min(watts), highest.max(watts)));
        }
        // A state that was read outside the window stands for it only if none was read inside.
        self.unassigned_seconds += seconds;
        self.state.get_or_insert(sample.state);
        if sample.state_is_fresh && contains(frame.window, sample.at) {
            self.state = Some(sample.state);
            self.assign(frame);
        }
    }

    /// Gives the time since the last reading of the state to the latest. Call it after the last sample.
    pub fn assign(&mut self, frame: Frame) {
        let seconds = std::mem::take(&mut self.unassigned_seconds);
        let Some(state) = self.state.filter(|_| seconds > 0.0) else { return };
        raise(&mut self.peak_celsius, state.celsius);
        self.celsius.add(state.celsius, seconds);
        self.clock_mhz.add(state.clock_mhz, seconds);
        if let Some(bits) = state.throttle {
            self.note_throttle(bits, seconds, frame.cap_was_asked || state.cap_was_moved);
        }
    }

    fn note_usage(&mut self, usage: Usage, attempt: Span) {
        if usage.at <= attempt.begin {
            self.usage_before = Some(usage);
        } else if usage.at > attempt.end {
            self.usage_after = Some(usage);
        } else {
            raise(&mut self.peak_memory_bytes, usage.memory_bytes);
            self.saw_strangers |= usage.strangers > 0;
        }
    }

    fn note_throttle(&mut self, bits: u32, seconds: f64, cap_was_asked: bool) {
        let slowing = SLOWDOWNS.iter().fold(0, |slowing, (mask, _)| slowing | bits & mask);
        let unasked = if cap_was_asked { slowing & !POWER_CAP } else { slowing };
        *self.throttled_seconds.get_or_insert(0.0) += if slowing == 0 { 0.0 } else { seconds };
        self.unasked_seconds += if unasked == 0 { 0.0 } else { seconds };
        self.unasked_bits |= unasked;
    }

    pub fn swing_watts(&self) -> f64 {
        self.lowest_and_highest_watts.map_or(0.0, |(lowest, highest)| highest - lowest)
    }

    pub fn mean_clock_mhz(&self) -> Option<f64> {
        self.clock_mhz.value()
    }

    pub fn mean_celsius(&self) -> Option<f64> {
        self.celsius.value()
    }

    pub fn unasked_reasons(&self) -> Vec<&'static str> {
        SLOWDOWNS
            .iter()
            .filter(|(mask, _)| self.unasked_bits & mask != 0)
            .map(|&(_, reason)| reason)
            .collect()
    }
}
