//! Runs that `until` or a search adds to the plan as results come in.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::id;
use super::order::{Groups, Slot};
use crate::record::{NodeStatus, Purpose, is_default};
use crate::study::Study;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// Counts the run's choices from 1.
    pub number: u32,
    /// Why a search wants the run. None for one of `until`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: Option<Purpose>,
    /// The run is to be the first on its server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fresh_server: bool,
}

/// A node of which the journal has something to say.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub id: &'a str,
    pub status: NodeStatus,
    pub is_begun: bool,
    /// It has a result, or had one and is to run again.
    pub has_had_result: bool,
    pub choice: Option<Choice>,
}

impl Known<'_> {
    /// Runs with no choice come from fixed cycles that a replan has ended, or from format 1. A run that
    /// may stay must not cease to while it is tried, since the scheduler holds its index.
    pub(super) fn may_stay(&self, study: &Study) -> bool {
        let is_searched = self.choice.is_some_and(|choice| choice.purpose.is_some());
        match (&study.execution.search, &study.execution.until) {
            (Some(_), _) => is_searched || self.has_had_result,
            _ if id::is_probe(self.id) => false,
            (None, Some(_)) => {
                self.is_begun
                    || self.has_had_result
                    || self.status == NodeStatus::Skipped
                    || (self.choice.is_some() && !is_searched)
            }
            (None, None) => is_searched && self.has_had_result,
        }
    }
}

/// The known runs that follow the fixed cycles, in the order of their choice.
pub(super) fn further_slots<'a>(
    study: &Study,
    groups: &Groups,
    known: impl Iterator<Item = Known<'a>>,
    experiment_of: impl Fn(&str) -> Option<usize>,
) -> Vec<Slot> {
    let execution = &study.execution;
    let last_cycle = execution.until.as_ref().map_or(u32::MAX, |until| until.max_cycles);
    let mut places: HashMap<u32, Vec<usize>> = HashMap::new();
    let further = known.filter(|node| node.may_stay(study)).filter_map(|node| {
        let (stem, cycle) = id::split_run(node.id)?;
        let is_further = cycle > execution.fixed_cycles() && cycle <= last_cycle;
        let experiment = experiment_of(stem).filter(|_| is_further)?;
        let place = match node.choice {
            Some(_) => experiment,
            None => places.entry(cycle).or_insert_with(|| groups.places_in_cycle(study, cycle))[experiment],
        };
        let fresh_server = node.choice.is_some_and(|choice| choice.fresh_server);
        let order = (node.choice.map(|choice| choice.number), cycle, place);
        let is_probe = id::is_probe(node.id);
        Some((order, Slot { fresh_server, is_probe, ..Slot::further(study, experiment, cycle) }))
    });
    let mut further: Vec<_> = further.collect();
    further.sort_unstable_by_key(|(order, _)| *order);
    further.into_iter().map(|(_, slot)| slot).collect()
}
