use std::path::{Path, PathBuf};

use anyhow::Context;

use super::conduct::{self, Held, RunFlags};
use super::study_args::EvaluationArgs;
use super::{detach, output, runs};
use crate::record::{Exit, NodeStatus, Refuse, text};
use crate::refuse;
use crate::run::{self, Inbox, Ledger, Revision, Wishes};
use crate::store::{self, Definition, Manifest, Prefer, Role, Run};
use crate::study::{self, Overrides, Study};

const LISTED: usize = 10;

/// Go on with a run, repeating nothing that has finished
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  llem resume\n  llem resume results/my-study-20260101-120000 --replan --dry-run"
)]
pub struct Args {
    /// The run's folder [default: the newest unfinished run under results/]
    dir: Option<PathBuf>,
    #[command(flatten)]
    changes: Changes,
    /// Only show what would run
    #[arg(long)]
    dry_run: bool,
    /// Stop the llem or the Slurm jobs that hold the run, and carry on here
    #[arg(long)]
    takeover: bool,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    evaluation: EvaluationArgs,
}

/// What to change about a run before going on with it.
#[derive(clap::Args, Default)]
pub struct Changes {
    /// Run failed nodes again
    #[arg(long)]
    retry_failed: bool,
    /// Adopt the study file as it is now, keeping every finished run whose ID stands
    #[arg(long)]
    replan: bool,
    /// Repeat the node with this ID, or every run with this warning code. May be repeated
    #[arg(long, value_name = "ID|WARNING")]
    redo: Vec<String>,
    /// The study's folder, if it has moved
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// With --replan: read the study from this file from now on
    #[arg(long = "study", value_name = "FILE", requires = "replan")]
    study_file: Option<PathBuf>,
    /// With --replan: drop the --cycles, --order, --seed, --only and --no-gaps that began the run
    #[arg(long, requires = "replan")]
    whole_study: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    run::accept_signals();
    if detach::is_wanted_here(args.flags.detach && !args.dry_run) {
        return detach::hand_over();
    }
    let dir = store::find_run(args.dir.as_deref(), args.changes.preference())?;
    let seen = runs::open_run(&dir)?;
    let is_at_rest = seen.is_finished() && seen.damage.is_empty() && !seen.live;
    if is_at_rest && args.changes.is_empty() && !args.dry_run && Manifest::of(&seen).is_written() {
        output::note(&format!("{} has finished; there is nothing to resume.", dir.display()));
        return Ok(conduct::conclude(&seen, None));
    }
    // Read before anything is stopped, so that a mistake costs a live run nothing.
    let (definition, replan) = args.changes.read_study(&seen, &args.evaluation.limits())?;
    if args.dry_run {
        let revision = args.changes.revise(&seen, definition, replan)?;
        return output::print(&(describe(&revision, true).join("\n") + "\n")).map(|()| Exit::SUCCESS);
    }
    if seen.live && args.takeover {
        args.changes.revise(&seen, definition.clone(), replan.clone())?;
    }
    drop(seen);

