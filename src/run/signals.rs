//! Turns signals into messages for the main loop.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Context;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::worker::{Message, lock};
use crate::sys;

/// Makes a live llem look for a request at once. Any other process ignores it.
pub const LOOK_FOR_REQUEST: Signal = Signal::SIGURG;

/// Lets Ctrl+C work in a background job, and leaves `nohup` its effect. Comes before any thread.
pub fn accept_signals() {
    sys::reset_inherited_signals(&[SIGHUP]);
    let _ = SigSet::from(Signal::SIGCONT).thread_block();
}

/// Counts the times that llem has been suspended. SIGCONT stays blocked and is asked for here,
/// since a handler could run only after another thread had woken and judged its attempt.
pub struct Suspensions(Mutex<(Option<SignalFd>, u64)>);

impl Suspensions {
    pub fn new() -> Self {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        Self(Mutex::new((SignalFd::with_flags(&Signal::SIGCONT.into(), flags).ok(), 0)))
    }

    /// For a freeze that no signal tells of.
    pub fn add_one(&self) {
        lock(&self.0).1 += 1;
    }

    pub fn count(&self) -> u64 {
        let (continued, count) = &mut *lock(&self.0);
        *count += u64::from(continued.as_ref().is_some_and(|fd| matches!(fd.read_signal(), Ok(Some(_)))));
        *count
    }
}

/// From its making on, no signal ends llem before the run is saved.
pub struct Inbox {
    pub(super) sender: Sender<Message>,
    pub(super) receiver: Receiver<Message>,
}

impl Inbox {
    pub fn open() -> anyhow::Result<Self> {
        let hang_up = (!sys::is_ignored(SIGHUP)).then_some(SIGHUP);
        // SIGXFSZ is caught so that a write past a size limit fails like any other.
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGXFSZ, LOOK_FOR_REQUEST as i32];
        // With their details, two quick signals stay two.
        let signals = SignalsInfo::<WithRawSiginfo>::new(caught.into_iter().chain(hang_up));
        let mut signals = signals.context("cannot watch for signals")?;
        let (sender, receiver) = mpsc::channel();
        let forward = sender.clone();
        let listen =
            move || signals.forever().for_each(|signal| drop(forward.send(Message::Signal(signal.si_signo))));
        std::thread::Builder::new().name("signals".into()).spawn(listen).context("cannot start a thread")?;
        Ok(Self { sender, receiver })
    }
}
