//! Lower triangles of matrices, row after row, and the little algebra that a regression needs.
//!
//! Most of a fit is sums of symmetric matrices. As triangles those cost half, and the first runs' matrix is a
//! prefix of all the runs'.

/// Where a row lies in a triangle. It ends with the diagonal.
pub fn row(at: usize) -> std::ops::Range<usize> {
    at * (at + 1) / 2..(at + 1) * (at + 2) / 2
}

pub fn triangle(size: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    (0..size).flat_map(|one| (0..=one).map(move |other| (one, other))).map(|(a, b)| entry(a, b)).collect()
}

pub fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

pub fn add_scaled(sum: &mut [f64], factor: f64, terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// The inverse of a covariance's Cholesky factor. `None` unless the covariance is positive definite.
pub fn whitener(covariance: &[f64], size: usize) -> Option<Vec<f64>> {
    let mut inverse = Vec::with_capacity(covariance.len());
    for at in 0..size {
        let (line, mut next) = (&covariance[row(at)], vec![0.0; at + 1]);
        let mut variance = line[at];
        for earlier in (0..at).map(|earlier| &inverse[row(earlier)]) {
            let explained = dot(earlier, line);
            variance -= explained * explained;
            add_scaled(&mut next, -explained, earlier);
        }
        next[at] = 1.0;
        let deviation = Some(variance.sqrt()).filter(|deviation| deviation.is_normal())?;
        inverse.extend(next.iter().map(|entry| entry / deviation));
    }
    Some(inverse)
}

/// The inverse of the covariance that `whitener` came from.
pub fn precision(whitener: &[f64], size: usize) -> Vec<f64> {
    let mut product = vec![0.0; whitener.len()];
    for line in (0..size).map(|at| &whitener[row(at)]) {
        line.iter().enumerate().for_each(|(at, &entry)| add_scaled(&mut product[row(at)], entry, line));
    }
    product
}
