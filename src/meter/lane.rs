//! One lane's devices, as the code that runs its experiments sees them.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::baseline::{self, BaselineProgress};
use super::context::{Live, RecordingContext, Rules};
use super::device::{Device, Part};
use super::idle::Idle;
use super::lane_gpus::{self, Charge, LaneGpus};
use super::recording::Recording;
use super::sampling::{self, Feed};
use super::settings::{self, Change, GpuCommands};
use super::visibility::GpuList;
use super::warnings;
use crate::record::{Baseline, IdleDevice, Warning};
use crate::study::{Experiment, Study};
use crate::sys;

/// llem leaves the GPUs alone during a step that has this variable.
pub const NO_POLLING_VARIABLE: &str = "LLEM_NO_POLLING";
const LONGEST_LOADED_IDLE_SECONDS: f64 = 6.0;

pub struct Lane {
    rules: Rules,
    lane_gpus: LaneGpus,
    /// By board.
    gpus: BTreeMap<usize, Arc<Feed>>,
    /// The CPU, DRAM and outside meters, unless other lanes share them.
    host: Vec<Arc<Feed>>,
    locks: Vec<Arc<File>>,
    /// The devices of the latest recording.
    recorded: Mutex<Vec<Arc<Feed>>>,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cooling {
    pub celsius: f64,
    pub target_celsius: f64,
    pub is_cool: bool,
}

impl Lane {
    pub(super) fn new(
        rules: Rules,
        lane_gpus: LaneGpus,
        gpus: BTreeMap<usize, Arc<Feed>>,
        host: Vec<Arc<Feed>>,
        locks: Vec<Arc<File>>,
    ) -> Self {
        let recorded = Mutex::new(gpus.values().chain(&host).cloned().collect());
        Self { rules, lane_gpus, gpus, host, locks, recorded, idle: Arc::default() }
    }

    pub(super) fn feeds(&self) -> impl Iterator<Item = &Arc<Feed>> {
        self.gpus.values().chain(&self.host)
    }

    /// Variables for the lane's commands; an experiment's own come after them.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.lane_gpus.environment.clone()
    }

    /// Variables to lay over those of an engine, which keep it on its GPUs.
    pub fn engine_environment(&self, experiment: &Experiment) -> Vec<(String, String)> {
        self.lane_gpus.engine_environment(experiment)
    }

    pub fn gpu_uuids(&self, experiment: &Experiment) -> Vec<String> {
        self.lane_gpus.uuids(experiment)
    }

    /// For a container tool. Empty where the GPUs are AMD's.
    pub fn nvidia_uuids(&self, experiment: &Experiment) -> Vec<String> {
        self.lane_gpus.nvidia_uuids(experiment)
    }

    /// The GPUs stay locked for as long as any process has these files open.
    pub fn gpu_locks(&self) -> Vec<Arc<File>> {
        self.locks.clone()
    }

    /// Whether anything here measures energy.
    pub fn has_meter(&self) -> bool {
        self.feeds().any(|feed| feed.device.part.is_some())
    }

    /// Of the devices that are being recorded.
    pub fn live(&self) -> Live {
        let (unused, mut feeds) = (self.idle.lock().unused_gpus.clone(), self.recorded.lock().clone());
        let gpu_busy = Live::of(&feeds, &self.rules.scope).gpu_busy;
        feeds.retain(|feed| !unused.contains(&feed.device.name));
        Live { gpu_busy, ..Live::of(&feeds, &self.rules.scope) }
    }

    /// Reads no GPU while `work` runs, and returns once a window could begin again.
    pub fn without_polling<T>(&self, work: impl FnOnce() -> T) -> T {
        let gpus: Vec<_> = self.gpus.values().cloned().collect();
        gpus.iter().for_each(|feed| feed.set_paused(true));
        let result = work();
        gpus.iter().for_each(|feed| feed.set_paused(false));
        sampling::catch_up(&gpus, sys::monotonic(), 0.0);
        result
    }

    /// Takes the present temperatures for the idle ones, where no baseline is measured.
    pub fn note_idle(&self) {
        let idle = |feed: &Arc<Feed>| IdleDevice {
            name: feed.device.name.clone(),
            watts: None,
            celsius: feed.latest().and_then(|sample| sample.state.celsius),
            busy_percent: None,
        };
        self.idle.lock().baseline =
            Baseline { devices: self.feeds().map(idle).collect(), ..Baseline::default() };
    }

    /// Blocks until done, and remembers the result. None if `keep_going` said no.
    pub fn measure_baseline(
        &self,
        seconds: f64,
        series_dir: &Path,
        keep_going: &mut dyn FnMut(BaselineProgress) -> bool,
    ) -> Option<Baseline> {
        let measured = baseline::measure(self.record(None, series_dir), seconds, keep_going);
        match &measured {
            Some(baseline) => self.idle.lock().baseline = baseline.clone(),
            None => self.note_idle(),
        }
        measured
    }

    /// How long a server that is to be kept should idle after its start, for `loaded_idle_watts`.
    pub fn loaded_idle_seconds(&self, study: &Study) -> f64 {
        if self.has_meter() {
            study.measurement.baseline_seconds.min(LONGEST_LOADED_IDLE_SECONDS)
        } else {
            0.0
        }
    }

    /// A kept server has left the GPUs, so their idle state is the baseline's again.
    pub fn server_released(&self) {
        let mut idle = self.idle.lock();
        (idle.loaded, idle.since) = (None, sys::monotonic());
        self.gpus.values().for_each(|feed| feed.ask_for_full_reading());
    }

