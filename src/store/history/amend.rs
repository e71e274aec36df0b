//! Applies a replan's amendments to the results. Pure.

use std::collections::HashMap;

use super::{History, NodeState};
use crate::plan::split_stem;
use crate::record::{NodeStatus, Warning};
use crate::store::amendment::{self, Amendment, Move, Past};

impl History {
    pub fn amend(&mut self, amendment: &Amendment) {
        match amendment {
            Amendment::Moved(moves) => self.move_results(moves, Past::go),
            Amendment::MovedBack(moves) => self.move_results(moves, Past::go_back),
            Amendment::CommandsChanged(changes) => {
                let current = self.nodes.iter_mut().map(|(id, state)| (id, &mut **state));
                let aside = self
                    .set_aside
                    .iter_mut()
                    .flat_map(|(id, all)| all.iter_mut().map(move |state| (id, state)));
                let results =
                    current.chain(aside).filter(|(_, state)| state.status() == NodeStatus::Completed);
                let results =
                    results.map(|(id, state)| (id.as_str(), &mut state.past, &mut state.outcome.warnings));
                amendment::change_commands(changes, results);
            }
            Amendment::SetAside(nodes) => nodes.iter().for_each(|id| self.put_aside(id)),
            Amendment::BroughtBack(results) => {
                for (id, dir) in results {
                    let aside = self.set_aside.entry(id.clone()).or_default();
                    let found = aside.extract_if(.., |state| state.dir.as_ref() == Some(dir)).last();
                    if let Some(state) = found {
                        self.put_aside(id);
                        self.put_result(id.clone(), state);
                    }
                }
                self.set_aside.retain(|_, results| !results.is_empty());
            }
        }
    }

    /// `may_move` also notes the move in the result. A completed run is never moved over.
    fn move_results(&mut self, moves: &[Move], may_move: fn(&mut Past, &Move, &mut Vec<Warning>) -> bool) {
        let by_stem: HashMap<&str, &Move> = moves.iter().map(|step| (step.from.as_str(), step)).collect();
        let target = |id: &String| {
            let (stem, rest) = split_stem(id)?;
            by_stem.get(stem).map(|step| (id.clone(), format!("{}{rest}", step.to), *step))
        };
        let moved = |step, state: &mut NodeState| {
            may_move(state.past.get_or_insert_default(), step, &mut state.outcome.warnings)
        };
        for (from, to, step) in self.nodes.keys().filter_map(target).collect::<Vec<_>>() {
            let is_taken = self.nodes.get(&to).is_some_and(|state| state.status() == NodeStatus::Completed);
            let source = self.nodes.get_mut(&from).filter(|state| !is_taken && state.is_result());
            if source.is_some_and(|state| moved(step, state))
                && let Some(state) = self.nodes.remove(&from)
            {
                self.put_result(to, *state);
            }
        }
        for (from, to, step) in self.set_aside.keys().filter_map(target).collect::<Vec<_>>() {
            let aside = self.set_aside.entry(from).or_default();
            let gone: Vec<_> = aside.extract_if(.., |state| moved(step, state)).collect();
            self.set_aside.entry(to).or_default().extend(gone);
        }
        self.set_aside.retain(|_, results| !results.is_empty());
    }

    fn put_result(&mut self, id: String, result: NodeState) {
        let state = self.nodes.entry(id).or_default();
        **state = NodeState { attempts: state.attempts.max(result.attempts), ..result };
    }

    fn put_aside(&mut self, id: &str) {
        if let Some(state) = self.nodes.get(id).filter(|state| state.status() == NodeStatus::Completed) {
            self.set_aside.entry(id.to_owned()).or_default().push(NodeState::clone(state));
        }
        self.reset(id);
    }
}
