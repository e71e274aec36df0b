//! Waiting, in the seconds of the monotonic clock that marks are written in.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use tokio::runtime::Builder;

use crate::sys::monotonic;

/// The runtime's timer is late by up to this much.
const TIMER_SLACK_SECONDS: f64 = 0.002;

/// With fewer requests under way, every chunk is timed the moment it arrives.
const STREAMS_READ_AT_ONCE: u32 = 64;
const NAP_PER_STREAM: Duration = Duration::from_micros(8);
const LONGEST_NAP: Duration = Duration::from_millis(2);

thread_local! {
    static STREAMS: Cell<u32> = const { Cell::new(0) };
    static PARKED_AT: Cell<f64> = const { Cell::new(0.0) };
    static IDLE_SECONDS: Cell<f64> = const { Cell::new(0.0) };
}

/// Waking costs more than reading a chunk does, and shows on the CPU's meter. So under many
/// streams the thread naps before it waits, and then reads several chunks at a time.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let nap = || {
        PARKED_AT.set(monotonic());
        if STREAMS.get() >= STREAMS_READ_AT_ONCE {
            std::thread::sleep(LONGEST_NAP.min(NAP_PER_STREAM * STREAMS.get()));
        }
    };
    let wake = || IDLE_SECONDS.set(IDLE_SECONDS.get() + monotonic() - PARKED_AT.get());
    let runtime =
        Builder::new_current_thread().enable_all().on_thread_park(nap).on_thread_unpark(wake).build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the caller.
    runtime.shutdown_background();
    Ok(result)
}

/// A clock that stands still while the thread has nothing to do. Unlike CPU time, it runs on while
/// other work has taken the core.
pub fn busy_seconds() -> f64 {
    monotonic() - IDLE_SECONDS.get()
}

pub fn set_streams_under_way(streams: u64) {
    STREAMS.set(u32::try_from(streams).unwrap_or(u32::MAX));
}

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
