//! What a run can measure here, what it cannot, and whether that is enough for its study.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};

use super::device::Part;
use super::lane_gpus::{self, LaneGpus};
use super::request::MeterRequest;
use super::scope::Scope;
use super::settings::{Change, WantedChange};
use super::sources::{self, Board, Missing, Source};
use super::visibility::{CUDA_ORDER, CUDA_VISIBLE, GpuList, PCI_ORDER, Vendor};
use crate::study::{Experiment, OutsideMeter, Study};

pub struct Inventory {
    pub lanes: Vec<LaneGpus>,
    /// Those that some experiment is charged for.
    pub boards: BTreeMap<usize, Board>,
    pub driver: Option<String>,
    /// The meters of the CPU and DRAM, and the CPU's thermometer.
    pub host: Vec<Source>,
    pub outside: Vec<OutsideMeter>,
    missing: BTreeMap<Part, Missing>,
    broken_gpus: Vec<(String, Missing)>,
}

impl Inventory {
    pub fn take(request: &MeterRequest) -> anyhow::Result<Self> {
        let study = request.study;
        let mut missing = BTreeMap::new();
        let gpus = sources::find_gpus(lane_gpus::may_see_nvidia(study)).unwrap_or_else(|why| {
            missing.insert(Part::Gpu, why);
            sources::Gpus::default()
        });
        let all = GpuList::describe(&gpus.list.all());
        let lanes = LaneGpus::divide(gpus.list, study, request.lanes)?;
        let charged: BTreeSet<_> = lanes.iter().flat_map(|lane| lane.boards(study)).collect();
        let all_are_remote = study.experiments.iter().all(lane_gpus::is_remote);
        if all_are_remote {
            let fix = "give `measurement.meters` a meter of that host, and name it in `measurement.energy`";
            let why = Missing::absent("the engine is on another host", fix);
            missing.extend([Part::Gpu, Part::Cpu, Part::Dram].map(|part| (part, why.clone())));
        } else if charged.is_empty() {
            let fix =
                format!("check CUDA_VISIBLE_DEVICES and `measurement.gpus` against this machine's: {all}");
            missing.entry(Part::Gpu).or_insert(Missing::absent("no experiment sees a GPU", fix));
        }
        let boards =
            gpus.boards.into_iter().enumerate().filter(|(board, _)| charged.contains(board)).collect();
        let (host, outside) = (Vec::new(), study.measurement.meters.clone());
        let mut inventory =
            Self { lanes, boards, driver: gpus.driver, host, outside, missing, broken_gpus: gpus.broken };
        if !all_are_remote {
            inventory.find_host_meters();
        }
        inventory.drop_shared_meters(request, all_are_remote);
        Ok(inventory)
    }

    fn find_host_meters(&mut self) {
        for part in [Part::Cpu, Part::Dram] {
            match sources::find_on_host(&part) {
                Ok(found) => self.host.extend(found),
                Err(why) => drop(self.missing.insert(part, why)),
            }
        }
        self.host.extend(sources::find_thermometer().ok());
    }

    fn drop_shared_meters(&mut self, request: &MeterRequest, all_are_remote: bool) {
        let has_lanes = request.lanes.len() > 1;
        if has_lanes || request.shares_host {
            let before = self.parts();
            self.host.clear();
            // Other jobs on this host are nothing to a meter of another.
            self.outside.retain(|meter| (meter.is_dcgm() || all_are_remote) && !has_lanes);
            let why = Missing::blocked(
                "lanes that share a host cannot split it between them",
                "run on one lane to measure it",
            );
            let kept = self.parts();
            self.missing.extend(
                before.into_iter().filter(|part| !kept.contains(part)).map(|part| (part, why.clone())),
            );
        }
    }

    fn parts(&self) -> Vec<Part> {
        let sources = self.boards.values().map(|board| &board.source).chain(&self.host);
        let outside = self.outside.iter().map(|meter| Part::Outside(meter.name.clone()));
        let parts: BTreeSet<_> =
            sources.filter_map(|source| source.device.part.clone()).chain(outside).collect();
        parts.into_iter().collect()
    }

    fn default_scope(&self, study: &Study) -> Scope {
        let named = |is_wanted: fn(&OutsideMeter) -> bool| -> Vec<_> {
            self.outside
                .iter()
                .filter(|meter| is_wanted(meter))
                .map(|meter| Part::Outside(meter.name.clone()))
                .collect()
        };
        let exporters = named(OutsideMeter::is_dcgm);
        let all_are_remote = study.experiments.iter().all(lane_gpus::is_remote);
        if !exporters.is_empty() && (all_are_remote || study.experiments.iter().all(lane_gpus::has_url)) {
            return Scope { parts: exporters };
        }
        if all_are_remote {
            // A command may measure either host, and one of two pages may contain the other.
            let pages = named(|meter| meter.url.is_some());
            return Scope { parts: if pages.len() == 1 { pages } else { Vec::new() } };
        }
        Scope::by_default(&self.parts(), &exporters)
    }

    pub fn scope(&self, request: &MeterRequest) -> anyhow::Result<Scope> {
        let names = request.scope.or(request.study.measurement.energy.as_deref());
        let scope = names.map_or_else(|| Ok(self.default_scope(request.study)), Scope::parse)?;
        if let Some(board) = self.boards.values().find(|board| board.facts.includes_cpu) {
            ensure!(
                ![Part::Gpu, Part::Cpu].iter().all(|part| scope.parts.contains(part)),
                "the energy of {} ({}) already includes the CPU's, which would count twice; keep only one of \
                 gpu and cpu in `measurement.energy`",
                board.source.device.name,
                board.facts.name
            );
        }
        Ok(scope)
    }

