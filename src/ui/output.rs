//! Writes llem's own lines, with the time in front where they go to a log.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::record::text;

static HAS_STAMPS: AtomicBool = AtomicBool::new(false);
/// How long `note` and `show` wait for a reader; negative for ever.
static PATIENCE_MILLISECONDS: AtomicI32 = AtomicI32::new(-1);
static WRITES: AtomicUsize = AtomicUsize::new(0);

pub fn stamp_lines() {
    HAS_STAMPS.store(true, Relaxed);
}

/// From now on, output that nobody reads for this long is dropped. An llem that holds a run
/// catches every signal, so nothing else could end that wait.
pub fn limit_waiting(seconds: u16) {
    PATIENCE_MILLISECONDS.store(i32::from(seconds) * 1000, Relaxed);
}

/// Writes one line to standard error.
pub fn note(line: &str) {
    write_within_limit(io::stderr().as_fd(), &format!("{}\n", text::printable(line)));
}

/// Writes to standard output what is also saved elsewhere.
pub fn show(lines: &str) {
    write_within_limit(io::stdout().as_fd(), lines);
}

/// For the screen's thread, which holds up nothing.
pub(super) fn write_patiently(lines: &str) {
    write(io::stderr().as_fd(), lines, PollTimeout::NONE);
}

/// Calls `is_done` with the time that it may wait, for as long as somebody reads.
pub(super) fn wait_while_read(is_done: impl Fn(std::time::Duration) -> bool) {
    let patience = std::time::Duration::from_millis(PATIENCE_MILLISECONDS.load(Relaxed).max(1000) as u64);
    let mut writes = WRITES.load(Relaxed);
    while !is_done(patience) {
        if std::mem::replace(&mut writes, WRITES.load(Relaxed)) == writes {
            return limit_waiting(0);
        }
    }
}

fn write_within_limit(to: BorrowedFd, lines: &str) {
    let patience = PollTimeout::try_from(PATIENCE_MILLISECONDS.load(Relaxed)).unwrap_or(PollTimeout::NONE);
    if write(to, lines, patience) == Some(Errno::ETIMEDOUT) {
        limit_waiting(0);
    }
}

/// Returns why it gave up, which there is nowhere to report. It takes no lock, since a thread
/// that waits for a reader would hold it.
fn write(to: BorrowedFd, lines: &str, patience: PollTimeout) -> Option<Errno> {
    let stamp =
        HAS_STAMPS.load(Relaxed).then(|| jiff::Zoned::now().strftime("%Y-%m-%dT%H:%M:%S%:z ").to_string());
    let stamped = lines.split_inclusive('\n').flat_map(|line| [stamp.as_deref().unwrap_or_default(), line]);
    let bytes = stamped.collect::<String>().into_bytes();
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        // A pipe that is ready takes this much without blocking.
        let part = &rest[..rest.len().min(libc::PIPE_BUF)];
        let ready = poll(&mut [PollFd::new(to, PollFlags::POLLOUT)], patience);
        match ready
            .and_then(|ready| if ready > 0 { nix::unistd::write(to, part) } else { Err(Errno::ETIMEDOUT) })
        {
            Ok(count) => rest = &rest[count..],
            Err(Errno::EINTR | Errno::EAGAIN) => continue,
            Err(error) => return Some(error),
        }
        WRITES.fetch_add(1, Relaxed);
    }
    None
}
