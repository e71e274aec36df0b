//! Joules, watts and temperature.
//!
//! `sources` find and read devices, `sampling` keeps them read and recorded, and `method` turns samples
//! and marks into energy. The files beside this one decide whose energy is whose.

mod baseline;
mod host;
mod inventory;
mod lane;
mod locks;
mod method;
mod recording;
mod results;
mod sampling;
mod scope;
mod sensor;
mod settings;
mod share;
mod sources;
mod survey;
mod visibility;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;

pub use baseline::BaselineProgress;
pub use lane::Lane;
pub use recording::{Observed, Recording};
pub use settings::gpu_settings_main;
pub use survey::{Finding, Survey, survey};

use crate::process::Service;
use crate::record::{Machine, Refuse, text};
use crate::study::Study;
use crate::{refuse, sys};
use inventory::Inventory;
use lane::Rules;
use locks::GpuLock;
use sampling::{Feed, Samplers};
use sensor::Sensor;
use sources::{Source, outside};

/// A start this far above idle earns a warning, unless `cool_down` allows more.
const WARM_CELSIUS: f64 = 5.0;

pub struct Request<'a> {
    pub study: &'a Study,
    /// The study's folder.
    pub root: &'a Path,
    /// Names the holder of the GPUs; it need not exist yet.
    pub run_dir: &'a Path,
    /// Each lane's devices as `--lanes` gave them. Empty for one plain lane.
    pub lanes: &'a [Vec<String>],
    /// Whether other lanes may run on this host.
    pub shares_host: bool,
    /// As fixed when the run began; None for a new run.
    pub scope: Option<&'a [String]>,
}

type Polled = (Arc<Feed>, Box<dyn Sensor>);

/// All that one llem measures. Dropping it stops the samplers and outside meters, and frees the GPUs.
pub struct Meters {
    lanes: Vec<Lane>,
    scope: Vec<String>,
    notices: Vec<String>,
    machine: Machine,
    root: PathBuf,
    requires_energy: bool,
    wants_thermometer: bool,
    /// A list per thread, until they are started.
    unstarted: Mutex<Vec<Vec<Polled>>>,
    outside: Vec<(Arc<Feed>, Vec<String>)>,
    samplers: Samplers,
    services: Vec<Service>,
    _locks: Vec<GpuLock>,
}

impl Meters {
    /// Finds the meters, takes the GPUs and checks the study against them. Every error is a refusal.
    pub fn open(request: &Request) -> anyhow::Result<Self> {
        Self::try_open(request).or_refuse()
    }

    fn try_open(request: &Request) -> anyhow::Result<Self> {
        let Study { measurement, execution, .. } = request.study;
        let inventory = Inventory::take(request)?;
        let scope = Arc::new(inventory.scope(request)?);
        if measurement.require_energy {
            inventory.require_energy(&scope, request.study)?;
        }
        let gpus: Vec<_> = inventory.boards.values().map(|board| board.facts.clone()).collect();
        let locks =
            gpus.iter().map(|gpu| GpuLock::take(gpu, request.run_dir)).collect::<anyhow::Result<_>>()?;
        settings::check(inventory.demands(request.study)?)?;
        let notices = inventory.notices(&scope, request);

        let interval_seconds = measurement.interval_seconds;
        let poll = |source: Source| (Feed::new(source.device, interval_seconds), source.sensor);
        let boards: BTreeMap<_, _> =
            inventory.boards.into_iter().map(|(at, board)| (at, poll(board.source))).collect();
        let host: Vec<_> = inventory.host.into_iter().map(poll).collect();
        let outside = inventory.outside.into_iter();
        let outside: Vec<_> = outside
            .map(|meter| (Feed::new(outside::device(&meter.name), interval_seconds), meter.command))
            .collect();

        let warm_celsius =
            execution.cool_down.map_or(0.0, |cool_down| cool_down.within_celsius + 1.0).max(WARM_CELSIUS);
        let rules = Rules { scope: Arc::clone(&scope), interval_seconds, warm_celsius };
        let lane = |share: share::Share| {
            let own = share.boards(request.study).into_iter();
            let gpus = own.filter_map(|board| Some((board, Arc::clone(&boards.get(&board)?.0)))).collect();
            let host = host.iter().map(|(feed, _)| feed).chain(outside.iter().map(|(feed, _)| feed));
            Lane::new(rules.clone(), share, gpus, host.cloned().collect())
        };
        Ok(Self {
            lanes: inventory.shares.into_iter().map(lane).collect(),
            scope: scope.names(),
            notices,
            machine: Machine {
                git_commit: host::git_commit(request.root),
                ..host::machine(gpus, inventory.driver)
            },
            root: request.root.to_owned(),
            requires_energy: measurement.require_energy,
            wants_thermometer: execution.cool_down.is_some(),
            unstarted: Mutex::new(boards.into_values().map(|gpu| vec![gpu]).chain([host]).collect()),
            outside,
            samplers: Samplers::default(),
            services: Vec::new(),
            _locks: locks,
        })
    }

