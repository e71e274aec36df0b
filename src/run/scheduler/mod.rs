//! Walks the DAG: `step(now, event) -> actions`, with no clock and no process of its own.

mod events;
mod failures;
mod lane;
mod results;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

pub use events::*;
pub use lane::Doing;
use lane::{KeptServer, Lane, Rest};
pub use results::NodeResults;

use super::stop::Stop;
use crate::plan::{GapKind, Node, NodeIndex, NodeKind, Plan, Stage};
use crate::process::Urgency;
use crate::record::NodeStatus;
use crate::store::Role;
use crate::study::Study;

/// How one session differs from another on the same run.
pub struct Terms {
    pub role: Role,
    pub lanes: usize,
    pub skip_gaps: bool,
    /// As the run stood when the session began.
    pub has_more_to_choose: bool,
    /// Seconds since the run's last process ended; 0 if that is unknown.
    pub idle_seconds: f64,
    /// How much of `max_seconds` is gone already.
    pub spent_seconds: f64,
}

pub struct Scheduler {
    study: Arc<Study>,
    plan: Arc<Plan>,
    terms: Terms,
    results: NodeResults,
    /// For each node, the edges into it whose source has yet to end.
    blockers: Vec<u32>,
    /// For each node, whether this session is done with it.
    passed: Vec<bool>,
    lanes: Vec<Lane>,
    deadline: Option<f64>,
    stop: Option<Stop>,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(results: NodeResults, terms: Terms, now: f64) -> Self {
        let (study, plan) = (results.study.clone(), results.plan.clone());
        let owed = plan.nodes().any(|(index, node)| node.is_experiment() && results.has_ended(index));
        let rest = Rest { owed, credit: terms.idle_seconds, ..Rest::default() };
        let mut scheduler = Self {
            blockers: Vec::new(),
            passed: vec![false; plan.node_count()],
            lanes: vec![Lane { needs_baseline: true, rest, ..Lane::default() }; terms.lanes.max(1)],
            deadline: study.execution.max_seconds.map(|seconds| now + seconds - terms.spent_seconds),
            stop: None,
            actions: Vec::new(),
            study,
            plan,
            terms,
            results,
        };
        scheduler.find_ready_nodes();
        scheduler
    }

