//! What a resume changes before it runs anything: a new plan, and nodes to run again.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::inputs::Hashes;
use super::ledger::Ledger;
use super::scheduler::{NodeResult, Results};
use crate::plan::{Node, Plan, Stage};
use crate::record::NodeStatus;
use crate::refuse;
use crate::store::{Definition, NodeState, Record, Run};
use crate::study::Study;

pub struct Wishes<'a> {
    /// The study as it is now, if that is to be adopted.
    pub replan: Option<Study>,
    pub definition: Definition,
    pub retry_failed: bool,
    /// IDs, the beginnings of IDs, or warning codes.
    pub redo: &'a [String],
}

pub struct Revision {
    pub study: Arc<Study>,
    pub definition: Definition,
    pub is_replan: bool,
    /// Runs and steps that have ended and stay so.
    pub kept: usize,
    pub kept_failures: usize,
    /// Labels, like the next three.
    pub added: Vec<String>,
    pub dropped: Vec<String>,
    pub repeated: Vec<String>,
    pub to_run: Vec<String>,
    pub changed_inputs: BTreeSet<PathBuf>,
    resets: Vec<String>,
}

impl Revision {
    pub fn new(run: &Run, wishes: Wishes) -> anyhow::Result<Self> {
        let is_replan = wishes.replan.is_some();
        let study = wishes.replan.map_or_else(|| run.study.clone(), Arc::new);
        let plan =
            if is_replan { Arc::new(Plan::new(&study, &run.history.placement)) } else { run.plan.clone() };
        let has_work = is_replan || wishes.retry_failed || !wishes.redo.is_empty() || !run.is_finished();
        let changed_inputs =
            if has_work { changed_inputs(run, &study, &wishes.definition) } else { BTreeSet::new() };
        if let Some(path) = changed_inputs.first().filter(|_| !is_replan) {
            refuse!(
                "the input {} has changed since this run used it; put it back, or add --replan to repeat what used it",
                path.display()
            );
        }

        let view = View { run, study: &study, plan: &plan };
        let mut again = view.spoiled(wishes.redo)?;
        let earlier: HashSet<&str> = run.plan.nodes().map(|(_, node)| node.id.as_str()).collect();
        let mut stale_steps = HashSet::new();
        for (index, node) in plan.nodes() {
            let is_step = node.step(&study).is_some();
            let is_new_step = is_step
                && (!earlier.contains(node.id.as_str())
                    || plan.needs(index).any(|step| stale_steps.contains(&step)));
            stale_steps.extend(is_new_step.then_some(index));
            let inputs = node.experiment(&study).into_iter().flat_map(|experiment| experiment.input_files());
            let failed = wishes.retry_failed && view.status(node) == NodeStatus::Failed;
            if is_new_step
                || failed
                || inputs.into_iter().any(|path| changed_inputs.contains(path) || view.predates(node, path))
            {
                again.insert(node.id.as_str());
            }
        }
        view.add_consequences(&mut again);

        let label = |node: &Node| node.label(&study);
        let current: HashSet<&str> = view.work().map(|node| node.id.as_str()).collect();
        let dropped = run
            .plan
            .nodes()
            .map(|(_, node)| node)
            .filter(|node| !node.is_gap() && !current.contains(node.id.as_str()));
        // A step whose command has changed has a new ID, and is still the same step to its author.
        let step_labels = |run_of: &Plan, study: &Study| -> HashSet<String> {
            run_of
                .nodes()
                .filter(|(_, node)| node.step(study).is_some())
                .map(|(_, node)| node.label(study))
                .collect()
        };
        let lasting_steps = &step_labels(&run.plan, &run.study) & &step_labels(&plan, &study);
        let (changed_steps, added): (Vec<String>, _) = view
            .work()
            .filter(|node| !earlier.contains(node.id.as_str()))
            .map(label)
            .partition(|label| lasting_steps.contains(label));
        let is_again = |node: &&Node| again.contains(node.id.as_str()) && view.status(node).has_ended();
        Ok(Self {
            kept: view.work().filter(|node| view.status(node).has_ended() && !is_again(node)).count(),
            kept_failures: view
                .work()
                .filter(|node| view.status(node) == NodeStatus::Failed && !is_again(node))
                .count(),
            added,
            dropped: dropped
                .map(|node| node.label(&run.study))
                .filter(|label| !lasting_steps.contains(label))
                .collect(),
            repeated: changed_steps
                .into_iter()
                .chain(
                    view.work().filter(is_again).filter(|node| earlier.contains(node.id.as_str())).map(label),
                )
                .collect(),
            to_run: view
                .work()
                .filter(|node| !view.status(node).has_ended() || is_again(node))
                .map(label)
                .collect(),
            resets: view.work().filter(is_again).map(|node| node.id.clone()).collect(),
            study: study.clone(),
            definition: wishes.definition,
            is_replan,
            changed_inputs,
        })
    }

