//! The threads that read devices. Nothing waits for them, since a driver can hang.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::feed::{Feed, HURRIED};
use crate::meter::method::Tracker;
use crate::meter::sensor::{Depth, Sensor};
use crate::sys;

const STATE_SECONDS: f64 = 0.24;
const USAGE_SECONDS: f64 = 1.0;
const REST_PER_SECOND_READ: f64 = 10.0;
const LONGEST_REST_SECONDS: f64 = 3.0;

/// Dropping it has every thread stop after its next reading.
#[derive(Default)]
pub struct Samplers {
    stop: Arc<AtomicBool>,
}

impl Samplers {
    /// Reads these devices in turn, on one new thread.
    pub fn spawn(&self, sensors: Vec<(Arc<Feed>, Box<dyn Sensor>)>) -> io::Result<()> {
        if sensors.is_empty() {
            return Ok(());
        }
        let feeds: Vec<_> = sensors.iter().map(|(feed, _)| Arc::clone(feed)).collect();
        let mut polls: Vec<_> = sensors.into_iter().map(|(feed, sensor)| Poll::new(feed, sensor)).collect();
        let stop = Arc::clone(&self.stop);
        let handle = std::thread::Builder::new().name("sampler".into()).spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                let Some(due) = polls.iter_mut().filter_map(Poll::read).reduce(f64::min) else { return };
                std::thread::park_timeout(
                    Duration::try_from_secs_f64(due - sys::monotonic()).unwrap_or_default(),
                );
            }
        })?;
        for feed in feeds {
            feed.attach(handle.thread().clone());
        }
        Ok(())
    }
}

impl Drop for Samplers {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

struct Poll {
    feed: Arc<Feed>,
    sensor: Box<dyn Sensor>,
    tracker: Tracker,
    state_due: f64,
    usage_due: f64,
}

impl Poll {
    fn new(feed: Arc<Feed>, sensor: Box<dyn Sensor>) -> Self {
        let tracker = Tracker::new(&feed.device, feed.cadence());
        Self { feed, sensor, tracker, state_due: 0.0, usage_due: 0.0 }
    }

    /// Takes one reading, and returns when the next is due.
    fn read(&mut self) -> Option<f64> {
        let (wishes, now) = (self.feed.take_wishes(), sys::monotonic());
        let depth = if wishes.full_reading || now >= self.usage_due {
            Depth::Usage
        } else if now >= self.state_due {
            Depth::State
        } else {
            Depth::Energy
        };
        let sample = self.tracker.check(self.sensor.read(depth));
        self.feed.publish(sample, self.sensor.has_ended());
        // On a slow driver, the other calls must not crowd out those for energy.
        let rest = (REST_PER_SECOND_READ * (sys::monotonic() - now)).min(LONGEST_REST_SECONDS);
        if depth >= Depth::State {
            self.state_due = now + rest.max(STATE_SECONDS);
        }
        if depth == Depth::Usage {
            self.usage_due = now + rest.max(USAGE_SECONDS);
        }
        let hurried = wishes.hurry || self.feed.device.paces_itself();
        let pause =
            if hurried { HURRIED.as_secs_f64().min(self.feed.cadence()) } else { self.feed.cadence() };
        // From this reading, not from a schedule: making up for a late one would put two too close.
        (!self.sensor.has_ended()).then_some(now + pause)
    }
}
