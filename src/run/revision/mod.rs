//! What a resume changes before it runs anything: a new plan, and nodes to run again.

mod assume;
mod carry;
mod versions;
mod view;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use assume::Assumptions;
use versions::Inputs;
use view::View;

use super::ledger::Ledger;
use crate::plan::{Node, Plan, Stage, with_new_stem};
use crate::record::{NodeStatus, text};
use crate::refuse;
use crate::store::{self, Amendment, Definition, Hook, Record, RunFolder};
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
    pub fn same_study(run: &RunFolder) -> Self {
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
    pub fn new(run: &RunFolder, wanted: Wanted) -> anyhow::Result<Self> {
        let is_replan = wanted.replan.is_some();
        let study = wanted.replan.map_or_else(|| run.study.clone(), Arc::new);
        let carry::Carried { mut amendments, renamed, mut notes } =
            carry::carry(run, &study, is_replan, &wanted.assume)?;
        let mut history = Cow::Borrowed(&run.history);
        amendments.iter().for_each(|amendment| history.to_mut().amend(amendment));
        let plan = if is_replan || !amendments.is_empty() {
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
            let count = kept().filter(|node| view.codes(node).any(|found| found == code.name)).count();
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
    with_new_stem(id, renamed).map_or(id.into(), Cow::Owned)
}

fn step_labels(plan: &Plan, study: &Study) -> HashSet<String> {
    plan.nodes().filter(|(_, node)| node.step(study).is_some()).map(|(_, node)| node.label(study)).collect()
}
