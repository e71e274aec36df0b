//! Picks up after an llem, and perhaps its keepers, that died.

use std::path::Path;

use anyhow::Context;

use super::job;
use super::ledger::Ledger;
use super::restore;
use super::verdict::{self, plainly};
use crate::process::{self, Ending, Job, JobControl, Keeper, Limits, LiveNote, Report, container};
use crate::record::{NodeStatus, Survivor};
use crate::store::{Attempt, End, Record, Role, SessionState, Undo, layout};
use crate::sys;
use crate::sys::tree;

pub struct Recovered {
    /// Processes that were found alive.
    pub orphans: usize,
    pub report: Report,
    /// When the attempt's processes were gone, if its keeper saw that.
    pub closed_at: Option<f64>,
}

/// What the journal must hold for the job to be undone without its keeper.
pub fn undo_of(job: &Job) -> Option<Undo> {
    let undo = || Undo {
        remove: job.remove.clone(),
        cleanup: job.cleanup.clone(),
        restore: job.restore.clone(),
        cwd: job.cwd.clone(),
        env: job.env.clone(),
    };
    (job.remove.is_some() || !job.cleanup.is_empty() || !job.restore.is_empty()).then(undo)
}

/// Ends the attempt's processes, and runs its `cleanup` and GPU restore if its keeper did not.
pub fn recover_attempt(attempt: &Attempt, dir: &Path, run_dir: &Path, limits: Limits) -> Recovered {
    let note = LiveNote::read(dir);
    let (orphans, survivors) = process::end_orphans(&attempt.token, dir, limits.grace_seconds);
    let closed_at = note.as_ref().and_then(|note| note.closed_at);
    let undo = attempt.undo.clone().and_then(|undo| match &note {
        Some(note) if note.closed_at.is_none() => Some(undo),
        Some(note) => note.removal_failed.then(|| Undo { cleanup: Vec::new(), restore: Vec::new(), ..undo }),
        // The note may have gone with its folder, and a restore can safely be done twice.
        None => (!undo.restore.is_empty()).then(|| Undo { remove: None, cleanup: Vec::new(), ..undo }),
    });
    let undone = undo.map(|undo| {
        let job = Job {
            remove: undo.remove,
            cleanup: undo.cleanup,
            restore: undo.restore,
            cwd: undo.cwd,
            env: undo.env,
            dir: dir.to_owned(),
            limits,
            ..Job::default()
        };
        undo_under_new_keeper(job, run_dir)
    });
    LiveNote::remove(dir);
    let mut report = undone.unwrap_or_default();
    report.survivors.extend(survivors);
    Recovered { orphans, report, closed_at: closed_at.filter(|_| orphans == 0) }
}

/// If no keeper can do it, each of the job's commands counts as failed.
fn undo_under_new_keeper(job: Job, run_dir: &Path) -> Report {
    let container_left = job.remove.clone();
    let is_due = [&job.cleanup, &job.restore].map(|command| !command.is_empty());
    let keeper = Keeper::start(&run_dir.join(layout::KEEPERS_LOCK), &[], &JobControl::default());
    let report =
        keeper.and_then(|mut keeper| keeper.run(job, |_| String::new()).context("its keeper was killed"));
    report.unwrap_or_else(|error| {
        let [cleanup, restore] = is_due.map(|is_due| is_due.then(|| Ending::HostFault(format!("{error:#}"))));
        Report { cleanup, restore, container_left, ..Report::default() }
    })
}

