//! Lets the user give up on a disk that does not answer.

use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::inbox::Inbox;
use super::message::Message;
use crate::record::Exit;
use crate::sys;
use crate::ui::{Screen, Tone};

/// A write that takes longer than this is worth a word.
const STALLED_SECONDS: f64 = 2.0;

#[derive(Default)]
pub struct StalledDisk {
    is_said: bool,
}

impl StalledDisk {
    /// Tells of a write that has waited too long. With `forced`, ends llem without waiting for it:
    /// the keepers then end every process, as they do when llem is killed.
    pub fn check(&mut self, screen: &Screen, waiting_seconds: f64, forced: bool) {
        let is_stalled = waiting_seconds >= STALLED_SECONDS;
        if is_stalled && forced {
            screen.say(Tone::Bad, "Gave up on the disk. `llem resume` goes on from what had been saved.");
            screen.flush_briefly();
            std::process::exit(Exit::signal(SIGINT).0.into());
        }
        if !std::mem::replace(&mut self.is_said, is_stalled) && is_stalled {
            screen
                .say(Tone::Notice, "The disk is not answering; waiting to save (Ctrl+C twice to give up)...");
        }
    }
}

/// Does the session's last writes on another thread, and meanwhile listens for Ctrl+C.
pub fn listening<T: Send>(
    inbox: &Inbox,
    screen: &Screen,
    write: impl FnOnce() -> T + Send,
) -> std::io::Result<T> {
    let (began, mut disk, mut interrupts) = (sys::monotonic(), StalledDisk::default(), 0);
    std::thread::scope(|scope| {
        let (done, result) = std::sync::mpsc::channel();
        std::thread::Builder::new()
            .name("closing".into())
            .spawn_scoped(scope, move || drop(done.send(write())))?;
        loop {
            match result.recv_timeout(Duration::from_millis(100)) {
                Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {}
                result => {
                    return result
                        .map_err(|_| std::io::Error::other("the thread that saves the run panicked"));
                }
            }
            let is_interrupt = |message: &Message| matches!(message, Message::Signal(SIGINT | SIGTERM));
            interrupts += inbox.receiver.try_iter().filter(is_interrupt).count();
            disk.check(screen, sys::monotonic() - began, interrupts >= 2);
        }
    })
}
