//! Shares runs out over lanes, so that no experiment is confounded with a device.

use std::collections::HashMap;

use super::{Node, NodeKind};

/// The lane of each run, by ID. Lane 0 goes without saying.
#[derive(Clone, Debug, Default)]
pub struct Placement(HashMap<String, usize>);

impl Placement {
    pub fn lane_of(&self, id: &str) -> usize {
        self.0.get(id).copied().unwrap_or(0)
    }

    /// Moves the runs of each share to its lane.
    pub fn place(&mut self, shares: Vec<Vec<String>>) {
        for (lane, share) in shares.into_iter().enumerate() {
            for id in share {
                if lane == 0 {
                    self.0.remove(&id);
                } else {
                    self.0.insert(id, lane);
                }
            }
        }
    }
}

/// A finished run of an experiment on a lane.
pub struct Visit {
    pub experiment: usize,
    pub lane: usize,
}

/// The IDs of each lane's share. Shares differ by at most one run, and an experiment goes to the
/// lanes that it has seen least.
pub fn share_out(runs: &[&Node], experiments: usize, lanes: usize, earlier: &[Visit]) -> Vec<Vec<String>> {
    let lanes = lanes.max(1);
    let mut visits: HashMap<usize, Vec<u32>> = HashMap::new();
    for visit in earlier.iter().filter(|visit| visit.lane < lanes) {
        visits.entry(visit.experiment).or_insert_with(|| vec![0; lanes])[visit.lane] += 1;
    }
    let mut shares = vec![Vec::new(); lanes];
    let (even_share, mut spare) = (runs.len() / lanes, runs.len() % lanes);
    for run in runs {
        let NodeKind::Experiment { index, cycle } = run.kind else { continue };
        let turn = lane_in_rotation(index, cycle, experiments, lanes);
        let seen = visits.entry(index).or_insert_with(|| vec![0; lanes]);
        let room = even_share + usize::from(spare > 0);
        let open = (0..lanes).filter(|&lane| shares[lane].len() < room);
        let lane = open.min_by_key(|&lane| (seen[lane], lane != turn, shares[lane].len())).unwrap_or(turn);
        seen[lane] += 1;
        shares[lane].push(run.id.clone());
        spare -= usize::from(shares[lane].len() > even_share && spare > 0);
    }
    shares
}

/// Deals runs round the lanes, slipping one lane each time the pattern would repeat.
fn lane_in_rotation(experiment: usize, cycle: u32, experiments: usize, lanes: usize) -> usize {
    let experiments = experiments.max(1);
    let cycles_to_repeat =
        (1..lanes).find(|cycles| (cycles * experiments).is_multiple_of(lanes)).unwrap_or(lanes);
    let earlier_cycles = cycle as usize - 1;
    (earlier_cycles * experiments + experiment + earlier_cycles / cycles_to_repeat) % lanes
}
