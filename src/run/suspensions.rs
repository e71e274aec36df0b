//! Notices that llem, or the whole machine, has been suspended.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use parking_lot::Mutex;

use crate::sys;

/// SIGCONT stays blocked and is asked for here, since a handler could run only after another
/// thread had woken and judged its attempt.
pub struct Suspensions {
    continued: Mutex<SignalFd>,
    count: AtomicU64,
}

/// A moment, for asking later whether anything has been suspended since.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    count: u64,
    machine_slept_seconds: f64,
}

impl Suspensions {
    pub fn new() -> nix::Result<Self> {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let continued = SignalFd::with_flags(&Signal::SIGCONT.into(), flags)?;
        Ok(Self { continued: Mutex::new(continued), count: AtomicU64::new(0) })
    }

    /// For a freeze that no signal tells of.
    pub fn add_one(&self) {
        self.count.fetch_add(1, SeqCst);
    }

    pub fn count(&self) -> u64 {
        // Held until the signal is counted, so that no other thread misses it in between.
        let continued = self.continued.lock();
        if matches!(continued.read_signal(), Ok(Some(_))) {
            self.add_one();
        }
        self.count.load(SeqCst)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { count: self.count(), machine_slept_seconds: sys::uptime() - sys::monotonic() }
    }

    pub fn any_since(&self, earlier: Checkpoint) -> bool {
        let now = self.checkpoint();
        now.count != earlier.count || now.machine_slept_seconds - earlier.machine_slept_seconds > 0.5
    }
}
