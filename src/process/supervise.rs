//! Runs one command to its end, and then ends whatever it started.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};

use super::activity::Activity;
use super::presence::PresenceFile;
use super::protocol::{Ending, Job, Urgency, Usage};
use super::senses::Senses;
use super::sweep::{self, Quarry};
use super::tree::{self, Member};
use crate::record::Survivor;
use crate::sys::{self, Reaped};

/// What is left of a clean-up's time limit once the user has asked for force.
const FORCED_UNDO_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Measure,
    /// Unmeasured, under the attempt's limits.
    Assist,
    /// Runs however the attempt ended, under a time limit of its own.
    Undo,
}

pub struct Supervisor<'a> {
    pub job: &'a Job,
    pub senses: &'a mut Senses,
    /// Of the last command that started.
    pub usage: Option<Usage>,
    pub leftovers: usize,
    presence: Option<PresenceFile>,
    survivors: Vec<Survivor>,
}

/// What `wait4` has told of one command's tree.
struct Harvest {
    leader: i32,
    status: Option<ExitStatus>,
    usage: Usage,
    has_children: bool,
}

impl Harvest {
    fn reap(&mut self) {
        // Bounded, or a tree that keeps forking would keep the keeper from its deadlines.
        for _ in 0..1024 {
            match sys::reap() {
                Reaped::Child { pid, status, cpu_seconds, max_rss_bytes } => {
                    self.usage.cpu_seconds += cpu_seconds;
                    self.usage.max_rss_bytes = self.usage.max_rss_bytes.max(max_rss_bytes);
                    self.status = self.status.or((pid == self.leader).then_some(status));
                }
                Reaped::NoneEnded => return self.has_children = true,
                Reaped::NoChildren => return self.has_children = false,
            }
        }
    }
}

impl<'a> Supervisor<'a> {
    pub fn new(job: &'a Job, senses: &'a mut Senses, presence: Option<PresenceFile>) -> Self {
        Self { job, senses, presence, usage: None, leftovers: 0, survivors: Vec::new() }
    }

    pub fn run(&mut self, words: &[String], duty: Duty, stdout: &File, stderr: &File) -> Ending {
        self.usage = None;
        if duty != Duty::Undo && (self.senses.ending.is_some() || !self.survivors.is_empty()) {
            return Ending::Interrupted;
        }
        let (leader, began) = match self.spawn(words, stdout, stderr) {
            Ok(started) => started,
            Err(error) => return Ending::NotStarted(self.explain(words, &error)),
        };
        if let Some(presence) = &mut self.presence {
            presence.began(tree::identity_of(leader), began);
        }
        let mut harvest =
            Harvest { leader, status: None, usage: Usage { began, ..Usage::default() }, has_children: true };
        let mut activity = Activity::new([stdout, stderr], self.job.limits.stall_seconds, began);
        let ending = self.watch(duty, &mut harvest, &mut activity);
        let mut usage = harvest.usage;
        self.leftovers = 0;
        if harvest.has_children {
            let left = tree::descendants(tree::own_pid());
            // Their work so far was the command's; what they do while dying is not.
            usage.cpu_seconds += left.iter().map(|member| member.cpu_seconds).sum::<f64>();
            self.leftovers = left.iter().filter(|member| !member.is_zombie()).count();
            let grace = self.job.limits.grace_seconds;
            self.survivors =
                sweep::sweep(&mut Descendants { senses: self.senses, harvest: &mut harvest }, &left, grace);
        }
        self.usage = Some(Usage { max_rss_bytes: harvest.usage.max_rss_bytes, ..usage });
        ending
    }

    fn spawn(&self, words: &[String], stdout: &File, stderr: &File) -> io::Result<(i32, f64)> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(arguments).envs(&self.job.env).current_dir(&self.job.cwd);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        // This also makes it a real fork, so that the child's peak memory does not start at ours.
        sys::in_new_session(&mut command);
        let began = sys::monotonic();
        Ok((command.spawn()?.id() as i32, began))
    }

    fn explain(&self, words: &[String], error: &io::Error) -> String {
        let program = words.first().map_or("", String::as_str);
        if !self.job.cwd.is_dir() {
            return format!("its working folder {} does not exist; check `cwd`", self.job.cwd.display());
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
        format!("cannot start `{program}`: {why}")
    }

    fn watch(&mut self, duty: Duty, harvest: &mut Harvest, activity: &mut Activity) -> Ending {
        let limits = self.job.limits;
        let is_undo = duty == Duty::Undo;
        let mut timeout = if is_undo { Some(limits.cleanup_timeout_seconds) } else { limits.timeout_seconds };
        let began = harvest.usage.began;
        loop {
            let deadline = began + timeout.unwrap_or(f64::INFINITY);
            let next_look = if self.presence.is_some() { activity.next_look() } else { f64::INFINITY };
            let now = self.senses.wait(deadline.min(next_look));
            harvest.reap();
            harvest.usage.ended = now;
            if !is_undo && self.senses.ending.is_some() {
                return Ending::Interrupted;
            }
            if let Some(status) = harvest.status {
                return self.judge(status, duty, now);
            }
            if let Some(seconds) = timeout.filter(|_| now >= deadline) {
                return Ending::TimedOut(seconds);
            }
            if is_undo && self.senses.ending == Some(Urgency::Immediate) {
                timeout = timeout.map(|seconds| seconds.min(now - began + FORCED_UNDO_SECONDS));
            }
            if let Some(presence) = self.presence.as_mut().filter(|_| now >= next_look) {
                let idle_since = activity.look(now, std::mem::take(&mut self.senses.progressed));
                presence.idle_since(idle_since);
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
    fn judge(&mut self, status: ExitStatus, duty: Duty, now: f64) -> Ending {
        let announced = self.senses.continued_at.is_some_and(|at| now - at < 2.0);
        let like_a_signal = status.code().is_none_or(|code| code > 128);
        let patience = if announced { 1.0 } else { 0.1 };
        if duty != Duty::Undo && (announced || like_a_signal) {
            while self.senses.ending.is_none() && self.senses.wait(now + patience) < now + patience {}
            if self.senses.ending.is_some() {
                return Ending::Interrupted;
            }
        }
        status.code().map_or_else(|| Ending::Signalled(status.signal().unwrap_or_default()), Ending::Exited)
    }

    /// Ends the attempt's record, and returns the processes that could not be ended.
    pub fn close(self) -> Vec<Survivor> {
        if let Some(presence) = self.presence {
            presence.close(self.senses.llem_is_gone);
        }
        self.survivors
    }
}

struct Descendants<'a> {
    senses: &'a mut Senses,
    harvest: &'a mut Harvest,
}

impl Quarry for Descendants<'_> {
    fn is_gone(&mut self) -> bool {
        self.harvest.reap();
        !self.harvest.has_children
    }

    fn find(&mut self) -> Vec<Member> {
        sweep::kill_newest_children();
        tree::descendants(tree::own_pid())
    }

    fn pause(&mut self, until: f64) -> Urgency {
        self.senses.wait(until);
        self.senses.ending.unwrap_or(Urgency::Graceful)
    }
}
