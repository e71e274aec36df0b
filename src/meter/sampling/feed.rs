//! A device's latest samples, between the thread that reads it and everyone else.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use crate::meter::method::{self, FROZEN_SECONDS, Sample};
use crate::meter::sensor::{Device, Fault, Usage};
use crate::sys;

/// At 10 Hz, enough for a recorder whose disk stalls for a minute and a half.
pub(super) const KEPT_SAMPLES: usize = 1024;
/// How far a recording reaches back, to place its first edge.
const HISTORY_SECONDS: f64 = 3.0;
const GAPS_JUDGED: usize = 9;
/// For an outside meter: while its pace is not yet known, and at most.
const FIRST_GAP_SECONDS: f64 = 6.0;
const LONGEST_GAP_SECONDS: f64 = 30.0;
pub(super) const HURRIED: Duration = Duration::from_millis(10);

pub struct Feed {
    pub device: Device,
    cadence: f64,
    shared: Mutex<Shared>,
    sampler: OnceLock<Thread>,
}

#[derive(Default)]
struct Shared {
    samples: VecDeque<Sample>,
    /// How many samples came before the first that is kept.
    dropped: u64,
    usage: Option<Usage>,
    /// The last good counter reading, as time and value.
    counter: Option<(f64, f64)>,
    /// The counter's last two steps came after these moments; the earlier stands first.
    stepped_after: [f64; 2],
    stepped_by: f64,
    powered_at: f64,
    heard_at: f64,
    ended: bool,
    wishes: Wishes,
}

/// What others want of the sampler.
#[derive(Clone, Copy, Default)]
pub(super) struct Wishes {
    pub hurry: bool,
    pub full_reading: bool,
}

impl Feed {
    pub fn new(device: Device, interval_seconds: f64) -> Arc<Self> {
        let cadence = method::cadence(interval_seconds);
        Arc::new(Self { device, cadence, shared: Mutex::default(), sampler: OnceLock::new() })
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn cadence(&self) -> f64 {
        self.cadence
    }

    pub(super) fn attach(&self, sampler: Thread) {
        let _ = self.sampler.set(sampler);
        let (mut shared, now) = (self.lock(), sys::monotonic());
        (shared.stepped_by, shared.powered_at, shared.heard_at) = (now, now, now);
    }

    pub(super) fn take_wishes(&self) -> Wishes {
        let wishes = &mut self.lock().wishes;
        Wishes { full_reading: std::mem::take(&mut wishes.full_reading), ..*wishes }
    }

    pub(super) fn publish(&self, sample: Sample, ended: bool) {
        let mut shared = self.lock();
        if let Ok(joules) = sample.joules
            && let Some((after, before)) = shared.counter.replace((sample.at, joules))
            && joules > before
        {
            shared.stepped_after = [shared.stepped_after[1], after];
            shared.stepped_by = sample.at;
        }
        if sample.watts.is_ok() {
            shared.powered_at = sample.at;
        }
        if shared.samples.len() == KEPT_SAMPLES {
            shared.samples.pop_front();
            shared.dropped += 1;
        }
        shared.samples.push_back(sample);
        shared.usage = sample.usage.or(shared.usage);
        (shared.heard_at, shared.ended) = (sample.at, ended);
    }

    fn wish(&self, change: impl FnOnce(&mut Wishes)) {
        change(&mut self.lock().wishes);
        if let Some(sampler) = self.sampler.get() {
            sampler.unpark();
        }
    }

    pub(super) fn ask_for_full_reading(&self) {
        self.wish(|wishes| wishes.full_reading = true);
    }

    /// The longest time between two readings that is still no fault.
    pub fn longest_gap(&self) -> f64 {
        self.longest_gap_in(&self.lock())
    }

    fn longest_gap_in(&self, shared: &Shared) -> f64 {
        let usual = if self.device.paces_itself() {
            let times =
                shared.samples.iter().rev().filter(|sample| sample.watts.is_ok()).map(|sample| sample.at);
            let gaps = times.clone().zip(times.skip(1)).map(|(later, earlier)| later - earlier);
            method::median(gaps.take(GAPS_JUDGED))
        } else {
            Some(self.cadence)
        };
        usual.map_or(FIRST_GAP_SECONDS, |usual| (2.5 * usual).clamp(FROZEN_SECONDS, LONGEST_GAP_SECONDS))
    }

    /// The latest sample with the latest usage, unless the device has gone silent since.
    pub fn latest(&self) -> Option<Sample> {
        let shared = self.lock();
        let sample = Sample { usage: shared.usage, ..*shared.samples.back()? };
        (sys::monotonic() - sample.at <= self.longest_gap_in(&shared)).then_some(sample)
    }

    /// Whether its counter is stepping or it is giving power readings.
    pub fn is_measuring(&self) -> bool {
        self.latest()
            .is_some_and(|sample| sample.watts.is_ok() || sample.joules.is_ok_and(|joules| joules > 0.0))
    }

    /// The number of the first sample that a recording starting now needs.
    pub(super) fn history_start(&self, now: f64) -> u64 {
        let shared = self.lock();
        let recent = shared.samples.partition_point(|sample| sample.at < now - HISTORY_SECONDS);
        shared.dropped + recent.saturating_sub(2) as u64
    }

    /// The samples from a number on, which is moved past them.
    pub(super) fn read_from(&self, next: &mut u64) -> Vec<Sample> {
        let shared = self.lock();
        let skipped = next.saturating_sub(shared.dropped) as usize;
        *next = shared.dropped + shared.samples.len() as u64;
        shared.samples.iter().skip(skipped).copied().collect()
    }

    /// Whether all that can come for an edge at `edge` has come: two steps of the counter, a power
    /// reading, and a look at the device's users since `asked`.
    fn has_caught_up(&self, edge: f64, asked: f64) -> bool {
        let (shared, now) = (self.lock(), sys::monotonic());
        let overdue = |since: f64| now - since > self.longest_gap_in(&shared) + 0.15;
        let Some(last) = shared.samples.back() else { return overdue(shared.heard_at) };
        let no_counter = matches!(last.joules, Err(Fault::Unsupported | Fault::Frozen));
        let counter = no_counter || shared.stepped_after[0] >= edge || overdue(shared.stepped_by);
        let power =
            last.watts == Err(Fault::Unsupported) || shared.powered_at >= edge || overdue(shared.powered_at);
        let usage = shared.usage.is_none_or(|usage| usage.at >= asked) || overdue(shared.heard_at);
        shared.ended || (counter && power && usage)
    }
}

/// Has the devices read quickly until an edge at this moment can be placed. A device that has stopped
/// answering is waited for only until that counts as a fault.
pub fn catch_up(feeds: &[Arc<Feed>], edge: f64) {
    let asked = sys::monotonic();
    let mut behind: Vec<_> = feeds.iter().collect();
    for feed in &behind {
        feed.wish(|wishes| *wishes = Wishes { hurry: true, full_reading: true });
    }
    while !behind.is_empty() {
        std::thread::sleep(HURRIED);
        for feed in behind.extract_if(.., |feed| feed.has_caught_up(edge, asked)) {
            feed.lock().wishes.hurry = false;
        }
    }
}
