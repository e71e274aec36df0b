//! What goes into the scheduler, and what comes out.

use super::super::stop::Stop;
use crate::plan::{GapKind, NodeIndex};
use crate::process::Urgency;
use crate::record::{Failure, NodeStatus};
use crate::store::{Outcome, Run};
use crate::study::Study;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Time has passed.
    Tick,
    Ended {
        lane: usize,
        result: NodeResult,
    },
    BaselineEnded {
        lane: usize,
    },
    Cooled {
        lane: usize,
    },
    Enter,
    Stop(Stop),
    Force,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Launch(Launch),
    MeasureBaseline {
        lane: usize,
    },
    /// Ends the lane's attempt or baseline.
    Cut {
        lane: usize,
        urgency: Urgency,
    },
    BeginWait {
        lane: usize,
        wait: Wait,
    },
    EndWait {
        lane: usize,
        wait: Wait,
        how: WaitEnd,
    },
    Skip {
        node: NodeIndex,
        reason: String,
    },
    Retire {
        lane: usize,
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    pub lane: usize,
    pub node: NodeIndex,
    /// The gap before it ended at `cool_down.max_seconds`.
    pub still_hot: bool,
}

/// A gap in progress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wait {
    /// None for the gap before a retry, which the plan does not have.
    pub node: Option<NodeIndex>,
    pub kind: GapKind,
    pub began: f64,
    /// The end of the fixed seconds, or while `cooling` of the wait for cool devices.
    pub until: f64,
    pub cooling: bool,
    /// Seconds of it that had passed before this session.
    pub credited: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitEnd {
    Done,
    StillHot,
    Enter,
    Interrupted,
}

/// As much of a node's outcome as decisions depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeResult {
    /// `Pending` after a failure that is to be retried.
    pub status: NodeStatus,
    /// Failed attempts that count against `retries`.
    pub failures: u32,
    /// A failure that the user asked for says nothing of the experiment or the device.
    pub by_user: bool,
    /// Of the metric that `until` watches.
    pub value: Option<f64>,
}

impl NodeResult {
    pub fn new(outcome: &Outcome, failures: u32, study: &Study) -> Self {
        let until = study.execution.until.as_ref().filter(|_| outcome.status == NodeStatus::Completed);
        Self {
            status: outcome.status,
            failures,
            by_user: outcome.failure == Some(Failure::SkippedByUser),
            value: until.and_then(|until| outcome.metrics.get(&until.metric)),
        }
    }

    pub fn of(run: &Run, node: NodeIndex) -> Self {
        let state = run.state(node);
        Self::new(&state.outcome, state.failures, &run.study)
    }

    pub fn is_real_failure(&self) -> bool {
        self.status == NodeStatus::Failed && !self.by_user
    }
}
