//! Carries results over to a changed study: to new IDs, and past a changed `prepare` or `score`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::assume::{self, Assumptions};
use crate::plan::{experiment_stem, split_stem};
use crate::record::{Warning, code, text};
use crate::refuse;
use crate::store::{Amendment, CommandChange, Definition, Hook, Move, NodeState, RunFolder};
use crate::study::{Experiment, Params, Study, describe_params, upgrade_released_container};

const LISTED: usize = 10;

#[derive(Default)]
pub struct Carried {
    pub amendments: Vec<Amendment>,
    /// From old stems to new ones, also for experiments that have no result yet.
    pub renamed: HashMap<String, String>,
    pub notes: Vec<String>,
}

/// An experiment as the last study that had it wrote it.
struct Earlier {
    stem: String,
    experiment: Experiment,
    /// Its stem with a `container` field, if it was made by a library function from before that field.
    upgraded_stem: Option<String>,
    /// How many replans ago that study was replaced.
    age: usize,
}

struct Comparison<'a> {
    /// The experiments of the study to be, by stem.
    now: BTreeMap<String, &'a Experiment>,
    earlier: Vec<Earlier>,
    /// How many runs of each stem have a result.
    results: HashMap<&'a str, usize>,
}

/// `study` is the study to be.
pub fn carry(
    run: &RunFolder,
    study: &Study,
    is_replan: bool,
    assume: &Assumptions,
) -> anyhow::Result<Carried> {
    // Without a replan, only a crash between a move and the writing of `run.json` leaves anything to do.
    let has_moved = run.history.nodes.values().any(|state| state.past.is_some());
    if !is_replan && !has_moved {
        return Ok(Carried::default());
    }
    let comparison = Comparison::new(run, study);
    let mut notes = Vec::new();
    let mut moves: Vec<Move> = comparison.earlier.iter().filter_map(|old| comparison.upgrade(old)).collect();
    if !assume.is_empty() {
        moves.extend(comparison.assumed(run, study, assume, &mut notes)?);
    }
    let moves_back = comparison.moves_back(run, &moves);
    let renamed: HashMap<String, String> =
        moves.iter().chain(&moves_back).map(|step| (step.from.clone(), step.to.clone())).collect();
    if is_replan {
        notes.extend(comparison.suggestion(study, &renamed));
    }
    let changes = comparison.command_changes(&renamed);
    let moves: Vec<Move> =
        moves.into_iter().filter(|step| comparison.results.contains_key(&*step.from)).collect();
    // A change is named by the stem that its results have before they move.
    let amendments = [
        (!changes.is_empty()).then_some(Amendment::CommandsChanged(changes)),
        (!moves.is_empty()).then_some(Amendment::Moved(moves)),
        (!moves_back.is_empty()).then_some(Amendment::MovedBack(moves_back)),
    ];
    Ok(Carried { amendments: amendments.into_iter().flatten().collect(), renamed, notes })
}

impl<'a> Comparison<'a> {
    fn new(run: &'a RunFolder, study: &'a Study) -> Self {
        let mut results: HashMap<&str, usize> = HashMap::new();
        let standing = run.history.nodes.iter().filter(|(_, state)| state.is_result()).map(|(id, _)| id);
        let ids: HashSet<&String> = standing.chain(run.history.set_aside.keys()).collect();
        for (stem, _) in ids.into_iter().filter(|id| !id.ends_with("-gap")).filter_map(|id| split_stem(id)) {
            *results.entry(stem).or_default() += 1;
        }
        let (mut earlier, mut seen) = (Vec::new(), HashSet::new());
        let replaced = Definition::earlier_studies(&run.dir);
        for (age, old) in [&*run.study].into_iter().chain(&replaced).enumerate() {
            for experiment in &old.experiments {
                let stem = experiment_stem(experiment);
                if (age == 0 || results.contains_key(&*stem)) && seen.insert(stem.clone()) {
                    let upgraded = upgrade_released_container(experiment, study);
                    let upgraded_stem = upgraded.as_ref().map(experiment_stem);
                    let experiment = upgraded.unwrap_or_else(|| experiment.clone());
                    earlier.push(Earlier { stem, experiment, upgraded_stem, age });
                }
            }
        }
        let now =
            study.experiments.iter().map(|experiment| (experiment_stem(experiment), experiment)).collect();
        Self { now, earlier, results }
    }

    fn upgrade(&self, old: &Earlier) -> Option<Move> {
        let to = old
            .upgraded_stem
            .as_ref()
            .filter(|to| self.now.contains_key(*to) && !self.now.contains_key(&old.stem))?;
        Some(Move { from: old.stem.clone(), to: to.clone(), warning: None })
    }

    /// Those that the study to be lacks, in a list for each earlier study that had results, newest first.
    fn dropped(&self) -> Vec<Vec<&Earlier>> {
        let dropped: Vec<&Earlier> = self
            .earlier
            .iter()
            .filter(|old| !self.now.contains_key(&old.stem) && self.upgrade(old).is_none())
            .collect();
        let studies = dropped.chunk_by(|a, b| a.age == b.age);
        studies.filter(|olds| self.count(olds) > 0).map(<[_]>::to_vec).collect()
    }

    fn count(&self, experiments: &[&Earlier]) -> usize {
        experiments.iter().filter_map(|old| self.results.get(&*old.stem)).sum()
    }

