//! Sets up all that one llem measures, and keeps it running.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::context::Rules;
use super::device::{CounterUse, Device, Part};
use super::inventory::Inventory;
use super::lane::Lane;
use super::lane_gpus::LaneGpus;
use super::locks::GpuLock;
use super::request::MeterRequest;
use super::sampling::{self, Feed, Samplers};
use super::scope::Scope;
use super::sensor::Sensor;
use super::sources::{Source, command, exporter};
use super::{gpu_method, host, settings, warnings};
use crate::process::Services;
use crate::record::{Machine, MeterSource, Refuse, metric, text};
use crate::study::{MeterUnit, OutsideMeter, Study};
use crate::{refuse, sys};

/// A start this far above idle earns a warning, unless `cool_down` allows more or `heat_up` intends it.
const WARM_CELSIUS: f64 = 5.0;
/// How long the start waits for an exporter that refreshes slowly.
const EXPORTER_PATIENCE_SECONDS: f64 = 15.0;
/// Rows come and go on a page, so it is watched for this long before its sum is believed.
const FIRST_PAGES: Duration = Duration::from_secs(1);
/// Three ticks of the slowest command.
const FIRST_TICKS_SECONDS: f64 = 21.0;

type Polled = (Arc<Feed>, Box<dyn Sensor>);

/// Dropping it stops the samplers and outside meters, and frees the GPUs.
pub struct Meters {
    lanes: Vec<Lane>,
    scope: Vec<String>,
    notices: Vec<String>,
    machine: Machine,
    root: PathBuf,
    requires_energy: bool,
    wants_thermometer: bool,
    /// A list per thread, until they are started.
    unstarted: Vec<Vec<Polled>>,
    outside: Vec<(Arc<Feed>, OutsideMeter)>,
    samplers: Samplers,
    services: Option<Services>,
    _locks: BTreeMap<usize, GpuLock>,
}

fn rules(study: &Study, scope: Scope) -> Rules {
    let cool_down = study.execution.cool_down;
    Rules {
        scope: Arc::new(scope),
        interval_seconds: study.measurement.interval_seconds,
        requires_energy: study.measurement.require_energy,
        warm_celsius: match study.execution.heat_up {
            Some(_) => f64::INFINITY,
            None => cool_down.map_or(0.0, |cool_down| cool_down.within_celsius + 1.0).max(WARM_CELSIUS),
        },
        settling_seconds: (cool_down.unwrap_or_default().max_seconds / 10.0).clamp(1.0, 10.0),
        needs_true_idle: cool_down.is_some() || asks_about_idle(study),
        scope_is_named: study.measurement.energy.is_some(),
        lost_a_series: Arc::default(),
    }
}

fn asks_about_idle(study: &Study) -> bool {
    let formulas = study.metrics.iter().filter_map(|metric| metric.formula.as_ref());
    let texts = study.metric_mentions().chain(formulas);
    let mut names = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    names.any(|name| [metric::NET_ENERGY, metric::IDLE_POWER].contains(&name))
}

fn outside_device(meter: &OutsideMeter, study: &Study) -> Device {
    let part = Part::Outside(meter.name.clone());
    if meter.url.is_none() {
        return Device::new(part.name(), part, MeterSource::Command);
    }
    if let Some(selected) = meter.selected() {
        let has_counter = selected.is_ok_and(|(_, unit)| unit == MeterUnit::Joules);
        let counter = if has_counter { CounterUse::Often } else { CounterUse::Never };
        return Device { counter, ..Device::new(part.name(), part, MeterSource::Prometheus) };
    }
    let mut device = Device::new(part.name(), part, MeterSource::Dcgm);
    gpu_method::restrict(study.measurement.gpu_method, &mut device);
    device
}

impl Meters {
    /// Finds the meters, takes the GPUs and checks the study against them. Every error is a refusal.
    pub fn open(request: &MeterRequest) -> anyhow::Result<Self> {
        Self::try_open(request).or_refuse()
    }

    fn try_open(request: &MeterRequest) -> anyhow::Result<Self> {
        let study = request.study;
        let mut inventory = Inventory::take(request)?;
        let rules = rules(study, inventory.scope(request)?);
        if rules.requires_energy {
            inventory.require_energy(&rules.scope, study)?;
        }
        let locks = inventory
            .boards
            .iter()
            .map(|(&at, board)| Ok((at, GpuLock::take(&board.facts.uuid, request.run_dir)?)));
        let locks: BTreeMap<_, _> = locks.collect::<anyhow::Result<_>>()?;
        if locks.values().any(|lock| lock.was_waited_for) {
            // The GPUs' limits were read while a killed run's were still in force.
            inventory = Inventory::take(request)?;
        }
        let mut notices = inventory.notices(&rules.scope, request);
        notices.extend(settings::check(inventory.wanted_changes(study)?)?);
        gpu_method::apply(study.measurement.gpu_method, inventory.boards.values_mut().collect())?;
        let gpus = inventory.boards.values().map(|board| board.facts.clone()).collect();
        let mut machine = host::machine(gpus, inventory.driver);
        machine.git_commit = host::git_commit(request.root);
        if inventory.outside.iter().any(|meter| meter.simulated) {
            machine.simulated = Some(true);
        }

        let feed = |device| Feed::new(device, rules.interval_seconds);
        let poll = |source: Source| (feed(source.device), source.sensor);
        let boards: BTreeMap<_, _> =
            inventory.boards.into_iter().map(|(at, board)| (at, poll(board.source))).collect();
        let host: Vec<_> = inventory.host.into_iter().map(poll).collect();
        let outside: Vec<_> =
            inventory.outside.into_iter().map(|meter| (feed(outside_device(&meter, study)), meter)).collect();
        let lane = |lane_gpus: LaneGpus| {
            let own = lane_gpus.boards(study);
            let gpus =
                own.iter().filter_map(|&board| Some((board, Arc::clone(&boards.get(&board)?.0)))).collect();
            let host = host.iter().map(|(feed, _)| feed).chain(outside.iter().map(|(feed, _)| feed));
            let locks = own.iter().filter_map(|board| Some(Arc::clone(&locks.get(board)?.file))).collect();
            Lane::new(rules.clone(), lane_gpus, gpus, host.cloned().collect(), locks)
        };
        Ok(Self {
            lanes: inventory.lanes.into_iter().map(lane).collect(),
            scope: rules.scope.names(),
            notices,
            machine,
            root: request.root.to_owned(),
            requires_energy: rules.requires_energy,
            wants_thermometer: study.execution.cool_down.is_some(),
            unstarted: boards.into_values().map(|gpu| vec![gpu]).chain([host]).collect(),
            outside,
            samplers: Samplers::default(),
            services: None,
            _locks: locks,
        })
    }

