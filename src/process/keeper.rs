//! The keeper process: takes jobs from llem and runs the commands of each in turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::Context;

use super::marks::Marks;
use super::presence::PresenceFile;
use super::protocol::{self, *};
use super::senses::Senses;
use super::supervise::{Duty, Supervisor};
use super::tree;
use crate::record::Exit;
use crate::sys::{self, LockKind};

/// The one argument, if there is one, is a lock to share.
pub fn keeper_main(arguments: &[String]) -> anyhow::Result<Exit> {
    sys::reset_inherited_signals(&[]);
    let _ = nix::sys::prctl::set_name(c"llem-keeper");
    let ready = get_ready(arguments.first().map(Path::new));
    let greeting = ready.as_ref().map(|_| tree::own_identity()).map_err(|error| format!("{error:#}"));
    protocol::send(&mut io::stdout(), &greeting)?;
    let (mut senses, _lock) = ready?;
    while let Some(order) = senses.next_work() {
        match order {
            Order::Run(job) => {
                let report = run(&job, &mut senses);
                // Nobody listens if llem has died.
                let _ = protocol::send(&mut io::stdout(), &report);
            }
            Order::Serve { job, stderr_log } => return serve(&job, &stderr_log, &mut senses),
            Order::End(_) | Order::Progress => {}
        }
    }
    Ok(Exit::SUCCESS)
}

fn get_ready(lock: Option<&Path>) -> anyhow::Result<(Senses, Option<File>)> {
    nix::sys::prctl::set_child_subreaper(true).context("cannot become a child subreaper")?;
    let share = |path: &Path| {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        // A cluster's file system may have no locks, and there nothing depends on them.
        let held = file.inspect(|file| drop(sys::try_lock(file, LockKind::Shared)));
        held.with_context(|| format!("cannot open {}", path.display()))
    };
    Ok((Senses::new().context("cannot watch for signals")?, lock.map(share).transpose()?))
}

fn serve(job: &Job, stderr_log: &Path, senses: &mut Senses) -> anyhow::Result<Exit> {
    let output = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let Ok(mut log) = append_to(stderr_log) else { return Ok(Exit::FAILED) };
    let mut supervisor = Supervisor::new(job, senses, None);
    if let Ending::NotStarted(why) = supervisor.run(&job.command, Duty::Assist, &output, &log) {
        let _ = writeln!(log, "{why}");
    }
    Ok(Exit::SUCCESS)
}

fn run(job: &Job, senses: &mut Senses) -> Report {
    let open_files = || {
        let logs = (append_to(&job.dir.join(STDOUT_LOG))?, append_to(&job.dir.join(STDERR_LOG))?);
        io::Result::Ok((logs, PresenceFile::create(&job.dir)?))
    };
    let ((stdout, stderr), presence) = match open_files() {
        Ok(files) => files,
        Err(error) => return Report { command: Some(no_storage(&job.dir, &error)), ..Report::default() },
    };
    let mut supervisor = Supervisor::new(job, senses, Some(presence));
    let mut report = Report::default();
    let went_well = |ending: &Option<Ending>| ending.as_ref().is_none_or(|ending| *ending == Ending::SUCCESS);

    report.apply = run_logged(&mut supervisor, &job.apply, Duty::Assist, GPU_LOG);
    if went_well(&report.apply) {
        report.prepare = run_logged(&mut supervisor, &job.prepare, Duty::Assist, PREPARE_LOG);
    }
    if went_well(&report.apply) && went_well(&report.prepare) && !job.command.is_empty() {
        report.command = Some(measure(&mut supervisor, &mut report, &stdout, &stderr));
    }
    if report.command == Some(Ending::SUCCESS) && !job.score.is_empty() {
        let _ = fs::copy(job.dir.join(METRICS), job.dir.join(UNSCORED_METRICS));
        report.score = run_logged(&mut supervisor, &job.score, Duty::Assist, SCORE_LOG);
    }
    report.cleanup = run_logged(&mut supervisor, &job.cleanup, Duty::Undo, CLEANUP_LOG);
    report.restore = run_logged(&mut supervisor, &job.restore, Duty::Undo, GPU_LOG);
    report.survivors = supervisor.close();
    report.keeper_signal = senses.signal;
    report
}

fn measure(supervisor: &mut Supervisor, report: &mut Report, stdout: &File, stderr: &File) -> Ending {
    let job = supervisor.job;
    match Marks::create(job.dir.join(MARKS)) {
        Ok(marks) => supervisor.senses.watch_marks(marks),
        Err(error) => return no_storage(&job.dir, &error),
    }
    let ending = supervisor.run(&job.command, Duty::Measure, stdout, stderr);
    (report.usage, report.leftovers) = (supervisor.usage, supervisor.leftovers);
    (report.marks, report.bad_mark) = supervisor.senses.take_marks().map(Marks::finish).unwrap_or_default();
    ending
}

fn run_logged(supervisor: &mut Supervisor, words: &[String], duty: Duty, log: &str) -> Option<Ending> {
    if words.is_empty() {
        return None;
    }
    let dir = &supervisor.job.dir;
    // A full disk is no reason to leave a container running or a GPU capped.
    let log = append_to(&dir.join(log)).or_else(|error| match duty {
        Duty::Undo => append_to(Path::new("/dev/null")),
        Duty::Measure | Duty::Assist => Err(error),
    });
    Some(log.map_or_else(|error| no_storage(dir, &error), |log| supervisor.run(words, duty, &log, &log)))
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

fn no_storage(dir: &Path, error: &io::Error) -> Ending {
    Ending::NoStorage(format!("cannot write in {}: {error}", dir.display()))
}
