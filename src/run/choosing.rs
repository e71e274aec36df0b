//! Which runs to add to the plan when a lane has none left. Pure.

use super::placing;
use crate::plan::{Choice, Planned};
use crate::record::{NodeStatus, Purpose, secrets};
use crate::search::{Search, Trial, TrialResult};
use crate::store::{self, ChosenRun, Record, Role, RunFolder};

/// The lane that asks, and those beside it.
pub struct Asker<'a> {
    pub role: Role,
    /// As the plan numbers it.
    pub lane: usize,
    /// Tells each of this host's lanes from the others. Empty in a cluster's job.
    pub devices: &'a [String],
}

/// The record that adds runs, or that ends a search. None if there is nothing to say for now.
pub fn choose(run: &RunFolder, search: Option<&Search>, asker: &Asker) -> Option<Record> {
    match search {
        Some(search) => next_of_search(run, search, asker.lane),
        None => next_round(run, asker),
    }
}

/// The earliest cycle that any experiment is due. The scheduler skips a run that `until` finds needless.
fn next_round(run: &RunFolder, asker: &Asker) -> Option<Record> {
    let open = run.open_cycles();
    let cycle = open.iter().map(|(_, cycle)| *cycle).min()?;
    let places = run.plan.places_in_cycle(&run.study, cycle);
    let mut due: Vec<Planned> = open
        .into_iter()
        .filter(|(_, next)| *next == cycle)
        .map(|(experiment, _)| Planned { experiment, cycle, is_probe: false })
        .collect();
    due.sort_unstable_by_key(|planned| places[planned.experiment]);
    let lanes = placing::lanes_for(run, &due, asker.devices);
    let mut runs: Vec<(Planned, usize)> = due.iter().copied().zip(lanes).collect();
    // A job can give work to no other, and takes what is due even if that would be another's share.
    if asker.role != Role::Whole {
        runs.retain(|(_, lane)| *lane == asker.lane);
        if runs.is_empty() {
            runs.push((due[0], asker.lane));
        }
    }
    let chosen = runs.into_iter().zip(run.history.choices + 1..).map(|((planned, lane), number)| ChosenRun {
        node: run.plan.id_of(planned),
        lane,
        choice: Choice { number, ..Choice::default() },
    });
    Some(Record::Chosen { runs: chosen.collect() })
}

fn next_of_search(run: &RunFolder, search: &Search, lane: usize) -> Option<Record> {
    if run.history.search_is_over {
        return None;
    }
    let trials = trials(run);
    let Some(next) = search.next(&trials, Some(lane), live_server(run, lane)) else {
        let is_waiting = trials.iter().any(|trial| matches!(trial.result, TrialResult::UnderWay));
        // A broken lane runs out of candidates that another has yet to try.
        let is_over = !is_waiting && search.next(&trials, None, None).is_none();
        let has_failed = || search.standing(&trials).iter().all(|standing| standing.has_failed);
        return is_over.then(|| Record::SearchEnded { has_failed: has_failed() });
    };
    let runs = run.plan.nodes().filter_map(|(_, node)| node.planned());
    let cycles = runs.filter(|run| run.experiment == next.candidate).map(|run| run.cycle);
    let cycle = store::first_free(cycles.collect());
    let planned = Planned { experiment: next.candidate, cycle, is_probe: next.purpose == Purpose::Probe };
    let choice = Choice {
        number: run.history.choices + 1,
        purpose: Some(next.purpose),
        fresh_server: next.fresh_server,
    };
    Some(Record::Chosen { runs: vec![ChosenRun { node: run.plan.id_of(planned), lane, choice }] })
}

/// From the journal, and not from what really lives, so that a resume chooses as if nothing had stopped.
fn live_server(run: &RunFolder, lane: usize) -> Option<usize> {
    let chosen =
        run.plan.nodes().filter(|(index, node)| node.lane == lane && run.state(*index).choice.is_some());
    let (last, _) = chosen.last().filter(|(last, _)| run.state(*last).status() != NodeStatus::Failed)?;
    Some(run.plan.start_key(last)?.server)
}

/// The best so far, for each `by` group that has one.
pub fn leader(run: &RunFolder, search: &Search) -> Option<String> {
    let leaders = search.standing(&trials(run)).into_iter().filter_map(|standing| standing.leader);
    let labels: Vec<String> = leaders.map(|candidate| run.study.experiments[candidate].label()).collect();
    (!labels.is_empty()).then(|| secrets::hide(&labels.join("; ")).into_owned())
}

fn trials(run: &RunFolder) -> Vec<Trial> {
    run.trials().into_iter().map(|(_, trial)| trial).collect()
}