    pub fn step(&mut self, now: f64, event: Event) -> Vec<Action> {
        match event {
            Event::Tick => {}
            Event::Ended { lane, result } => self.attempt_ended(lane, result),
            Event::Done { lane } => self.lanes[lane].doing = Doing::Nothing,
            Event::Chosen { lane, has_chosen } => {
                (self.lanes[lane].doing, self.lanes[lane].is_exhausted) = (Doing::Nothing, !has_chosen)
            }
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

    /// The finish job walks everything, to record what is skipped, but runs only its own steps.
    fn may_run(&self, node: &Node) -> bool {
        self.terms.role != Role::Finish || node.is_step_of(Stage::Finish)
    }

    /// A new result can change what there is to choose.
    fn set_result(&mut self, node: NodeIndex, result: NodeResult) {
        self.results.set(node, result);
        if !self.plan[node].is_step_of(Stage::Finish) {
            self.lanes.iter_mut().for_each(|lane| lane.is_exhausted = false);
        }
    }

    /// Takes one step on a lane, if there is one to take.
    fn advance(&mut self, index: usize, now: f64) -> bool {
        if let Some(how) = self.lanes[index].wait_is_over(self.study.execution.cool_down, now) {
            self.end_wait(index, how);
            return true;
        }
        let lane = &self.lanes[index];
        if lane.doing != Doing::Nothing {
            return false;
        }
        if lane.retired || self.stop.is_some() {
            return self.release_server(index);
        }
        if self.may_choose(lane) {
            return self.choose(index);
        }
        let next = lane.ready.first().copied();
        let Some(node) = next.filter(|&node| !self.plan[node].is_step_of(Stage::Finish) || self.may_finish())
        else {
            // A search may have more for this lane and its server once another lane's result is in.
            let is_waiting =
                self.study.execution.search.is_some() && self.lanes.iter().any(|lane| lane.left > 0);
            return !is_waiting && self.release_server(index);
        };
        self.lanes[index].ready.remove(&node);
        if self.results.has_ended(node) {
            self.pass(node);
        } else if let Some(reason) = self.skip_reason(node) {
            self.skip(index, node, reason);
        } else if let Some(like) = self.unstartable(node) {
            self.fail_unstarted(node, like);
        } else if !self.can_serve(&self.lanes[index], node) {
            self.lanes[index].ready.insert(node);
            self.release_server(index);
        } else if self.may_run(&self.plan[node]) {
            match self.plan[node].kind {
                NodeKind::Gap { kind, seconds, .. } => self.begin_wait(index, Some(node), kind, seconds, now),
                _ => self.prepare_or_launch(index, node, now),
            }
        }
        true
    }

    /// Whether the lane has no server, or one on which the node can go on.
    fn can_serve(&self, lane: &Lane, node: NodeIndex) -> bool {
        let wants_fresh = self.plan[self.plan.owner(node)].fresh_server;
        lane.server.is_none_or(|server| {
            Some(server.key) == self.plan.start_key(node) && !server.is_spent && !wants_fresh
        })
    }

    /// False if the lane has none.
    fn release_server(&mut self, lane: usize) -> bool {
        let has_server = self.lanes[lane].server.take().is_some();
        if has_server {
            self.lanes[lane].doing = Doing::Releasing;
            self.actions.push(Action::ReleaseServer { lane });
        }
        has_server
    }

    fn may_choose(&self, lane: &Lane) -> bool {
        let chooses =
            self.study.execution.is_open_ended() && matches!(self.terms.role, Role::Whole | Role::Lane(_));
        let mut setup = self.plan.nodes().take_while(|(_, node)| node.is_step_of(Stage::Setup));
        chooses
            && (lane.left, lane.is_exhausted, lane.retired) == (0, false, false)
            && setup.all(|(step, _)| self.results.has_ended(step))
    }

    fn choose(&mut self, lane: usize) -> bool {
        self.lanes[lane].doing = Doing::Choosing;
        self.actions.push(Action::Choose { lane });
        true
    }

    /// Finish steps wait until no run can be added and no server is left.
    fn may_finish(&self) -> bool {
        let is_idle =
            |lane: &Lane| lane.doing == Doing::Nothing && lane.server.is_none() && !self.may_choose(lane);
        self.lanes.iter().all(is_idle) && !(self.terms.role == Role::Finish && self.terms.has_more_to_choose)
    }

    fn skip_reason(&self, node: NodeIndex) -> Option<String> {
        match self.plan[node].kind {
            NodeKind::Gap { .. } if self.terms.skip_gaps => Some("--no-gaps".into()),
            NodeKind::Gap { .. } if self.unstartable(node).is_some() => Some("its run is not tried".into()),
            NodeKind::Gap { run, .. } => self.results.skip_reason(run).map(|_| "its run is skipped".into()),
            _ => self.results.skip_reason(node),
        }
    }

    fn skip(&mut self, lane: usize, node: NodeIndex, reason: String) {
        if matches!(self.plan[node].kind, NodeKind::Gap { kind: GapKind::Cycle, .. }) && !self.terms.skip_gaps
        {
            self.lanes[lane].rest.deferred_cycle_gap = Some(node);
        }
        self.set_result(node, NodeResult { status: NodeStatus::Skipped, ..NodeResult::default() });
        self.actions.push(Action::Skip { node, reason });
        self.pass(node);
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
            lane.server = self.plan.start_key(node).map(|key| KeptServer { key, is_spent: false });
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
        if let Some(gap) = wait.node.filter(|&gap| how != WaitEnd::Interrupted && !self.passed[gap.index()]) {
            self.pass(gap);
        }
    }

    fn attempt_ended(&mut self, index: usize, result: NodeResult) {
        let Doing::Attempt { node, .. } = std::mem::take(&mut self.lanes[index].doing) else { return };
        self.set_result(node, result);
        self.lanes[index].rest = Rest { owed: true, ..Rest::default() };
        if !self.plan[node].is_experiment() {
            self.lanes.iter_mut().for_each(|lane| lane.rest.credit = 0.0);
        }
        if result.status.has_ended() {
            self.pass(node);
        } else {
            self.lanes[index].ready.insert(node);
        }
        if result.status == NodeStatus::Completed {
            self.lanes[index].failures_in_a_row = 0;
            return;
        }
        self.lanes[index].server.iter_mut().for_each(|server| server.is_spent = true);
        if result.is_real_failure() {
            self.count_failure(index, node);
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
            if matches!(state.doing, Doing::Baseline | Doing::Choosing)
                || (state.doing == Doing::Releasing && urgency == Urgency::Immediate)
                || (cuts_attempts && matches!(state.doing, Doing::Attempt { .. }))
            {
                self.actions.push(Action::Cut { lane, urgency });
            }
        }
    }
}
