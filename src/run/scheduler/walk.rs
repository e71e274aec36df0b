//! Which nodes of the DAG are ready, on which lane, as nodes are passed and runs are added.

use std::collections::HashSet;

use super::{NodeResults, Scheduler};
use crate::plan::{NodeIndex, NodeKind, Stage};
use crate::store::Role;

impl Scheduler {
    /// Goes on in a plan that has more runs. A lane that is busy keeps its node's index, since runs
    /// are added at the end; only a cluster's job, whose one lane is then choosing, can see them move.
    pub fn adopt(&mut self, results: NodeResults) {
        let (earlier, plan) = (self.plan.clone(), results.plan.clone());
        let passed = earlier.nodes().filter(|(node, _)| self.passed[node.index()]);
        let passed: HashSet<&str> = passed.map(|(_, node)| node.id.as_str()).collect();
        self.passed = plan.nodes().map(|(_, node)| passed.contains(node.id.as_str())).collect();
        let moved =
            |node: NodeIndex| plan.nodes().find(|(_, new)| new.id == earlier[node].id).map(|(new, _)| new);
        for lane in &mut self.lanes {
            lane.rest.deferred_cycle_gap = lane.rest.deferred_cycle_gap.and_then(moved);
            lane.unstartable.retain_mut(|(_, node)| moved(*node).map(|new| *node = new).is_some());
            (lane.left, lane.is_exhausted) = (0, false);
            lane.ready.clear();
        }
        (self.plan, self.results) = (plan, results);
        self.find_ready_nodes();
    }

    pub(super) fn find_ready_nodes(&mut self) {
        let plan = self.plan.clone();
        self.blockers = vec![0; plan.node_count()];
        for (node, planned) in plan.nodes() {
            let Some(lane) = self.lane_of(node).filter(|_| !self.passed[node.index()]) else { continue };
            // A node of another Slurm job blocks ours until its result is in.
            let blocks = |&earlier: &NodeIndex| match self.lane_of(earlier) {
                Some(_) => !self.passed[earlier.index()],
                None => !self.results.has_ended(earlier),
            };
            self.blockers[node.index()] = plan.predecessors(node).filter(blocks).count() as u32;
            self.lanes[lane].left += usize::from(!planned.is_step_of(Stage::Finish));
            if self.lanes[lane].doing.node() != Some(node) {
                self.offer(node);
            }
        }
    }

    /// The lane of this session that walks a node; none if it is another job's.
    pub(super) fn lane_of(&self, node: NodeIndex) -> Option<usize> {
        let node = &self.plan[node];
        match self.terms.role {
            Role::Whole => Some(node.lane % self.lanes.len()),
            Role::Setup => node.is_step_of(Stage::Setup).then_some(0),
            Role::Lane(lane) => {
                (node.lane == lane && !matches!(node.kind, NodeKind::Step { .. })).then_some(0)
            }
            Role::Finish => Some(0),
        }
    }

    fn offer(&mut self, node: NodeIndex) {
        if let Some(lane) = self.lane_of(node).filter(|_| self.blockers[node.index()] == 0) {
            self.lanes[lane].ready.insert(node);
        }
    }

    pub(super) fn pass(&mut self, node: NodeIndex) {
        let plan = self.plan.clone();
        self.passed[node.index()] = true;
        if let Some(lane) = self.lane_of(node).filter(|_| !plan[node].is_step_of(Stage::Finish)) {
            self.lanes[lane].left -= 1;
        }
        for next in plan.successors(node) {
            self.blockers[next.index()] = self.blockers[next.index()].saturating_sub(1);
            self.offer(next);
        }
    }
}
