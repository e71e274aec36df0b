//! One llem's turn at a run: sets the parts up, drives them, and closes the journal.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, mpsc};

use anyhow::Context;

use super::attempt::installation;
use super::ctrl_c::Guard;
use super::driver::{Driver, LaneHandle};
use super::forecast::Forecast;
use super::ledger::Ledger;
use super::narrator::Narrator;
use super::revision::{Revision, Wishes};
use super::scheduler::{Results, Scheduler, Terms};
use super::signals::{Inbox, Suspensions};
use super::stop::Stop;
use super::worker::{Reins, Shared, Worker};
use crate::meter::Meters;
use crate::plan::Stage;
use crate::record::{Machine, NodeStatus, Warning};
use crate::store::{Lock, Mailbox, Record, Role, Run, Venue, layout};
use crate::study::{Experiment, Study};
use crate::sys;
use crate::ui::{Screen, Tone};

#[derive(Default)]
pub struct Options {
    /// Each lane's devices, as the user named them; empty for one plain lane.
    pub lanes: Vec<Vec<String>>,
    pub skip_gaps: bool,
    pub double_ctrl_c: bool,
    /// After a replan, setup steps that run again may rewrite inputs, and what used those follows.
    pub follows_inputs: bool,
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

    /// Runs until nothing is left or something stops it, and saves. A stop that came too late to
    /// prevent anything is none.
    pub fn run(mut self, inbox: Inbox, lock: Option<Lock>) -> anyhow::Result<(Run, Option<Stop>)> {
        sys::trim_heap();
        let screen = Screen::open().context("cannot start a thread")?;
        let stop =
            self.drive_all(&inbox, &screen).unwrap_or_else(|error| Some(Stop::Failing(format!("{error:#}"))));
        drop(self.meters);
        let run = &self.ledger.run;
        let has_strays = run
            .history
            .survivors
            .iter()
            .any(|(_, stray)| crate::process::tree::living(stray.identity).is_some());
        let mut stop = stop.filter(|_| !run.is_finished() || has_strays);
        let closing = stop.as_ref().map(|stop| stop.closing(run.has(NodeStatus::Failed)));
        if let Err(error) = self.ledger.close(closing) {
            match stop {
                Some(Stop::NoStorage(_)) => {}
                Some(_) => screen.say(Tone::Bad, &format!("{error:#}")),
                None => stop = Some(Stop::NoStorage(format!("{error:#}"))),
            }
        }
        // The run is saved, so it is free even while the screen is held up.
        drop(lock);
        Ok((self.ledger.run, stop))
    }

