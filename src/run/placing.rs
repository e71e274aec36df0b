//! Decides which lane does each run that is left, and records it.

use std::collections::HashSet;

use super::ledger::Ledger;
use super::scheduler::Results;
use crate::plan::{self, Node, NodeIndex, NodeKind, Visit};
use crate::record::NodeStatus;
use crate::store::{Record, Run};

/// Shares all that is left over this session's lanes. `devices` tells each lane's from any other's.
pub fn place_runs(ledger: &mut Ledger, devices: &[String]) -> anyhow::Result<()> {
    let run = &ledger.run;
    let lane_of = |node| devices.iter().position(|device| Some(device) == run.state(node).device.as_ref());
    let shares = share(run, devices.len(), |node| !run.state(node).status().has_ended(), lane_of);
    record(ledger, shares)
}

/// Shares the runs that are due now over a cluster's lanes, and returns how many lanes got any.
/// The rest go to one more lane, which no job has.
pub fn place_due_runs(ledger: &mut Ledger, lanes: usize) -> anyhow::Result<usize> {
    let run = &ledger.run;
    let results = Results::of(run);
    let mut shares = share(run, lanes, |node| results.is_due(node), |node| Some(run.plan[node].lane));
    shares.retain(|share| !share.is_empty());
    let (busy, due): (usize, HashSet<&String>) = (shares.len(), shares.iter().flatten().collect());
    let open = run.plan.nodes().filter(|(index, node)| node.is_experiment() && !results.has_ended(*index));
    let later = open.filter(|(_, node)| !due.contains(&node.id)).map(|(_, node)| node.id.clone()).collect();
    shares.push(later);
    record(ledger, shares).map(|()| busy)
}

fn share(
    run: &Run,
    lanes: usize,
    is_left: impl Fn(NodeIndex) -> bool,
    ran_on: impl Fn(NodeIndex) -> Option<usize>,
) -> Vec<Vec<String>> {
    let runs = run.plan.nodes().filter(|(_, node)| node.is_experiment());
    let left: Vec<&Node> = runs.clone().filter(|(index, _)| is_left(*index)).map(|(_, node)| node).collect();
    let completed = runs.filter(|(index, _)| run.state(*index).status() == NodeStatus::Completed);
    let visits = completed.filter_map(|(index, node)| match node.kind {
        NodeKind::Experiment { index: experiment, .. } => Some(Visit { experiment, lane: ran_on(index)? }),
        _ => None,
    });
    plan::share_out(&left, run.study.experiments.len(), lanes, &visits.collect::<Vec<_>>())
}

fn record(ledger: &mut Ledger, shares: Vec<Vec<String>>) -> anyhow::Result<()> {
    let placement = &ledger.run.history.placement;
    if shares.iter().enumerate().any(|(lane, share)| share.iter().any(|id| placement.lane_of(id) != lane)) {
        ledger.record(Record::Placed { shares })?;
        ledger.run.replan();
    }
    Ok(())
}
