//! A run's results as a search sees them.

use std::collections::HashMap;

use super::graded::GradedRuns;
use super::{Search, Trial, TrialResult};
use crate::judge::{Filter, Standing};
use crate::plan::{NodeIndex, Planned};
use crate::record::{Failure, NodeStatus, Purpose};
use crate::store::RunFolder;

impl RunFolder {
    pub fn search(&self) -> Option<Search> {
        Search::new(&self.study, self.plan.servers().to_vec())
    }

    /// Every experiment run, in the order of its choice. Engine starts are those that were planned:
    /// counting the ones that interruptions add would make a killed search choose otherwise.
    pub fn trials(&self) -> Vec<(NodeIndex, Trial)> {
        let (starts, mut latest_start) = (self.plan.engine_starts(&self.study, |_| true), HashMap::new());
        let mut graded = GradedRuns::of(self);
        let trials = self.plan.nodes().filter_map(|(index, node)| {
            let Planned { experiment: candidate, cycle, is_probe } = node.planned()?;
            let state = self.state(index);
            let outcome = &state.outcome;
            let result = match outcome.status {
                NodeStatus::Completed => match outcome.standing(&Filter::default()) {
                    Standing::Counts => TrialResult::Measured(graded.restate(
                        &self.study.experiments[candidate],
                        is_probe,
                        &outcome.metrics,
                    )),
                    Standing::Overloaded => TrialResult::Overloaded,
                    _ => TrialResult::Spoiled,
                },
                NodeStatus::Failed if outcome.failure == Some(Failure::SkippedByUser) => TrialResult::Void,
                NodeStatus::Failed if outcome.failure == Some(Failure::EngineStart) => {
                    TrialResult::Unstartable
                }
                NodeStatus::Skipped if cycle == 1 => TrialResult::Blocked,
                NodeStatus::Failed | NodeStatus::Skipped => TrialResult::Failed,
                NodeStatus::Pending | NodeStatus::Running | NodeStatus::Interrupted => TrialResult::UnderWay,
            };
            let unchosen = if cycle == 1 { Purpose::Explore } else { Purpose::Repeat };
            let purpose = state.choice.and_then(|choice| choice.purpose).unwrap_or(unchosen);
            if starts.binary_search(&index).is_ok() {
                latest_start.insert(node.lane, &node.id);
            }
            let as_planned = latest_start.get(&node.lane).copied().filter(|_| state.choice.is_some());
            let engine_start = outcome.engine_start.as_ref().map(|real| as_planned.unwrap_or(real).clone());
            let dir = state.dir.as_ref().map(|dir| self.dir.join(dir));
            Some((index, Trial { candidate, purpose, result, engine_start, lane: node.lane, dir }))
        });
        trials.collect()
    }
}