    fn drive_all(&mut self, inbox: &Inbox, screen: &Screen) -> anyhow::Result<Option<Stop>> {
        let run = &self.ledger.run;
        let has_setup =
            run.nodes().any(|(node, state)| node.is_step_of(Stage::Setup) && !state.status().has_ended());
        if self.options.follows_inputs && has_setup && !run.history.inputs.is_empty() {
            if let Some(stop) = self.drive(Role::Setup, inbox, screen)? {
                return Ok(Some(stop));
            }
            let run = &self.ledger.run;
            let replan = Some(Study::clone(&run.study));
            let revision = Revision::new(
                run,
                Wishes { replan, definition: run.definition.clone(), retry_failed: false, redo: &[] },
            )?;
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
        let (run, own_role) = (&ledger.run, ledger.role);
        let slots = run.history.current_sessions().filter(|(_, session)| session.opened.role == own_role);
        let spent_seconds = slots.map(|(_, session)| session.seconds).sum();
        let (study, plan) = (run.study.clone(), run.plan.clone());
        let lane_count = options.lanes.len().max(1);
        let idle_seconds = run
            .history
            .quiet_since
            .get(&sys::boot_id())
            .map_or(0.0, |since| (sys::uptime() - since).max(0.0));
        let terms =
            Terms { role, lanes: lane_count, skip_gaps: options.skip_gaps, idle_seconds, spent_seconds };
        let scheduler =
            Scheduler::new(&study, &plan, Results::of(run, &study, &plan), terms, sys::monotonic());
        let forecast = Forecast::new(run, role, options.skip_gaps);
        let narrator =
            Narrator::new(screen, &study, &plan, run.dir.clone(), forecast, lane_names(&options.lanes));
        let shared = Shared {
            study: &study,
            plan: &plan,
            root: run.definition.root.clone(),
            run_dir: run.dir.canonicalize().with_context(|| format!("cannot find {}", run.dir.display()))?,
            hashes: Mutex::default(),
            engine_versions: Mutex::new(engine_versions(run)),
            standing_warning: hardware_warning.clone(),
            suspensions: Suspensions::new(),
            slot_is_ending: false.into(),
            ledger: Mutex::new(ledger),
        };
        let reins: Vec<Reins> = (0..lane_count).map(|_| Reins::default()).collect();
        std::thread::scope(|scope| {
            let mut lanes = Vec::new();
            for (index, reins) in reins.iter().enumerate() {
                let ((tasks, assigned), messages) = (mpsc::channel(), inbox.sender.clone());
                let worker = Worker {
                    index,
                    shared: &shared,
                    meter: meters.lane(index),
                    reins,
                    keeper: None,
                    attempts: 0,
                };
                let thread = std::thread::Builder::new().name(format!("lane-{index}"));
                thread
                    .spawn_scoped(scope, move || worker.serve(assigned, messages))
                    .context("cannot start a thread")?;
                lanes.push(LaneHandle { meter: meters.lane(index), reins, tasks, gap_recording: None });
            }
            let driver = Driver {
                shared: &shared,
                mailbox: Mailbox::new(&shared.run_dir),
                guard: if options.double_ctrl_c { Guard::On(None) } else { Guard::Off },
                requeues: own_role != Role::Whole,
                events: VecDeque::new(),
                retirements: Vec::new(),
                scheduler,
                lanes,
                narrator,
            };
            Ok(driver.drive(&inbox.receiver))
        })
    }
}

/// A cluster's jobs got their shares from `submit`.
fn place_runs(ledger: &mut Ledger, meters: &Meters, options: &Options) -> anyhow::Result<()> {
    if ledger.role != Role::Whole {
        return Ok(());
    }
    let devices = |lane| meters.lane(lane).gpu_uuids(&Experiment::default()).join("+");
    super::place_runs(ledger, &(0..options.lanes.len().max(1)).map(devices).collect::<Vec<_>>())
}

fn lane_names(lanes: &[Vec<String>]) -> Vec<String> {
    match lanes {
        [] | [_] => vec![String::new()],
        _ => lanes.iter().map(|devices| format!("[lane {:.16}] ", devices.join("+"))).collect(),
    }
}

/// Compares with the machine of the run's first results.
fn hardware_change(run: &Run, machine: &Machine) -> Option<Warning> {
    let completed =
        run.nodes().filter(|(node, state)| node.is_experiment() && state.status() == NodeStatus::Completed);
    let first = run.history.sessions.get(completed.map(|(_, state)| state.session).min()?)?;
    let differences = machine.differences(first.machine.as_ref()?);
    let message = format!(
        "the hardware differs from that of this run's first results: {}; compare them with care",
        differences.join("; ")
    );
    (!differences.is_empty()).then(|| Warning::new("hardware_changed", message))
}

fn engine_versions(run: &Run) -> HashMap<String, String> {
    let mut versions = HashMap::new();
    for (node, state) in run.nodes() {
        let Some((experiment, version)) =
            node.experiment(&run.study).zip(state.outcome.engine_version.as_ref())
        else {
            continue;
        };
        if let Some(engine) = &experiment.engine {
            versions.entry(installation(engine, experiment)).or_insert_with(|| version.clone());
        }
    }
    versions
}
