//! The main loop's part in an attempt: assigning it, and saving its start and its end.

use super::Driver;
use crate::plan::{Node, NodeIndex, Stage};
use crate::record::{Effect, NodeStatus};
use crate::run::message::{Assignment, Finished, Message, Prepared, Task};
use crate::run::run_warnings::Circumstances;
use crate::run::scheduler::{Doing, Event, Launch, NodeResult};
use crate::run::stop::Stop;
use crate::run::verdict::plainly;
use crate::store::Record;
use crate::study::{self, Experiment, Goal};
use crate::sys;

impl Driver<'_> {
    /// Each lane that has an attempt in flight, with its node.
    pub(super) fn attempts(&self) -> impl Iterator<Item = (usize, NodeIndex)> {
        self.scheduler.doing().enumerate().filter_map(|(lane, doing)| match doing {
            Doing::Attempt { node, .. } => Some((lane, node)),
            _ => None,
        })
    }

    pub(super) fn launch(&mut self, Launch { lane, node, still_hot }: Launch) {
        let run = &*self.run;
        let inputs = run.plan[node].experiment(&run.study).into_iter().flat_map(Experiment::input_files);
        let assignment = Assignment {
            node: run.plan[node].clone(),
            number: run.state(node).attempts.saturating_add(1),
            inputs: inputs.map(|path| (path.clone(), run.history.inputs.get(path).cloned())).collect(),
            keep_server: run.plan.start_key(node).is_some(),
        };
        let lane = &mut self.lanes[lane];
        lane.attempts += 1;
        lane.circumstances = Circumstances { still_hot, ..Circumstances::default() };
        lane.control.rearm();
        lane.assign(Task::Attempt(assignment));
    }

    pub(super) fn save_start(&mut self, lane: usize, Prepared { start, inputs, go_ahead }: Prepared) {
        let Doing::Attempt { node, .. } = self.scheduler.doing_of(lane) else { return };
        for (path, hash) in inputs {
            match self.run.history.inputs.get(&path) {
                None => self.record(Record::Input { path, sha256: Some(hash) }),
                Some(known) if *known == hash => {}
                // Another lane read it first, and found something else.
                Some(_) => return self.push(Event::Stop(Stop::input_changed(&path))),
            }
        }
        self.record(Record::Started(start));
        // A finish step may read the manifest, which must then hold every result.
        self.refresh_manifest(if self.run.plan[node].is_step_of(Stage::Finish) {
            f64::INFINITY
        } else {
            0.0
        });
        self.writer.after_saving(move |saved| {
            // The worker stops listening only by a panic, which it reports itself.
            let _ = go_ahead.send(saved.journal && saved.manifest);
        });
    }

    pub(super) fn save_end(&mut self, lane: usize, mut finished: Box<Finished>) {
        let Doing::Attempt { node, .. } = self.scheduler.doing_of(lane) else { return };
        let (end, handle) = (&mut finished.end, &self.lanes[lane]);
        let filled_slot = handle.attempts == 1 && self.state.slot_is_ending;
        let circumstances = Circumstances { filled_slot, ..handle.circumstances };
        if end.outcome.status == NodeStatus::Interrupted {
            circumstances.account_for_cut(self.run.state(node), end);
        } else if let Some(experiment) = self.run.plan[node].experiment(&self.run.study) {
            let version = end.outcome.engine_version.as_ref();
            let version_change = version.and_then(|version| self.engine_versions.note(experiment, version));
            let doubts = [circumstances.heat_warning(), version_change, self.standing_warning.clone()];
            end.outcome.warnings.extend(doubts.into_iter().flatten());
        }
        (end.node, end.at) = (self.run.plan[node].id.clone(), Some(jiff::Timestamp::now()));
        // Already here, so that neither the journal nor the screen shows them.
        end.outcome.drop_void_metrics();
        let may_repeat = self.run.plan[node].is_experiment() && !self.run.state(node).was_spoiled;
        end.retry = self.scheduler.retries_after(node, end.outcome.failure)
            || may_repeat && end.outcome.is_spoiled_in_passing();
        // With no start on record there is nothing to end, and the node stays as it was.
        if self.run.state(node).status() == NodeStatus::Running {
            self.record(end.clone().into());
        }
        self.state.events.extend(finished.stop.take().map(Event::Stop));
        self.lanes[lane].unsaved = Some(finished);
        let main_loop = self.inbox.sender.clone();
        self.writer.after_saving(move |saved| {
            main_loop.send(Message::EndSaved { lane, is_saved: saved.journal });
        });
    }

    pub(super) fn announce_end(&mut self, lane: usize, is_saved: bool) {
        let Doing::Attempt { node, began } = self.scheduler.doing_of(lane) else { return };
        let Some(mut finished) = self.lanes[lane].unsaved.take() else { return };
        let run = &*self.run;
        let mut result = NodeResult::new(&run.plan[node], run.state(node), &run.study, &self.derived);
        if !is_saved {
            (finished.end.outcome, finished.end.retry) = (plainly(NodeStatus::Interrupted), false);
            result.status = NodeStatus::Interrupted;
        }
        self.narrator.attempt_ended(lane, &self.run.plan[node], &finished, sys::monotonic() - began);
        if finished.end.outcome.status == NodeStatus::Failed && !finished.end.retry {
            let (label, error) =
                (self.run.plan[node].label(&self.run.study), finished.end.outcome.error.as_deref());
            self.notifier.tell_failure(&format!("{label} failed ({})", error.unwrap_or_default()));
        }
        self.push(Event::Ended { lane, result });
        // A warning can be why a metric is absent, and the next run may not have it.
        let is_sound = finished.end.outcome.warnings.iter().all(|warning| warning.effect() == Effect::Note);
        if result.status == NodeStatus::Completed && is_sound && !self.state.has_result {
            self.check_first_result(lane, node);
        }
    }

    /// A metric that the study asks about and no run gives is found out after one run, not after all.
    fn check_first_result(&mut self, lane: usize, node: NodeIndex) {
        let (run, goal) = (&*self.run, Goal::of(&self.run.study));
        let is_asked_about = |node: &Node| {
            node.experiment(&run.study).is_some_and(|each| goal.as_ref().is_none_or(|goal| goal.admits(each)))
        };
        self.state.has_result = is_asked_about(&run.plan[node]);
        let results = run
            .nodes()
            .filter(|(node, state)| state.status() == NodeStatus::Completed && is_asked_about(node));
        if !self.state.has_result || results.count() > self.lanes.len() {
            return;
        }
        let (metrics, has_meter) =
            (&self.run.state(node).outcome.metrics, self.lanes[lane].meter.has_meter());
        let missing = study::missing_after_first_run(&self.run.study, metrics, has_meter);
        // Ahead of the attempt's end, which would set the next one going.
        missing.into_iter().for_each(|why| self.state.events.push_front(Event::Stop(Stop::Failing(why))));
    }
}
