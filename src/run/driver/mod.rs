//! The main loop, which alone changes the run: it turns messages, keys and time into the
//! scheduler's events, and does what the scheduler says. It never waits for a disk or a process.

mod attempts;
mod choices;
mod interrupts;

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::ctrl_c::Guard;
use super::inbox::{Inbox, RequestWatch};
use super::message::{Finished, Message, Task};
use super::narrator::Narrator;
use super::panics;
use super::run_warnings::{Circumstances, EngineVersions};
use super::scheduler::{Action, Doing, Event, Scheduler, Wait, WaitEnd};
use super::stalled_disk::StalledDisk;
use super::stop::Stop;
use super::suspensions::Suspensions;
use super::verdict::{failed, plainly};
use super::writer::Writer;
use crate::meter;
use crate::notify::Notifier;
use crate::plan::NodeIndex;
use crate::process::{JobControl, Urgency};
use crate::record::{Failure, NodeStatus, Warning};
use crate::search::Search;
use crate::store::{End, Outcome, Record, Role, RunFolder, Start, layout};
use crate::study::Derived;
use crate::sys;

/// How often llem wakes while an experiment runs, and while a gap listens for Enter.
const ATTEMPT_TICK_SECONDS: f64 = 1.0;
const GAP_TICK_SECONDS: f64 = 0.05;
/// Waking this late means that llem was frozen, which no signal tells of.
const FROZEN_SECONDS: f64 = 5.0;

/// The main loop's end of a lane.
pub struct LaneHandle<'a> {
    meter: &'a meter::Lane,
    control: JobControl,
    tasks: Sender<Task>,
    attempts: u32,
    circumstances: Circumstances,
    /// An attempt whose end is being written. Nobody hears of it before it is saved.
    unsaved: Option<Box<Finished>>,
}

impl<'a> LaneHandle<'a> {
    pub fn new(meter: &'a meter::Lane, control: JobControl, tasks: Sender<Task>) -> Self {
        Self { meter, control, tasks, attempts: 0, circumstances: Circumstances::default(), unsaved: None }
    }

    fn assign(&self, task: Task) {
        // A worker outlives every panic, and ends only when this sender is dropped.
        let _ = self.tasks.send(task);
    }
}

pub struct Driver<'a> {
    pub run: &'a mut RunFolder,
    pub role: Role,
    pub scheduler: Scheduler,
    pub lanes: Vec<LaneHandle<'a>>,
    pub writer: Writer,
    pub narrator: Narrator<'a>,
    pub notifier: &'a Notifier,
    pub inbox: &'a Inbox,
    pub requests: RequestWatch,
    pub suspensions: &'a Suspensions,
    pub guard: Guard,
    pub engine_versions: EngineVersions,
    /// Given to every experiment of the session.
    pub standing_warning: Option<Warning>,
    pub derived: Derived,
    pub search: Option<Search>,
    /// What tells each of this host's lanes from the others. Empty in a cluster's job.
    pub devices: Vec<String>,
    pub state: LoopState,
}

#[derive(Default)]
pub struct LoopState {
    events: VecDeque<Event>,
    /// Why lanes have stopped by themselves.
    retirements: Vec<String>,
    has_result: bool,
    slot_is_ending: bool,
    is_forced: bool,
    /// Once nothing more will be written: whether the writer has caught up.
    last_writes: Option<bool>,
    stalled_disk: StalledDisk,
}

