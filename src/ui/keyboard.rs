//! Reads Enter in the terminal's own line mode, so that no setting is ever changed or left behind.

use std::io;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{FlushArg, LocalFlags, tcflush, tcgetattr};
use nix::unistd::{getpgrp, read, tcgetpgrp};

/// A terminal that controls no job of ours has no background either.
pub fn is_foreground(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).map_or(true, |group| group == getpgrp())
}

/// Whether llem may read keys. In the background, a read would stop it with SIGTTIN.
pub fn is_ours() -> bool {
    io::IsTerminal::is_terminal(&io::stdin()) && is_foreground(io::stdin())
}

pub fn echoes() -> bool {
    tcgetattr(io::stdin()).is_ok_and(|settings| settings.local_flags.contains(LocalFlags::ECHO))
}

pub fn discard() {
    if is_ours() {
        let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    }
}

/// Consumes the lines typed so far, and counts them.
pub fn take_lines() -> usize {
    let stdin = io::stdin();
    let is_ready = || poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
    let (mut lines, mut typed) = (0, [0; 256]);
    while is_ours() && is_ready() {
        let Ok(count @ 1..) = read(&stdin, &mut typed) else { break };
        lines += typed[..count].iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    }
    lines
}
