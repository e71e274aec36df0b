//! One lane's devices, as the loop that runs its experiments sees them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::method::{Sample, doubts};
use super::recording::{Plan, Recording};
use super::sampling::Feed;
use super::scope::Scope;
use super::sensor::Device;
use super::settings::{self, Change, GpuCommands};
use super::share::Share;
use super::visibility::GpuList;
use crate::record::{Baseline, IdleDevice};
use crate::study::Experiment;

/// The same for every lane of a run.
#[derive(Clone)]
pub struct Rules {
    pub scope: Arc<Scope>,
    pub interval_seconds: f64,
    /// How far above its idle temperature a device may start without a warning.
    pub warm_celsius: f64,
}

pub struct Lane {
    pub(super) rules: Rules,
    share: Share,
    /// By board.
    gpus: BTreeMap<usize, Arc<Feed>>,
    /// The CPU, DRAM and outside meters, unless other lanes share them.
    host: Vec<Arc<Feed>>,
    now: Mutex<Now>,
}

struct Now {
    charged: Vec<Arc<Feed>>,
    idle: Baseline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Live {
    pub watts: Option<f64>,
    pub celsius: Option<f64>,
    pub gpu_busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cooling {
    pub celsius: f64,
    pub target_celsius: f64,
    pub is_cool: bool,
}

fn latest(feeds: &[Arc<Feed>]) -> Vec<(&Device, Option<Sample>)> {
    feeds.iter().map(|feed| (&feed.device, feed.latest())).collect()
}

impl Lane {
    pub(super) fn new(
        rules: Rules,
        share: Share,
        gpus: BTreeMap<usize, Arc<Feed>>,
        host: Vec<Arc<Feed>>,
    ) -> Self {
        let charged = gpus.values().chain(&host).cloned().collect();
        Self { rules, share, gpus, host, now: Mutex::new(Now { charged, idle: Baseline::default() }) }
    }

    fn now(&self) -> MutexGuard<'_, Now> {
        self.now.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn feeds(&self) -> Vec<Arc<Feed>> {
        self.gpus.values().chain(&self.host).cloned().collect()
    }

    /// Variables for the lane's commands; an experiment's own come after them.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.share.environment.clone()
    }

    pub fn gpu_uuids(&self, experiment: &Experiment) -> Vec<String> {
        self.share.uuids(experiment)
    }

    /// Whether anything here measures energy.
    pub fn has_meter(&self) -> bool {
        self.gpus.values().chain(&self.host).any(|feed| feed.device.part.is_some())
    }

    /// Of the devices that are being recorded.
    pub fn live(&self) -> Live {
        self.live_of(&self.now().charged)
    }

    pub(super) fn live_of(&self, feeds: &[Arc<Feed>]) -> Live {
        let samples = latest(feeds);
        Live {
            watts: self.rules.scope.watts(samples.iter().copied()),
            celsius: self.rules.scope.celsius(samples.iter().copied()),
            gpu_busy: samples.iter().filter_map(|(_, sample)| sample.as_ref()?.usage).any(|usage| usage.busy),
        }
    }

    /// Takes the present temperatures for the idle ones, where no baseline is measured.
    pub fn note_idle(&self) {
        let feeds = self.feeds();
        let idle = |(device, sample): (&Device, Option<Sample>)| IdleDevice {
            name: device.name.clone(),
            watts: None,
            celsius: sample.and_then(|sample| sample.state.celsius),
        };
        self.remember(Baseline {
            devices: latest(&feeds).into_iter().map(idle).collect(),
            ..Baseline::default()
        });
    }

    pub(super) fn remember(&self, idle: Baseline) {
        self.now().idle = idle;
    }

    /// Of the device that is furthest above its idle temperature.
    pub fn cooling(&self, within_celsius: f64) -> Option<Cooling> {
        let now = self.now();
        let cooling = |feed: &Arc<Feed>| {
            let celsius = feed.latest()?.state.celsius?;
            let target_celsius = now.idle.device(&feed.device.name)?.celsius? + within_celsius;
            Some(Cooling { celsius, target_celsius, is_cool: celsius <= target_celsius })
        };
        let minded =
            self.gpus.values().chain(&self.host).filter(|feed| self.rules.scope.minds_heat_of(&feed.device));
        let excess = |cooling: &Cooling| cooling.celsius - cooling.target_celsius;
        minded.filter_map(cooling).max_by(|a, b| excess(a).total_cmp(&excess(b)))
    }

    /// Reads the earlier limit now, so the commands are good for the next attempt only.
    pub fn gpu_commands(&self, experiment: &Experiment) -> anyhow::Result<Option<GpuCommands>> {
        let changes = Change::all_of(&experiment.gpu);
        if changes.is_empty() {
            return Ok(None);
        }
        settings::commands(self.share.board_uuids(experiment), changes).map(Some)
    }

    /// Streams `series.csv` into the folder until the recording is finished or dropped.
    pub fn record(&self, experiment: Option<&Experiment>, dir: &Path) -> Recording {
        let mut plan = Plan::new(self.rules.clone(), self.now().idle.clone());
        match experiment {
            None => plan.feeds = self.feeds(),
            Some(experiment) => {
                let picks = self.share.picks(experiment);
                for (&board, feed) in
                    self.gpus.iter().filter(|(board, _)| picks.iter().any(|pick| pick.board == **board))
                {
                    plan.feeds.push(Arc::clone(feed));
                    if self.share.gpus.is_partly_used(board, &picks) {
                        plan.warnings.push(doubts::shared_board(&feed.device));
                    }
                }
                let others = self.share.sees_only_others(experiment);
                plan.warnings.extend(others.map(|seen| doubts::other_gpus(&GpuList::describe(&seen))));
                plan.sees_no_gpu = picks.is_empty() && !self.gpus.is_empty();
                plan.feeds.extend(self.host.iter().cloned());
                plan.cap_was_asked = experiment.gpu.power_limit_watts.is_some();
                plan.expects_company = experiment.engine.as_ref().is_some_and(|engine| engine.url.is_some());
            }
        }
        self.now().charged.clone_from(&plan.feeds);
        Recording::start(plan, dir)
    }
}
