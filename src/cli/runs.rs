//! Creating, opening and taking a run's folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::wait::wait_for;
use super::{holders, output};
use crate::record::{Refuse, text};
use crate::store::study_files::StudyFiles;
use crate::store::{Definition, History, Holder, Lock, Request, Role, RunFolder, find_run, layout};
use crate::study::{Loaded, Study};
use crate::sys::tree;
use crate::{refuse, slurm, sys};

/// An llem that has just been killed holds its lock for a moment more.
const DYING_SECONDS: f64 = 0.5;

/// Opens a run to look at it.
pub fn open_run(dir: &Path) -> anyhow::Result<RunFolder> {
    open_with_jobs(dir).map(|(run, _)| run)
}

pub fn open_with_jobs(dir: &Path) -> anyhow::Result<(RunFolder, Vec<slurm::SeenJob>)> {
    let mut run = RunFolder::open(dir)?;
    for place in run.damage.iter().take(5) {
        output::warn(&format!("{place} is damaged, so what it recorded is missing here"));
    }
    let jobs = slurm::observe(&mut run).unwrap_or_else(|error| {
        output::warn(&format!("cannot tell whether this run's jobs are alive: {error:#}"));
        Vec::new()
    });
    Ok((run, jobs))
}

pub fn remove_gaps(study: &mut Study) {
    let execution = &mut study.execution;
    (execution.config_gap_seconds, execution.cycle_gap_seconds, execution.cool_down) = (0.0, 0.0, None);
    execution.heat_up = None;
}

/// Where a new run will go.
pub fn choose_dir(out: Option<&Path>, study_name: &str) -> anyhow::Result<PathBuf> {
    let unused = || (1..).map(|attempt| layout::default_dir(study_name, attempt)).find(|dir| !dir.exists());
    let dir = out.map(Path::to_owned).or_else(unused).unwrap_or_default();
    if std::path::absolute(&dir).ok().is_none_or(|dir| dir.to_str().is_none()) {
        refuse!("cannot put a run in {}: its path must be UTF-8 text; choose another --out", dir.display());
    }
    layout::check_free(&dir).map(|()| dir)
}

/// A run that is not on disk yet.
pub fn draft(dir: &Path, loaded: Loaded, files: StudyFiles, no_gaps: bool) -> RunFolder {
    let Loaded { mut study, path, root, overrides, .. } = loaded;
    if no_gaps {
        remove_gaps(&mut study);
    }
    let created_at = jiff::Timestamp::now();
    let definition =
        Definition { created_at, study_file: path, root, dir_in_root: None, overrides, no_gaps, files };
    RunFolder::new(dir, definition, study, History::default())
}

/// Makes the folder, or another if a second llem had the same idea in the same second. Any other failure shows
/// when the folder is written to.
pub fn claim(dir: &mut PathBuf, study_name: &str) -> anyhow::Result<()> {
    while fs::create_dir_all(layout::RESULTS).and_then(|()| fs::create_dir(&dir)).is_err_and(|_| dir.exists())
    {
        *dir = choose_dir(None, study_name)?;
    }
    Ok(())
}

/// Puts a draft on disk. `may_rename` says that its folder's name was llem's choice.
pub fn create(run: &mut RunFolder, may_rename: bool) -> anyhow::Result<Lock> {
    if may_rename {
        claim(&mut run.dir, &run.study.name)?;
    }
    let dir = &run.dir;
    fs::create_dir_all(dir)
        .and_then(|()| layout::sync_parent(dir))
        .with_context(|| format!("cannot create {}; choose another folder with --out", dir.display()))
        .or_refuse()?;
    let Some(lock) = Lock::try_take(dir).or_refuse()? else { return in_use(dir) };
    layout::check_free(dir)?;
    let in_root = |dir: PathBuf| Some(dir.strip_prefix(&run.definition.root).ok()?.to_owned());
    run.definition.dir_in_root = dir.canonicalize().ok().and_then(in_root);
    run.definition.write(dir, &run.study).inspect_err(|_| {
        // Half a copy would make the folder look taken. If it stays, the next `exec` names it.
        if !dir.join(layout::DEFINITION).exists() {
            let _ = fs::remove_dir_all(dir.join(layout::STUDY_FILES));
        }
    })?;
    Ok(lock)
}

fn in_use<T>(dir: &Path) -> anyhow::Result<T> {
    refuse!(
        "{} is in use by {}; watch it with `llem status`, end it with `llem stop`, or resume with --takeover",
        dir.display(),
        Holder::describe(dir)
    )
}

