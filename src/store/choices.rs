//! What `until` or a search may still add to a run.

use super::{History, RunFolder};
use crate::plan::{NodeKind, Plan};
use crate::record::NodeStatus;
use crate::study::Study;

impl RunFolder {
    /// Whether another run can be chosen now, or a search has yet to say that it is over.
    pub fn has_more_to_choose(&self) -> bool {
        match self.study.execution.search {
            Some(_) => !self.history.search_is_over,
            None => !self.open_cycles().is_empty(),
        }
    }

    /// Each experiment that `until` has yet to judge, with the cycle that it would run next.
    pub fn open_cycles(&self) -> Vec<(usize, u32)> {
        open_cycles(&self.study, &self.plan, &self.history)
    }
}

/// An experiment is closed by a skipped run, which says why, or by `max_cycles`.
pub fn open_cycles(study: &Study, plan: &Plan, history: &History) -> Vec<(usize, u32)> {
    let Some(until) = &study.execution.until else { return Vec::new() };
    // None once the experiment is closed, or while one of its runs has yet to end.
    let mut cycles: Vec<Option<Vec<u32>>> = vec![Some(Vec::new()); study.experiments.len()];
    for (_, node) in plan.nodes() {
        let NodeKind::Experiment { index, cycle } = node.kind else { continue };
        match (history.nodes.get(&node.id).map(|state| state.status()), &mut cycles[index]) {
            (Some(NodeStatus::Completed | NodeStatus::Failed), Some(cycles)) => cycles.push(cycle),
            (_, cycles) => *cycles = None,
        }
    }
    let next =
        cycles.into_iter().enumerate().filter_map(|(index, cycles)| Some((index, first_free(cycles?))));
    next.filter(|(_, cycle)| *cycle <= until.max_cycles).collect()
}

/// The lowest cycle that is not among these. One comes twice where a sweep has run the cycle of a probe.
pub fn first_free(mut cycles: Vec<u32>) -> u32 {
    cycles.sort_unstable();
    cycles.dedup();
    1 + cycles.iter().zip(1..).take_while(|(cycle, place)| **cycle == *place).count() as u32
}

#[cfg(test)]
mod tests {
    use super::first_free;

    #[test]
    fn a_cycle_that_comes_twice_hides_no_later_one() {
        assert_eq!([vec![], vec![3, 1], vec![1, 2, 1]].map(first_free), [1, 2, 3]);
    }
}
