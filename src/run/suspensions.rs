//! Keeps count of the time for which llem, or the whole machine, has been suspended.

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use parking_lot::Mutex;

use crate::sys;

/// Two clocks that are read in turn differ a little even if the machine never slept.
const SHORTEST_SLEEP_SECONDS: f64 = 0.5;

pub struct Suspensions(Mutex<Watch>);

struct Watch {
    /// SIGCONT stays blocked and is asked for here, since a handler could run only after another
    /// thread had woken and judged its attempt.
    continued: SignalFd,
    /// The uptime of the last look, and how long the machine had slept by then.
    looked: (f64, f64),
    seconds: f64,
}

fn clocks() -> (f64, f64) {
    (sys::uptime(), sys::uptime() - sys::monotonic())
}

impl Suspensions {
    pub fn new() -> nix::Result<Self> {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let continued = SignalFd::with_flags(&Signal::SIGCONT.into(), flags)?;
        Ok(Self(Mutex::new(Watch { continued, looked: clocks(), seconds: 0.0 })))
    }

    /// For a freeze since `seconds` said `known`. It counts once, whether or not a signal tells of it too.
    pub fn add_freeze(&self, known: f64, seconds: f64) {
        let signalled = self.seconds() - known;
        self.0.lock().seconds += (seconds - signalled).max(0.0);
    }

    /// At most so long in all. A suspension may have begun just after the last look, so look often.
    pub fn seconds(&self) -> f64 {
        let mut watch = self.0.lock();
        let ((now, slept), (then, had_slept)) = (clocks(), watch.looked);
        if matches!(watch.continued.read_signal(), Ok(Some(_))) || slept - had_slept > SHORTEST_SLEEP_SECONDS
        {
            watch.seconds += sys::uptime() - then;
        }
        watch.looked = (now, slept);
        watch.seconds
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::{SigSet, raise};

    use super::*;

    #[test]
    fn a_freeze_that_a_signal_also_tells_of_counts_once() {
        SigSet::from(Signal::SIGCONT).thread_block().unwrap();
        let suspensions = Suspensions::new().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(50));
        raise(Signal::SIGCONT).unwrap();
        suspensions.add_freeze(0.0, 600.0);
        assert!((suspensions.seconds() - 600.0).abs() < 1e-6);
    }
}