/// Closes every attempt of this role's that was left open, and says what that took.
/// Fails while one of the run's processes lives on.
pub fn recover(ledger: &mut Ledger, say: &dyn Fn(&str)) -> anyhow::Result<()> {
    let (role, boot) = (ledger.role, sys::boot_id());
    let is_ours = |other: Role| role == Role::Whole || role == other;
    let history = &ledger.run.history;
    let run_dir = std::path::absolute(&ledger.run.dir)?;
    let (study, plan) = (&ledger.run.study, &ledger.run.plan);
    let mut strays = Vec::new();
    // Servers go first, so that an attempt's `cleanup` finds the GPU free.
    for session in
        history.sessions.iter().filter(|session| session.closing.is_none() && is_ours(session.opened.role))
    {
        strays.extend(recover_servers(session, &run_dir, job::limits(study, None), say));
    }
    let mut ends = Vec::new();
    for (node, state) in &history.nodes {
        let (Some(attempt), Some(dir), Some(session)) =
            (&state.open, &state.dir, history.sessions.get(state.session))
        else {
            continue;
        };
        let opened = &session.opened;
        if !is_ours(opened.role) {
            continue;
        }
        let mut end = End {
            node: node.clone(),
            uptime: Some(sys::uptime()),
            outcome: plainly(NodeStatus::Interrupted),
            ..End::default()
        };
        let same_boot = opened.boot_id == boot;
        // Our keepers are all gone, so one that lives belongs to the run that this one was copied from.
        let is_anothers = same_boot && is_in_use(attempt);
        // The restore is left to `restore::retry`, which first makes sure that no other run has the GPU.
        let (dir, mut attempt) = (run_dir.join(dir), attempt.clone());
        let words = attempt.undo.as_mut().map(|undo| std::mem::take(&mut undo.restore)).unwrap_or_default();
        let is_restored =
            LiveNote::read(&dir).is_some_and(|note| note.closed_at.is_some() && !note.restore_failed);
        if !is_restored && !is_anothers {
            end.unrestored = restore::unrestored(&words, &opened.host, &opened.boot_id);
        }
        if (same_boot || opened.host == sys::hostname()) && !is_anothers {
            if !same_boot {
                LiveNote::forget_process(&dir);
            }
            let limits = job::limits(
                study,
                plan.nodes().map(|(_, planned)| planned).find(|planned| planned.id == *node),
            );
            let recovered = recover_attempt(&attempt, &dir, &run_dir, limits);
            describe(node, &recovered).iter().for_each(|line| say(line));
            end.uptime = recovered.closed_at.filter(|_| same_boot).or(Some(sys::uptime()));
            end.survivors = recovered.report.survivors;
        }
        ends.push(end);
    }
    let dead =
        history.sessions.iter().filter(|session| session.closing.is_none() && session.opened.boot_id == boot);
    for session in dead.filter(|session| {
        is_ours(session.opened.role)
            && tree::member(session.opened.pid as i32).is_none_or(|llem| llem.is_zombie())
    }) {
        let (token, grace) = (&session.opened.token, study.execution.grace_seconds);
        let (_, survivors) = process::end_service_orphans(token, &run_dir.join(layout::METERS), grace);
        strays.extend(survivors.into_iter().map(|survivor| (boot.clone(), survivor)));
    }
    ends.into_iter().try_for_each(|end| ledger.record(end.into()))?;
    remove_left_containers(ledger, say)?;
    restore::retry(ledger, say)?;
    check_survivors(&[&strays[..], &ledger.run.history.survivors].concat(), &boot)
}

/// Fails if one stays, since it may be using the GPU.
fn remove_left_containers(ledger: &mut Ledger, say: &dyn Fn(&str)) -> anyhow::Result<()> {
    for left in ledger.run.containers_left_here().cloned().collect::<Vec<_>>() {
        container::remove(&left.remove).with_context(|| left.describe())?;
        say("Removed the container that was left");
        ledger.record(Record::ContainerRemoved(left))?;
    }
    Ok(())
}

/// Ends the servers that a dead session still held. Returns the processes that would not end, with their boot.
fn recover_servers(
    session: &SessionState,
    run_dir: &Path,
    limits: Limits,
    say: &dyn Fn(&str),
) -> Vec<(String, Survivor)> {
    let same_boot = session.opened.boot_id == sys::boot_id();
    let mut survivors = Vec::new();
    for server in session.servers.iter().filter(|_| same_boot || session.opened.host == sys::hostname()) {
        let (dir, holder) = (run_dir.join(&server.dir), &server.holder);
        let is_anothers = same_boot && is_in_use(holder);
        // A keeper's note is there from a server's start until llem has seen it end.
        if is_anothers || LiveNote::read(&dir).is_none() {
            continue;
        }
        if !same_boot {
            LiveNote::forget_process(&dir);
        }
        let recovered = recover_attempt(holder, &dir, run_dir, limits);
        describe("an engine", &recovered).iter().for_each(|line| say(line));
        survivors.extend(recovered.report.survivors);
    }
    survivors.into_iter().map(|survivor| (session.opened.boot_id.clone(), survivor)).collect()
}

/// Whether its keeper, or its server's, still has processes. Being alive is not enough: a keeper lets go of
/// its lock a moment before it is gone, but only once it has no children.
fn is_in_use(attempt: &Attempt) -> bool {
    let has_work =
        tree::living(attempt.keeper).is_some() && !tree::descendants(attempt.keeper.pid).is_empty();
    has_work || attempt.server.as_ref().is_some_and(|server| is_in_use(&server.holder))
}

fn describe(node: &str, recovered: &Recovered) -> Vec<String> {
    let (count, plural) = (recovered.orphans, if recovered.orphans == 1 { "" } else { "es" });
    let ended = (count > 0).then(|| format!("Ended {count} process{plural} left running by {node}"));
    let cleanup = verdict::trouble(&recovered.report.cleanup)
        .map(|why| format!("warning: cleanup after {node}: {why}"));
    let container = recovered.report.container_left.as_ref();
    let container = container
        .map(|command| format!("warning: the container of {node} is left; remove it with `{command}`"));
    ended.into_iter().chain(container).chain(cleanup).collect()
}

fn check_survivors(survivors: &[(String, Survivor)], boot: &str) -> anyhow::Result<()> {
    let alive = survivors
        .iter()
        .filter(|(of_boot, survivor)| of_boot == boot && tree::living(survivor.identity).is_some());
    let messages: Vec<&str> = alive.map(|(_, survivor)| survivor.message.as_str()).collect();
    anyhow::ensure!(
        messages.is_empty(),
        "nothing is measured beside a stray process; resume once it is gone\n{}",
        messages.join("\n")
    );
    Ok(())
}
