//! A real pseudo-terminal, with llem as its foreground job.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{Termios, tcgetattr};

use super::wait_until;

pub const CTRL_C: &str = "\x03";

pub struct Terminal {
    child: Child,
    master: Option<File>,
    shown: Vec<u8>,
    settings_before: Termios,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let size = Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        let settings_before = tcgetattr(&pty.master).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "xterm");
        // SAFETY: both calls are async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            });
        }
        Self {
            child: command.spawn().unwrap(),
            master: Some(pty.master.into()),
            shown: Vec::new(),
            settings_before,
        }
    }

    /// Everything written so far, escape codes included.
    pub fn shown(&mut self) -> String {
        if let Some(master) = &mut self.master {
            let _ = master.read_to_end(&mut self.shown);
        }
        String::from_utf8_lossy(&self.shown).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        wait_until(&format!("the terminal shows {text:?}"), || {
            self.shown().contains(text) || self.child.try_wait().unwrap().is_some()
        });
        assert!(self.shown().contains(text), "never saw {text:?} in:\n{}", self.shown());
    }

    pub fn press(&mut self, keys: &str) {
        self.master.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn hang_up(&mut self) {
        self.master = None;
    }

    /// Also checks that the terminal's settings are as they were. Returns all that was shown.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        wait_until("the command exits", || {
            self.shown();
            self.child.try_wait().unwrap().is_some()
        });
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.shown());
        if let Some(master) = &self.master {
            assert_eq!(tcgetattr(master).unwrap(), self.settings_before);
        }
        self.shown()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
