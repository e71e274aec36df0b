//! Builds the DAG: a chain of setup steps, a chain of runs and gaps per lane, a chain of finish steps.

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::graph::DiGraph;

use super::order::{Slot, slots};
use super::{EdgeKind, GapKind, Node, NodeIndex, NodeKind, Placement, Plan, Stage, id};
use crate::study::{Step, Study};

impl Plan {
    pub fn new(study: &Study, placement: &Placement) -> Self {
        let mut builder = Builder { study, graph: DiGraph::new(), steps: HashMap::new() };
        let last_setup = builder.add_steps(Stage::Setup, &study.setup, Vec::new());
        let lane_ends = builder.add_runs(placement, last_setup.first().copied());
        builder.add_steps(Stage::Finish, &study.finish, lane_ends);
        builder.graph.shrink_to_fit();
        Self { graph: builder.graph }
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

    fn add_runs(&mut self, placement: &Placement, last_setup: Option<NodeIndex>) -> Vec<NodeIndex> {
        let study = self.study;
        let stems: Vec<String> = study.experiments.iter().map(id::experiment_stem).collect();
        let mut ends: BTreeMap<usize, LaneEnd> = BTreeMap::new();
        let mut undecided: Vec<Vec<NodeIndex>> = vec![Vec::new(); stems.len()];
        for slot in slots(study) {
            let id = id::run(&stems[slot.experiment], slot.cycle);
            let lane = placement.lane_of(&id);
            let end = ends.get(&lane).copied();
            let first = NodeIndex::new(self.graph.node_count());
            let node = self.add_run(id, lane, slot, end, last_setup);
            ends.insert(lane, LaneEnd { node, round: slot.round });

            // Whether a further cycle runs depends on the earlier ones, wherever they ran.
            let earlier = &mut undecided[slot.experiment];
            if slot.cycle > study.execution.cycles {
                for run in earlier.drain(..) {
                    if self.graph[run].lane != lane {
                        self.graph.add_edge(run, first, EdgeKind::Order);
                    }
                }
            }
            if study.execution.until.is_some() {
                earlier.push(node);
            }
        }
        ends.values().map(|end| end.node).collect()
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
        let node = self.graph.add_node(Node { id, kind, lane });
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
