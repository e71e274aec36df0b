use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::output;
use super::runs::{self, wait_for};
use crate::process::tree;
use crate::record::{Exit, NodeStatus};
use crate::run::{self, LOOK_FOR_REQUEST, Ledger, Stop};
use crate::slurm::{self, JobState, Sighting};
use crate::store::{self, Closing, Holder, Lock, Prefer, Request, Role, Run};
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
    /// End only the attempt in flight, as failed; the study goes on. Among several lanes, name its ID
    #[arg(long, value_name = "ID", require_equals = true, conflicts_with = "after_current")]
    skip: Option<Option<String>>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let is_live = |mut run: Run| slurm::observe(&mut run).is_ok() && run.live;
    let dir = store::find_run(args.dir.as_deref(), Prefer::NewestWhere(is_live))?;
    let (run, jobs) = runs::open_with_jobs(&dir)?;
    let (request, stop) = if args.after_current {
        (Request::StopAfterCurrent, Stop::AfterCurrent)
    } else {
        (Request::Stop, Stop::Requested)
    };
    if !run.live {
        output::note(&format!("{} is not running (it is {}).", dir.display(), run.status().name()));
        if args.skip.is_none() && run.history.nodes.values().any(|state| state.open.is_some()) {
            tidy_up(&dir, run.standing())?;
        }
        return Ok(Exit::SUCCESS);
    }
    if let Some(id) = args.skip {
        return skip(&run, id.as_deref()).map(|()| Exit::SUCCESS);
    }
    if run.history.jobs.is_empty() {
        stop_holder(&dir, &request)?;
    } else if jobs.is_empty() {
        refuse!("this run is on a Slurm cluster; stop it from a host where `squeue` and `scancel` work");
    } else {
        stop_jobs(&dir, &jobs, &request)?;
        tidy_up(&dir, stop.closing(false))?;
    }
    let run = runs::open_run(&dir)?;
    output::note(&format!("Stopped: {}", run.tally()));
    if !run.is_finished() {
        output::note(&format!("Go on with: {}", run.next_command()));
    }
    Ok(Exit::SUCCESS)
}

/// Does what no llem was left to do: ends the run's orphans, and writes its manifest.
fn tidy_up(dir: &Path, closing: Closing) -> anyhow::Result<()> {
    let (run, _lock) = runs::take(dir, false)?;
    let mut ledger = Ledger::new(run, Role::Whole);
    run::recover(&mut ledger, &output::note)?;
    ledger.close(Some(closing))
}

fn deliver(dir: &Path, request: &Request) -> anyhow::Result<()> {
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
pub fn stop_holder(dir: &Path, request: &Request) -> anyhow::Result<()> {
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
pub fn stop_jobs(dir: &Path, jobs: &[Sighting], request: &Request) -> anyhow::Result<()> {
    request.send(dir)?;
    let doomed = |seen: &&Sighting| {
        seen.state == JobState::Queued
            || (seen.state == JobState::Running && *request != Request::StopAfterCurrent)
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

fn skip(run: &Run, id: Option<&str>) -> anyhow::Result<()> {
    let running = run.nodes().filter(|(node, state)| !node.is_gap() && state.status() == NodeStatus::Running);
    let running: Vec<_> = running.collect();
    let chosen: Vec<_> = running.iter().filter(|(node, _)| id.is_none_or(|id| node.id == id)).collect();
    let [(node, state)] = chosen[..] else {
        if running.is_empty() {
            output::note("No attempt is in flight; there is nothing to skip.");
            return Ok(());
        }
        let choices: Vec<String> =
            running.iter().map(|(node, _)| format!("  {} --skip={}", run.command("stop"), node.id)).collect();
        refuse!("say which of the attempts in flight to skip:\n{}", choices.join("\n"));
    };
    deliver(&run.dir, &Request::Skip(node.id.clone()))?;
    let look =
        || Run::open(&run.dir).ok()?.history.nodes.get(&node.id).map(|now| (now.attempts, now.status()));
    wait_for(f64::INFINITY, || look() != Some((state.attempts, NodeStatus::Running)));
    let status = look().map_or("ended", |(_, status)| status.name());
    output::note(&format!("{} is {status}; the study goes on.", node.label(&run.study)));
    Ok(())
}
