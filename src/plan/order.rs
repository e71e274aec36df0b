//! The five orders.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use sha2::{Digest, Sha256};

use crate::study::{Order, Study};

/// One run's place in the study.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub experiment: usize,
    pub cycle: u32,
    /// A cycle gap stands wherever this changes.
    pub round: usize,
}

pub fn slots(study: &Study) -> Vec<Slot> {
    let (count, execution) = (study.experiments.len(), &study.execution);
    let mut slots = Vec::new();
    let mut first_interleaved = 1;
    if execution.order == Order::Sequential {
        for experiment in 0..count {
            slots.extend((1..=execution.cycles).map(|cycle| Slot { experiment, cycle, round: experiment }));
        }
        first_interleaved = execution.cycles.saturating_add(1);
    }
    for cycle in first_interleaved..=execution.most_cycles() {
        let round = count + cycle as usize;
        slots.extend(one_cycle(study, cycle).into_iter().map(|experiment| Slot { experiment, cycle, round }));
    }
    slots
}

fn one_cycle(study: &Study, cycle: u32) -> Vec<usize> {
    let count = study.experiments.len();
    match study.execution.order {
        Order::Reverse if cycle.is_multiple_of(2) => (0..count).rev().collect(),
        Order::Interleave | Order::Sequential | Order::Reverse => (0..count).collect(),
        Order::Shuffle => shuffled(study, cycle),
        Order::LatinSquare => williams_row(count, cycle as usize - 1),
    }
}

/// Sorts by raw ChaCha output, which no release of any crate can change.
fn shuffled(study: &Study, cycle: u32) -> Vec<usize> {
    let seed =
        study.execution.seed.map_or_else(|| format!("name {}", study.name), |seed| format!("seed {seed}"));
    let mut generator = ChaCha8Rng::from_seed(Sha256::digest(seed).into());
    generator.set_stream(cycle.into());
    let mut keyed: Vec<(u64, usize)> =
        (0..study.experiments.len()).map(|index| (generator.next_u64(), index)).collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(_, index)| index).collect()
}

/// Cycles that a Williams design takes to balance.
pub fn williams_period(count: usize) -> usize {
    if count.is_multiple_of(2) || count == 1 { count } else { 2 * count }
}

/// 0, 1, n-1, 2, n-2, … shifted by the row. An odd design is followed by its mirror image.
fn williams_row(count: usize, row: usize) -> Vec<usize> {
    let zigzag = |place: usize| if place % 2 == 1 { place.div_ceil(2) } else { count - place / 2 };
    let mut order: Vec<usize> = (0..count).map(|place| (zigzag(place) + row) % count).collect();
    if row.checked_rem(williams_period(count)).is_some_and(|row| row >= count) {
        order.reverse();
    }
    order
}
