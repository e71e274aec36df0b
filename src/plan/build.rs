//! Builds the DAG: a chain of setup steps, a chain of runs and gaps per lane, a chain of finish steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use petgraph::graph::DiGraph;

use super::choice::{Known, further_slots};
use super::order::{Groups, Slot};
use super::{EdgeKind, GapKind, Node, NodeIndex, NodeKind, Placement, Plan, Stage, id, servers};
use crate::study::{KeepEngine, Step, Study};

/// `plan` lists the cycles that `until` could ask for only as far as they stay within so many runs.
const MOST_PREVIEWED_RUNS: usize = 1_000_000;

/// What a plan works out from the experiments alone, and keeps as it grows.
pub(super) struct Experiments {
    pub stems: Vec<String>,
    by_stem: OnceLock<HashMap<String, usize>>,
    pub servers: Vec<Option<usize>>,
    pub starts_each_cycle: bool,
    pub groups: Groups,
}

impl Experiments {
    fn of(study: &Study) -> Arc<Self> {
        let (execution, servers) = (&study.execution, servers::kept_servers(study));
        Arc::new(Self {
            stems: study.experiments.iter().map(id::experiment_stem).collect(),
            by_stem: OnceLock::new(),
            starts_each_cycle: execution.keep_engine == KeepEngine::Cycle && execution.search.is_none(),
            groups: Groups::new(study, &servers),
            servers,
        })
    }

    fn further<'a>(&self, study: &Study, known: impl Iterator<Item = Known<'a>>) -> Vec<Slot> {
        let by_stem = || self.by_stem.get_or_init(|| self.stems.iter().cloned().zip(0..).collect());
        further_slots(study, &self.groups, known, |stem| by_stem().get(stem).copied())
    }
}

impl Plan {
    /// The study's fixed cycles, and then those of the known runs that were chosen for it.
    pub fn new<'a>(study: &Study, placement: &Placement, known: impl Iterator<Item = Known<'a>>) -> Self {
        let experiments = Experiments::of(study);
        Self::build(study, placement, experiments.further(study, known), experiments)
    }

    /// As `new`, but quicker, for the study that this plan was made from.
    pub fn again<'a>(
        &self,
        study: &Study,
        placement: &Placement,
        known: impl Iterator<Item = Known<'a>>,
    ) -> Self {
        Self::build(study, placement, self.experiments.further(study, known), self.experiments.clone())
    }

    /// With the runs that may come too: the cycles that `until` could ask for, or one of each candidate.
    pub fn preview(study: &Study, placement: &Placement) -> Self {
        let (execution, experiments) = (&study.execution, Experiments::of(study));
        let fitting = (MOST_PREVIEWED_RUNS / study.experiments.len().max(1)) as u32;
        let last = if execution.search.is_some() { 1 } else { execution.most_cycles().min(fitting) };
        let further = (execution.fixed_cycles()..last).flat_map(|before| {
            let order = experiments.groups.one_cycle(study, before + 1);
            order.into_iter().map(move |experiment| Slot::further(study, experiment, before + 1))
        });
        Self::build(study, placement, further.collect(), experiments)
    }

    fn build(
        study: &Study,
        placement: &Placement,
        further: Vec<Slot>,
        experiments: Arc<Experiments>,
    ) -> Self {
        let mut builder = Builder { study, graph: DiGraph::new(), steps: HashMap::new() };
        let last_setup = builder.add_steps(Stage::Setup, &study.setup, Vec::new()).first().copied();
        let mut ends: BTreeMap<usize, LaneEnd> = BTreeMap::new();
        for slot in experiments.groups.slots(study, &experiments.servers).into_iter().chain(further) {
            let id = id::run(&experiments.stems[slot.experiment], slot.cycle, slot.is_probe);
            let lane = placement.lane_of(&id);
            let node = builder.add_run(id, lane, slot, ends.get(&lane).copied(), last_setup);
            ends.insert(lane, LaneEnd { node, round: slot.round });
        }
        let tails = ends.values().map(|end| end.node).chain(last_setup.filter(|_| ends.is_empty()));
        builder.add_steps(Stage::Finish, &study.finish, tails.collect());
        builder.graph.shrink_to_fit();
        Self { graph: builder.graph, experiments }
    }
}

