//! Waiting, in the seconds of the monotonic clock that marks are written in.

use std::time::Duration;

use crate::sys::monotonic;

/// The runtime's timer is late by up to this much.
const TIMER_SLACK_SECONDS: f64 = 0.002;

pub fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}

/// Lateness would be charged to the engine, so the last stretch is slept on a thread.
pub async fn sleep_until(time: f64) {
    let coarse = time - monotonic() - TIMER_SLACK_SECONDS;
    if coarse > 0.0 {
        tokio::time::sleep(seconds(coarse)).await;
    }
    if time > monotonic() {
        let _ = tokio::task::spawn_blocking(move || std::thread::sleep(seconds(time - monotonic()))).await;
    }
}