    /// A line per cause, for those of the missing parts that pass the test.
    fn explain(&self, matters: impl Fn(&Part, &Missing) -> bool) -> Vec<String> {
        let missing: Vec<_> = self.missing.iter().filter(|(part, why)| matters(part, why)).collect();
        let line = |same: &[(&Part, &Missing)]| {
            let names: Vec<_> = same.iter().map(|(part, _)| part.name()).collect();
            format!("{}: {}", names.join(", "), same[0].1.describe())
        };
        missing.chunk_by(|(_, a), (_, b)| a.fix == b.fix).map(line).collect()
    }

    /// Why `energy_joules` will be absent, if it will: a clause, and then a line per cause.
    fn shortfall(&self, scope: &Scope) -> Option<(String, Vec<String>)> {
        let found = self.parts();
        if found.is_empty() && scope.parts.is_empty() {
            let causes = self.explain(|part, why| *part != Part::Dram || why.is_present);
            return Some(("there is no energy meter".into(), causes));
        }
        if scope.parts.is_empty() {
            let names = Scope { parts: found }.names().join(", ");
            let fix = format!("set `measurement.energy` to some of {names}");
            return Some(("the run has no energy scope".into(), vec![fix]));
        }
        scope.parts.iter().any(|part| !found.contains(part)).then(|| {
            let clause = format!("a part of the scope ({}) is missing", scope.names().join(" + "));
            (clause, self.explain(|part, _| scope.parts.contains(part)))
        })
    }

    pub fn require_energy(&self, scope: &Scope, study: &Study) -> anyhow::Result<()> {
        if let Some((clause, causes)) = self.shortfall(scope) {
            bail!(
                "`measurement.require_energy` is set, but {clause} (see `llem doctor`)\n  {}",
                causes.join("\n  ")
            );
        }
        let is_blind =
            |experiment: &&Experiment| self.lanes.iter().any(|lane| lane.selected(experiment).is_empty());
        if let Some(blind) =
            study.experiments.iter().find(is_blind).filter(|_| scope.parts.contains(&Part::Gpu))
        {
            bail!(
                "`measurement.require_energy` is set, but experiment {} sees no GPU; check its `env`",
                blind.label()
            );
        }
        Ok(())
    }

    pub fn notices(&self, scope: &Scope, request: &MeterRequest) -> Vec<String> {
        let study = request.study;
        let mut notices = Vec::new();
        if let Some((clause, causes)) = self.shortfall(scope) {
            notices.push(format!("energy_joules will be absent: {clause} (see `llem doctor`)"));
            notices.extend(causes.iter().map(|cause| format!("  {cause}")));
        }
        let said =
            |part: &Part| scope.parts.contains(part) || (scope.parts.is_empty() && self.parts().is_empty());
        let others = self.explain(|part, why| why.is_present && !said(part));
        notices.extend(others.iter().map(|cause| format!("no energy for {cause}")));
        if self.lanes.iter().any(LaneGpus::sets_pci_order) {
            notices.push(format!(
                "the GPUs differ in model, so commands get {CUDA_ORDER}={PCI_ORDER} and count as \
                 `nvidia-smi` does"
            ));
        }
        if study.measurement.gpus.is_some() && !request.lanes.is_empty() {
            notices.push("`measurement.gpus` is not used: each lane is charged for its own GPUs".into());
        }
        for (name, why) in &self.broken_gpus {
            notices.push(format!("warning: {name} is left out: {}", why.describe()));
        }
        if !self.broken_gpus.is_empty() && self.lanes.iter().any(|lane| lane.is_chosen_by_index(study)) {
            notices.push(format!(
                "  indices in {CUDA_VISIBLE} are taken to count the other GPUs only; UUIDs are safer"
            ));
        }
        for Board { facts, source, .. } in self.boards.values().filter(|board| board.facts.includes_cpu) {
            notices.push(format!("the energy of {} ({}) includes the CPU's", source.device.name, facts.name));
        }
        notices
    }

    /// Every different setting that the study asks of each GPU.
    pub fn wanted_changes(&self, study: &Study) -> anyhow::Result<Vec<WantedChange>> {
        let mut wanted_changes = BTreeMap::new();
        for experiment in study.experiments.iter().filter(|experiment| experiment.gpu != Default::default()) {
            for lane in &self.lanes {
                let uuids = lane.board_uuids(experiment);
                ensure!(
                    !uuids.is_empty() && lane.gpus.vendor == Vendor::Nvidia,
                    "experiment {} has `gpu` settings, which need an NVIDIA GPU that it sees{}. On \
                     other devices, make them in `prepare` and undo them in `cleanup`",
                    experiment.label(),
                    self.missing
                        .get(&Part::Gpu)
                        .map(|why| format!(" ({})", why.describe()))
                        .unwrap_or_default()
                );
                ensure!(
                    !lane.is_unsure_of_gpus(experiment),
                    "experiment {} has `gpu` settings, but llem cannot tell which of {} GPUs its engine will \
                     use. Name them, as in `measurement.gpus = [0]`",
                    experiment.label(),
                    uuids.len()
                );
                for change in Change::all_of(&experiment.gpu) {
                    for uuid in &uuids {
                        wanted_changes.entry((uuid.clone(), change)).or_insert_with(|| experiment.label());
                    }
                }
            }
        }
        Ok(wanted_changes
            .into_iter()
            .map(|((uuid, change), experiment)| WantedChange { uuid, change, experiment })
            .collect())
    }
}
