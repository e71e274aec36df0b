//! The keeper process: takes jobs from llem and runs the commands of each in turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::Context;

use super::events::Events;
use super::folder::Folder;
use super::live_note::LiveNoteFile;
use super::marks::Marks;
use super::memory;
use super::protocol::{self, *};
use super::supervise::{CommandRole, Supervisor};
use crate::record::{Exit, METRICS, UNSCORED_METRICS};
use crate::sys::tree;
use crate::sys::{self, LockKind};

/// The arguments, if there are any: a lock to share, and the inherited descriptors of the GPUs' locks.
pub fn keeper_main(arguments: &[String]) -> anyhow::Result<Exit> {
    sys::reset_inherited_signals(&[]);
    // The name is only for `ps`.
    let _ = nix::sys::prctl::set_name(c"llem-keeper");
    let gpu_locks: Vec<_> = arguments.iter().skip(1).filter_map(|fd| sys::adopt(fd.parse().ok()?)).collect();
    let ready = get_ready(arguments.first().map(Path::new));
    let greeting = ready.as_ref().map(|_| tree::own_identity()).map_err(|error| format!("{error:#}"));
    protocol::send(&mut io::stdout(), &greeting)?;
    let (mut events, _lock) = ready?;
    // Dropped before `_lock`, so that whoever waits for the run's keepers then finds the GPUs free.
    let _gpu_locks = gpu_locks;
    while let Some(instruction) = events.next_job() {
        match instruction {
            Instruction::Run(job) => {
                let report = run(&job, &mut events);
                // Nobody listens if llem has died.
                let _ = protocol::send(&mut io::stdout(), &report);
                if job.is_server {
                    break;
                }
            }
            Instruction::Serve { job, stderr_log } => return serve(&job, &stderr_log, &mut events),
            Instruction::End(_) | Instruction::Progress | Instruction::Measured(_) => {}
        }
    }
    Ok(Exit::SUCCESS)
}

fn get_ready(lock: Option<&Path>) -> anyhow::Result<(Events, Option<File>)> {
    nix::sys::prctl::set_child_subreaper(true).context("cannot become a child subreaper")?;
    let share = |path: &Path| {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        // A cluster's file system may have no locks, and there nothing depends on them.
        let held = file.inspect(|file| drop(sys::try_lock(file, LockKind::Shared)));
        held.with_context(|| format!("cannot open {}", path.display()))
    };
    Ok((Events::new().context("cannot watch for signals")?, lock.map(share).transpose()?))
}

fn serve(job: &Job, stderr_log: &Path, events: &mut Events) -> anyhow::Result<Exit> {
    let output = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    // Standard error is the service's output, so a message there would be taken for a reading.
    let Ok(mut log) = File::options().append(true).create(true).open(stderr_log) else {
        return Ok(Exit::FAILED);
    };
    let mut supervisor = Supervisor::new(job, events, None);
    if let Ending::NotStarted(why) | Ending::HostFault(why) =
        supervisor.run(&job.command, CommandRole::Unmeasured, &output, &log)
    {
        writeln!(log, "{why}")?;
    }
    Ok(Exit::SUCCESS)
}

fn run(job: &Job, events: &mut Events) -> Report {
    let folder = Folder::open(&job.dir);
    let open_files = || {
        job.files.iter().try_for_each(|(name, text)| fs::write(folder.path(name)?, text))?;
        let logs = (folder.append_to(STDOUT_LOG)?, folder.append_to(STDERR_LOG)?);
        io::Result::Ok((logs, LiveNoteFile::create(&folder)?))
    };
    let (logs, note) = match open_files() {
        Ok((logs, note)) => (Some(logs), Some(note)),
        // A job that only undoes another must run even where nothing can be written.
        Err(_) if job.command.is_empty() => (None, None),
        Err(error) => return Report { command: Some(no_storage(job, &error)), ..Report::default() },
    };
    let supervisor = Supervisor::new(job, events, note);
    let mut running = RunningJob { job, folder: &folder, supervisor, report: Report::default() };
    if let Some((stdout, stderr)) = &logs {
        running.do_work(stdout, stderr);
    }
    running.release();
    running.score();
    running.report.cleanup = running.run_logged(&job.cleanup, CommandRole::Undo, CLEANUP_LOG);
    running.report.restore = running.run_logged(&job.restore, CommandRole::Restore, GPU_LOG);
    let RunningJob { supervisor, report, .. } = running;
    let restore_failed = report.restore.as_ref().is_some_and(|ending| *ending != Ending::SUCCESS);
    Report {
        survivors: supervisor.close(restore_failed, report.container_left.is_some()),
        keeper_signal: events.signal,
        ..report
    }
}

struct RunningJob<'a> {
    job: &'a Job,
    folder: &'a Folder,
    supervisor: Supervisor<'a>,
    report: Report,
}

