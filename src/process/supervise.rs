//! Runs one command to its end, and then ends whatever it started.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::activity::Activity;
use super::children::Children;
use super::events::Events;
use super::live_note::LiveNoteFile;
use super::protocol::{Ending, Job, Urgency, Usage};
use super::sweep::{self, ProcessSet};
use crate::record::Survivor;
use crate::study::Study;
use crate::sys;
use crate::sys::tree::{self, Identity, ProcessInfo};

/// What is left of a clean-up's time limit once the user has asked for force.
const FORCED_UNDO_SECONDS: f64 = 5.0;

/// How long an engine's leader may take to stop its workers and exit, unless the grace is longer.
pub const ENGINE_STOP_SECONDS: f64 = 15.0;
const WATCH_SECONDS: f64 = 0.1;
/// Waking this much later than planned means that the keeper itself stood still.
const PAUSED_SECONDS: f64 = 2.0;

/// A server gives its engine's leader time to exit, and then the rest their grace.
fn server_stop_seconds(grace: f64) -> f64 {
    ENGINE_STOP_SECONDS.max(grace) + grace + 1.0
}

/// How long any of the study's attempts may take to end, with its engine and its `cleanup`.
pub fn longest_ending_seconds(study: &Study) -> f64 {
    let execution = &study.execution;
    let endings = study.experiments.iter().map(|experiment| {
        let grace = experiment.grace_seconds.unwrap_or(execution.grace_seconds);
        let engine = experiment.own_engine().map_or(0.0, |_| server_stop_seconds(grace));
        let cleanup = if experiment.cleanup.is_empty() { 0.0 } else { execution.cleanup_timeout_seconds };
        grace + engine + cleanup
    });
    endings.fold(execution.grace_seconds, f64::max)
}

/// What a command is for, which decides its limits.
#[derive(Clone, Copy, PartialEq)]
pub enum CommandRole {
    Measured,
    /// Not measured, but under the attempt's limits.
    Unmeasured,
    /// Has no limits, and is asked to stop before the processes below it are.
    Server,
    /// Runs however the attempt ended, under a time limit of its own.
    Undo,
    /// As `Undo`, but llem's own: it runs in `/`, so that it depends on no folder.
    Restore,
}

impl CommandRole {
    pub fn undoes(self) -> bool {
        matches!(self, Self::Undo | Self::Restore)
    }
}

pub struct Supervisor<'a> {
    pub job: &'a Job,
    pub events: &'a mut Events,
    /// Of the last command that started.
    pub usage: Option<Usage>,
    pub leftovers: usize,
    pub leftovers_were_busy: bool,
    pub paused_seconds: f64,
    note: Option<LiveNoteFile>,
    survivors: Vec<Survivor>,
}

impl<'a> Supervisor<'a> {
    pub fn new(job: &'a Job, events: &'a mut Events, note: Option<LiveNoteFile>) -> Self {
        Self {
            job,
            events,
            note,
            usage: None,
            leftovers: 0,
            leftovers_were_busy: false,
            paused_seconds: 0.0,
            survivors: Vec::new(),
        }
    }

