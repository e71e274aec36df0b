//! Copies what the engine prints into the log of the run that it is serving.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;

use crate::engine::key::Key;

/// A pipe holds no more than this unless it has been enlarged.
const PIPE_BYTES: usize = 1 << 16;
const LONGEST_LINE: usize = 1 << 20;

pub struct Output {
    /// Kept open for the engine's next start, so the pipe never ends.
    input: PipeWriter,
    copier: Arc<Copier>,
}

struct Copier {
    pipe: PipeReader,
    key: Option<Key>,
    target: Mutex<Target>,
}

#[derive(Default)]
struct Target {
    file: Option<File>,
    /// The start of a line, held back since it may end in a part of the key.
    held: Vec<u8>,
    error: Option<io::Error>,
}

impl Output {
    pub fn new(key: Option<Key>) -> io::Result<Self> {
        let (pipe, input) = io::pipe()?;
        let copier = Arc::new(Copier { pipe, key, target: Mutex::default() });
        let background = Arc::clone(&copier);
        std::thread::Builder::new().spawn(move || {
            loop {
                background.has_bytes(PollTimeout::NONE);
                background.copy(&mut background.target.lock(), false);
            }
        })?;
        Ok(Self { input, copier })
    }

    /// What the engine is to write to.
    pub fn input(&self) -> io::Result<PipeWriter> {
        self.input.try_clone()
    }

    pub fn switch_to(&self, file: File) {
        let mut target = self.copier.target.lock();
        self.copier.copy(&mut target, false);
        (target.file, target.error) = (Some(file), None);
    }

    /// Copies all that the engine has printed so far. `has_ended` says that no more of a line will come.
    pub fn flush(&self, has_ended: bool) {
        self.copier.copy(&mut self.copier.target.lock(), has_ended);
    }

    /// The first write to the current log that failed.
    pub fn take_error(&self) -> Option<io::Error> {
        self.copier.target.lock().error.take()
    }
}

impl Copier {
    fn has_bytes(&self, timeout: PollTimeout) -> bool {
        poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)], timeout).is_ok_and(|ready| ready > 0)
    }

    /// The pipe is emptied even when the log cannot be written, or the engine would block.
    fn copy(&self, target: &mut Target, has_ended: bool) {
        let mut chunk = [0; PIPE_BYTES];
        if self.has_bytes(PollTimeout::ZERO) {
            match (&self.pipe).read(&mut chunk) {
                Ok(count) => target.held.extend_from_slice(&chunk[..count]),
                Err(error) => target.error = Some(error),
            }
        }
        let holds_back = self.key.is_some() && !has_ended && target.held.len() < LONGEST_LINE;
        let whole_lines =
            || target.held.iter().rposition(|byte| b"\n\r".contains(byte)).map_or(0, |at| at + 1);
        let length = if holds_back { whole_lines() } else { target.held.len() };
        let mut bytes: Vec<u8> = target.held.drain(..length).collect();
        if let Some(key) = &self.key {
            bytes = key.redact(&String::from_utf8_lossy(&bytes)).into_bytes();
        }
        if let Some(Err(error)) = target.file.as_mut().map(|file| file.write_all(&bytes)) {
            target.error.get_or_insert(error);
        }
    }
}
