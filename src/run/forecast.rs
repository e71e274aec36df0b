//! How far a run has come, and about how long the rest will take. Pure.

use crate::plan::{Node, NodeKind};
use crate::record::NodeStatus;
use crate::store::{Role, Run};

#[derive(Clone, Copy, Default)]
struct Tally {
    left: usize,
    timed: usize,
    seconds: f64,
}

pub struct Forecast {
    pub ended: usize,
    pub all: usize,
    experiments: Vec<Tally>,
    gap_seconds: f64,
}

impl Forecast {
    pub fn new(run: &Run, role: Role, skip_gaps: bool) -> Self {
        let mut forecast = Self {
            ended: 0,
            all: 0,
            experiments: vec![Tally::default(); run.study.experiments.len()],
            gap_seconds: 0.0,
        };
        let is_ours = |node: &Node| !matches!(role, Role::Lane(lane) if lane != node.lane);
        for (index, node) in run.plan.nodes().filter(|(_, node)| is_ours(node)) {
            let state = run.state(run.plan.owner(index));
            match node.kind {
                NodeKind::Experiment { index, .. } => {
                    forecast.all += 1;
                    forecast.experiments[index].left += 1;
                    if state.status().has_ended() {
                        let completed = state.status() == NodeStatus::Completed;
                        forecast.node_ended(
                            node,
                            state.outcome.metrics.get("wall_seconds").filter(|_| completed),
                        );
                    }
                }
                NodeKind::Gap { seconds, .. } if !skip_gaps && !state.status().has_ended() => {
                    forecast.gap_seconds += seconds
                }
                _ => {}
            }
        }
        forecast
    }

    /// `seconds` is how long a completed experiment took.
    pub fn node_ended(&mut self, node: &Node, seconds: Option<f64>) {
        match node.kind {
            NodeKind::Experiment { index, .. } => {
                let tally = &mut self.experiments[index];
                self.ended += 1;
                tally.left = tally.left.saturating_sub(1);
                tally.timed += usize::from(seconds.is_some());
                tally.seconds += seconds.unwrap_or_default();
            }
            NodeKind::Gap { seconds, .. } => self.gap_seconds = (self.gap_seconds - seconds).max(0.0),
            NodeKind::Step { .. } => {}
        }
    }

    /// The work of all lanes together. None until some experiment has been timed.
    pub fn seconds_left(&self) -> Option<f64> {
        let (timed, seconds) =
            self.experiments.iter().fold((0, 0.0), |sum, tally| (sum.0 + tally.timed, sum.1 + tally.seconds));
        let typical = (timed > 0).then(|| seconds / timed as f64)?;
        let each = |tally: &Tally| if tally.timed > 0 { tally.seconds / tally.timed as f64 } else { typical };
        Some(
            self.gap_seconds
                + self.experiments.iter().map(|tally| each(tally) * tally.left as f64).sum::<f64>(),
        )
    }
}
