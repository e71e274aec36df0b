//! What changing one param does, with the others held.

use std::collections::{BTreeMap, HashMap};

use crate::report::params::Param;
use crate::report::results::Results;
use crate::stats::{Contrast, Model, Scale};

pub struct Effect {
    /// Its position in the results' params.
    pub param: usize,
    /// The level that the others are compared with.
    pub reference: usize,
    pub levels: Vec<(usize, Contrast)>,
    /// Sets of experiments that differ in this param alone, each by level.
    pub cells: Vec<BTreeMap<usize, Vec<usize>>>,
    /// No two experiments differ in this param alone, so the effect includes other params'.
    pub confounded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Held {
    NameAndParams,
    /// Names often spell out a param's value.
    Params,
    Nothing,
}

impl Effect {
    /// The largest first.
    pub fn all(results: &Results, model: &Model) -> Vec<Self> {
        let is_named: Vec<bool> = results.configs.iter().map(|config| config.is_named()).collect();
        let effect = |param: usize| {
            let mut ways = [Held::NameAndParams, Held::Params, Held::Nothing].into_iter();
            ways.find_map(|held| Self::new(param, cells(results, &is_named, model, param, held), model, held))
        };
        let varying = (0..results.params.len()).filter(|&param| results.params[param].levels.len() > 1);
        let mut effects: Vec<Self> = varying.filter_map(effect).collect();
        effects.sort_by(|a, b| b.size().total_cmp(&a.size()));
        effects
    }

    fn new(param: usize, cells: Vec<BTreeMap<usize, Vec<usize>>>, model: &Model, held: Held) -> Option<Self> {
        let reference =
            *cells.iter().filter(|cell| cell.len() > 1).filter_map(|cell| cell.keys().next()).min()?;
        let mut pairs: BTreeMap<usize, Vec<[&[usize]; 2]>> = BTreeMap::new();
        for (cell, base) in cells.iter().filter_map(|cell| Some((cell, cell.get(&reference)?))) {
            for (&level, configs) in cell.iter().filter(|(level, _)| **level != reference) {
                pairs.entry(level).or_default().push([configs, base]);
            }
        }
        let contrast = |(&level, matched): (&usize, &Vec<[&[usize]; 2]>)| {
            let mut weights = Vec::new();
            for (configs, sign) in matched.iter().flat_map(|pair| pair.iter().zip([1.0, -1.0])) {
                weights.extend(
                    configs.iter().map(|&config| (config, sign / (configs.len() * matched.len()) as f64)),
                );
            }
            Some((level, model.contrast(&weights, pairs.len())?))
        };
        let levels = pairs.iter().filter_map(contrast).collect();
        Some(Self { param, reference, levels, cells, confounded: held == Held::Nothing })
    }

    /// From the lowest level to the highest, on the model's scale.
    fn size(&self) -> f64 {
        let linear = |(_, each): &(usize, Contrast)| {
            if each.scale == Scale::Ratio { each.value.ln() } else { each.value }
        };
        self.levels.iter().map(linear).fold(0.0, f64::max)
            - self.levels.iter().map(linear).fold(0.0, f64::min)
    }
}

fn cells(
    results: &Results,
    is_named: &[bool],
    model: &Model,
    param: usize,
    held: Held,
) -> Vec<BTreeMap<usize, Vec<usize>>> {
    let own = &results.params[param];
    let others: Vec<&Param> =
        results.varying().filter(|other| other.name != own.name && held != Held::Nothing).collect();
    let (mut cells, mut known) = (Vec::<BTreeMap<usize, Vec<usize>>>::new(), HashMap::new());
    for (at, config) in results.configs.iter().enumerate() {
        let (Some(level), Some(_)) = (own.level_of[at], model.level(at)) else { continue };
        let name = (held == Held::NameAndParams && is_named[at]).then_some(&config.experiment.name);
        let key = (name, others.iter().map(|other| other.level_of[at]).collect::<Vec<_>>());
        let position = *known.entry(key).or_insert(cells.len());
        cells.resize_with(cells.len().max(position + 1), BTreeMap::new);
        cells[position].entry(level).or_default().push(at);
    }
    cells
}
