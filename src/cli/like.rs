//! Repeating a study from a run's folder: what the folder keeps, and setting that up to run here.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;

use super::output;
use crate::record::{Machine, Refuse, text};
use crate::refuse;
use crate::store::study_files::{self, LeftOut, StudyFile, StudyFiles};
use crate::store::{self, RunFolder, layout};
use crate::study::{self, Loaded, Naming, Overrides, Study, tidy};

const MOST_FILES: usize = 40;
const MOST_COMMANDS: usize = 20;

/// The run to repeat.
pub struct Original {
    run: RunFolder,
    /// As the run lists them, but with this machine's size and hash of those that it did not keep.
    pub files: StudyFiles,
    /// What this machine has of the files that were not kept: each with its path here.
    at_hand: Vec<(StudyFile, PathBuf)>,
}

impl Original {
    /// Opens the run, and says which of its study's files are missing or have changed.
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let run = RunFolder::open(&store::find_run(Some(dir))?)?;
        let files = StudyFiles { folder: run.definition.files.folder.clone(), files: Vec::new() };
        let mut original = Self { run, files, at_hand: Vec::new() };
        if original.run.definition.files.files.is_empty() {
            output::warn(&format!("an earlier llem wrote {}, and kept no files of its study", dir.display()));
        }
        let (mut missing, mut is_hopeless) = (Vec::new(), false);
        for mut file in original.run.definition.files.files.clone() {
            if file.is_copied() {
                original.check_copy(&file)?;
            } else if file.left_out.is_some() && !original.look_for(&mut file)? {
                is_hopeless |= matches!(file.named_as, Naming::Model | Naming::Input)
                    || matches!(file.left_out, Some(LeftOut::Large | LeftOut::NoRoom));
                missing.push(file.describe());
            }
            original.files.files.push(file);
        }
        if missing.is_empty() {
            return Ok(original);
        }
        let message = format!(
            "missing here, as {} did not keep them: {}; put each at that path from this folder",
            dir.display(),
            text::list(&missing, MOST_FILES)
        );
        let study = &original.run.study;
        let may_be_made =
            !study.setup.is_empty() || study.experiments.iter().any(|each| !each.prepare.is_empty());
        if is_hopeless && !may_be_made {
            refuse!("{message} (an empty file will do for one that the study writes)");
        }
        output::warn(&format!("{message}, unless the study makes it"));
        Ok(original)
    }

    pub fn no_gaps(&self) -> bool {
        self.run.definition.no_gaps
    }

    fn copy(&self) -> PathBuf {
        self.run.dir.join(layout::STUDY_FILES)
    }

    /// The study's folder within the run's copy.
    fn kept_root(&self) -> anyhow::Result<PathBuf> {
        let root = self.files.place(&self.copy(), Path::new(""));
        root.with_context(|| format!("{} is damaged; restore it from a copy", layout::DEFINITION)).or_refuse()
    }

    fn check_copy(&self, file: &StudyFile) -> anyhow::Result<()> {
        let place = self.files.place(&self.copy(), &file.path).filter(|place| place.is_file());
        if place.and_then(|place| study_files::sha256(&place, &output::note).ok()) != file.sha256 {
            refuse!(
                "{} is missing from {}, or has changed since the run kept it; copy the run's folder again, whole",
                file.path.display(),
                self.copy().display()
            );
        }
        Ok(())
    }

    /// Looks in the working folder, and then where the original run had the file.
    fn look_for(&mut self, file: &mut StudyFile) -> anyhow::Result<bool> {
        if file.named_as == Naming::Source {
            // The run holds the evaluated study, which needs no source.
            return Ok(true);
        }
        let places = [std::path::absolute(&file.path)?, self.run.definition.root.join(&file.path)];
        let Some(here) = places.into_iter().find(|place| place.exists()) else { return Ok(false) };
        let bytes =
            file.bytes.and(here.metadata().ok().filter(|found| found.is_file())).map(|found| found.len());
        let hash =
            file.sha256.as_ref().and(bytes).and_then(|_| study_files::sha256(&here, &output::note).ok());
        if (bytes, &hash) != (file.bytes, &file.sha256) {
            (file.bytes, file.sha256) = (bytes, hash);
            output::warn(&format!("{} differs from the file that the original run had", here.display()));
        } else if file.path.is_relative() {
            output::note(&format!("Using {}", here.display()));
        }
        self.at_hand.push((file.clone(), here));
        Ok(true)
    }

    /// The study as it was evaluated for the original, and so with its IDs, under further overrides.
    pub fn study(&self, overrides: &Overrides) -> anyhow::Result<Study> {
        study::with_overrides(Study::clone(&self.run.study), overrides)
    }

    /// Gives the study a folder of its own, `work`, so that its commands cannot change the original run's copy.
    pub fn restore(&self, study: Study, overrides: Overrides, work: &Path) -> anyhow::Result<Loaded> {
        let (files, definition) = (&self.files, &self.run.definition);
        let root = if files.files.is_empty() {
            let root =
                if definition.root.is_dir() { definition.root.clone() } else { std::env::current_dir()? };
            output::note(&format!("Using the files in {}", root.display()));
            root
        } else {
            let (kept_root, root) = (self.kept_root()?, work.join(&files.folder));
            fs::create_dir_all(&root)
                .with_context(|| format!("cannot create {}", root.display()))
                .or_refuse()?;
            files.copy(&kept_root, work)?;
            for (file, here) in &self.at_hand {
                let Some(place) = files.place(work, &file.path) else { continue };
                let is_secret =
                    matches!(file.left_out, Some(LeftOut::Hidden | LeftOut::Private)) && here.is_file();
                let is_read_only = is_secret || file.named_as > Naming::Word;
                let is_originals =
                    here.canonicalize().ok() == definition.root.join(&file.path).canonicalize().ok();
                let written_since = (is_originals && !is_read_only).then(|| definition.created_at.into());
                link(&tidy(here), &std::path::absolute(&place)?, written_since)
                    .with_context(|| format!("cannot link {}", place.display()))?;
            }
            root.canonicalize()?
        };
        let path = root.join(definition.study_file.file_name().unwrap_or_default());
        let overrides = overrides.after(&definition.overrides);
        Ok(Loaded { study, sources: vec![path.clone()], path, root, overrides })
    }

    /// One line for each way in which this machine may measure differently.
    pub fn compare(&self, here: &Machine, scope: &[String]) -> Vec<String> {
        let Some(there) = self.run.history.sessions.iter().rev().find_map(|each| each.machine.as_ref())
        else {
            return vec!["The original run measured nothing, so there is no machine to compare.".into()];
        };
        let parts = |scope: &[String]| if scope.is_empty() { "nothing".into() } else { scope.join(" + ") };
        let threads =
            |machine: &Machine| machine.cpu_threads.map_or("unknown".into(), |count| count.to_string());
        let others = [
            ("the host", here.host.clone(), there.host.clone()),
            ("the number of CPU threads", threads(here), threads(there)),
            ("what is metered", parts(scope), parts(self.run.scope())),
            ("llem", here.llem_version.clone(), there.llem_version.clone()),
        ];
        let others = others.into_iter().filter(|(_, now, then)| now != then);
        let mut lines = here.differences(there);
        lines.extend(others.map(|(fact, now, then)| format!("{fact} is {now} and was {then}")));
        let engines =
            self.run.history.nodes.values().filter_map(|node| node.outcome.engine_version.as_deref());
        let engines = Vec::from_iter(BTreeSet::from_iter(engines));
        let heading =
            if lines.is_empty() { "This machine is as the original run's." } else { "On this machine:" };
        let engines =
            (!engines.is_empty()).then(|| format!("The original's engine was {}.", text::list(&engines, 5)));
        [heading.into()]
            .into_iter()
            .chain(lines.iter().map(|line| format!("  {line}")))
            .chain(engines)
            .collect()
    }
}