/// Becomes the one llem of an existing run, once nothing else is at work on it.
pub fn take(dir: &Path, takeover: bool) -> anyhow::Result<(RunFolder, Lock)> {
    if !wait_for(DYING_SECONDS, || !Lock::is_held(dir)) {
        if !takeover {
            return in_use(dir);
        }
        holders::stop_holder(dir, &Request::Takeover)?;
    }
    let Some(lock) = Lock::try_take(dir)? else { return in_use(dir) };
    let mut run = RunFolder::open(dir)?;
    let has_ended = || !Lock::has_keepers(dir) && !has_orphaned_keeper(&run);
    if run.history.jobs.is_empty() && !wait_for(DYING_SECONDS, has_ended) {
        output::note("Waiting for the last attempt's processes to end...");
        wait_for(f64::INFINITY, has_ended);
    }
    if release_from_elsewhere(&mut run, takeover)? {
        run = RunFolder::open(dir)?;
    }
    if !run.damage.is_empty() {
        refuse!(
            "the journal is damaged at {}; restore that file from a copy, or run again what it recorded by deleting the line (for a missing file, create it empty)",
            text::list(&run.damage, 1)
        );
    }
    run.settle(&[]);
    Request::clear(dir)?;
    Ok((run, lock))
}

/// Whether a keeper is still ending an attempt for an llem that died. This needs no lock.
fn has_orphaned_keeper(run: &RunFolder) -> bool {
    let boot = sys::boot_id();
    run.history.nodes.values().any(|state| {
        let session =
            run.history.sessions.get(state.session).filter(|session| session.opened.boot_id == boot);
        let keeper = state.open.as_ref().and_then(|attempt| tree::living(attempt.keeper));
        // In a copy of a live run's folder, the keeper is still the child of the llem that started it.
        session.zip(keeper).is_some_and(|(session, keeper)| keeper.parent != session.opened.pid as i32)
    })
}

/// Deals with holders that the lock need not show: Slurm jobs, and an llem on another host.
/// True if there was one.
fn release_from_elsewhere(run: &mut RunFolder, takeover: bool) -> anyhow::Result<bool> {
    let override_it = format!("`{} --takeover` goes on regardless", run.command("resume"));
    match slurm::observe(run) {
        Ok(jobs) if jobs.iter().any(|job| job.state.is_alive()) => {
            if !takeover {
                let alive = jobs.iter().filter(|job| job.state.is_alive()).take(4);
                let alive: Vec<String> =
                    alive.map(|seen| format!("{} {}", seen.job.id, seen.state.name())).collect();
                refuse!(
                    "this run has Slurm jobs still queued or running ({}); wait for them, or end them with `{}`",
                    alive.join(", "),
                    run.command("stop")
                );
            }
            return holders::stop_jobs(&run.dir, &jobs, &Request::Takeover).map(|()| true);
        }
        Err(error) if run.live && !takeover => {
            refuse!("cannot tell whether this run's Slurm jobs have ended: {error:#}; {override_it}")
        }
        _ => {}
    }
    let holder = run
        .latest_session(Role::Whole)
        .filter(|session| session.closing.is_none())
        .map(|session| &session.opened);
    let Some(holder) = holder.filter(|holder| holder.host != sys::hostname()) else { return Ok(false) };
    if !takeover {
        refuse!(
            "llem (pid {} on {}) has not let go of this run, and may still be running there; {override_it}",
            holder.pid,
            holder.host
        );
    }
    holders::stop_remote_holder(run).map(|()| true)
}

/// Opens a run for a report, which may be sent to others.
pub fn open_for_sharing(dir: &Path) -> anyhow::Result<RunFolder> {
    open_run(&find_run(Some(dir))?).map(RunFolder::for_sharing)
}

/// Without a folder, the newest run.
pub fn open_all(dirs: &[PathBuf]) -> anyhow::Result<Vec<RunFolder>> {
    Ok(open_all_whole(dirs)?.into_iter().map(RunFolder::for_sharing).collect())
}

/// With their paths and secrets.
pub fn open_all_whole(dirs: &[PathBuf]) -> anyhow::Result<Vec<RunFolder>> {
    let given = dirs.iter().map(|dir| Some(dir.as_path())).chain(dirs.is_empty().then_some(None));
    given.map(|dir| open_run(&find_run(dir)?)).collect()
}
