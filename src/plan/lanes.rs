//! Shares runs out over lanes, so that no experiment is confounded with a device.

use std::collections::HashMap;

use super::{Plan, Planned};

/// The lane of each run, by ID. Lane 0 goes without saying.
#[derive(Clone, Debug, Default)]
pub struct Placement(HashMap<String, usize>);

impl Placement {
    pub fn lane_of(&self, id: &str) -> usize {
        self.0.get(id).copied().unwrap_or(0)
    }

    pub fn set(&mut self, id: String, lane: usize) {
        if lane == 0 {
            self.0.remove(&id);
        } else {
            self.0.insert(id, lane);
        }
    }

    /// Moves the runs of each share to its lane.
    pub fn place(&mut self, shares: Vec<Vec<String>>) {
        for (lane, share) in shares.into_iter().enumerate() {
            share.into_iter().for_each(|id| self.set(id, lane));
        }
    }
}

/// A finished run of an experiment on a lane.
pub struct Visit {
    pub experiment: usize,
    pub lane: usize,
}

/// By experiment, how often it has been on each lane.
type Visits = HashMap<usize, Vec<u32>>;

impl Plan {
    /// The lane of each run. Shares differ by at most one run, and an experiment goes to the lanes
    /// that it has seen least.
    pub fn share_out(&self, runs: &[Planned], lanes: usize, earlier: &[Visit]) -> Vec<usize> {
        let (lanes, servers) = (lanes.max(1), self.servers());
        if lanes == 1 {
            return vec![0; runs.len()];
        }
        let mut visits = Visits::new();
        for visit in earlier.iter().filter(|visit| visit.lane < lanes) {
            visits.entry(visit.experiment).or_insert_with(|| vec![0; lanes])[visit.lane] += 1;
        }
        let mut per_server = HashMap::new();
        let shares_a_server = |(experiment, server): (usize, &Option<usize>)| {
            server.is_some_and(|server| per_server.insert(server, experiment).is_some())
        };
        if servers.iter().enumerate().any(shares_a_server) {
            in_stretches(runs, servers, lanes, visits)
        } else {
            one_by_one(runs, servers.len(), lanes, visits)
        }
    }

    /// As `share_out`, as the IDs of each lane's share.
    pub fn shares(&self, runs: &[Planned], lanes: usize, earlier: &[Visit]) -> Vec<Vec<String>> {
        let mut shares = vec![Vec::new(); lanes.max(1)];
        for (run, lane) in runs.iter().zip(self.share_out(runs, lanes, earlier)) {
            shares[lane].push(self.id_of(*run));
        }
        shares
    }
}

fn one_by_one(runs: &[Planned], experiments: usize, lanes: usize, mut visits: Visits) -> Vec<usize> {
    let mut loads = vec![0; lanes];
    let (even_share, mut spare) = (runs.len() / lanes, runs.len() % lanes);
    let lane_of = |run: &Planned| {
        let turn = lane_in_rotation(run.experiment, run.cycle, experiments, lanes);
        let seen = visits.entry(run.experiment).or_insert_with(|| vec![0; lanes]);
        let room = even_share + usize::from(spare > 0);
        let open = (0..lanes).filter(|&lane| loads[lane] < room);
        let lane = open.min_by_key(|&lane| (seen[lane], lane != turn, loads[lane])).unwrap_or(turn);
        seen[lane] += 1;
        loads[lane] += 1;
        spare -= usize::from(loads[lane] > even_share && spare > 0);
        lane
    };
    runs.iter().map(lane_of).collect()
}

/// Lines the runs up by cycle and server, and cuts the line into one stretch for each lane. A cut costs
/// at most one more start, and an experiment's cycles lie a whole cycle apart, and so on different lanes.
fn in_stretches(runs: &[Planned], servers: &[Option<usize>], lanes: usize, visits: Visits) -> Vec<usize> {
    let mut line: Vec<usize> = (0..runs.len()).collect();
    line.sort_by_key(|&at| (runs[at].cycle, servers[runs[at].experiment], runs[at].experiment));
    let (mut free, mut placed): (Vec<usize>, _) = ((0..lanes).collect(), vec![0; runs.len()]);
    let cut = |stretch: usize| (stretch * line.len()).div_ceil(lanes);
    for stretch in (0..lanes).map(|stretch| &line[cut(stretch)..cut(stretch + 1)]) {
        let seen = || stretch.iter().filter_map(|&at| visits.get(&runs[at].experiment));
        let least_seen =
            (0..free.len()).min_by_key(|&place| seen().map(|seen| seen[free[place]]).sum::<u32>());
        let lane = free.remove(least_seen.unwrap_or_default());
        stretch.iter().for_each(|&at| placed[at] = lane);
    }
    placed
}

/// Deals runs round the lanes, slipping one lane each time the pattern would repeat.
fn lane_in_rotation(experiment: usize, cycle: u32, experiments: usize, lanes: usize) -> usize {
    let experiments = experiments.max(1);
    let cycles_to_repeat =
        (1..lanes).find(|cycles| (cycles * experiments).is_multiple_of(lanes)).unwrap_or(lanes);
    let earlier_cycles = cycle as usize - 1;
    (earlier_cycles * experiments + experiment + earlier_cycles / cycles_to_repeat) % lanes
}
