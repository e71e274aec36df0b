//! What a resume changes before it runs anything: a new plan, and nodes to run again.

mod assume;
mod carry;
mod versions;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use assume::Assumptions;
use versions::Inputs;

use super::ledger::Ledger;
use super::scheduler::{NodeResult, Results};
use crate::plan::{Node, Plan, Stage, split_stem};
use crate::record::{NodeStatus, text};
use crate::refuse;
use crate::store::{self, Amendment, Definition, History, Hook, NodeState, Record, Run};
use crate::study::Study;

/// What the user asks to change.
pub struct Wanted<'a> {
    /// The study as it is now, if that is to be adopted.
    pub replan: Option<Study>,
    pub definition: Definition,
    pub assume: Assumptions,
    pub retry_failed: bool,
    /// IDs, with or without their cycle, or warning codes.
    pub redo: &'a [String],
}

impl Wanted<'_> {
    /// The same study again, for inputs that setup steps may have rewritten.
    pub fn same_study(run: &Run) -> Self {
        let (replan, definition) = (Some(Study::clone(&run.study)), run.definition.clone());
        Self { replan, definition, assume: Assumptions::default(), retry_failed: false, redo: &[] }
    }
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
    /// `until` or a search may add runs to those.
    pub chooses_more: bool,
    pub changed_inputs: BTreeSet<PathBuf>,
    /// What else the user should know, a line each.
    pub notes: Vec<String>,
    records: Vec<Record>,
}

impl Revision {
    pub fn new(run: &Run, wanted: Wanted) -> anyhow::Result<Self> {
        let is_replan = wanted.replan.is_some();
        let study = wanted.replan.map_or_else(|| run.study.clone(), Arc::new);
        let carry::Carried { mut amendments, renamed, mut notes } =
            carry::carry(run, &study, is_replan, &wanted.assume)?;
        let mut history = Cow::Borrowed(&run.history);
        amendments.iter().for_each(|amendment| history.to_mut().amend(amendment));
        let plan = if is_replan {
            Arc::new(Plan::new(&study, &history.placement, history.known()))
        } else {
            run.plan.clone()
        };

        let has_work = is_replan || wanted.retry_failed || !wanted.redo.is_empty() || !run.is_finished();
        let inputs = if has_work {
            Inputs::read(&history, &study, &wanted.definition.root)
        } else {
            Inputs::default()
        };
        let changed_inputs = inputs.changed(&history);
        if let Some(path) = changed_inputs.first().filter(|_| !is_replan) {
            refuse!(
                "the input {} has changed since this run used it; put it back, or add --replan to repeat what used it",
                path.display()
            );
        }
        let returning = View { history: &history, study: &study, plan: &plan }.returning(&inputs);
        let has_returning = !returning.is_empty();
        if has_returning {
            notes.push(format!(
                "Brought back: {} whose inputs are as they were",
                text::counted(returning.len(), "run")
            ));
            let amendment = Amendment::BroughtBack(returning);
            history.to_mut().amend(&amendment);
            amendments.push(amendment);
        }

        let view = View { history: &history, study: &study, plan: &plan };
        let earlier: HashSet<Cow<str>> =
            run.plan.nodes().map(|(_, node)| new_id(&node.id, &renamed)).collect();
        let is_new = |node: &Node| !earlier.contains(node.id.as_str());
        let outdated = view.outdated(&inputs);
        let mut again = view.named(wanted.redo)?;
        again.extend(&outdated);
        again.extend(view.changed_steps(is_new));
        let failed =
            view.work().filter(|node| wanted.retry_failed && view.status(node) == NodeStatus::Failed);
        again.extend(failed.map(|node| node.id.as_str()));
        let chooses_more = match study.execution.search {
            Some(_) => !history.search_is_over || study != run.study || !outdated.is_empty(),
            None => !store::open_cycles(&study, &plan, &history).is_empty(),
        };
        view.add_consequences(&mut again, has_returning || chooses_more);
        let is_again = |node: &&Node| again.contains(node.id.as_str()) && view.status(node).has_ended();
        let to_run = || view.work().filter(|node| !view.status(node).has_ended() || is_again(node));
        let kept = || view.work().filter(|node| view.status(node).has_ended() && !is_again(node));

        // A setup step that is to run may make the file again. The inputs are compared once more after it.
        let may_be_made = is_replan && to_run().any(|node| node.is_step_of(Stage::Setup));
        if let Some((path, error)) = inputs.unreadable.first().filter(|_| !may_be_made) {
            refuse!(
                "cannot read the input {}, which this run has used: {error}; put it back, or take it out of the study and add --replan",
                path.display()
            );
        }
        notes.extend([Hook::Prepare, Hook::Score].into_iter().filter(|_| is_replan).filter_map(|hook| {
            let (name, code) = (hook.name(), hook.warning_code());
            let count = kept().filter(|node| view.codes(node).any(|found| found == code)).count();
            let runs = text::counted(count, "kept run");
            (count > 0).then(|| {
                format!("warning [{code}]: {runs} had another `{name}`; `--redo {code}` repeats them")
            })
        }));

        let (aside, reset): (Vec<String>, _) = view
            .work()
            .filter(is_again)
            .map(|node| node.id.clone())
            .partition(|id| outdated.contains(id.as_str()));
        amendments.extend((!aside.is_empty()).then_some(Amendment::SetAside(aside)));
        let mut records: Vec<Record> = amendments.into_iter().map(Record::Amended).collect();
        records.extend(
            (!reset.is_empty() || (chooses_more && history.search_is_over))
                .then_some(Record::Reset { nodes: reset }),
        );
        // A changed input is hashed again at its next use, unless results that came from it stand again.
        let sha256 = |path| inputs.hashes.get(path).filter(|_| has_returning && !may_be_made).cloned();
        records.extend(
            changed_inputs.iter().map(|path| Record::Input { path: path.clone(), sha256: sha256(path) }),
        );

        let label = |node: &Node| node.label(&study);
        let current: HashSet<&str> = view.work().map(|node| node.id.as_str()).collect();
        let dropped = run.plan.nodes().map(|(_, node)| node);
        let dropped =
            dropped.filter(|node| !node.is_gap() && !current.contains(&*new_id(&node.id, &renamed)));
        // A step whose command has changed has a new ID, and is still the same step to its author.
        let lasting_steps = &step_labels(&run.plan, &run.study) & &step_labels(&plan, &study);
        let (mut repeated, added): (Vec<String>, _) = view
            .work()
            .filter(|node| is_new(node))
            .map(label)
            .partition(|label| lasting_steps.contains(label));
        repeated.extend(view.work().filter(is_again).filter(|node| !is_new(node)).map(label));
        Ok(Self {
            kept: kept().count(),
            kept_failures: kept().filter(|node| view.status(node) == NodeStatus::Failed).count(),
            added,
            dropped: dropped
                .map(|node| node.label(&run.study))
                .filter(|label| !lasting_steps.contains(label))
                .collect(),
            repeated,
            to_run: to_run().map(label).collect(),
            chooses_more,
            study: study.clone(),
            definition: wanted.definition,
            is_replan,
            changed_inputs,
            notes,
            records,
        })
    }