impl RunningJob<'_> {
    fn do_work(&mut self, stdout: &File, stderr: &File) {
        let job = self.job;
        let went_well =
            |ending: &Option<Ending>| ending.as_ref().is_none_or(|ending| *ending == Ending::SUCCESS);
        self.report.apply = self.run_logged(&job.apply, CommandRole::Unmeasured, GPU_LOG);
        if !went_well(&self.report.apply) {
            return;
        }
        self.report.prepare = self.run_logged(&job.prepare, CommandRole::Unmeasured, PREPARE_LOG);
        if !went_well(&self.report.prepare) {
            return;
        }
        self.report.check = self.run_logged(&job.check, CommandRole::Unmeasured, CONTAINER_LOG);
        if went_well(&self.report.check) && !job.command.is_empty() {
            self.report.command = Some(if job.is_server {
                self.supervisor.run(&job.command, CommandRole::Server, stdout, stderr)
            } else {
                self.measure(stdout, stderr)
            });
        }
    }

    fn measure(&mut self, stdout: &File, stderr: &File) -> Ending {
        let Self { job, supervisor, report, .. } = self;
        match self.folder.path(MARKS).and_then(|path| Marks::create(path, job.dir.join(MARKS))) {
            Ok(marks) => supervisor.events.watch_marks(marks),
            Err(error) => return no_storage(job, &error),
        }
        let oom_kills = memory::oom_kills();
        let ending = supervisor.run(&job.command, CommandRole::Measured, stdout, stderr);
        report.saw_oom_kill = ending != Ending::SUCCESS && memory::oom_kills() > oom_kills;
        (report.usage, report.paused_seconds) = (supervisor.usage, supervisor.paused_seconds);
        report.leftovers_were_busy = supervisor.leftovers_were_busy;
        // A container tool's own helpers outlive it for a moment, and are none of the command's doing.
        report.leftovers = if job.remove.is_none() { supervisor.leftovers } else { 0 };
        (report.marks, report.bad_mark) =
            supervisor.events.take_marks().map(Marks::finish).unwrap_or_default();
        ending
    }

    /// Ends what the command used outside its own tree, so that `score` and `cleanup` find the GPU free.
    fn release(&mut self) {
        let job = self.job;
        let succeeded = self.report.command == Some(Ending::SUCCESS);
        if let Some(server) = job.server.filter(|server| !(server.is_kept && succeeded)) {
            self.supervisor.end_keeper(server.keeper);
        }
        if let Some(removal) =
            job.remove.as_ref().filter(|_| self.report.command.is_some() || job.command.is_empty())
        {
            let words: [String; 5] = removal.clone().into();
            let ending = self.run_logged(&words, CommandRole::Restore, CONTAINER_LOG);
            self.report.container_left = (ending != Some(Ending::SUCCESS)).then(|| removal.clone());
        }
    }

    fn score(&mut self) {
        if self.report.command == Some(Ending::SUCCESS) && !self.job.score.is_empty() {
            let measured = self.ask_for_measurements();
            let write = |text: String| fs::write(self.folder.path(MEASURED)?, text);
            self.report.score = match measured.map(|text| write(text).and_then(|()| self.set_metrics_aside()))
            {
                Some(Ok(())) => self.run_logged(&self.job.score, CommandRole::Unmeasured, SCORE_LOG),
                Some(Err(error)) => Some(no_storage(self.job, &error)),
                None => Some(Ending::Interrupted),
            };
        }
    }

    /// Only llem knows the meters.
    fn ask_for_measurements(&mut self) -> Option<String> {
        self.report.awaits_measurements = true;
        let sent = protocol::send(&mut io::stdout(), &self.report);
        self.report.awaits_measurements = false;
        sent.ok().and_then(|()| self.supervisor.events.measurements())
    }

    /// `score` gets the copy, which it may write to even if a container made the original as root.
    fn set_metrics_aside(&self) -> io::Result<()> {
        let (metrics, aside) = (self.folder.path(METRICS)?, self.folder.path(UNSCORED_METRICS)?);
        if metrics.is_file() {
            fs::rename(&metrics, &aside)?;
            fs::copy(&aside, &metrics)?;
        }
        Ok(())
    }

    fn run_logged(&mut self, words: &[String], role: CommandRole, log: &str) -> Option<Ending> {
        if words.is_empty() {
            return None;
        }
        // A full disk is no reason to leave a container running or a GPU capped.
        let log = self.folder.append_to(log).or_else(|error| {
            if role.undoes() { File::options().write(true).open("/dev/null") } else { Err(error) }
        });
        Some(match log {
            Ok(log) => self.supervisor.run(words, role, &log, &log),
            Err(error) => no_storage(self.job, &error),
        })
    }
}

fn no_storage(job: &Job, error: &io::Error) -> Ending {
    Ending::NoStorage(format!("cannot write in {}: {error}", job.dir.display()))
}
