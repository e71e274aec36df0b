//! Comparisons where one start of an engine serves several experiments, which then share its luck.
//!
//! This is a split-plot design. The noise is split into a part within starts and a part between
//! them (Henderson's method III), and each comparison is charged for as much of the second as does
//! not cancel: none between two workloads of one server, all of it between two servers.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;

use super::fit::Fit;
use super::pool::{Prior, Spread, residual_spreads, too_noisy};
use super::student::{Estimate, TwoParts};
use super::{Blocks, Observation, mean};

/// The samples that are linked by shared starts, by server. `None` if no two samples share one.
pub(super) fn servers(samples: &[&[Observation]]) -> Option<Vec<Vec<usize>>> {
    let (mut links, mut first_served) = (UnionFind::new(samples.len()), BTreeMap::new());
    for (at, sample) in samples.iter().enumerate() {
        for start in sample.iter().filter_map(|run| run.start) {
            links.union(at, *first_served.entry(start).or_insert(at));
        }
    }
    let mut servers = BTreeMap::<usize, Vec<usize>>::new();
    (0..samples.len()).for_each(|at| servers.entry(links.find_mut(at)).or_default().push(at));
    (servers.len() < samples.len()).then(|| servers.into_values().collect())
}

/// Each run's start. A run that names none had a start to itself.
fn start_of_each(samples: &[&[Observation]]) -> Vec<Vec<usize>> {
    let mut unused = (0..usize::MAX).rev();
    let mut start = |run: &Observation| run.start.or_else(|| unused.next()).unwrap_or_default();
    samples.iter().map(|sample| sample.iter().map(&mut start).collect()).collect()
}

/// The fit of one server's samples with an effect for each start.
pub(super) fn fit_within(samples: &[&[Observation]], members: &[usize]) -> Option<Fit> {
    let own: Vec<&[Observation]> = members.iter().map(|&member| samples[member]).collect();
    let relabel = |(sample, starts): (&&[Observation], Vec<usize>)| -> Vec<Observation> {
        sample.iter().zip(starts).map(|(run, cycle)| Observation { cycle, ..*run }).collect()
    };
    let own: Vec<Vec<Observation>> = own.iter().zip(start_of_each(&own)).map(relabel).collect();
    Fit::new(&Vec::from_iter(own.iter().map(Vec::as_slice)), Blocks { cycles: true, places: false })
}

/// A sample for each server, with one value for each start: how far its runs lay from their
/// experiments' means. Unlike the runs, these are independent. `None` if no start is shared.
pub(super) fn per_start(samples: &[&[Observation]]) -> Option<Vec<Vec<Observation>>> {
    let (servers, starts) = (servers(samples)?, start_of_each(samples));
    let of_server = |members: Vec<usize>| {
        let mut served = BTreeMap::<usize, (Observation, Vec<f64>)>::new();
        for member in members {
            let level = mean(&Vec::from_iter(samples[member].iter().map(|run| run.value)))?;
            for (run, &start) in samples[member].iter().zip(&starts[member]) {
                served.entry(start).or_insert((*run, Vec::new())).1.push(run.value - level);
            }
        }
        served
            .into_values()
            .map(|(run, offsets)| Some(Observation { value: mean(&offsets)?, ..run }))
            .collect()
    };
    servers.into_iter().map(of_server).collect()
}

/// A mean square, and its degrees of freedom.
#[derive(Clone, Copy)]
struct Noise {
    variance: f64,
    freedom: f64,
}

pub(super) struct SharedStarts {
    pub fit: Fit,
    /// By sample, then by run.
    starts: Vec<Vec<usize>>,
    between: Noise,
    /// How many runs' worth of a start's variance `between` holds.
    runs_per_start: f64,
    within: Noise,
    /// By sample, where its noise within starts is unlike the others'.
    own: BTreeMap<usize, Noise>,
    pub is_moderated: bool,
    /// How many comparisons the starts' luck can affect differently.
    pairs: usize,
}