    pub fn run(&mut self, words: &[String], role: CommandRole, stdout: &File, stderr: &File) -> Ending {
        (self.usage, self.paused_seconds) = (None, 0.0);
        if !role.undoes() && (self.events.ending.is_some() || !self.survivors.is_empty()) {
            return Ending::Interrupted;
        }
        let (leader, began) = match self.spawn(words, role, stdout, stderr) {
            Ok(started) => started,
            Err(error) => return self.explain(words, role, &error),
        };
        let identity = tree::identity_of(leader);
        if let Some(note) = &mut self.note {
            note.began(identity);
        }
        let mut children =
            Children { leader: Some(leader), status: None, usage: Usage { began, ..Usage::default() } };
        let server_keeper =
            self.job.server.map(|server| server.keeper.pid).filter(|_| role == CommandRole::Measured);
        let mut activity =
            Activity::new([stdout, stderr], self.job.limits.stall_seconds, server_keeper, began);
        let ending = self.watch(role, &mut children, &mut activity);
        let grace = self.job.limits.grace_seconds;
        if let Some(identity) = identity.filter(|_| role == CommandRole::Server) {
            sweep::end_leader(
                &mut Descendants { events: self.events, children: &mut children },
                identity,
                server_stop_seconds(grace),
            );
        }
        let is_gone = children.is_gone();
        let mut usage = children.usage;
        self.leftovers = 0;
        if !is_gone {
            let left = tree::descendants(tree::own_pid());
            // Their work so far was the command's; what they do while dying is not.
            usage.cpu_seconds += left.iter().map(|member| member.cpu_seconds).sum::<f64>();
            self.leftovers = left.iter().filter(|member| !member.is_zombie()).count();
            let is_result = role == CommandRole::Measured && ending == Ending::SUCCESS;
            self.leftovers_were_busy = is_result && self.leftovers > 0 && self.are_busy(&mut children);
            let left = if is_result { tree::descendants(tree::own_pid()) } else { left };
            self.survivors =
                sweep::sweep(&mut Descendants { events: self.events, children: &mut children }, &left, grace);
        }
        self.usage = Some(Usage { max_rss_bytes: children.usage.max_rss_bytes, ..usage });
        ending
    }

    /// Watches what a command left running for a moment.
    fn are_busy(&mut self, children: &mut Children) -> bool {
        let used = || {
            sys::reaped_cpu_seconds()
                + tree::descendants(tree::own_pid()).iter().map(|it| it.cpu_seconds).sum::<f64>()
        };
        let (before, until) = (used(), sys::monotonic() + WATCH_SECONDS);
        while self.events.ending.is_none() && self.events.wait(until) < until && !children.is_gone() {}
        let is_runnable = |member: &ProcessInfo| matches!(member.state, 'R' | 'D');
        !children.is_gone()
            && (used() - before > WATCH_SECONDS / 4.0
                || tree::descendants(tree::own_pid()).iter().any(is_runnable))
    }