    let (run, lock) = runs::take(&dir, args.takeover)?;
    let mut ledger = Ledger::new(run, Role::Whole);
    run::recover(&mut ledger, &output::note)?;
    let revision = args.changes.revise(&ledger.run, definition, replan)?;
    describe(&revision, false).iter().for_each(|line| output::note(line));
    if revision.to_run.is_empty() {
        revision.apply(&mut ledger)?;
        ledger.close(None)?;
        return Ok(conduct::conclude(&ledger.run, None));
    }
    conduct::check_api_keys(&revision.study)?;
    let lanes = args.flags.lanes.devices();
    let meters = conduct::open_meters(
        &ledger.run,
        &revision.study,
        &revision.definition.root,
        lanes,
        lanes.len() > 1,
    )?;
    let inbox = Inbox::open()?;
    revision.apply(&mut ledger)?;
    output::note(&format!("Resuming {}: {}", dir.display(), ledger.run.tally()));
    conduct::conduct(Held { ledger, lock, inbox }, meters, &args.flags, args.changes.replan)
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        !self.retry_failed && !self.replan && self.redo.is_empty() && self.root.is_none()
    }

    fn preference(&self) -> Prefer {
        if self.replan || !self.redo.is_empty() {
            Prefer::Newest
        } else if self.retry_failed {
            Prefer::NewestWhere(|run| !run.is_finished() || run.has(NodeStatus::Failed))
        } else {
            Prefer::NewestWhere(|run| !run.is_finished())
        }
    }

    /// The run's definition as it is to be, and with `--replan` its study.
    pub fn read_study(
        &self,
        run: &Run,
        limits: &study::Limits,
    ) -> anyhow::Result<(Definition, Option<Study>)> {
        let mut definition = self.locate(run)?;
        if self.whole_study {
            (definition.overrides, definition.no_gaps) = (Overrides::default(), false);
        }
        let file = self.study_file.clone().unwrap_or_else(|| in_either_language(&definition.study_file));
        let loaded = study::load(&file, &definition.overrides, limits).map(|mut loaded| {
            if definition.no_gaps {
                runs::remove_gaps(&mut loaded.study);
            }
            loaded
        });
        if self.replan {
            let loaded = loaded?;
            conduct::check_workloads(&loaded.study, &loaded.root)?;
            (definition.study_file, definition.root) = (loaded.path, loaded.root);
            return Ok((definition, Some(loaded.study)));
        }
        let news = match loaded {
            Ok(loaded) if loaded.study == *run.study => return Ok((definition, None)),
            Ok(_) => "has changed since this run was planned (--replan adopts the change)",
            Err(_) if file.exists() => "has changed, and no longer evaluates",
            Err(_) => "is gone",
        };
        output::note(&format!("note: {} {news}; going on with the study as first evaluated", file.display()));
        Ok((definition, None))
    }

    fn locate(&self, run: &Run) -> anyhow::Result<Definition> {
        let mut definition = run.definition.clone();
        if let Some(root) = &self.root {
            let found = root.canonicalize().ok().filter(|root| root.is_dir());
            definition.move_root(
                found.with_context(|| format!("--root {} is no folder", root.display())).or_refuse()?,
            );
        } else if let Some(root) = run.dir.canonicalize().ok().and_then(|dir| definition.root_around(&dir)) {
            output::note(&format!(
                "note: the study's folder is now {}; --root names another",
                root.display()
            ));
            definition.move_root(root);
        }
        if !definition.root.is_dir() && self.study_file.is_none() {
            refuse!(
                "the study's folder {} is gone; say where it is now with --root DIR",
                definition.root.display()
            );
        }
        Ok(definition)
    }

    pub fn revise(
        &self,
        run: &Run,
        definition: Definition,
        replan: Option<Study>,
    ) -> anyhow::Result<Revision> {
        Revision::new(run, Wishes { replan, definition, retry_failed: self.retry_failed, redo: &self.redo })
    }
}

/// The file, or if it is gone its twin in another language.
fn in_either_language(file: &Path) -> PathBuf {
    let twins = ["ncl", "dhall", "json"].map(|extension| file.with_extension(extension));
    twins.into_iter().find(|twin| !file.exists() && twin.exists()).unwrap_or_else(|| file.to_owned())
}

pub fn describe(revision: &Revision, with_work: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let Revision { kept, added, dropped, repeated, .. } = revision;
    if revision.is_replan {
        let failures = revision.kept_failures;
        let failed =
            if failures > 0 { format!(" ({failures} as failed: see --retry-failed)") } else { String::new() };
        lines.push(format!(
            "Replan: {kept} kept{failed}, {} added, {} dropped, {} to run again",
            added.len(),
            dropped.len(),
            repeated.len()
        ));
    }
    lines.extend(revision.changed_inputs.iter().map(|path| format!("Changed input: {}", path.display())));
    let work = if with_work { revision.to_run.as_slice() } else { &[] };
    for (heading, labels) in
        [("Added", added.as_slice()), ("Dropped", dropped), ("To run again", repeated), ("Would run", work)]
    {
        lines.extend((!labels.is_empty()).then(|| format!("{heading} ({}):", labels.len())));
        lines.extend(labels.iter().take(LISTED).map(|label| format!("  {}", text::printable(label))));
        lines.extend((labels.len() > LISTED).then(|| format!("  … and {} more", labels.len() - LISTED)));
    }
    lines.extend((with_work && work.is_empty()).then(|| "Nothing is left to run.".to_owned()));
    lines
}