impl SharedStarts {
    /// `None` where no start is shared, or where the blocks already stand for the starts.
    pub fn fit(samples: &[&[Observation]], allowed: Blocks) -> Option<Self> {
        let (servers, starts) = (servers(samples)?, start_of_each(samples));
        let fitted = |members: &Vec<usize>| Some(residual_spreads(members, &fit_within(samples, members)?));
        let spreads: Vec<Spread> = servers.iter().filter_map(fitted).flatten().collect();
        let all = pooled(spreads.iter()).filter(|within| within.freedom > 0.0)?;
        let freedom_left = |fit: &Fit| (fit.freedom - all.freedom).round();
        let choices = [allowed, Blocks { cycles: false, ..allowed }, Blocks { places: false, ..allowed }];
        let mut fits = choices.into_iter().filter_map(|blocks| Fit::new(samples, blocks)).peekable();
        if servers.len() == 1 && fits.peek().is_some_and(|fit| freedom_left(fit) < 1.0) {
            return None;
        }
        let fit =
            fits.find(|fit| freedom_left(fit) >= 2.0).or_else(|| Fit::new(samples, Blocks::default()))?;
        let freedom = Some(freedom_left(&fit)).filter(|freedom| *freedom >= 1.0)?;

        let mut served = BTreeMap::<usize, Vec<(usize, Observation)>>::new();
        for (at, (sample, starts)) in samples.iter().zip(&starts).enumerate() {
            sample
                .iter()
                .zip(starts)
                .for_each(|(run, &start)| served.entry(start).or_default().push((at, *run)));
        }
        let seen: Vec<(f64, f64)> =
            served.values().map(|runs| (fit.unexplained(runs), runs.len() as f64)).collect();
        let total: f64 = seen.iter().map(|(part, _)| part).sum();
        // A few large servers among many small ones decide the estimate, which then has their freedom.
        let effective = total * total / seen.iter().map(|(part, size)| part * size).sum::<f64>();
        let variance = (fit.squares - all.variance * all.freedom).max(0.0) / freedom;
        let patterns = BTreeSet::from_iter(&starts).len();
        let mut model = Self {
            between: Noise { variance, freedom: (effective * 1e6).round().clamp(1e6, freedom * 1e6) / 1e6 },
            runs_per_start: (total / freedom).max(1.0),
            pairs: patterns * patterns.saturating_sub(1) / 2,
            within: all,
            own: BTreeMap::new(),
            is_moderated: false,
            starts,
            fit,
        };
        model.set_unlike_noise_apart(spreads);
        Some(model)
    }

    /// How many samples are compared by their own noise.
    pub fn unpooled(&self) -> usize {
        self.own.len()
    }

    fn set_unlike_noise_apart(&mut self, spreads: Vec<Spread>) {
        let aside = too_noisy(spreads.clone()).map(BTreeSet::from_iter);
        let prior = Prior::fit(&spreads).filter(|_| aside.is_none());
        let (own, alike): (Vec<&Spread>, Vec<&Spread>) =
            spreads.iter().partition(|each| aside.as_ref().is_none_or(|aside| aside.contains(&each.sample)));
        let Prior { variance, freedom } = prior.unwrap_or_default();
        let moderated = |each: &Spread| {
            let total = each.freedom + freedom;
            (each.sample, Noise { variance: (each.squares + variance * freedom) / total, freedom: total })
        };
        self.own = own.into_iter().map(moderated).collect();
        self.within = pooled(alike.into_iter()).unwrap_or(self.within);
        self.is_moderated = prior.is_some();
    }

    /// A sum of samples' levels, whose weights add up to zero. It is one of `family`.
    pub fn contrast(&self, weights: &[(usize, f64)], family: usize) -> TwoParts {
        let (value, independent, of_blocks) = self.fit.contrast_parts(weights);
        let (mut by_start, mut by_noise) =
            (BTreeMap::<usize, f64>::new(), BTreeMap::<Option<usize>, f64>::new());
        for &(sample, weight) in weights {
            let each = weight / self.starts[sample].len() as f64;
            self.starts[sample].iter().for_each(|&start| *by_start.entry(start).or_default() += each);
            *by_noise.entry(self.own.contains_key(&sample).then_some(sample)).or_default() += weight * each;
        }
        let shared = by_start.values().map(|weight| weight * weight).sum::<f64>() / self.runs_per_start;
        // The mean square between starts holds the noise within them too.
        let left = (1.0 - shared / independent).max(0.0);
        let part = |(sample, spread): (Option<usize>, f64)| {
            let noise = sample.map_or(self.within, |sample| self.own[&sample]);
            (noise.variance * spread * left, noise.freedom)
        };
        let error = (self.between.variance * (shared + of_blocks)).sqrt();
        TwoParts {
            first: Estimate::of_parts(value, by_noise.into_iter().map(part)),
            second: Estimate { value: 0.0, error, freedom: self.between.freedom },
            // Either part can raise a false alarm, so the second gets half of the usual chance.
            families: [family, family.min(2 * self.pairs)].map(|family| family.max(1) as f64),
        }
    }
}

fn pooled<'a>(spreads: impl Iterator<Item = &'a Spread>) -> Option<Noise> {
    let add = |(squares, freedom): (f64, f64), next: (f64, f64)| (squares + next.0, freedom + next.1);
    let (squares, freedom) = spreads.map(|spread| (spread.squares, spread.freedom)).reduce(add)?;
    Some(Noise { variance: squares / freedom, freedom })
}