    /// Starts the samplers and the outside meters, and returns once a window could begin.
    pub fn start(&mut self, log_dir: &Path, token: &str) -> anyhow::Result<()> {
        let began = sys::monotonic();
        for (feed, meter) in &self.outside {
            let cannot_start = || format!("cannot start {}", feed.device.name);
            let sensor: Box<dyn Sensor> = if let Some(url) = &meter.url {
                Box::new(exporter::Exporter::new(url, meter).with_context(cannot_start)?)
            } else {
                std::fs::create_dir_all(log_dir)
                    .with_context(|| format!("cannot create {}", log_dir.display()))?;
                let services = self.services.get_or_insert_with(|| Services::new(token, log_dir));
                let output = services.start(&meter.command, &self.root, &log_of(feed, log_dir));
                Box::new(command::Lines::new(output.with_context(cannot_start)?))
            };
            self.unstarted.push(vec![(Arc::clone(feed), sensor)]);
        }
        for sensors in self.unstarted.drain(..) {
            self.samplers.spawn(sensors).context("cannot start a sampler")?;
        }
        let feeds: Vec<_> = self.lanes.iter().flat_map(Lane::feeds).cloned().collect();
        if feeds.iter().any(|feed| feed.device.is_exporter()) {
            std::thread::sleep(FIRST_PAGES);
        }
        sampling::catch_up(&feeds, began, EXPORTER_PATIENCE_SECONDS);
        feeds.iter().filter(|feed| feed.device.is_command()).try_for_each(|feed| check_ticks(feed, began))?;
        self.lanes.iter().for_each(Lane::note_idle);
        if self.wants_thermometer && self.lanes.iter().any(|lane| lane.cooling(0.0).is_none()) {
            let notice = "`cool_down` has no thermometer here, so gaps last only their fixed seconds";
            self.notices.push(notice.into());
        }
        feeds.iter().try_for_each(|feed| self.check_first_readings(feed, log_dir))
    }

    fn check_first_readings(&mut self, feed: &Arc<Feed>, log_dir: &Path) -> anyhow::Result<()> {
        let Device { name, part: Some(part), .. } = &feed.device else { return Ok(()) };
        if feed.device.is_read_seldom() {
            self.notices.push(format!(
                "reading the energy counter of {name} makes it lose energy, so llem reads it only once a \
                 second; use windows of 8s or more"
            ));
        }
        if let Some(seconds) = feed.refresh_seconds().filter(|&seconds| seconds > 2.0) {
            self.notices.push(format!(
                "warning: the page of {name} stays the same for {} or more, and a window needs 30 refreshes. {}",
                text::duration(seconds.round()),
                warnings::refresh_fix(&feed.device)
            ));
        }
        if feed.is_measuring() {
            return Ok(());
        }
        let meter = self.outside.iter().find(|(known, _)| Arc::ptr_eq(known, feed)).map(|(_, meter)| meter);
        let fix = match meter {
            Some(OutsideMeter { url: Some(url), .. }) => {
                let error = feed.outside_status().and_then(|status| status.last_error);
                format!(
                    "check its host and its `url` ({})",
                    error.unwrap_or_else(|| format!("{url} gives no value that can be right"))
                )
            }
            Some(meter) => format!(
                "`{}` must keep printing and flushing one number of watts a line; see {}",
                text::shell_words(&meter.command),
                log_of(feed, log_dir).display()
            ),
            None => "see `llem doctor`".to_owned(),
        };
        if self.requires_energy && self.scope.contains(&part.name()) {
            refuse!("`measurement.require_energy` is set, but {name} gives no reading; {fix}");
        }
        self.notices.push(format!("{name} gives no reading; {fix}"));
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

/// Refuses a command that prints several readings at a time: llem cannot know whether they add up.
fn check_ticks(feed: &Feed, began: f64) -> anyhow::Result<()> {
    loop {
        let (arrivals, now) = (feed.outside_status().unwrap_or_default().arrivals, sys::monotonic());
        match command::readings_per_tick(&arrivals, now) {
            None if !arrivals.is_empty() && now - began < FIRST_TICKS_SECONDS => {
                std::thread::sleep(Duration::from_millis(20));
            }
            None | Some(1) => return Ok(()),
            Some(count) => refuse!(
                "{} prints {count} readings at a time, as nvidia-smi does for {count} GPUs, and llem takes one. \
                 Have its command print their sum, or make a meter for each (`nvidia-smi --id=N`). If they are \
                 of one device, have it flush each line",
                feed.device.name
            ),
        }
    }
}

fn log_of(feed: &Feed, log_dir: &Path) -> PathBuf {
    log_dir.join(format!("{}.log", feed.device.name))
}
