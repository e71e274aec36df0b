//! What the main loop makes of signals, and of other llems' requests.

use signal_hook::consts::{SIGINT, SIGUSR1};

use super::Driver;
use crate::process::Urgency;
use crate::run::ctrl_c::{self, Meaning};
use crate::run::inbox::LOOK_FOR_REQUEST;
use crate::run::scheduler::Event;
use crate::run::stop::Stop;
use crate::store::{Request, Role};
use crate::sys;

impl Driver<'_> {
    pub(super) fn on_signal(&mut self, signal: i32) {
        match signal {
            SIGINT => self.on_ctrl_c(),
            // In a Slurm job, this is the notice of its time limit.
            SIGUSR1 if self.role != Role::Whole => {
                self.state.slot_is_ending = !self.is_interrupted();
                self.stop(Stop::SlotEnding);
            }
            _ if signal == LOOK_FOR_REQUEST as i32 => self.requests.look_now(),
            _ => self.stop(Stop::Signal(signal)),
        }
    }

    pub(super) fn on_request(&mut self, request: Request) {
        match request {
            Request::Stop => self.stop(Stop::Requested),
            Request::StopAfterCurrent => self.stop(Stop::AfterCurrent),
            Request::Takeover => self.stop(Stop::Takeover),
            Request::Fail(reason) => self.stop(Stop::Failing(reason)),
            Request::Skip(id) => {
                let named = self.attempts().find(|(_, node)| self.run.plan[*node].id == id);
                if let Some((lane, _)) = named.filter(|_| !self.is_interrupted()) {
                    self.lanes[lane].circumstances.skipped = true;
                    self.lanes[lane].control.end(Urgency::Graceful);
                }
            }
        }
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        if self.has_attempt() && !self.is_interrupted() && self.scheduler.stop() != Some(&stop) {
            self.narrator.stopping(&stop);
        }
        self.push(Event::Stop(stop));
    }

    fn on_ctrl_c(&mut self) {
        let meaning;
        (self.guard, meaning) = ctrl_c::press(self.guard, self.is_interrupted(), sys::monotonic());
        self.narrator.ctrl_c(meaning, self.has_attempt());
        match meaning {
            Meaning::AskAgain => {}
            Meaning::Interrupt => self.push(Event::Stop(Stop::Signal(SIGINT))),
            Meaning::Force => {
                self.state.is_forced = true;
                self.push(Event::Force);
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.scheduler.stop().is_some_and(Stop::cuts_attempts)
    }

    fn has_attempt(&self) -> bool {
        self.attempts().next().is_some()
    }
}
