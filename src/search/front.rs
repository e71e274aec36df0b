//! The search for a front: the search for one winner, at many limits on the second metric at once.

use super::models::Models;
use super::problem::{Assessment, Inquiry, LEAST_THREAT, chance_below_zero, highest};

/// How many limits are weighed, evenly from the front's one end to its other, and a little beyond both.
const LIMITS: usize = 48;
const BEYOND: f64 = 0.05;
/// A candidate is on the front only with this chance of meeting the question's limits.
const TO_JOIN: f64 = 0.5;
/// A point must gain this share of the tolerance in the second metric, for what it loses in the first.
const LEAST_GAIN: f64 = 0.25;
/// Before it settles, the search runs such threats. Beside an end of the front, they weigh so much more.
const THREAT_TO_CHECK: f64 = 0.25;
const NEXT_TO_END: f64 = 5.0;
/// A first run also tells of the candidates around it, so a repeat is worth less.
const REPEAT_WORTH: f64 = 0.5;

/// `None` unless the search is for a front, and some candidate is on it. Its doubt is the share of limits at
/// which it is likely to be wrong.
pub fn assess(inquiry: &Inquiry, models: &Models) -> Option<Assessment> {
    let (pool, regression) = (models.pool(None), models.against.as_ref()?);
    let (outlook, against) = (models.outlook(&pool), regression.predict(&pool));
    let (cost, tolerance) = (&outlook.cost, outlook.tolerance());
    let mut front = Vec::from_iter((0..models.measured.len()).filter(|&at| outlook.meets[at] >= TO_JOIN));
    front.sort_by(|&a, &b| cost.means[a].total_cmp(&cost.means[b]));
    let mut least = f64::INFINITY;
    front.retain(|&at| {
        let is_on = against.means[at] < least - LEAST_GAIN * tolerance;
        least = if is_on { against.means[at] } else { least };
        is_on
    });
    front.reverse();
    let (first, last) = (against.means[*front.first()?], against.means[*front.last()?]);
    let margin = BEYOND * (last - first) + tolerance;
    let limit = |at: usize| first - margin + (last - first + 2.0 * margin) * at as f64 / (LIMITS - 2) as f64;

    let mut distrusts = outlook.distrusts();
    distrusts[..models.measured.len()].fill(1.0);
    let deviations = Vec::from_iter(
        against.variances.iter().zip(&distrusts).map(|(variance, distrust)| distrust * variance.sqrt()),
    );
    // For each point of the front, every candidate's chance to meet the limits and cost clearly less.
    let beats = Vec::from_iter(front.iter().map(|&point| {
        let chance = |(at, (gap, deviation)): (usize, (f64, f64))| {
            outlook.meets[at] * chance_below_zero(gap + tolerance, distrusts[at] * deviation)
        };
        Vec::from_iter(outlook.gaps(point).into_iter().enumerate().map(chance))
    }));
    let (mut promise, mut doubts) = (vec![0.0; pool.len()], Vec::new());
    // Each candidate's greatest threat at any limit, and that to the front's cheap end.
    let (mut worst, mut at_end) = (vec![0.0_f64; pool.len()], &outlook.meets);
    for limit in (0..LIMITS - 1).map(limit).chain([f64::MAX]) {
        let point = front.iter().rposition(|&at| against.means[at] <= limit + tolerance / 2.0);
        let beats = point.map_or(&outlook.meets, |point| &beats[point]);
        let mut greatest = 0.0_f64;
        for at in (0..pool.len()).filter(|&at| beats[at] > LEAST_THREAT) {
            let threat = beats[at] * chance_below_zero(against.means[at] - limit, deviations[at]);
            greatest = greatest.max(threat);
            promise[at] += threat;
            worst[at] = worst[at].max(threat);
        }
        at_end = beats;
        let too_slow = point.map_or(0.0, |point| {
            let at = front[point];
            let chance = chance_below_zero(limit + tolerance - against.means[at], deviations[at]);
            promise[at] += chance;
            chance
        });
        doubts.push(1.0 - (1.0 - greatest) * (1.0 - too_slow));
    }
    let noise = [models.cost.as_ref().map_or(0.0, |cost| cost.noise), regression.noise];
    // A run tells little about a candidate that is already known better than one run can show.
    let worth = |at: usize| {
        let unknown = against.variances[at] + cost.variances[at];
        let of_one_run = noise[1].powi(2) + noise[0].powi(2);
        let fresh = if at < models.measured.len() { REPEAT_WORTH } else { 1.0 };
        (
            pool[at],
            fresh
                * promise[at]
                * (unknown / (unknown + of_one_run)).sqrt()
                * inquiry.start_discount(pool[at]),
        )
    };
    // A front that is sure of its own span may yet go on past its end, or miss a step beside a point.
    let unchecked = || {
        let space = &inquiry.problem.space;
        let neighbours = Vec::from_iter(front.iter().flat_map(|&point| space.neighbours(pool[point])));
        let ends = [0, front.len() - 1].map(|end| space.neighbours(pool[front[end]])).concat();
        let threat = |at: usize| match pool[at] {
            candidate if ends.contains(&candidate) => (candidate, NEXT_TO_END * worst[at]),
            candidate if neighbours.contains(&candidate) => (candidate, worst[at]),
            candidate => (candidate, at_end[at]),
        };
        highest((models.measured.len()..pool.len()).map(threat))
            .filter(|(_, threat)| *threat > THREAT_TO_CHECK)
    };
    let doubt = doubts.iter().sum::<f64>() / LIMITS as f64;
    let check = (doubt <= inquiry.most_doubt).then(unchecked).flatten();
    Some(Assessment {
        front: front.iter().map(|&at| pool[at]).collect(),
        doubt: if check.is_some() { 1.0 } else { doubt },
        next: check.or_else(|| highest((0..pool.len()).map(worth))).map(|(next, _)| next),
        drift: models.drift(),
        noise,
        ..Assessment::default()
    })
}
