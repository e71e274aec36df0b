//! Walks the DAG: `step(now, event) -> actions`, with no clock and no process of its own.

mod events;
mod lane;
mod results;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use events::*;
pub use lane::Doing;
use lane::{Lane, Rest};
pub use results::Results;

use super::stop::Stop;
use crate::plan::{GapKind, Node, NodeIndex, NodeKind, Plan, Stage};
use crate::process::Urgency;
use crate::record::{Failure, NodeStatus};
use crate::store::Role;
use crate::study::{OnFailure, Study};

/// How one session differs from another on the same run.
pub struct Terms {
    pub role: Role,
    pub lanes: usize,
    pub skip_gaps: bool,
    /// Seconds since the run's last process ended; 0 if that is unknown.
    pub idle_seconds: f64,
    /// How much of `max_seconds` is gone already.
    pub spent_seconds: f64,
}

pub struct Scheduler {
    study: Arc<Study>,
    plan: Arc<Plan>,
    terms: Terms,
    results: Results,
    /// For each node, the edges into it whose source has yet to end.
    blockers: Vec<u32>,
    lanes: Vec<Lane>,
    deadline: Option<f64>,
    stop: Option<Stop>,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(results: Results, terms: Terms, now: f64) -> Self {
        let (study, plan) = (results.study.clone(), results.plan.clone());
        let owed = plan.nodes().any(|(index, node)| node.is_experiment() && results.has_ended(index));
        let rest = Rest { owed, credit: terms.idle_seconds, ..Rest::default() };
        let mut scheduler = Self {
            blockers: vec![0; plan.node_count()],
            lanes: vec![Lane { needs_baseline: true, rest, ..Lane::default() }; terms.lanes.max(1)],
            deadline: study.execution.max_seconds.map(|seconds| now + seconds - terms.spent_seconds),
            stop: None,
            actions: Vec::new(),
            study,
            plan: plan.clone(),
            terms,
            results,
        };
        for (node, _) in plan.nodes() {
            // A node of another Slurm job blocks ours until its result is in.
            let blocks = |&earlier: &NodeIndex| {
                scheduler.lane_of(earlier).is_some() || !scheduler.results.has_ended(earlier)
            };
            scheduler.blockers[node.index()] = plan.predecessors(node).filter(blocks).count() as u32;
            scheduler.offer(node);
        }
        scheduler
    }

    pub fn step(&mut self, now: f64, event: Event) -> Vec<Action> {
        match event {
            Event::Tick => {}
            Event::Ended { lane, result } => self.attempt_ended(lane, result),
            Event::BaselineEnded { lane } => self.lanes[lane].doing = Doing::Nothing,
            Event::Cooled { lane } => self.end_wait(lane, WaitEnd::Done),
            Event::Enter => {
                let first_in_a_gap = self.doing().position(|doing| matches!(doing, Doing::Waiting(_)));
                first_in_a_gap.into_iter().for_each(|lane| self.end_wait(lane, WaitEnd::Enter));
            }
            Event::Stop(stop) => self.begin_to_stop(stop),
            Event::Force => self.cut_all(Urgency::Immediate),
        }
        if let Some(seconds) =
            self.study.execution.max_seconds.filter(|_| self.deadline.is_some_and(|at| now >= at))
        {
            self.deadline = None;
            self.begin_to_stop(Stop::OutOfTime(seconds));
        }
        // One lane's node can unblock another lane's.
        while (0..self.lanes.len()).fold(false, |moved, lane| self.advance(lane, now) | moved) {}
        std::mem::take(&mut self.actions)
    }

    pub fn doing(&self) -> impl Iterator<Item = Doing> {
        self.lanes.iter().map(|lane| lane.doing)
    }

    pub fn doing_of(&self, lane: usize) -> Doing {
        self.lanes[lane].doing
    }