    /// Starts the samplers and the outside meters, and returns once a window could begin.
    pub fn start(&mut self, log_dir: &Path, token: &str) -> anyhow::Result<()> {
        let began = sys::monotonic();
        let mut threads = std::mem::take(self.unstarted.get_mut().unwrap_or_else(PoisonError::into_inner));
        for (feed, command) in &self.outside {
            let name = &feed.device.name;
            std::fs::create_dir_all(log_dir)
                .with_context(|| format!("cannot create {}", log_dir.display()))?;
            let started = Service::start(command, &self.root, &log_dir.join(format!("{name}.log")), token);
            let (service, output) = started.with_context(|| format!("cannot start {name}"))?;
            self.services.push(service);
            threads.push(vec![(Arc::clone(feed), Box::new(outside::Lines::new(output)))]);
        }
        for sensors in threads {
            self.samplers.spawn(sensors).context("cannot start a sampler")?;
        }
        sampling::catch_up(&self.lanes.iter().flat_map(Lane::feeds).collect::<Vec<_>>(), began);
        self.lanes.iter().for_each(Lane::note_idle);
        if self.wants_thermometer && self.lanes.iter().any(|lane| lane.cooling(0.0).is_none()) {
            let notice = "`cool_down` has no thermometer here, so gaps last only their fixed seconds";
            self.notices.push(notice.into());
        }
        self.check_first_readings(log_dir)
    }

    fn check_first_readings(&mut self, log_dir: &Path) -> anyhow::Result<()> {
        for feed in self.lanes.iter().flat_map(Lane::feeds).filter(|feed| !feed.is_measuring()) {
            let Some(part) = &feed.device.part else { continue };
            let name = &feed.device.name;
            let fix = match self.outside.iter().find(|(known, _)| Arc::ptr_eq(known, &feed)) {
                Some((_, command)) => format!(
                    "`{}` must keep printing and flushing one number of watts a line; see {}",
                    text::shell_words(command),
                    log_dir.join(format!("{name}.log")).display()
                ),
                None => "see `llem doctor`".to_owned(),
            };
            if self.requires_energy && self.scope.contains(&part.name()) {
                refuse!("`measurement.require_energy` is set, but {name} gives no reading; {fix}");
            }
            self.notices.push(format!("{name} gives no reading; {fix}"));
        }
        Ok(())
    }

    /// What is missing and how to get it, to be said once after `start`.
    pub fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }

    /// Empty if nothing measures energy.
    pub fn scope(&self) -> &[String] {
        &self.scope
    }

    pub fn machine(&self) -> Machine {
        self.machine.clone()
    }

    pub fn lane(&self, index: usize) -> &Lane {
        &self.lanes[index]
    }
}
