//! The points that give a cloud or a curve its shape.

/// The positions of the points that no other beats on one cost without losing on the other, in the
/// order of the first cost.
pub fn pareto_front(costs: &[[f64; 2]]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by(|&a, &b| costs[a][0].total_cmp(&costs[b][0]).then(costs[a][1].total_cmp(&costs[b][1])));
    let mut front: Vec<usize> = Vec::new();
    for at in order {
        if front.last().is_none_or(|&last| costs[at][1] < costs[last][1] || costs[at] == costs[last]) {
            front.push(at);
        }
    }
    front
}

/// Keeps the lowest and the highest point of each stretch of `width` along the first axis, in
/// their order, so that a curve drawn from few points still shows every peak.
pub fn thin(points: &[[f64; 2]], width: f64) -> Vec<[f64; 2]> {
    let stretch = |point: &[f64; 2]| (point[0] / width).floor();
    let mut kept = Vec::new();
    for chunk in points.chunk_by(|a, b| stretch(a) == stretch(b)) {
        let by_height = |a: &usize, b: &usize| chunk[*a][1].total_cmp(&chunk[*b][1]);
        let extremes = [(0..chunk.len()).min_by(by_height), (0..chunk.len()).max_by(by_height)];
        let positions: std::collections::BTreeSet<usize> = extremes.into_iter().flatten().collect();
        kept.extend(positions.into_iter().map(|at| chunk[at]));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::noise::Noise;

    #[test]
    fn the_front_is_exactly_the_points_that_nothing_beats() {
        let mut noise = Noise::seeded(4);
        for _ in 0..100 {
            let costs: Vec<[f64; 2]> =
                (0..30).map(|_| [0; 2].map(|_| noise.around(20.0, 0.1).round())).collect();
            let beats = |a: &[f64; 2], b: &[f64; 2]| a != b && a[0] <= b[0] && a[1] <= b[1];
            let unbeaten = (0..30).filter(|&at| !costs.iter().any(|other| beats(other, &costs[at])));
            let mut front = pareto_front(&costs);
            front.sort_unstable();
            assert_eq!(front, unbeaten.collect::<Vec<_>>());
        }
    }

    #[test]
    fn thinning_keeps_a_single_peak_and_a_single_dip() {
        let mut points: Vec<[f64; 2]> = (0..100_000).map(|at| [f64::from(at), 50.0]).collect();
        (points[12_345][1], points[12_346][1]) = (700.0, 3.0);
        let kept = thin(&points, 1000.0);
        assert!(kept.len() <= 200 && kept.is_sorted_by_key(|point| point[0]));
        assert!(kept.contains(&[12_345.0, 700.0]) && kept.contains(&[12_346.0, 3.0]));
    }
}
