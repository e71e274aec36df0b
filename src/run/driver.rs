//! The main loop: turns messages, keys and time into the scheduler's events, and does what it says.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGUSR1, SIGXFSZ};

use super::ctrl_c::{self, Guard, Meaning};
use super::narrator::Narrator;
use super::scheduler::{Action, Doing, Event, Scheduler, Wait, WaitEnd};
use super::signals::LOOK_FOR_REQUEST;
use super::stop::Stop;
use super::verdict::plainly;
use super::worker::{Message, Reins, Shared, Task, lock};
use crate::meter::{self, Recording};
use crate::plan::NodeIndex;
use crate::process::Urgency;
use crate::record::NodeStatus;
use crate::store::{End, Mailbox, Outcome, Record, Request, Start, layout};
use crate::sys;

/// How often llem wakes while an experiment runs, and while a gap listens for Enter.
const ATTEMPT_TICK_SECONDS: f64 = 1.0;
const GAP_TICK_SECONDS: f64 = 0.05;
/// Waking this late means that llem was frozen, which no signal tells of.
const FROZEN_SECONDS: f64 = 5.0;

pub struct LaneHandle<'a> {
    pub meter: &'a meter::Lane,
    pub reins: &'a Reins,
    pub tasks: Sender<Task>,
    pub gap_recording: Option<Recording>,
}

pub struct Driver<'a, 'run> {
    pub shared: &'a Shared<'run>,
    pub scheduler: Scheduler<'run>,
    pub lanes: Vec<LaneHandle<'a>>,
    pub narrator: Narrator<'a>,
    pub mailbox: Mailbox,
    pub guard: Guard,
    /// Whether SIGUSR1 is Slurm's notice to requeue.
    pub requeues: bool,
    pub events: VecDeque<Event>,
    /// Why lanes have stopped by themselves.
    pub retirements: Vec<String>,
}

impl Driver<'_, '_> {
    /// Returns why the run ended early, if it did.
    pub fn drive(mut self, messages: &Receiver<Message>) -> Option<Stop> {
        messages.try_iter().for_each(|message| self.receive(message));
        self.read_mail();
        self.events.push_back(Event::Tick);
        let mut next_round = sys::monotonic() + ATTEMPT_TICK_SECONDS;
        let mut suspensions = self.shared.suspensions.count();
        loop {
            self.run_events();
            if self.scheduler.is_done() {
                let retired =
                    (!self.retirements.is_empty()).then(|| Stop::Failing(self.retirements.join("; ")));
                return self.scheduler.stop().cloned().or(retired);
            }
            let redraw_at = self.narrator.draw(&self.scheduler, &self.lanes);
            let in_gap = self.scheduler.doing().any(|doing| matches!(doing, Doing::Waiting(_)));
            let now = sys::monotonic();
            let wake_times =
                [self.scheduler.next_deadline(), redraw_at, in_gap.then_some(now + GAP_TICK_SECONDS)];
            let wake_at = wake_times.into_iter().flatten().fold(next_round, f64::min).max(now);
            let message =
                messages.recv_timeout(Duration::try_from_secs_f64(wake_at - now).unwrap_or_default());

            let now = sys::monotonic();
            if now > wake_at + FROZEN_SECONDS {
                self.shared.suspensions.add_one();
            }
            if std::mem::replace(&mut suspensions, self.shared.suspensions.count()) != suspensions {
                self.narrator.screen.was_suspended();
            }
            if let Ok(message) = message {
                self.receive(message);
            }
            if now >= next_round {
                next_round = now + ATTEMPT_TICK_SECONDS;
                self.read_mail();
                self.report_gpu_work();
            }
            if self.narrator.screen.enter_was_pressed() && in_gap {
                self.events.push_front(Event::Enter);
            }
            self.events.push_back(Event::Tick);
        }
    }

    fn run_events(&mut self) {
        while let Some(event) = self.events.pop_front().or_else(|| self.cooled_lane()) {
            let now = sys::monotonic();
            for action in self.scheduler.step(now, event) {
                if let Err(error) = self.perform(action, now) {
                    self.events.push_front(Event::Stop(Stop::NoStorage(format!("{error:#}"))));
                }
            }
        }
    }