    /// A replan without the flag may have come first, so the results can be of any earlier study.
    fn assumed(
        &self,
        run: &RunFolder,
        study: &Study,
        assume: &Assumptions,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Vec<Move>> {
        let new: Vec<&Experiment> = study.experiments.iter().collect();
        let assumed = assume.resolve(&new)?;
        let pair_up = |olds: Vec<&'_ Earlier>| {
            let experiments: Vec<&Experiment> = olds.iter().map(|old| &old.experiment).collect();
            let pairs = assume::pairs(&experiments, &new, &assumed);
            let sources: Vec<&Earlier> = pairs.iter().map(|&(from, _)| olds[from]).collect();
            let moves = pairs.iter().map(|&(from, to)| assumed_move(olds[from], new[to], &assumed));
            Some((self.count(&sources), moves.collect::<Vec<_>>())).filter(|(count, _)| *count > 0)
        };
        let Some((count, moves)) = self.dropped().into_iter().find_map(pair_up) else {
            let hint = self.suggestion(study, &HashMap::new());
            let kept = self.moved_to(run);
            let has_assumed =
                |each: &&Experiment| assumed.iter().all(|(name, value)| each.params.get(name) == Some(value));
            if hint.is_none() && kept.iter().any(has_assumed) {
                // The same command again, after an interruption.
                return Ok(Vec::new());
            }
            let why = match kept.is_empty() {
                true => "No finished run is dropped for want of these params, so leave the flag out",
                false => {
                    "An earlier --assume has kept them under other values. To correct it, take the param out of \
                          the study and replan; then put it back, and replan with this flag"
                }
            };
            refuse!(
                "--assume {} fits no finished run. {}",
                describe_params(&assumed),
                hint.as_deref().unwrap_or(why)
            );
        };
        notes.push(format!(
            "Assumed: {} had {}",
            text::counted(count, "finished run"),
            describe_params(&assumed)
        ));
        let mut differing: Vec<&String> =
            moves.iter().filter_map(|(_, difference)| difference.as_ref()).collect();
        differing.dedup();
        if !differing.is_empty() {
            notes.push("What runs differs too, so these get the warning assumed_same:".into());
        }
        notes.extend(text::first_lines(differing.iter().map(|line| format!("  {line}")), LISTED, "  "));
        Ok(moves.into_iter().map(|(step, _)| step).collect())
    }

    /// The study's experiments that have a result which had another ID before.
    fn moved_to(&self, run: &RunFolder) -> Vec<&Experiment> {
        let has_moved = |state: &NodeState| state.past.as_ref().is_some_and(|past| past.stems().count() > 0);
        let moved = run.history.nodes.iter().filter(|(_, state)| has_moved(state));
        moved.filter_map(|(id, _)| self.now.get(split_stem(id)?.0).copied()).collect()
    }

    /// Results go back to an ID that they had, if the study has that again and has lost their present one.
    fn moves_back(&self, run: &RunFolder, moves: &[Move]) -> Vec<Move> {
        let moving: HashSet<&str> = moves.iter().map(|step| step.from.as_str()).collect();
        let standing = run.history.nodes.iter().map(|(id, state)| (id, &**state));
        let aside =
            run.history.set_aside.iter().flat_map(|(id, all)| all.iter().map(move |state| (id, state)));
        let stems = standing.chain(aside).filter_map(|(id, state)| {
            let to = state.past.as_ref()?.stems().filter(|stem| self.now.contains_key(*stem)).last()?;
            let (from, _) = split_stem(id)?;
            (!self.now.contains_key(from) && !moving.contains(from)).then_some((from, to))
        });
        let stems: BTreeSet<(&str, &str)> = stems.collect();
        stems.into_iter().map(|(from, to)| Move { from: from.into(), to: to.into(), warning: None }).collect()
    }

    fn suggestion(&self, study: &Study, renamed: &HashMap<String, String>) -> Option<String> {
        let taken: HashSet<&String> = renamed.values().collect();
        let is_free = |experiment: &&Experiment| !taken.contains(&experiment_stem(experiment));
        let olds = self.dropped().into_iter().next()?;
        let lost = olds
            .iter()
            .filter(|old| self.results.contains_key(&*old.stem) && !renamed.contains_key(&old.stem));
        let lost: Vec<&Experiment> = lost.map(|old| &old.experiment).collect();
        assume::suggestion(&lost, &study.experiments.iter().filter(is_free).collect::<Vec<_>>())
    }

    fn command_changes(&self, renamed: &HashMap<String, String>) -> Vec<CommandChange> {
        let mut changes = Vec::new();
        for Earlier { stem, experiment: old, .. } in &self.earlier {
            let new = self.now.get(renamed.get(stem).unwrap_or(stem));
            let Some(new) = new.filter(|_| self.results.contains_key(&**stem)) else { continue };
            for (hook, was, now) in
                [(Hook::Prepare, &old.prepare, &new.prepare), (Hook::Score, &old.score, &new.score)]
            {
                if was != now {
                    changes.push(CommandChange {
                        stem: stem.clone(),
                        hook,
                        was: was.clone(),
                        now: now.clone(),
                    });
                }
            }
        }
        changes
    }
}

/// Also a line that says how what runs differs, if it does.
fn assumed_move(old: &Earlier, new: &Experiment, assumed: &Params) -> (Move, Option<String>) {
    let differences =
        Some(assume::differences(&old.experiment, new).join("; ")).filter(|text| !text.is_empty());
    let warning = differences.as_ref().map(|differences| {
        let message = format!(
            "kept on the assumption that it had {}, though what runs has changed ({differences}); \
             if that affects the result, repeat it with `llem resume --redo assumed_same`",
            describe_params(assumed)
        );
        Warning::new(code::ASSUMED_SAME, message)
    });
    let line = differences.map(|differences| format!("{}: {differences}", new.label()));
    (Move { from: old.stem.clone(), to: experiment_stem(new), warning }, line)
}
