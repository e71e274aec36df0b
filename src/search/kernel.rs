//! How alike a metric is expected to be at two candidates.
//!
//! The covariance is the sum of a constant, a slope along each numeric axis, a curve for each axis
//! by itself, a surface over all of them together, and something of each candidate's own.

use ndarray::Array2;

use super::space::{Axis, Space};

#[derive(Clone, Debug)]
pub struct Kernel {
    /// For each axis, the distance over which the metric changes.
    pub lengths: Vec<f64>,
    /// The variances of the parts.
    pub trend: f64,
    pub alone: f64,
    pub together: f64,
    pub own: f64,
}

/// Two lists of candidates, with the distances that every kernel needs worked out once.
pub struct Pairs<'a> {
    seconds: &'a [usize],
    firsts: &'a [usize],
    axes: Vec<AxisPairs>,
    slopes: Array2<f64>,
}

struct AxisPairs {
    /// For each level that occurs among `firsts`, its distance to each of `seconds`.
    distances: Vec<f64>,
    /// For each of `firsts`, which of those levels is its own.
    slots: Vec<usize>,
}

fn slope(axis: &Axis, candidate: usize) -> f64 {
    axis.position(axis.levels[candidate]).map_or(0.0, |position| 2.0 * position - 1.0)
}

impl<'a> Pairs<'a> {
    pub fn new(space: &Space, firsts: &'a [usize], seconds: &'a [usize]) -> Self {
        let on_axis = |axis: &Axis| {
            let mut levels: Vec<u32> = firsts.iter().map(|&first| axis.levels[first]).collect();
            levels.sort_unstable();
            levels.dedup();
            let from =
                |&level: &u32| seconds.iter().map(move |&second| axis.distance(axis.levels[second], level));
            let slot = |&first: &usize| levels.partition_point(|&level| level < axis.levels[first]);
            AxisPairs {
                distances: levels.iter().flat_map(from).collect(),
                slots: firsts.iter().map(slot).collect(),
            }
        };
        let slopes_of = |candidates: &[usize]| {
            let shape = (candidates.len(), space.axes.len());
            Array2::from_shape_fn(shape, |(at, axis)| slope(&space.axes[axis], candidates[at]))
        };
        let slopes = slopes_of(firsts).dot(&slopes_of(seconds).t());
        Self { seconds, firsts, axes: space.axes.iter().map(on_axis).collect(), slopes }
    }
}

impl Kernel {
    /// A row for each of the first list, and a column for each of the second.
    pub fn covariances(&self, pairs: &Pairs) -> Array2<f64> {
        let width = pairs.seconds.len();
        let likeness = |(axis, length): (&AxisPairs, &f64)| -> Vec<f64> {
            axis.distances.iter().map(|distance| matern(distance / length)).collect()
        };
        let tables: Vec<_> = pairs.axes.iter().zip(&self.lengths).map(likeness).collect();
        let mut matrix = pairs.slopes.mapv(|slopes| self.trend * (CONSTANT + slopes));
        let (mut cells, mut product) = (vec![0.0; width], vec![0.0; width]);
        for (first, mut line) in matrix.rows_mut().into_iter().enumerate() {
            cells.fill(0.0);
            product.fill(self.together);
            for (axis, table) in pairs.axes.iter().zip(&tables) {
                let alike = &table[axis.slots[first] * width..][..width];
                for second in 0..width {
                    cells[second] += self.alone * alike[second];
                    product[second] *= alike[second];
                }
            }
            for second in 0..width {
                cells[second] += product[second]
                    + if pairs.seconds[second] == pairs.firsts[first] { self.own } else { 0.0 };
            }
            line += &ndarray::aview1(&cells);
        }
        matrix
    }

    pub fn variance(&self, space: &Space, candidate: usize) -> f64 {
        let slopes: f64 = space.axes.iter().map(|axis| slope(axis, candidate).powi(2)).sum();
        self.trend * (CONSTANT + slopes) + self.alone * space.axes.len() as f64 + self.together + self.own
    }
}

/// The variance of the overall level, as a multiple of a slope's.
const CONSTANT: f64 = 4.0;

/// Matérn's correlation, of smoothness 5/2.
fn matern(distance: f64) -> f64 {
    let scaled = 5.0_f64.sqrt() * distance;
    (1.0 + scaled + scaled * scaled / 3.0) * (-scaled).exp()
}
