//! The main loop's one queue, and the threads that put signals and other llems' requests into it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::Context;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::{SigSet, Signal};
use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::message::{Message, ToMainLoop};
use super::panics;
use super::stop::Stop;
use crate::store::{Anchor, Heartbeat, Mailbox, Role};
use crate::{sys, ui};

/// Makes a live llem look for a request at once. Any other process ignores it.
pub const LOOK_FOR_REQUEST: Signal = Signal::SIGURG;
/// A request from another host comes with no signal.
const REQUEST_INTERVAL: Duration = Duration::from_secs(1);
/// How long llem waits for somebody to read its output.
const UNREAD_SECONDS: u16 = 2;

/// Lets Ctrl+C work in a background job, and leaves `nohup` its effect. Comes before any thread.
pub fn accept_signals() {
    sys::reset_inherited_signals(&[SIGHUP]);
    // Blocking fails only for an invalid signal.
    let _ = SigSet::from(Signal::SIGCONT).thread_block();
}

/// From its making on, no signal and no panic ends llem before the run is saved.
pub struct Inbox {
    pub(super) sender: ToMainLoop,
    pub(super) receiver: Receiver<Message>,
}

impl Inbox {
    pub fn open() -> anyhow::Result<Self> {
        ui::limit_waiting(UNREAD_SECONDS);
        let hang_up = (!sys::is_ignored(SIGHUP)).then_some(SIGHUP);
        // SIGXFSZ is caught so that a write past a size limit fails like any other.
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGXFSZ, LOOK_FOR_REQUEST as i32];
        // With their details, two quick signals stay two.
        let signals = SignalsInfo::<WithRawSiginfo>::new(caught.into_iter().chain(hang_up));
        let mut signals = signals.context("cannot watch for signals")?;
        let (sender, receiver) = mpsc::channel();
        let inbox = Self { sender: ToMainLoop(sender), receiver };
        panics::report_to(inbox.sender.clone());
        let main_loop = inbox.sender.clone();
        spawn("signals", move || {
            for signal in signals.forever().filter(|signal| signal.si_signo != SIGXFSZ) {
                main_loop.send(Message::Signal(signal.si_signo));
            }
        })?;
        Ok(inbox)
    }

    /// Looks at the run's folder until the result is dropped: passes requests on, beats the
    /// heartbeat, and stops the run if the folder is gone. A request that is there already is queued at once.
    pub(super) fn watch_requests(&self, anchor: Anchor, role: Role) -> anyhow::Result<RequestWatch> {
        let (mut mailbox, main_loop) = (Mailbox::new(anchor.dir()), self.sender.clone());
        // Without a heartbeat, `status` goes by the journal; a full disk shows there too.
        let heartbeat = Heartbeat::create(anchor.dir(), role).ok();
        self.watch_folder(anchor.clone())?;
        let mut look = move || {
            let _ = heartbeat.as_ref().map(Heartbeat::beat);
            let message = match anchor.check() {
                Ok(()) => mailbox.collect().map(Message::Request),
                Err(displaced) => Some(Message::Stop(Stop::Displaced(displaced))),
            };
            if let Some(message) = message {
                main_loop.send(message);
            }
        };
        look();
        let (wake, woken) = mpsc::channel();
        spawn("requests", move || {
            while woken.recv_timeout(REQUEST_INTERVAL) != Err(RecvTimeoutError::Disconnected) {
                sys::panic_if_a_test_asks();
                look();
            }
        })?;
        Ok(RequestWatch(wake))
    }

    /// Ends the attempts the moment that the folder goes, before they can write into one that takes its place.
    fn watch_folder(&self, anchor: Anchor) -> anyhow::Result<()> {
        let events = AddWatchFlags::IN_MOVE_SELF | AddWatchFlags::IN_DELETE;
        let watch = Inotify::init(InitFlags::IN_CLOEXEC)
            .and_then(|watch| watch.add_watch(anchor.dir(), events).map(|_| watch));
        // A user has only so many watches, and the look every second finds the same.
        let Ok(watch) = watch else { return Ok(()) };
        let main_loop = self.sender.clone();
        spawn("folder", move || {
            while matches!(watch.read_events(), Ok(_) | Err(nix::Error::EINTR)) {
                if let Err(displaced) = anchor.check() {
                    main_loop.send(Message::Stop(Stop::Displaced(displaced)));
                    return;
                }
            }
        })
    }
}

pub struct RequestWatch(Sender<()>);

impl RequestWatch {
    pub fn look_now(&self) {
        // The thread is gone only after a panic, which is ending the run.
        let _ = self.0.send(());
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop).context("cannot start a thread")
}
