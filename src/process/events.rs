//! Waits for what can wake a keeper: llem's instructions, signals and marks.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use signal_hook::consts::*;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::marks::Marks;
use super::protocol::{Instruction, Urgency};
use crate::sys;

/// How often marks are looked for where the kernel will not announce them.
const MARK_POLL_SECONDS: f64 = 0.01;

pub struct Events {
    signals: SignalDelivery<UnixStream, SignalOnly>,
    partial_line: Vec<u8>,
    work: VecDeque<Instruction>,
    watch: Option<Inotify>,
    marks: Option<(Marks, Option<WatchDescriptor>)>,
    pub llem_is_gone: bool,
    /// Whether, and how urgently, the job is to end.
    pub ending: Option<Urgency>,
    /// The signal that set `ending`, if one did.
    pub signal: Option<i32>,
    /// When SIGCONT last came.
    pub continued_at: Option<f64>,
    /// Set by progress that shows in no log and no CPU time.
    pub progressed: bool,
    measured: Option<String>,
}

impl Events {
    pub fn new() -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        let watched = [SIGCHLD, SIGCONT, SIGXFSZ, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
        Ok(Self {
            signals: SignalDelivery::with_pipe(read, write, SignalOnly, watched)?,
            partial_line: Vec::new(),
            work: VecDeque::new(),
            watch: None,
            marks: None,
            llem_is_gone: false,
            ending: None,
            signal: None,
            continued_at: None,
            progressed: false,
            measured: None,
        })
    }

    /// Sleeps until there is a job; none once llem is gone.
    pub fn next_job(&mut self) -> Option<Instruction> {
        while self.work.is_empty() && !self.llem_is_gone {
            self.wait(f64::INFINITY);
        }
        self.work.pop_front().filter(|_| !self.llem_is_gone)
    }

    /// Sleeps until llem has sent the measurements; none if the job is to end first.
    pub fn measurements(&mut self) -> Option<String> {
        self.measured = None;
        while self.measured.is_none() && self.ending.is_none() && !self.llem_is_gone {
            self.wait(f64::INFINITY);
        }
        self.measured.take()
    }

    pub fn watch_marks(&mut self, marks: Marks) {
        // One watcher serves every attempt, since closing one takes the kernel milliseconds.
        self.watch =
            self.watch.take().or_else(|| Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok());
        let watched = self
            .watch
            .as_ref()
            .and_then(|watch| watch.add_watch(marks.path(), AddWatchFlags::IN_MODIFY).ok());
        self.marks = Some((marks, watched));
    }

    pub fn take_marks(&mut self) -> Option<Marks> {
        let (marks, watched) = self.marks.take()?;
        if let (Some(watch), Some(watched)) = (&self.watch, watched) {
            // The kernel has already dropped the watch of a file that was deleted.
            let _ = watch.rm_watch(watched);
        }
        Some(marks)
    }

    /// Sleeps until something happens or CLOCK_MONOTONIC reaches `until`, and returns when it woke.
    pub fn wait(&mut self, until: f64) -> f64 {
        let unwatched = matches!(self.marks, Some((_, None)));
        let seconds = (until - sys::monotonic()).min(if unwatched { MARK_POLL_SECONDS } else { 3600.0 });
        let timeout =
            PollTimeout::try_from((seconds * 1000.0).ceil().max(0.0) as i32).unwrap_or(PollTimeout::MAX);
        let stdin = io::stdin();
        let sources = [
            Some(self.signals.get_read().as_fd()),
            (!self.llem_is_gone).then(|| stdin.as_fd()),
            self.watch.as_ref().map(AsFd::as_fd),
        ];
        let mut fds: Vec<PollFd> =
            sources.iter().flatten().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
        // It fails only when a signal interrupts it, which is a reason to wake as well.
        let _ = poll(&mut fds, timeout);
        let now = sys::monotonic();
        let mut ready = fds.iter().map(|fd| fd.any().unwrap_or(true));
        let [_, has_instructions, has_marks] =
            sources.map(|source| source.is_some() && ready.next().unwrap_or(false));

        self.read_signals(now);
        if has_instructions {
            self.read_instructions();
        }
        if let Some(watch) = self.watch.as_ref().filter(|_| has_marks) {
            // The events only wake us; the file itself is read below.
            let _ = watch.read_events();
        }
        if let Some((marks, _)) = self.marks.as_mut().filter(|_| has_marks || unwatched) {
            self.progressed |= marks.read(now);
        }
        now
    }

    fn read_signals(&mut self, now: f64) {
        for signal in self.signals.pending() {
            match signal {
                SIGCHLD | SIGXFSZ => {}
                SIGCONT => self.continued_at = Some(now),
                _ => {
                    self.signal = Some(signal);
                    self.end(Urgency::Graceful);
                }
            }
        }
    }

    fn read_instructions(&mut self) {
        let mut chunk = [0; 8192];
        match nix::unistd::read(io::stdin(), &mut chunk) {
            Err(nix::Error::EINTR) => {}
            Ok(0) | Err(_) => {
                self.llem_is_gone = true;
                self.end(Urgency::Graceful);
            }
            Ok(count) => self.partial_line.extend_from_slice(&chunk[..count]),
        }
        while let Some(end) = self.partial_line.iter().position(|&byte| byte == b'\n') {
            let line: Vec<u8> = self.partial_line.drain(..=end).collect();
            match serde_json::from_slice(&line) {
                Ok(Instruction::End(urgency)) => self.end(urgency),
                Ok(Instruction::Progress) => self.progressed = true,
                Ok(Instruction::Measured(text)) => self.measured = Some(text),
                Ok(work) => {
                    // An earlier request to end was meant for the previous job.
                    (self.ending, self.signal, self.continued_at) = (None, None, None);
                    self.work.push_back(work);
                }
                Err(_) => self.llem_is_gone = true,
            }
        }
    }

    fn end(&mut self, urgency: Urgency) {
        self.ending = self.ending.max(Some(urgency));
    }
}