/// Links a file or a folder. Where kept files have made the folder, it links what that lacks.
///
/// A write through a link would change the original's results. So with `written_since`, folders are made anew, and a
/// file that has changed since then is copied.
fn link(here: &Path, place: &Path, written_since: Option<SystemTime>) -> io::Result<()> {
    let (found, placed) = (here.metadata(), place.symlink_metadata());
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    // The folder may hold this very run, and a link in it may lead back to it.
    let descends = written_since.is_some() && placed.is_err() && !place.starts_with(here);
    if here.is_dir() && (descends || placed.as_ref().is_ok_and(|placed| placed.is_dir())) {
        fs::create_dir_all(place)?;
        return fs::read_dir(here)?.try_for_each(|entry| {
            let entry = entry?;
            let is_link = entry.file_type()?.is_symlink() && entry.path().is_dir();
            link(&entry.path(), &place.join(entry.file_name()), written_since.filter(|_| !is_link))
        });
    }
    // Some file systems keep times to the second.
    let is_written = |since| {
        found
            .is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|at| at + Duration::from_secs(1) > since))
    };
    match placed {
        Ok(_) => Ok(()),
        Err(_) if written_since.is_some_and(is_written) => fs::copy(here, place).map(drop),
        Err(_) => std::os::unix::fs::symlink(here, place),
    }
}

/// Every different command of the study, in the order in which they first run.
pub fn commands(study: &Study, all: bool) -> Vec<String> {
    let steps = |kind, steps: &[study::Step]| {
        steps.iter().map(|step| (kind, step.command.clone())).collect::<Vec<_>>()
    };
    let of_experiments = study.experiments.iter().flat_map(|each| {
        let main = if each.engine.is_some() { "engine" } else { "command" };
        let unmeasured = [("score", each.score.clone()), ("cleanup", each.cleanup.clone())];
        [("prepare", each.prepare.clone()), (main, crate::engine::shown_command(each))]
            .into_iter()
            .chain(unmeasured)
    });
    let urls = study.experiments.iter().filter_map(|each| each.engine.as_ref()?.url.clone());
    let meters = study.measurement.meters.iter().map(|meter| ("meter", meter.command.clone()));
    let once = meters.chain([("notify", study.execution.notify.clone())]).chain(steps("setup", &study.setup));
    let listed = once.chain(urls.map(|url| ("requests to", vec![url]))).chain(of_experiments);
    let mut seen = HashSet::new();
    let lines: Vec<String> = listed
        .chain(steps("finish", &study.finish))
        .filter(|(_, words)| !words.is_empty())
        .map(|(kind, words)| format!("  {kind}: {}", text::shell_words(&words)))
        .filter(|line| seen.insert(line.clone()))
        .collect();
    text::first_lines(lines, if all { usize::MAX } else { MOST_COMMANDS }, "  ")
}