    fn spawn(
        &self,
        words: &[String],
        role: CommandRole,
        stdout: &File,
        stderr: &File,
    ) -> io::Result<(i32, f64)> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        let cwd = if role == CommandRole::Restore { Path::new("/") } else { &self.job.cwd };
        command.args(arguments).envs(&self.job.env).current_dir(cwd);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        // This also makes it a real fork, so that the child's peak memory does not start at ours.
        sys::in_new_session(&mut command);
        let began = sys::monotonic();
        Ok((command.spawn()?.id() as i32, began))
    }

    fn explain(&self, words: &[String], role: CommandRole, error: &io::Error) -> Ending {
        let program = words.first().map_or("", String::as_str);
        if let Some(fix) = super::host_shortage(error) {
            return Ending::HostFault(format!("cannot start `{program}`: {error}; {fix}"));
        }
        if role != CommandRole::Restore && !self.job.cwd.is_dir() {
            let gone = format!("its working folder {} does not exist", self.job.cwd.display());
            return if self.job.dir.is_dir() {
                Ending::NotStarted(format!("{gone}; check `cwd`"))
            } else {
                Ending::HostFault(format!("{gone}, and nor does the run's; resume it where it is now"))
            };
        }
        let why = match error.kind() {
            io::ErrorKind::NotFound if !program.contains('/') => {
                "not found on PATH; install it or give its full path"
            }
            io::ErrorKind::NotFound if self.job.cwd.join(program).exists() => {
                "the interpreter on its #! line was not found; check that line, and that it does not end in CRLF"
            }
            io::ErrorKind::NotFound => "no such file; relative paths start from the command's working folder",
            io::ErrorKind::PermissionDenied => "permission denied; make it executable with chmod +x",
            _ => &error.to_string(),
        };
        Ending::NotStarted(format!("cannot start `{program}`: {why}"))
    }

    fn watch(&mut self, role: CommandRole, children: &mut Children, activity: &mut Activity) -> Ending {
        let limits = self.job.limits;
        let is_undo = role.undoes();
        let mut timeout = if is_undo { Some(limits.cleanup_timeout_seconds) } else { limits.timeout_seconds };
        let began = children.usage.began;
        let is_watched = self.note.is_some() && role != CommandRole::Server;
        loop {
            let deadline = began + timeout.unwrap_or(f64::INFINITY);
            let next_look = if is_watched { activity.next_look() } else { f64::INFINITY };
            let planned = deadline.min(next_look);
            let (fell_asleep, now) = (sys::monotonic(), self.events.wait(planned));
            if now > planned + PAUSED_SECONDS || self.events.continued_at == Some(now) {
                self.paused_seconds += now - fell_asleep;
            }
            children.is_gone();
            children.usage.ended = now;
            if !is_undo && self.events.ending.is_some() {
                return Ending::Interrupted;
            }
            if let Some(status) = children.status {
                return self.judge(status, role, now);
            }
            if let Some(seconds) = timeout.filter(|_| now >= deadline) {
                return Ending::TimedOut(seconds);
            }
            if is_undo && self.events.ending == Some(Urgency::Immediate) {
                timeout = timeout.map(|seconds| seconds.min(now - began + FORCED_UNDO_SECONDS));
            }
            if let Some(note) = self.note.as_mut().filter(|_| now >= next_look) {
                let idle_since = activity.look(now, std::mem::take(&mut self.events.progressed));
                note.idle_since(idle_since);
                let stalled =
                    |seconds: &f64| !is_undo && idle_since.is_some_and(|since| now - since >= *seconds);
                if let Some(seconds) = limits.stall_seconds.filter(stalled) {
                    return Ending::Stalled(seconds);
                }
            }
        }
    }

    /// A batch system signals every process at once, so the command can die of an interrupt that
    /// has yet to reach the keeper. Slurm announces one with SIGCONT.
    fn judge(&mut self, status: ExitStatus, role: CommandRole, now: f64) -> Ending {
        let announced = self.events.continued_at.is_some_and(|at| now - at < 2.0);
        let like_a_signal = status.code().is_none_or(|code| code > 128);
        let patience = if announced { 1.0 } else { 0.1 };
        if !role.undoes() && (announced || like_a_signal) {
            while self.events.ending.is_none() && self.events.wait(now + patience) < now + patience {}
            if self.events.ending.is_some() {
                return Ending::Interrupted;
            }
        }
        status.code().map_or_else(|| Ending::Signalled(status.signal().unwrap_or_default()), Ending::Exited)
    }

    /// Has a server's keeper end its server, and waits until it has. That keeper has its own time limits.
    pub fn end_keeper(&mut self, keeper: Identity) {
        let mut next_signal = 0.0;
        while tree::living(keeper).is_some() {
            let now = sys::monotonic();
            // Repeated, since a keeper forgets a signal that came before its job.
            if now >= next_signal {
                next_signal = now + 1.0;
                if [Signal::SIGTERM, Signal::SIGCONT]
                    .iter()
                    .any(|&signal| kill(Pid::from_raw(keeper.pid), signal).is_err())
                {
                    return;
                }
            }
            self.events.wait(now + 0.005);
        }
    }

    /// Ends the attempt's record, and returns the processes that could not be ended.
    pub fn close(self, restore_failed: bool, removal_failed: bool) -> Vec<Survivor> {
        if let Some(note) = self.note {
            note.close(self.events.llem_is_gone, restore_failed, removal_failed);
        }
        self.survivors
    }
}

struct Descendants<'a> {
    events: &'a mut Events,
    children: &'a mut Children,
}

impl ProcessSet for Descendants<'_> {
    fn is_gone(&mut self) -> bool {
        self.children.is_gone()
    }

    fn find(&mut self) -> Vec<ProcessInfo> {
        sweep::kill_newest_children();
        tree::descendants(tree::own_pid())
    }

    fn pause(&mut self, until: f64) -> Urgency {
        self.events.wait(until);
        self.events.ending.unwrap_or(Urgency::Graceful)
    }
}
