//! Turns signals into messages for the main loop.

use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Context;
use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::worker::Message;
use crate::sys;

/// Makes a live llem look for a request at once. Any other process ignores it.
pub const LOOK_FOR_REQUEST: nix::sys::signal::Signal = nix::sys::signal::Signal::SIGURG;

/// Lets Ctrl+C work in a background job, and leaves `nohup` its effect.
pub fn accept_signals() {
    sys::reset_inherited_signals(&[SIGHUP]);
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
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGCONT, SIGXFSZ, LOOK_FOR_REQUEST as i32];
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
