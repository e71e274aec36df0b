//! One llem's turn at a run: sets the parts up, drives them, and closes the journal.

use std::sync::{Arc, mpsc};

use anyhow::Context;

use super::attempt::SessionContext;
use super::ctrl_c::Guard;
use super::driver::{Driver, LaneHandle, LoopState};
use super::forecast::Forecast;
use super::inbox::Inbox;
use super::ledger::Ledger;
use super::narrator::Narrator;
use super::revision::{Revision, Wanted};
use super::run_warnings::{EngineVersions, hardware_change};
use super::scheduler::{NodeResults, Scheduler, Terms};
use super::stalled_disk;
use super::stop::Stop;
use super::suspensions::Suspensions;
use super::worker::Worker;
use super::writer::Writer;
use crate::meter::Meters;
use crate::notify::Notifier;
use crate::process::JobControl;
use crate::record::{NodeStatus, Warning};
use crate::store::{Lock, Record, Role, RunFolder, Venue, layout};
use crate::study::{Derived, Experiment};
use crate::sys;
use crate::ui::{self, Screen, Tone};

/// Nobody has asked llem to exit, so a pager gets longer to read the end of a whole run.
const SUMMARY_UNREAD_SECONDS: u16 = 10;

#[derive(Default)]
pub struct Options {
    /// Each lane's devices, as the user named them; empty for one plain lane.
    pub lanes: Vec<Vec<String>>,
    pub skip_gaps: bool,
    pub double_ctrl_c: bool,
    /// After a replan, setup steps that run again may rewrite inputs, and what used those follows.
    pub follows_inputs: bool,
    pub notifier: Arc<Notifier>,
}

impl Options {
    /// The value of `--lanes`.
    fn lanes_flag(&self) -> Option<String> {
        let lanes: Vec<String> = self.lanes.iter().map(|devices| devices.join("+")).collect();
        (!lanes.is_empty()).then(|| lanes.join(","))
    }
}

pub struct Session {
    pub ledger: Ledger,
    meters: Meters,
    options: Options,
    hardware_warning: Option<Warning>,
    lanes_notice: Option<String>,
}

impl Session {
    /// Does all that can still fail before the first node.
    pub fn begin(mut ledger: Ledger, mut meters: Meters, options: Options) -> anyhow::Result<Self> {
        let machine = meters.machine();
        let hardware_warning = hardware_change(&ledger.run, &machine).filter(|_| ledger.role == Role::Whole);
        let lanes = options.lanes_flag();
        let lanes_notice = match &ledger.run.history.venue {
            Venue::Lanes(earlier) if lanes.is_none() => Some(format!(
                "note: this run last had --lanes {earlier}; without it, each experiment sees every GPU"
            )),
            _ => None,
        };
        ledger.record(Record::Measuring {
            machine: Box::new(machine),
            scope: meters.scope().to_vec(),
            lanes,
            skips_gaps: options.skip_gaps,
        })?;
        place_runs(&mut ledger, &meters, &options)?;
        ledger.write_manifest()?;
        let log_dir = std::path::absolute(ledger.run.dir.join(layout::METERS))?;
        if let Err(error) = meters.start(&log_dir, &ledger.token) {
            ledger.close(Some(Stop::Failing(format!("{error:#}")).closing(false)))?;
            return Err(error);
        }
        Ok(Self { ledger, meters, options, hardware_warning, lanes_notice })
    }

    /// What the user should know before the first node.
    pub fn notices(&self) -> Vec<String> {
        let mut notices = self.meters.notices();
        notices.extend(self.hardware_warning.iter().map(|warning| format!("warning: {}", warning.message)));
        notices.extend(self.lanes_notice.clone());
        notices
    }

    /// Runs until nothing is left or something stops it, and saves.
    pub fn run(mut self, inbox: Inbox, lock: Option<Lock>) -> anyhow::Result<(RunFolder, Option<Stop>)> {
        sys::trim_heap();
        let screen = Screen::open().context("cannot start a thread")?;
        let stop =
            self.drive_all(&inbox, &screen).unwrap_or_else(|error| Some(Stop::Failing(format!("{error:#}"))));
        drop(self.meters);
        let (mut stop, closed) = stalled_disk::listening(&inbox, &screen, || close(&mut self.ledger, stop))?;
        if let Err(error) = closed {
            match stop {
                Some(Stop::NoStorage(_) | Stop::Displaced(_)) => {}
                Some(_) => screen.say(Tone::Bad, &format!("{error:#}")),
                None => stop = Some(Stop::no_storage(error)),
            }
        }
        // The run is saved, so it is free even while the screen is held up.
        drop(lock);
        if stop.is_none() {
            ui::limit_waiting(SUMMARY_UNREAD_SECONDS);
        }
        Ok((self.ledger.run, stop))
    }

    fn drive_all(&mut self, inbox: &Inbox, screen: &Screen) -> anyhow::Result<Option<Stop>> {
        let run = &self.ledger.run;
        if self.options.follows_inputs && run.has_setup_left() && !run.history.inputs.is_empty() {
            if let Some(stop) = self.drive(Role::Setup, inbox, screen)? {
                return Ok(Some(stop));
            }
            let run = &self.ledger.run;
            let revision = Revision::new(run, Wanted::same_study(run))?;
            for path in &revision.changed_inputs {
                screen.say(
                    Tone::Notice,
                    &format!("Setup has changed the input {}; what used it runs again", path.display()),
                );
            }
            revision.apply(&mut self.ledger)?;
            place_runs(&mut self.ledger, &self.meters, &self.options)?;
        }
        self.drive(self.ledger.role, inbox, screen)
    }