    fn watched(&self) -> impl Iterator<Item = &Arc<Feed>> {
        self.feeds().filter(|feed| self.rules.scope.counts_heat_of(&feed.device))
    }

    /// Call it only between attempts.
    fn idle_now(&self) -> parking_lot::MutexGuard<'_, Idle> {
        let (mut idle, now) = (self.idle.lock(), sys::monotonic());
        self.watched().for_each(|feed| idle.learn_loaded_celsius(feed, now, self.rules.settling_seconds));
        idle
    }

    /// Of the device that is furthest above its idle temperature.
    pub fn cooling(&self, within_celsius: f64) -> Option<Cooling> {
        let idle = self.idle_now();
        let cooling = |feed: &Arc<Feed>| {
            let celsius = feed.latest()?.state.celsius?;
            let target_celsius = idle.target_celsius(&feed.device.name)? + within_celsius;
            Some(Cooling { celsius, target_celsius, is_cool: celsius <= target_celsius })
        };
        let excess = |cooling: &Cooling| cooling.celsius - cooling.target_celsius;
        self.watched()
            .filter(|feed| !idle.unused_gpus.contains(&feed.device.name))
            .filter_map(cooling)
            .max_by(|a, b| excess(a).total_cmp(&excess(b)))
    }

    /// Reads the earlier limit now, so the commands are good for the next attempt only.
    pub fn gpu_commands(&self, experiment: &Experiment) -> anyhow::Result<Option<GpuCommands>> {
        let changes = Change::all_of(&experiment.gpu);
        if changes.is_empty() {
            return Ok(None);
        }
        settings::commands(self.lane_gpus.board_uuids(experiment), changes).map(Some)
    }

    /// Streams `series.csv` into the folder until the recording is finished or dropped.
    pub fn record(&self, experiment: Option<&Experiment>, dir: &Path) -> Recording {
        let mut context = RecordingContext {
            rules: self.rules.clone(),
            idle: self.idle_now().clone(),
            feeds: self.feeds().cloned().collect(),
            asked: experiment.map(|experiment| experiment.gpu).unwrap_or_default(),
            has_url: experiment.is_some_and(lane_gpus::has_url),
            charge: experiment.map_or(Charge::Command, |experiment| self.lane_gpus.charge(experiment)),
            model_on_gpu: None,
            other_gpus: None,
            counted_twice: None,
            warnings: Vec::new(),
        };
        if let Some(experiment) = experiment {
            if context.idle.loaded.is_none() {
                // A new engine may take other GPUs.
                self.idle.lock().unused_gpus.clear();
            }
            self.narrow_to(experiment, &mut context);
        }
        self.recorded.lock().clone_from(&context.feeds);
        Recording::start(context, Arc::clone(&self.idle), dir)
    }

    /// Keeps the devices that the experiment is charged for, and notes what is wrong with that choice.
    fn narrow_to(&self, experiment: &Experiment, context: &mut RecordingContext) {
        let (scope, selected) = (&self.rules.scope, self.lane_gpus.selected(experiment));
        let counts_gpus = scope.parts.contains(&Part::Gpu);
        let charged = self.gpus.iter().filter(|(board, _)| selected.iter().any(|gpu| gpu.board == **board));
        context.feeds = charged.clone().map(|(_, feed)| feed).chain(&self.host).cloned().collect();
        if lane_gpus::is_remote(experiment) {
            let measures_its_host = |device: &Device| {
                device.is_exporter()
                    || (device.is_outside() && self.rules.scope_is_named && scope.holds(device))
            };
            context.feeds.retain(|feed| measures_its_host(&feed.device));
            if self.feeds().any(|feed| scope.holds(&feed.device) && !measures_its_host(&feed.device)) {
                context.warnings.push(warnings::remote_engine());
            }
        } else if selected.is_empty() && !self.gpus.is_empty() && counts_gpus {
            context.warnings.push(warnings::no_gpu_visible());
        }
        let partly_used =
            charged.clone().filter(|(board, _)| self.lane_gpus.gpus.is_partly_used(**board, &selected));
        context.warnings.extend(partly_used.map(|(_, feed)| warnings::shared_board(&feed.device)));
        let others = self.lane_gpus.sees_only_others(experiment);
        let share = if counts_gpus { 1.0 } else { 0.0 };
        context.other_gpus = others.map(|seen| warnings::other_gpus(&GpuList::describe(&seen)).by(share));
        context.counted_twice = self.counted_twice(charged);
    }

    /// Two exporters can list the same GPU, or one can list this host's own.
    fn counted_twice<'a>(
        &'a self,
        gpus: impl Iterator<Item = (&'a usize, &'a Arc<Feed>)>,
    ) -> Option<Warning> {
        let local = gpus.map(|(&board, feed)| (self.lane_gpus.gpus.uuid_of(board).to_owned(), feed));
        let exported = self.host.iter().flat_map(|feed| {
            feed.outside_status().unwrap_or_default().gpus.into_iter().map(move |uuid| (uuid, feed))
        });
        let mut meter_of = BTreeMap::new();
        let mut charged = local
            .chain(exported)
            .filter(|(uuid, feed)| uuid.starts_with("GPU-") && self.rules.scope.holds(&feed.device));
        charged.find_map(|(uuid, feed)| {
            let first = meter_of.insert(uuid.clone(), &feed.device.name)?;
            Some(warnings::counted_twice(&uuid, first, &feed.device.name))
        })
    }
}
