use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::output;
use super::runs::{self, wait_for};
use crate::process::tree;
use crate::record::{Exit, NodeStatus};
use crate::run::LOOK_FOR_REQUEST;
use crate::slurm::{self, JobState, Sighting};
use crate::store::{self, Holder, Lock, Manifest, Prefer, Request, Role, Run};
use crate::{refuse, sys};

/// A live llem looks for requests every second; this leaves a network file system some more.
const REMOTE_ANSWER_SECONDS: f64 = 10.0;

/// Stop a live run, and wait until it has saved
#[derive(clap::Args)]
#[command(after_help = "Example:\n  llem stop --after-current")]
pub struct Args {
    /// The run's folder [default: the newest live run under results/]
    dir: Option<PathBuf>,
    /// Let the experiment in flight finish first
    #[arg(long)]
    after_current: bool,
    /// End only the attempt in flight, as failed; the study goes on
    #[arg(long, conflicts_with = "after_current")]
    skip: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let dir = store::find_run(args.dir.as_deref(), Prefer::NewestWhere(|run| run.live))?;
    let (run, jobs) = runs::open_with_jobs(&dir)?;
    let request = if args.after_current { Request::StopAfterCurrent } else { Request::Stop };
    if !run.live {
        output::note(&format!(
            "{} is not running (it is {}); there is nothing to stop.",
            dir.display(),
            run.status().name()
        ));
        return Ok(Exit::SUCCESS);
    }
    if args.skip {
        return skip(&run).map(|()| Exit::SUCCESS);
    }
    if run.history.jobs.is_empty() {
        stop_holder(&dir, request)?;
    } else if jobs.is_empty() {
        refuse!("this run is on a Slurm cluster; stop it from a host where `squeue` and `scancel` work");
    } else {
        stop_jobs(&dir, &jobs, request)?;
    }
    let run = runs::open_run(&dir)?;
    if !jobs.is_empty()
        && let Some(_lock) = Lock::try_take(&dir, tree::own_identity())?
    {
        Manifest::of(&run).write()?;
    }
    output::note(&format!("Stopped: {}", run.tally()));
    if !run.is_finished() {
        output::note(&format!("Go on with: {}", run.next_command()));
    }
    Ok(Exit::SUCCESS)
}

fn deliver(dir: &Path, request: Request) -> anyhow::Result<()> {
    let local = Holder::read(dir).filter(|holder| holder.boot_id == sys::boot_id());
    let process = local.and_then(|holder| tree::living(holder.identity));
    let send = |signal| {
        let _ = process.as_ref().map(|process| kill(Pid::from_raw(process.identity.pid), signal));
    };
    match request.send(dir) {
        // A full disk must not make a run unstoppable.
        Err(_) if process.is_some() && matches!(request, Request::Stop | Request::Takeover) => {
            send(Signal::SIGTERM)
        }
        sent => sent.map(|()| send(LOOK_FOR_REQUEST))?,
    }
    if process.as_ref().is_some_and(|process| process.state == 'T') {
        send(Signal::SIGCONT);
    }
    Ok(())
}

/// Stops the llem that holds the lock, and waits until it has let go.
pub fn stop_holder(dir: &Path, request: Request) -> anyhow::Result<()> {
    let holder = || Holder::read(dir).map(|holder| holder.identity);
    let asked = holder();
    output::note(&format!("Waiting for {} to save...", Holder::describe(dir)));
    // An llem that was only just starting forgets earlier requests, so ask until it has gone.
    loop {
        deliver(dir, request)?;
        if wait_for(5.0, || !Lock::is_held(dir) || holder() != asked) {
            return Ok(());
        }
    }
}

/// Asks an llem on another host to stop. One that shows no sign of it is taken for dead.
pub fn stop_remote_holder(run: &Run) -> anyhow::Result<()> {
    let execution = &run.study.execution;
    let has_cleanup = run.study.experiments.iter().any(|experiment| !experiment.cleanup.is_empty());
    let seconds = REMOTE_ANSWER_SECONDS
        + execution.grace_seconds
        + if has_cleanup { execution.cleanup_timeout_seconds } else { 0.0 };
    output::note(&format!("Asking the other host's llem to stop, and giving it {seconds:.0}s..."));
    Request::Takeover.send(&run.dir)?;
    let has_closed =
        |run: Run| run.latest_session(Role::Whole).is_some_and(|session| session.closing.is_some());
    wait_for(seconds, || Run::open(&run.dir).is_ok_and(has_closed));
    Ok(())
}

/// Ends a run's Slurm jobs, and waits until they have left the queue.
pub fn stop_jobs(dir: &Path, jobs: &[Sighting], request: Request) -> anyhow::Result<()> {
    request.send(dir)?;
    let doomed = |seen: &&Sighting| {
        seen.state == JobState::Queued
            || (seen.state == JobState::Running && request != Request::StopAfterCurrent)
    };
    // Last first, or cancelling one job would release the next.
    slurm::cancel(&jobs.iter().rev().filter(doomed).map(|seen| seen.job.id.clone()).collect::<Vec<_>>())?;
    output::note("Waiting for the Slurm jobs to save and end...");
    let mut run = Run::open(dir)?;
    while slurm::observe(&mut run)?.iter().any(|seen| seen.state.is_alive()) {
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

fn skip(run: &Run) -> anyhow::Result<()> {
    let in_flight = |run: &Run| -> Vec<(String, u32)> {
        let running =
            run.nodes().filter(|(node, state)| !node.is_gap() && state.status() == NodeStatus::Running);
        running.map(|(node, state)| (node.label(&run.study), state.attempts)).collect()
    };
    let attempts = in_flight(run);
    if attempts.is_empty() {
        output::note("No attempt is in flight; there is nothing to skip.");
        return Ok(());
    }
    deliver(&run.dir, Request::Skip)?;
    wait_for(f64::INFINITY, || {
        Run::open(&run.dir)
            .map_or(true, |run| in_flight(&run).iter().all(|attempt| !attempts.contains(attempt)))
    });
    attempts.iter().for_each(|(label, _)| output::note(&format!("Ended {label}; the study goes on.")));
    Ok(())
}