    /// The journal comes first: a crash in between then never keeps a stale result.
    pub fn apply(self, ledger: &mut Ledger) -> anyhow::Result<()> {
        let has_records = !self.records.is_empty();
        self.records.into_iter().try_for_each(|record| ledger.record(record))?;
        if self.study != ledger.run.study || self.definition != ledger.run.definition {
            ledger.redefine(self.definition, self.study)?;
        } else if has_records {
            ledger.run.replan_runs();
        }
        Ok(())
    }
}

fn new_id<'a>(id: &'a str, renamed: &HashMap<String, String>) -> Cow<'a, str> {
    let moved = split_stem(id).and_then(|(stem, rest)| Some(format!("{}{rest}", renamed.get(stem)?)));
    moved.map_or(id.into(), Cow::Owned)
}

fn step_labels(plan: &Plan, study: &Study) -> HashSet<String> {
    plan.nodes().filter(|(_, node)| node.step(study).is_some()).map(|(_, node)| node.label(study)).collect()
}

/// The plan to be, with the results so far.
struct View<'a> {
    history: &'a History,
    study: &'a Arc<Study>,
    plan: &'a Arc<Plan>,
}

impl<'a> View<'a> {
    fn work(&self) -> impl Iterator<Item = &'a Node> {
        self.plan.nodes().map(|(_, node)| node).filter(|node| !node.is_gap())
    }

    fn state(&self, node: &Node) -> Option<&'a NodeState> {
        self.history.nodes.get(&node.id).map(AsRef::as_ref)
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

    /// Each run for which a result that was set aside fits the inputs again, with that result's folder.
    fn returning(&self, inputs: &Inputs) -> Vec<(String, String)> {
        let fitting = |node: &Node| inputs.fitting(self.history, node.experiment(self.study)?, &node.id);
        self.work().filter_map(|node| Some((node.id.clone(), fitting(node)?.clone()))).collect()
    }

    /// Runs whose result came from another version of an input.
    fn outdated(&self, inputs: &Inputs) -> HashSet<&'a str> {
        let is_outdated = |node: &&Node| {
            let result = node.experiment(self.study).zip(self.state(node));
            result.is_some_and(|(experiment, state)| inputs.outdates(self.history, experiment, state))
        };
        self.work().filter(is_outdated).map(|node| node.id.as_str()).collect()
    }

    /// New steps, and the steps that need them.
    fn changed_steps(&self, is_new: impl Fn(&Node) -> bool) -> Vec<&'a str> {
        let mut changed = HashSet::new();
        for (index, node) in self.plan.nodes().filter(|(_, node)| node.step(self.study).is_some()) {
            if is_new(node) || self.plan.needs(index).any(|step| changed.contains(&step)) {
                changed.insert(index);
            }
        }
        changed.into_iter().map(|index| self.plan[index].id.as_str()).collect()
    }

    /// The nodes that `--redo` names.
    fn named(&self, redo: &[String]) -> anyhow::Result<HashSet<&'a str>> {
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
    fn add_consequences(&self, again: &mut HashSet<&'a str>, mut has_new_results: bool) {
        let standing = |node: &Node| self.state(node).filter(|_| !again.contains(node.id.as_str()));
        let mut results = Results::of_states(self.study, self.plan, standing);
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
