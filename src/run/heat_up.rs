//! Watches the temperature while a load heats the devices, and tells the load when it stands still.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use crate::engine::HEATING_FILE;
use crate::stats::mean;
use crate::study::HeatUp;
use crate::{meter, sys};

const POLL: Duration = Duration::from_millis(200);
/// It stands still once it moves by less than `within_celsius` in this time, or half of it under a short limit.
const WATCH_SECONDS: f64 = 10.0;
/// A GPU that is warm already shows it in this share of that time, by not moving at all.
const LEAST_WATCH_SHARE: f64 = 0.4;

/// Watches while `attempt` runs in `dir`.
pub fn watched<T>(
    heat_up: Option<HeatUp>,
    meter: &meter::Lane,
    dir: &Path,
    attempt: impl FnOnce() -> T,
) -> T {
    let Some(heat_up) = heat_up else { return attempt() };
    let (is_running, ends) = mpsc::channel::<()>();
    let watch = move || {
        let (file, mut readings) = (dir.join(HEATING_FILE), Vec::new());
        while ends.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            let Some(celsius) = file.exists().then(|| meter.live().celsius) else { continue };
            readings.extend(celsius.map(|celsius| (sys::monotonic(), celsius)));
            // Should the file stay, the load goes on to `max_seconds` and says so.
            if (readings.is_empty() || stands_still(&readings, heat_up)) && fs::remove_file(&file).is_ok() {
                return;
            }
        }
    };
    thread::scope(|scope| {
        // At the limit on processes, the attempt fails and names that cause, or its load goes on to `max_seconds`.
        let _ = thread::Builder::new().name("heat-up".into()).spawn_scoped(scope, watch);
        let _is_running = is_running;
        attempt()
    })
}

/// Of times and temperatures since the load began. Means see through a sensor that flickers by a degree.
fn stands_still(readings: &[(f64, f64)], heat_up: HeatUp) -> bool {
    let (Some(&(began, _)), Some(&(now, _))) = (readings.first(), readings.last()) else { return false };
    let full_watch = (heat_up.max_seconds / 3.0).clamp(WATCH_SECONDS / 2.0, WATCH_SECONDS);
    let watch = full_watch.min(now - began);
    let between = |from: f64, to: f64| {
        let inside = readings.iter().filter(|(at, _)| (now - from..=now - to).contains(at));
        mean(&inside.map(|&(_, celsius)| celsius).collect::<Vec<_>>())
    };
    let halves = between(watch, watch / 2.0).zip(between(watch / 2.0, 0.0));
    let moved = halves.map(|(earlier, later)| 2.0 * (later - earlier).abs() * full_watch / watch);
    watch >= LEAST_WATCH_SHARE * full_watch && moved.is_some_and(|moved| moved <= heat_up.within_celsius)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When it stands still, and how far it then is from 70 °C, which it nears with a time constant of 30 s.
    fn heated_from(celsius: f64) -> (f64, f64) {
        let short_by = |at: f64| (70.0 - celsius) * (-at / 30.0).exp();
        let readings: Vec<_> = (0..600)
            .map(|poll| f64::from(poll) / 5.0)
            .map(|at| (at, (70.0 - short_by(at)).round()))
            .collect();
        let still = (1..600).find(|&count| stands_still(&readings[..count], HeatUp::default())).unwrap();
        (readings[still].0, short_by(readings[still].0).abs())
    }

    #[test]
    fn a_gpu_is_waited_for_until_it_is_near_its_temperature() {
        for celsius in [35.0, 50.0, 60.0, 85.0] {
            assert!(heated_from(celsius).1 < 4.5, "{:?} from {celsius}", heated_from(celsius));
        }
    }

    #[test]
    fn a_warm_gpu_is_hardly_waited_for() {
        assert!(heated_from(69.0).0 < 5.0);
    }
}
