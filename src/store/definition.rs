//! `run.json`: the evaluated study, and where it came from.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::layout::{self, DEFINITION, EARLIER_DEFINITIONS, STUDY_FILES};
use super::study_files::StudyFiles;
use crate::record::Refuse;
use crate::study::{Overrides, Study};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub created_at: Timestamp,
    pub study_file: PathBuf,
    /// The study's folder, from which relative paths start.
    pub root: PathBuf,
    /// Where the run's folder stood in `root`, to find the latter when both have moved.
    pub dir_in_root: Option<PathBuf>,
    pub overrides: Overrides,
    pub no_gaps: bool,
    /// Empty in a run of format 1.
    #[serde(default)]
    pub files: StudyFiles,
}

#[derive(Serialize, Deserialize)]
struct Document<D, S> {
    format: u32,
    origin: D,
    study: S,
}

impl Definition {
    pub(super) fn read(dir: &Path) -> anyhow::Result<(Self, Study)> {
        let path = dir.join(DEFINITION);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display())).or_refuse()?;
        match serde_json::from_slice::<Document<Self, Study>>(&bytes) {
            Ok(document) => {
                super::check_format(document.format, &path)?;
                Ok((document.origin, document.study))
            }
            Err(error) => {
                super::check_format_of_document(&bytes, &path)?;
                crate::refuse!(
                    "{}:{} is damaged ({error}); restore it from a copy",
                    path.display(),
                    error.line()
                )
            }
        }
    }

    fn read_alone(dir: &Path) -> Option<Self> {
        let file = BufReader::new(File::open(dir.join(DEFINITION)).ok()?);
        let document: Document<Self, serde::de::IgnoredAny> = serde_json::from_reader(file).ok()?;
        Some(document.origin)
    }

    /// The studies that replans have replaced, newest first. A copy that a crash cut short is left out.
    pub fn earlier_studies(dir: &Path) -> Vec<Study> {
        let files = (1..)
            .map_while(|number| fs::read(dir.join(EARLIER_DEFINITIONS).join(format!("{number}.json"))).ok());
        let documents =
            files.filter_map(|bytes| serde_json::from_slice::<Document<Self, Study>>(&bytes).ok());
        let mut studies: Vec<Study> = documents.map(|document| document.study).collect();
        studies.reverse();
        studies
    }

    pub(super) fn created_at(dir: &Path) -> Option<Timestamp> {
        Some(Self::read_alone(dir)?.created_at)
    }

    /// Writes the file and copies the study's files, keeping whatever they replace.
    pub fn write(&self, dir: &Path, study: &Study) -> anyhow::Result<()> {
        let (path, copy) = (dir.join(DEFINITION), dir.join(STUDY_FILES));
        let has_new_files = Self::read_alone(dir).is_none_or(|earlier| earlier.files != self.files);
        if path.exists() {
            let archive = dir.join(EARLIER_DEFINITIONS);
            let keep = || {
                layout::create_dir(&archive)?;
                let mut names = (1..).map(|number| archive.join(format!("{number}.json")));
                let name = names.find(|name| !name.exists()).unwrap_or_default();
                fs::copy(&path, &name)?;
                if has_new_files && copy.exists() {
                    fs::rename(&copy, name.with_extension(STUDY_FILES))
                } else {
                    Ok(())
                }
            };
            keep().with_context(|| format!("cannot write in {}", archive.display()))?;
        }
        if has_new_files {
            self.files.copy(&self.root, &copy)?;
        }
        let document = Document { format: super::FORMAT, origin: self, study };
        layout::write_whole(&path, |out| Ok(serde_json::to_writer_pretty(out, &document)?))
    }

    /// Points the definition at the study's new folder.
    pub fn move_root(&mut self, root: PathBuf) {
        if let Ok(relative) = self.study_file.strip_prefix(&self.root) {
            self.study_file = root.join(relative);
        }
        self.root = root;
    }

    /// The study's folder, if it has been moved or copied together with the run's.
    pub fn root_around(&self, dir: &Path) -> Option<PathBuf> {
        let inside = self.dir_in_root.as_ref()?;
        let root = dir.ancestors().nth(inside.components().count())?;
        let study_file = root.join(self.study_file.strip_prefix(&self.root).ok()?);
        let run_moved_alone = self.study_file.exists() && !self.root.join(inside).exists();
        (root != self.root && study_file.is_file() && !run_moved_alone).then(|| root.to_owned())
    }
}
