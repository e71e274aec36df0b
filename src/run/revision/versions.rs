//! Compares each input as it is now with the version that each result came from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::record::NodeStatus;
use crate::run::inputs::Hashes;
use crate::store::{History, NodeState};
use crate::study::{Experiment, Study};

/// Of the study's inputs, those that some attempt has used.
#[derive(Default)]
pub struct Inputs {
    pub hashes: BTreeMap<PathBuf, String>,
    /// Each with the reason.
    pub unreadable: Vec<(PathBuf, std::io::Error)>,
}

impl Inputs {
    pub fn read(history: &History, study: &Study, root: &Path) -> Self {
        let paths: BTreeSet<&PathBuf> = study.experiments.iter().flat_map(Experiment::input_files).collect();
        let (mut inputs, mut hashes) = (Self::default(), Hashes::default());
        for path in paths.into_iter().filter(|path| history.input_versions.contains_key(*path)) {
            match hashes.of(&root.join(path), &|| false) {
                Ok(hash) => drop(inputs.hashes.insert(path.clone(), hash)),
                Err(error) => inputs.unreadable.push((path.clone(), error)),
            }
        }
        inputs
    }

    /// Those that differ from what the run last used.
    pub fn changed(&self, history: &History) -> BTreeSet<PathBuf> {
        let changed =
            self.hashes.iter().filter(|(path, now)| history.inputs.get(*path).is_some_and(|was| was != *now));
        changed.map(|(path, _)| path.clone()).collect()
    }

    /// Whether the result came from another version of some input.
    pub fn outdates(&self, history: &History, experiment: &Experiment, state: &NodeState) -> bool {
        let differs = |path: &PathBuf| {
            history.input_of(state, path).zip(self.hashes.get(path)).is_some_and(|(was, now)| was != now)
        };
        state.is_result() && experiment.input_files().any(differs)
    }

    /// The folder of a result that was set aside and fits the inputs again, if the node has none that does.
    pub fn fitting<'a>(&self, history: &'a History, experiment: &Experiment, id: &str) -> Option<&'a String> {
        let aside = history.set_aside.get(id)?;
        let stands = |state: &NodeState| {
            state.status() == NodeStatus::Completed && !self.outdates(history, experiment, state)
        };
        if history.nodes.get(id).is_some_and(|state| stands(state))
            || experiment.input_files().next().is_none()
        {
            return None;
        }
        let is_same = |state, path: &PathBuf| {
            self.hashes.get(path).is_some_and(|now| history.input_of(state, path) == Some(now))
        };
        aside.iter().rfind(|state| experiment.input_files().all(|path| is_same(state, path)))?.dir.as_ref()
    }
}