    /// Whether a node is tried again after an attempt that ended so. Nothing else decides that.
    pub fn retries_after(&self, node: NodeIndex, failure: Option<Failure>) -> bool {
        let planned = &self.plan[node];
        let of_step = planned.step(&self.study).and_then(|step| step.retries);
        let retries = planned.experiment(&self.study).and_then(|experiment| experiment.retries).or(of_step);
        !matches!(failure, None | Some(Failure::SkippedByUser | Failure::SlotTooShort))
            && self.results.get(node).failures < retries.unwrap_or(self.study.execution.retries)
    }

    /// Nothing is under way, and so nothing more will begin.
    pub fn is_done(&self) -> bool {
        self.doing().all(|doing| doing == Doing::Nothing)
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// When a `Tick` will next change something.
    pub fn next_deadline(&self) -> Option<f64> {
        let gap_ends = self
            .doing()
            .filter_map(|doing| if let Doing::Waiting(wait) = doing { Some(wait.until) } else { None });
        gap_ends.chain(self.deadline).reduce(f64::min)
    }

    /// The lane of this session that walks a node; none if it is another job's.
    fn lane_of(&self, node: NodeIndex) -> Option<usize> {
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

    /// The finish job walks everything, to record what is skipped, but runs only its own steps.
    fn may_run(&self, node: &Node) -> bool {
        self.terms.role != Role::Finish || node.is_step_of(Stage::Finish)
    }

    fn offer(&mut self, node: NodeIndex) {
        if let Some(lane) = self.lane_of(node).filter(|_| self.blockers[node.index()] == 0) {
            self.lanes[lane].ready.insert(node);
        }
    }

    fn release_successors(&mut self, node: NodeIndex) {
        for next in self.plan.clone().successors(node) {
            self.blockers[next.index()] -= 1;
            self.offer(next);
        }
    }

    /// Takes one step on a lane, if there is one to take.
    fn advance(&mut self, index: usize, now: f64) -> bool {
        let lane = &mut self.lanes[index];
        if let Some(how) = lane.wait_is_over(self.study.execution.cool_down, now) {
            self.end_wait(index, how);
            return true;
        }
        if lane.doing != Doing::Nothing || lane.retired || self.stop.is_some() {
            return false;
        }
        let Some(node) = lane.ready.pop_first() else { return false };
        let planned = &self.plan[node];
        if self.results.has_ended(node) {
            self.release_successors(node);
        } else if let Some(reason) = self.skip_reason(node) {
            self.skip(index, node, reason);
        } else if self.may_run(planned) {
            match planned.kind {
                NodeKind::Gap { kind, seconds, .. } => self.begin_wait(index, Some(node), kind, seconds, now),
                _ => self.prepare_or_launch(index, node, now),
            }
        }
        true
    }

    fn skip_reason(&self, node: NodeIndex) -> Option<String> {
        match self.plan[node].kind {
            NodeKind::Gap { .. } if self.terms.skip_gaps => Some("--no-gaps".into()),
            NodeKind::Gap { run, .. } => self.results.skip_reason(run).map(|_| "its run is skipped".into()),
            _ => self.results.skip_reason(node),
        }
    }

    fn skip(&mut self, lane: usize, node: NodeIndex, reason: String) {
        if matches!(self.plan[node].kind, NodeKind::Gap { kind: GapKind::Cycle, .. }) && !self.terms.skip_gaps
        {
            self.lanes[lane].rest.deferred_cycle_gap = Some(node);
        }
        self.results.set(node, NodeResult { status: NodeStatus::Skipped, ..NodeResult::default() });
        self.actions.push(Action::Skip { node, reason });
        self.release_successors(node);
    }

    /// Launches the node, or begins what must come first and leaves the node ready.
    fn prepare_or_launch(&mut self, index: usize, node: NodeIndex, now: f64) {
        let (execution, planned) = (&self.study.execution, &self.plan[node]);
        let failures = self.results.get(node).failures;
        let is_measured = planned.is_experiment();
        let has_gaps =
            !self.terms.skip_gaps && (execution.config_gap_seconds > 0.0 || execution.cool_down.is_some());
        let lane = &mut self.lanes[index];
        lane.ready.insert(node);
        if has_gaps && lane.rest.owed && (is_measured || failures > 0) {
            self.begin_wait(index, None, GapKind::Config, execution.config_gap_seconds, now);
        } else if let Some(gap) = lane.rest.deferred_cycle_gap.filter(|_| is_measured) {
            self.begin_wait(index, Some(gap), GapKind::Cycle, execution.cycle_gap_seconds, now);
        } else if is_measured && std::mem::take(&mut lane.needs_baseline) {
            lane.doing = Doing::Baseline;
            self.actions.push(Action::MeasureBaseline { lane: index });
        } else {
            lane.ready.remove(&node);
            lane.doing = Doing::Attempt { node, began: now };
            self.actions.push(Action::Launch(Launch { lane: index, node, still_hot: lane.rest.still_hot }));
        }
    }

    fn begin_wait(&mut self, lane: usize, node: Option<NodeIndex>, kind: GapKind, seconds: f64, now: f64) {
        if kind == GapKind::Cycle {
            self.lanes[lane].rest.deferred_cycle_gap = None;
        }
        let wait = self.lanes[lane].begin_wait(node, kind, seconds, now);
        self.actions.push(Action::BeginWait { lane, wait });
    }

    fn end_wait(&mut self, lane: usize, how: WaitEnd) {
        let Some(wait) = self.lanes[lane].end_wait(how) else { return };
        self.actions.push(Action::EndWait { lane, wait, how });
        // A deferred gap released its successors when it was skipped.
        if let Some(gap) =
            wait.node.filter(|&gap| how != WaitEnd::Interrupted && !self.results.has_ended(gap))
        {
            self.release_successors(gap);
        }
    }

    fn attempt_ended(&mut self, index: usize, result: NodeResult) {
        let Doing::Attempt { node, .. } = std::mem::take(&mut self.lanes[index].doing) else { return };
        self.results.set(node, result);
        self.lanes[index].rest = Rest { owed: true, ..Rest::default() };
        if !self.plan[node].is_experiment() {
            self.lanes.iter_mut().for_each(|lane| lane.rest.credit = 0.0);
        }
        if result.status.has_ended() {
            self.release_successors(node);
        } else {
            self.lanes[index].ready.insert(node);
        }
        if result.status == NodeStatus::Completed {
            self.lanes[index].failures_in_a_row = 0;
        } else if result.is_real_failure() {
            self.count_failure(index, node);
        }
    }

    fn count_failure(&mut self, index: usize, node: NodeIndex) {
        let execution = &self.study.execution;
        let lane = &mut self.lanes[index];
        lane.failures_in_a_row += 1;
        let count = lane.failures_in_a_row;
        if execution.on_failure == OnFailure::Stop {
            let label = self.plan[node].label(&self.study);
            self.begin_to_stop(Stop::Failing(format!("{label} failed, and on_failure is stop")));
        } else if count == execution.max_consecutive_failures {
            let reason = format!("{count} failed in a row (max_consecutive_failures)");
            if self.lanes.len() == 1 || !self.plan[node].is_experiment() {
                self.begin_to_stop(Stop::Failing(reason));
            } else {
                self.lanes[index].retired = true;
                self.actions.push(Action::Retire { lane: index, reason });
            }
        }
    }

    /// A stop only ever escalates, and the first of equals gives the reason.
    fn begin_to_stop(&mut self, stop: Stop) {
        if self.stop.as_ref().is_some_and(|earlier| earlier.cuts_attempts() || !stop.cuts_attempts()) {
            return;
        }
        for lane in 0..self.lanes.len() {
            self.end_wait(lane, WaitEnd::Interrupted);
        }
        self.stop = Some(stop);
        self.cut_all(Urgency::Graceful);
    }

    fn cut_all(&mut self, urgency: Urgency) {
        let cuts_attempts = self.stop.as_ref().is_some_and(Stop::cuts_attempts);
        for (lane, state) in self.lanes.iter().enumerate() {
            if state.doing == Doing::Baseline
                || (cuts_attempts && matches!(state.doing, Doing::Attempt { .. }))
            {
                self.actions.push(Action::Cut { lane, urgency });
            }
        }
    }
}
