//! The plan to be with the results so far, and which of its nodes must run again. Pure.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::versions::Inputs;
use crate::plan::{Node, Plan, Stage, split_stem};
use crate::record::NodeStatus;
use crate::refuse;
use crate::run::scheduler::{NodeResult, NodeResults};
use crate::store::{History, NodeState};
use crate::study::Study;

pub struct View<'a> {
    pub history: &'a History,
    pub study: &'a Arc<Study>,
    pub plan: &'a Arc<Plan>,
}

impl<'a> View<'a> {
    pub fn work(&self) -> impl Iterator<Item = &'a Node> {
        self.plan.nodes().map(|(_, node)| node).filter(|node| !node.is_gap())
    }

    fn state(&self, node: &Node) -> Option<&'a NodeState> {
        self.history.nodes.get(&node.id).map(AsRef::as_ref)
    }

    pub fn status(&self, node: &Node) -> NodeStatus {
        self.state(node).map_or(NodeStatus::Pending, NodeState::status)
    }

    pub fn codes(&self, node: &Node) -> impl Iterator<Item = &'a str> + use<'a> {
        self.state(node)
            .into_iter()
            .flat_map(|state| &state.outcome.warnings)
            .map(|warning| warning.code.as_ref())
    }

    /// Each run for which a result that was set aside fits the inputs again, with that result's folder.
    pub fn returning(&self, inputs: &Inputs) -> Vec<(String, String)> {
        let fitting = |node: &Node| inputs.fitting(self.history, node.experiment(self.study)?, &node.id);
        self.work().filter_map(|node| Some((node.id.clone(), fitting(node)?.clone()))).collect()
    }

    /// Runs whose result came from another version of an input.
    pub fn outdated(&self, inputs: &Inputs) -> HashSet<&'a str> {
        let is_outdated = |node: &&Node| {
            let result = node.experiment(self.study).zip(self.state(node));
            result.is_some_and(|(experiment, state)| inputs.outdates(self.history, experiment, state))
        };
        self.work().filter(is_outdated).map(|node| node.id.as_str()).collect()
    }

    /// New steps, and the steps that need them.
    pub fn changed_steps(&self, is_new: impl Fn(&Node) -> bool) -> Vec<&'a str> {
        let mut changed = HashSet::new();
        for (index, node) in self.plan.nodes().filter(|(_, node)| node.step(self.study).is_some()) {
            if is_new(node) || self.plan.needs(index).any(|step| changed.contains(&step)) {
                changed.insert(index);
            }
        }
        changed.into_iter().map(|index| self.plan[index].id.as_str()).collect()
    }

    /// The nodes that `--redo` names.
    pub fn named(&self, redo: &[String]) -> anyhow::Result<HashSet<&'a str>> {
        let mut named = HashSet::new();
        for word in redo {
            // An ID without its cycle names all of an experiment's runs.
            let is_named = |node: &Node| {
                node.id == *word
                    || (node.is_experiment() && split_stem(&node.id).is_some_and(|(stem, _)| stem == word))
            };
            let matches: Vec<&Node> = self
                .work()
                .filter(|node| is_named(node) || self.codes(node).any(|code| code == word))
                .collect();
            if matches.is_empty() {
                let codes: BTreeSet<&str> = self.work().flat_map(|node| self.codes(node)).collect();
                let codes = if codes.is_empty() { "none".into() } else { Vec::from_iter(codes).join(", ") };
                refuse!(
                    "--redo {word}: no run or step has that ID or warning; `llem status --json` lists the IDs, and this run's warnings are: {codes}"
                );
            }
            named.extend(matches.iter().map(|node| node.id.as_str()));
        }
        Ok(named)
    }

    /// What no longer has a reason to be skipped is decided anew, and `finish` follows any new result.
    pub fn add_consequences(&self, again: &mut HashSet<&'a str>, mut has_new_results: bool) {
        let standing = |node: &Node| self.state(node).filter(|_| !again.contains(node.id.as_str()));
        let mut results = NodeResults::of_states(self.study, self.plan, standing);
        for (index, node) in self.plan.nodes().filter(|(_, node)| !node.is_gap()) {
            let is_skipped = results.get(index).status == NodeStatus::Skipped;
            let is_undecided = is_skipped && results.skip_reason(index).is_none();
            if is_undecided || (has_new_results && node.is_step_of(Stage::Finish)) {
                again.insert(&node.id);
                results.set(index, NodeResult::default());
            }
            has_new_results |= node.is_experiment() && !results.has_ended(index);
        }
    }
}