    /// A lane that waits only for devices that are cool, or that nothing can tell the warmth of.
    fn cooled_lane(&self) -> Option<Event> {
        let within = self.shared.study.execution.cool_down?.within_celsius;
        let is_cooled = |(doing, lane): (Doing, &LaneHandle)| {
            matches!(doing, Doing::Waiting(Wait { cooling: true, .. }))
                && lane.meter.cooling(within).is_none_or(|cooling| cooling.is_cool)
        };
        self.scheduler.doing().zip(&self.lanes).position(is_cooled).map(|lane| Event::Cooled { lane })
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Signal(SIGINT) => self.ctrl_c(),

            Message::Signal(SIGXFSZ) => {}
            Message::Signal(signal) if signal == LOOK_FOR_REQUEST as i32 => self.read_mail(),
            Message::Signal(SIGUSR1) if self.requeues => {
                self.shared.slot_is_ending.store(!self.is_interrupted(), SeqCst);
                self.stop(Stop::SlotEnding);
            }
            Message::Signal(signal) => self.stop(Stop::Signal(signal)),
            Message::Finished(finished) => {
                let lane = finished.launch.lane;
                self.narrator.attempt_ended(&finished, self.scheduler.doing().nth(lane));
                self.events.extend(finished.stop.map(Event::Stop));
                self.events.push_back(Event::Ended { lane, result: finished.result });
            }
            Message::BaselineProgress { lane, progress } => self.narrator.baseline_progress(lane, progress),
            Message::BaselineEnded { lane, baseline } => {
                match baseline {
                    Ok(baseline) => self.narrator.baseline_ended(lane, baseline.as_ref()),
                    Err(error) => self.stop(Stop::NoStorage(format!("{error:#}"))),
                }
                self.events.push_back(Event::BaselineEnded { lane });
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.scheduler.stop().is_some_and(Stop::cuts_attempts)
    }

    fn has_attempt(&self) -> bool {
        self.attempts().next().is_some()
    }

    fn ctrl_c(&mut self) {
        let meaning;
        (self.guard, meaning) = ctrl_c::press(self.guard, self.is_interrupted(), sys::monotonic());
        self.narrator.ctrl_c(meaning, self.has_attempt());
        match meaning {
            Meaning::AskAgain => {}
            Meaning::Interrupt => self.events.push_back(Event::Stop(Stop::Signal(SIGINT))),
            Meaning::Force => self.events.push_back(Event::Force),
        }
    }

    fn stop(&mut self, stop: Stop) {
        if self.has_attempt() && !self.is_interrupted() && self.scheduler.stop() != Some(&stop) {
            self.narrator.stopping(&stop);
        }
        self.events.push_back(Event::Stop(stop));
    }

    fn read_mail(&mut self) {
        match self.mailbox.collect() {
            Some(Request::Stop) => self.stop(Stop::Requested),
            Some(Request::StopAfterCurrent) => self.stop(Stop::AfterCurrent),
            Some(Request::Takeover) => self.stop(Stop::Takeover),
            Some(Request::Fail(reason)) => self.stop(Stop::Failing(reason)),
            Some(Request::Skip(id)) if !self.is_interrupted() => {
                for (_, lane) in self.attempts().filter(|(node, _)| self.shared.plan[*node].id == id) {
                    lane.reins.skipped.store(true, SeqCst);
                    lane.reins.remote.end(Urgency::Graceful);
                }
            }
            Some(Request::Skip(_)) | None => {}
        }
    }

    fn attempts(&self) -> impl Iterator<Item = (NodeIndex, &LaneHandle<'_>)> {
        self.scheduler.doing().zip(&self.lanes).filter_map(|(doing, lane)| match doing {
            Doing::Attempt { node, .. } => Some((node, lane)),
            _ => None,
        })
    }

    fn report_gpu_work(&self) {
        for (_, lane) in self.attempts().filter(|(_, lane)| lane.meter.live().gpu_busy) {
            lane.reins.remote.report_progress();
        }
    }

    fn perform(&mut self, action: Action, now: f64) -> anyhow::Result<()> {
        match action {
            Action::Launch(launch) => self.assign(launch.lane, Task::Attempt(launch)),
            Action::MeasureBaseline { lane } => self.assign(lane, Task::Baseline),
            Action::Cut { lane, urgency } => self.lanes[lane].reins.remote.end(urgency),
            Action::BeginWait { lane, wait } => self.begin_wait(lane, wait)?,
            Action::EndWait { lane, wait, how } => self.end_wait(lane, wait, how, now)?,
            Action::Skip { node, reason } => {
                self.narrator.skipped(node, &reason);
                let outcome = Outcome { error: Some(reason), ..plainly(NodeStatus::Skipped) };
                self.shared.record(Record::Ended(End {
                    node: self.shared.plan[node].id.clone(),
                    outcome,
                    ..End::default()
                }))?;
            }
            Action::Retire { lane, reason } => self.retirements.push(self.narrator.retired(lane, &reason)),
        }
        Ok(())
    }

    fn assign(&self, lane: usize, task: Task) {
        let lane = &self.lanes[lane];
        lane.reins.remote.rearm();
        lane.reins.skipped.store(false, SeqCst);
        // A worker lives until its sender is dropped.
        let _ = lane.tasks.send(task);
    }

    fn begin_wait(&mut self, lane: usize, wait: Wait) -> anyhow::Result<()> {
        self.narrator.gap_began(lane, &wait);
        let Some(node) = wait.node else { return Ok(()) };
        let (id, lane) = (&self.shared.plan[node].id, &mut self.lanes[lane]);
        let run_dir = &self.shared.run_dir;
        let dir = lane.meter.has_meter().then(|| layout::create_attempt_dir(run_dir, id, 1)).transpose()?;
        lane.gap_recording = dir.as_ref().map(|dir| lane.meter.record(None, &run_dir.join(dir)));
        let mut ledger = lock(&self.shared.ledger);
        ledger.record(Record::Started(Start {
            node: id.clone(),
            at: jiff::Timestamp::now(),
            dir,
            ..Start::default()
        }))?;
        // Beside another lane's experiment, a gap is no spare time.
        ledger.refresh_manifest(if self.lanes.len() == 1 { wait.until - wait.began } else { 0.0 })
    }

    fn end_wait(&mut self, lane: usize, wait: Wait, how: WaitEnd, now: f64) -> anyhow::Result<()> {
        self.lanes[lane].gap_recording = None;
        self.narrator.gap_ended(lane, &wait, how, now);
        let Some(node) = wait.node else { return Ok(()) };
        let status =
            if how == WaitEnd::Interrupted { NodeStatus::Interrupted } else { NodeStatus::Completed };
        let credited_seconds = Some(wait.credited).filter(|seconds| *seconds > 0.0);
        let outcome = Outcome { waited_seconds: Some(now - wait.began), credited_seconds, ..plainly(status) };
        let node = self.shared.plan[node].id.clone();
        self.shared.record(Record::Ended(End {
            node,
            at: Some(jiff::Timestamp::now()),
            outcome,
            ..End::default()
        }))
    }
}
