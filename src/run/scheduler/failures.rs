//! What a failure leads to: a retry, the end of a lane or of the run, or no more tries of its server.

use super::{Action, NodeResult, Scheduler};
use crate::plan::NodeIndex;
use crate::record::{Failure, NodeStatus};
use crate::run::stop::Stop;
use crate::study::OnFailure;

impl Scheduler {
    /// Whether a node is tried again after an attempt that ended so. Nothing else decides that.
    pub fn retries_after(&self, node: NodeIndex, failure: Option<Failure>) -> bool {
        let planned = &self.plan[node];
        let of_step = planned.step(&self.study).and_then(|step| step.retries);
        let retries = planned.experiment(&self.study).and_then(|experiment| experiment.retries).or(of_step);
        !matches!(failure, None | Some(Failure::SkippedByUser | Failure::SlotTooShort))
            && self.results.get(node).failures < retries.unwrap_or(self.study.execution.retries)
    }

    /// For a node that has failed, and has no retry left.
    pub(super) fn count_failure(&mut self, index: usize, node: NodeIndex) {
        let execution = &self.study.execution;
        let is_search = execution.search.is_some();
        // A search learns of such a server from the result, and may have seen it start on another lane.
        let did_not_start = !is_search && self.results.get(node).failure == Some(Failure::EngineStart);
        let unstartable = self.plan.start_key(node).filter(|_| did_not_start);
        // Once a lane has shown that it works, a candidate's failure on it is something that a search has learnt.
        let counts = !is_search
            || !self.plan.nodes().any(|(run, planned)| {
                let is_on_lane = planned.is_experiment() && planned.lane == self.plan[node].lane;
                is_on_lane && self.results.get(run).status == NodeStatus::Completed
            });
        let lane = &mut self.lanes[index];
        lane.unstartable.extend(unstartable.map(|key| (key, node)));
        lane.failures_in_a_row += u32::from(counts);
        let count = lane.failures_in_a_row;
        if execution.on_failure == OnFailure::Stop {
            let label = self.plan[node].label(&self.study);
            self.begin_to_stop(Stop::Failing(format!("{label} failed, and on_failure is stop")));
        } else if counts && count == execution.max_consecutive_failures {
            let reason = format!("{count} failed in a row (max_consecutive_failures)");
            if self.lanes.len() == 1 || !self.plan[node].is_experiment() {
                self.begin_to_stop(Stop::Failing(reason));
            } else {
                self.lanes[index].retired = true;
                self.actions.push(Action::Retire { lane: index, reason });
            }
        }
    }

    /// The run for which the node's server did not start on its lane.
    pub(super) fn unstartable(&self, node: NodeIndex) -> Option<NodeIndex> {
        let (key, lane) = (self.plan.start_key(node)?, &self.lanes[self.lane_of(node)?]);
        lane.unstartable.iter().find(|(failed, _)| *failed == key).map(|(_, like)| *like)
    }

    pub(super) fn fail_unstarted(&mut self, node: NodeIndex, like: NodeIndex) {
        let failure = Some(Failure::EngineStart);
        self.set_result(node, NodeResult { status: NodeStatus::Failed, failure, ..NodeResult::default() });
        self.actions.push(Action::FailUnstarted { node, like });
        self.pass(node);
    }
}