impl Driver<'_> {
    /// Returns why the run ended early, if it did.
    pub fn drive(mut self) -> Option<Stop> {
        panics::catch(|| self.run_loop()).unwrap_or_else(|| self.end_after_panic())
    }

    fn run_loop(&mut self) -> Option<Stop> {
        let messages = &self.inbox.receiver;
        messages.try_iter().for_each(|message| self.receive(message));
        self.push(Event::Tick);
        let mut next_second = sys::monotonic() + ATTEMPT_TICK_SECONDS;
        let mut suspensions = self.suspensions.seconds();
        loop {
            self.run_events();
            if self.scheduler.is_done() && self.is_all_saved() {
                let retirements = &self.state.retirements;
                let retired = (!retirements.is_empty()).then(|| Stop::Failing(retirements.join("; ")));
                return self.scheduler.stop().cloned().or(retired);
            }
            let lanes = self.scheduler.doing().zip(self.lanes.iter().map(|lane| lane.meter));
            let redraw_at = self.narrator.draw(&self.run.plan, lanes);
            let in_gap = self.scheduler.doing().any(|doing| matches!(doing, Doing::Waiting(_)));
            let now = sys::monotonic();
            let wake_times =
                [self.scheduler.next_deadline(), redraw_at, in_gap.then_some(now + GAP_TICK_SECONDS)];
            let wake_at = wake_times.into_iter().flatten().fold(next_second, f64::min).max(now);
            let message =
                messages.recv_timeout(Duration::try_from_secs_f64(wake_at - now).unwrap_or_default());

            let now = sys::monotonic();
            if now > wake_at + FROZEN_SECONDS {
                self.suspensions.add_freeze(suspensions, now - wake_at + ATTEMPT_TICK_SECONDS);
            }
            if std::mem::replace(&mut suspensions, self.suspensions.seconds()) != suspensions {
                self.narrator.screen.was_suspended();
            }
            if let Ok(message) = message {
                self.receive(message);
            }
            if now >= next_second {
                next_second = now + ATTEMPT_TICK_SECONDS;
                self.every_second();
            }
            if self.narrator.screen.enter_was_pressed() && in_gap {
                self.state.events.push_front(Event::Enter);
            }
            self.push(Event::Tick);
        }
    }

    /// The loop goes on until the writer has caught up, so that Ctrl+C is heard to the end.
    fn is_all_saved(&mut self) -> bool {
        if self.state.last_writes.is_none() {
            self.state.last_writes = Some(false);
            let main_loop = self.inbox.sender.clone();
            self.writer.after_saving(move |_| {
                main_loop.send(Message::AllSaved);
            });
        }
        self.state.last_writes == Some(true)
    }

    fn every_second(&mut self) {
        sys::panic_if_a_test_asks();
        for (lane, _) in self.attempts().filter(|(lane, _)| self.lanes[*lane].meter.live().gpu_busy) {
            self.lanes[lane].control.report_progress();
        }
        self.state.stalled_disk.check(
            self.narrator.screen,
            self.writer.waiting_seconds(),
            self.state.is_forced,
        );
    }

    /// The scheduler can no longer be trusted, so this ends the lanes by hand and saves what they return.
    fn end_after_panic(&mut self) -> Option<Stop> {
        let mut busy: Vec<_> =
            self.attempts().filter(|(lane, _)| self.lanes[*lane].unsaved.is_none()).collect();
        self.lanes.iter().for_each(|lane| lane.control.end(Urgency::Graceful));
        let mut stop = None;
        // A lane that the scheduler counts as busy may never have got its task.
        let patience = Duration::from_secs(60);
        while stop.is_none() || !busy.is_empty() {
            match self.inbox.receiver.recv_timeout(patience) {
                Ok(Message::Stop(panic @ Stop::Panic(_))) => stop = stop.or(Some(panic)),
                Ok(Message::Finished { lane, finished }) => {
                    for (_, node) in busy.extract_if(.., |(busy, _)| *busy == lane) {
                        let (node, at) = (self.run.plan[node].id.clone(), Some(jiff::Timestamp::now()));
                        self.record(End { node, at, ..finished.end.clone() }.into());
                    }
                }
                Ok(_) => {}
                Err(_) => break,
            }
        }
        stop
    }

    fn push(&mut self, event: Event) {
        self.state.events.push_back(event);
    }

    /// The run changes at once, and the journal follows in the same order.
    fn record(&mut self, record: Record) {
        self.writer.append(&record);
        self.run.history.apply(record);
    }

    fn refresh_manifest(&mut self, spare_seconds: f64) {
        if self.role.writes_manifest() {
            self.writer.refresh_manifest(self.run, spare_seconds);
        }
    }

    fn run_events(&mut self) {
        while let Some(event) = self.state.events.pop_front().or_else(|| self.cooled_lane()) {
            let now = sys::monotonic();
            for action in self.scheduler.step(now, event) {
                self.perform(action, now);
            }
        }
    }

    /// A lane that waits only for devices that are cool, or whose temperature nothing can tell.
    fn cooled_lane(&self) -> Option<Event> {
        let within = self.run.study.execution.cool_down?.within_celsius;
        let is_cooled = |(doing, lane): (Doing, &LaneHandle)| {
            matches!(doing, Doing::Waiting(Wait { cooling: true, .. }))
                && lane.meter.cooling(within).is_none_or(|cooling| cooling.is_cool)
        };
        self.scheduler.doing().zip(&self.lanes).position(is_cooled).map(|lane| Event::Cooled { lane })
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Signal(signal) => self.on_signal(signal),
            Message::Request(request) => self.on_request(request),
            Message::Stop(stop) => self.stop(stop),
            Message::Prepared { lane, prepared } => self.save_start(lane, *prepared),
            Message::Finished { lane, finished } => self.save_end(lane, finished),
            Message::EndSaved { lane, is_saved } => self.announce_end(lane, is_saved),
            Message::AllSaved => self.state.last_writes = Some(true),
            Message::Record(record) => {
                if let Record::Baseline { lane, baseline, .. } = &*record {
                    self.narrator.baseline_ended(*lane, baseline);
                }
                self.record(*record);
            }
            Message::Done { lane } => self.push(Event::Done { lane }),
            Message::News { lane, news } => self.choose_after_news(lane, news),
            Message::BaselineProgress { lane, progress } => self.narrator.baseline_progress(lane, progress),
        }
    }

    fn perform(&mut self, action: Action, now: f64) {
        match action {
            Action::Launch(launch) => self.launch(launch),
            Action::MeasureBaseline { lane } => {
                self.lanes[lane].control.rearm();
                self.lanes[lane].assign(Task::Baseline);
            }
            Action::ReleaseServer { lane } => self.lanes[lane].assign(Task::ReleaseServer),
            Action::Choose { lane } => self.choose(lane),
            Action::Cut { lane, urgency } => self.lanes[lane].control.end(urgency),
            Action::BeginWait { lane, wait } => self.begin_wait(lane, wait),
            Action::EndWait { lane, wait, how } => self.end_wait(lane, wait, how, now),
            Action::Skip { node, reason } => {
                self.narrator.skipped(&self.run.plan[node], &reason);
                self.end_unattempted(node, Outcome { error: Some(reason), ..plainly(NodeStatus::Skipped) });
            }
            Action::FailUnstarted { node, like } => {
                let like = self.run.plan[like].label(&self.run.study);
                let reason = format!("not tried, since its engine did not start for {like}");
                self.narrator.failed_unstarted(&self.run.plan[node], &reason);
                self.end_unattempted(node, failed(Failure::EngineStart, reason));
            }
            Action::Retire { lane, reason } => {
                self.state.retirements.push(self.narrator.retired(lane, &reason))
            }
        }
    }

    fn end_unattempted(&mut self, node: NodeIndex, outcome: Outcome) {
        self.record(End { node: self.run.plan[node].id.clone(), outcome, ..End::default() }.into());
    }

    fn begin_wait(&mut self, lane: usize, wait: Wait) {
        self.narrator.gap_began(lane, &wait);
        let Some(node) = wait.node else { return };
        let (id, number) = (self.run.plan[node].id.clone(), self.run.state(node).attempts.saturating_add(1));
        let dir = self.lanes[lane].meter.has_meter().then(|| {
            self.lanes[lane].assign(Task::RecordGap { id: id.clone(), number });
            format!("{}/{id}/{number}", layout::NODES)
        });
        self.record(Record::Started(Start { node: id, at: jiff::Timestamp::now(), dir, ..Start::default() }));
        // Beside another lane's experiment, a gap is no spare time.
        self.refresh_manifest(if self.lanes.len() == 1 { wait.until - wait.began } else { 0.0 });
    }

    fn end_wait(&mut self, lane: usize, wait: Wait, how: WaitEnd, now: f64) {
        self.lanes[lane].assign(Task::EndGap);
        self.narrator.gap_ended(lane, wait.node.map(|node| &self.run.plan[node]), &wait, how, now);
        let Some(node) = wait.node else { return };
        let status =
            if how == WaitEnd::Interrupted { NodeStatus::Interrupted } else { NodeStatus::Completed };
        let credited_seconds = Some(wait.credited).filter(|seconds| *seconds > 0.0);
        let outcome = Outcome { waited_seconds: Some(now - wait.began), credited_seconds, ..plainly(status) };
        let node = self.run.plan[node].id.clone();
        self.record(End { node, at: Some(jiff::Timestamp::now()), outcome, ..End::default() }.into());
    }
}