struct Builder<'a> {
    study: &'a Study,
    graph: DiGraph<Node, EdgeKind>,
    steps: HashMap<&'a str, NodeIndex>,
}

#[derive(Clone, Copy)]
struct LaneEnd {
    node: NodeIndex,
    round: usize,
}

impl<'a> Builder<'a> {
    /// Chains the steps behind `tails`, and returns what then ends the graph.
    fn add_steps(&mut self, stage: Stage, steps: &'a [Step], mut tails: Vec<NodeIndex>) -> Vec<NodeIndex> {
        for (index, step) in in_order_of_needs(steps) {
            let node = self.add(id::step(stage, step), NodeKind::Step { stage, index }, 0, tails);
            self.add_needs(node, &step.needs);
            self.steps.insert(&step.name, node);
            tails = vec![node];
        }
        tails
    }

    /// Adds one run, and the gaps that belong to it.
    fn add_run(
        &mut self,
        id: String,
        lane: usize,
        slot: Slot,
        end: Option<LaneEnd>,
        last_setup: Option<NodeIndex>,
    ) -> NodeIndex {
        let execution = &self.study.execution;
        let mut tail = end.map(|end| end.node).or(last_setup);
        let begins_round = end.is_some_and(|end| end.round != slot.round);
        let gaps = [
            (GapKind::Config, execution.config_gap_seconds, tail.is_some()),
            (GapKind::Cycle, execution.cycle_gap_seconds, begins_round),
        ];
        let gaps = gaps.iter().filter(|(_, seconds, due)| *due && execution.has_gap(*seconds));
        let run = NodeIndex::new(self.graph.node_count() + gaps.clone().count());
        for &(kind, seconds, _) in gaps {
            tail = Some(self.add(id::gap(kind, &id), NodeKind::Gap { kind, seconds, run }, lane, tail));
        }
        self.add(id, NodeKind::Experiment { index: slot.experiment, cycle: slot.cycle }, lane, tail);
        self.graph[run].fresh_server = slot.fresh_server;
        self.add_needs(run, &self.study.experiments[slot.experiment].needs);
        run
    }

    fn add(
        &mut self,
        id: String,
        kind: NodeKind,
        lane: usize,
        after: impl IntoIterator<Item = NodeIndex>,
    ) -> NodeIndex {
        let is_cycle_gap = |kind| matches!(kind, NodeKind::Gap { kind: GapKind::Cycle, .. });
        let node = self.graph.add_node(Node { id, kind, lane, fresh_server: false });
        for earlier in after {
            let at_cycle_gap = is_cycle_gap(kind) || is_cycle_gap(self.graph[earlier].kind);
            self.graph.add_edge(
                earlier,
                node,
                if at_cycle_gap { EdgeKind::CycleGap } else { EdgeKind::Order },
            );
        }
        node
    }

    fn add_needs(&mut self, node: NodeIndex, needs: &[String]) {
        let mut seen = HashSet::new();
        for &step in needs.iter().filter_map(|name| self.steps.get(name.as_str())) {
            if seen.insert(step) {
                self.graph.add_edge(step, node, EdgeKind::Needs);
            }
        }
    }
}

/// The steps as listed, except that each comes after those it needs.
fn in_order_of_needs(steps: &[Step]) -> Vec<(usize, &Step)> {
    let by_name: HashMap<&str, usize> =
        steps.iter().zip(0..).map(|(step, index)| (step.name.as_str(), index)).collect();
    let mut visited = vec![false; steps.len()];
    let mut ordered = Vec::new();
    let mut stack: Vec<(usize, bool)> = (0..steps.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, needs_placed)) = stack.pop() {
        if needs_placed {
            ordered.push((index, &steps[index]));
        } else if !std::mem::replace(&mut visited[index], true) {
            stack.push((index, true));
            let needs = steps[index].needs.iter().rev().filter_map(|name| by_name.get(name.as_str()));
            stack.extend(needs.map(|&needed| (needed, false)));
        }
    }
    ordered
}