    /// Walks the part of the plan that belongs to `role`.
    fn drive(&mut self, role: Role, inbox: &Inbox, screen: &Screen) -> anyhow::Result<Option<Stop>> {
        let Self { ledger, meters, options, hardware_warning, .. } = self;
        let (own_role, anchor) = (ledger.role, ledger.anchor()?);
        let (run, journal) = ledger.parts()?;
        let study = run.study.clone();
        let terms = terms(run, role, own_role, options);
        let lane_count = terms.lanes;
        let scheduler = Scheduler::new(NodeResults::of(run), terms, sys::monotonic());
        let forecast = Forecast::new(run, role, options.skip_gaps);
        let narrator = Narrator::new(screen, &study, run.dir.clone(), forecast, lane_names(&options.lanes));
        let context = SessionContext {
            study: &study,
            root: run.definition.root.clone(),
            run_dir: anchor.dir().to_owned(),
            hashes: Default::default(),
            suspensions: Suspensions::new().context("cannot watch for SIGCONT")?,
        };
        std::thread::scope(|scope| {
            let start_lane = |lane| {
                let ((tasks, assigned), meter, control) =
                    (mpsc::channel(), meters.lane(lane), JobControl::default());
                let main_loop = inbox.sender.clone();
                let worker = Worker {
                    lane,
                    context: &context,
                    anchor: &anchor,
                    meter,
                    control: control.clone(),
                    main_loop,
                };
                let thread = std::thread::Builder::new().name(format!("lane-{lane}"));
                thread
                    .spawn_scoped(scope, move || worker.serve(assigned))
                    .context("cannot start a thread")?;
                anyhow::Ok(LaneHandle::new(meter, control, tasks))
            };
            let driver = Driver {
                role: own_role,
                lanes: (0..lane_count).map(start_lane).collect::<Result<_, _>>()?,
                writer: Writer::start(scope, journal, anchor.clone(), inbox.sender.clone())?,
                requests: inbox.watch_requests(anchor.clone(), own_role)?,
                notifier: &options.notifier,
                suspensions: &context.suspensions,
                guard: if options.double_ctrl_c { Guard::On(None) } else { Guard::Off },
                engine_versions: EngineVersions::of(run),
                standing_warning: hardware_warning.clone(),
                derived: Derived::new(&study),
                search: run.search(),
                devices: if own_role == Role::Whole { lane_devices(meters, options) } else { Vec::new() },
                state: LoopState::default(),
                run,
                scheduler,
                narrator,
                inbox,
            };
            Ok(driver.drive())
        })
    }
}

fn terms(run: &RunFolder, role: Role, own_role: Role, options: &Options) -> Terms {
    let slots = run.history.current_sessions().filter(|(_, session)| session.opened.role == own_role);
    let quiet_since = run.history.quiet_since.get(&sys::boot_id());
    Terms {
        role,
        lanes: options.lanes.len().max(1),
        skip_gaps: options.skip_gaps,
        has_more_to_choose: run.has_more_to_choose(),
        idle_seconds: quiet_since.map_or(0.0, |since| (sys::uptime() - since).max(0.0)),
        spent_seconds: slots.map(|(_, session)| session.seconds).sum(),
    }
}

/// Ends the session, and returns the stop if it still matters: a request to stop that came after
/// the last node is forgotten, and a fault is not.
fn close(ledger: &mut Ledger, stop: Option<Stop>) -> (Option<Stop>, anyhow::Result<()>) {
    let displaced = ledger.follow_folder();
    let is_gone = displaced.as_ref().is_some_and(|displaced| displaced.to.is_none());
    // Of a finished run that was moved, nothing is missing.
    let stop = displaced.filter(|_| is_gone || !ledger.run.is_finished()).map(Stop::Displaced).or(stop);
    // The main loop changes the run ahead of the journal, so after a failed write the two differ.
    let is_fault = matches!(stop, Some(Stop::NoStorage(_) | Stop::Panic(_))) || is_gone;
    // The user must hear of these even if the journal could not take them.
    let left = (ledger.run.history.unrestored.clone(), ledger.run.history.containers_left.clone());
    let reread = if (ledger.has_failed_write() || is_fault) && !is_gone {
        ledger.run.reread_history()
    } else {
        Ok(())
    };
    (ledger.run.history.unrestored, ledger.run.history.containers_left) = left;
    let run = &ledger.run;
    let has_strays =
        run.history.survivors.iter().any(|(_, stray)| crate::sys::tree::living(stray.identity).is_some());
    let stop = stop.filter(|_| !run.is_finished() || has_strays || is_fault);
    let closing = stop.as_ref().map(|stop| stop.closing(run.has(NodeStatus::Failed)));
    (stop, ledger.close(closing).and(reread))
}

/// A cluster's jobs got their shares from `submit`.
fn place_runs(ledger: &mut Ledger, meters: &Meters, options: &Options) -> anyhow::Result<()> {
    if ledger.role != Role::Whole {
        return Ok(());
    }
    super::placing::place_runs(ledger, &lane_devices(meters, options))
}

/// What tells each lane from the others.
fn lane_devices(meters: &Meters, options: &Options) -> Vec<String> {
    let devices = |lane| meters.lane(lane).gpu_uuids(&Experiment::default()).join("+");
    (0..options.lanes.len().max(1)).map(devices).collect()
}

fn lane_names(lanes: &[Vec<String>]) -> Vec<String> {
    match lanes {
        [] | [_] => vec![String::new()],
        _ => lanes.iter().map(|devices| format!("[lane {:.16}] ", devices.join("+"))).collect(),
    }
}