    /// Resets come first: a crash in between then costs work, and never keeps a stale result.
    pub fn apply(self, ledger: &mut Ledger) -> anyhow::Result<()> {
        if !self.resets.is_empty() {
            ledger.record(Record::Reset { nodes: self.resets })?;
        }
        self.changed_inputs
            .into_iter()
            .try_for_each(|path| ledger.record(Record::Input { path, sha256: None }))?;
        if self.study != ledger.run.study || self.definition != ledger.run.definition {
            ledger.redefine(self.definition, self.study)?;
        }
        Ok(())
    }
}

/// The plan to be, with the results so far.
struct View<'a> {
    run: &'a Run,
    study: &'a Arc<Study>,
    plan: &'a Arc<Plan>,
}

impl<'a> View<'a> {
    fn work(&self) -> impl Iterator<Item = &'a Node> {
        self.plan.nodes().map(|(_, node)| node).filter(|node| !node.is_gap())
    }

    fn state(&self, node: &Node) -> Option<&'a NodeState> {
        self.run.history.nodes.get(&node.id).map(AsRef::as_ref)
    }

    fn status(&self, node: &Node) -> NodeStatus {
        self.state(node).map_or(NodeStatus::Pending, NodeState::status)
    }

    fn codes(&self, node: &Node) -> impl Iterator<Item = &'a str> + use<'a> {
        self.state(node)
            .into_iter()
            .flat_map(|state| &state.outcome.warnings)
            .map(|warning| warning.code.as_ref())
    }

    fn spoiled(&self, redo: &[String]) -> anyhow::Result<HashSet<&'a str>> {
        let mut spoiled = HashSet::new();
        for word in redo {
            // An ID without its cycle names all of an experiment's runs.
            let is_named = |node: &Node| {
                node.id == *word
                    || (node.is_experiment()
                        && node.id.rsplit_once("-c").is_some_and(|(stem, _)| stem == word))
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
            spoiled.extend(matches.iter().map(|node| node.id.as_str()));
        }
        Ok(spoiled)
    }

    /// What no longer has a reason to be skipped is decided anew, and `finish` follows any new result.
    fn add_consequences(&self, again: &mut HashSet<&'a str>) {
        let mut results = Results::new(self.study, self.plan, |index| {
            let node = &self.plan[index];
            let state = self.state(node).filter(|_| !again.contains(node.id.as_str()));
            state.map(|state| NodeResult::new(&state.outcome, state.failures, self.study)).unwrap_or_default()
        });
        let mut has_new_results = false;
        for (index, node) in self.plan.nodes().filter(|(_, node)| !node.is_gap()) {
            let is_skipped = results.get(index).status == NodeStatus::Skipped;
            let is_undecided =
                is_skipped && !(results.is_decided(index) && results.skip_reason(index).is_some());
            if is_undecided || (has_new_results && node.is_step_of(Stage::Finish)) {
                again.insert(&node.id);
                results.set(index, NodeResult::default());
            }
            has_new_results |= node.is_experiment() && !results.has_ended(index);
        }
    }

    /// Whether the node's result comes from an input as it was before some replan.
    fn predates(&self, node: &Node, input: &PathBuf) -> bool {
        let replaced_in = self.run.history.inputs_replaced_in.get(input);
        self.state(node)
            .zip(replaced_in)
            .is_some_and(|(state, replaced_in)| state.attempts > 0 && state.session < *replaced_in)
    }
}

fn changed_inputs(run: &Run, study: &Study, definition: &Definition) -> BTreeSet<PathBuf> {
    let used: BTreeSet<&PathBuf> =
        study.experiments.iter().flat_map(|experiment| experiment.input_files()).collect();
    let mut hashes = Hashes::default();
    let mut differs = |path: &PathBuf, known: &String| {
        hashes.of(&definition.root.join(path), &|| false).ok().as_ref() != Some(known)
    };
    let recorded = run.history.inputs.iter().filter(|(path, _)| used.contains(path));
    recorded.filter(|(path, known)| differs(path, known)).map(|(path, _)| path.clone()).collect()
}
