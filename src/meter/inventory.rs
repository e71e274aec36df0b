//! What a run can measure here, what it cannot, and whether that is enough for its study.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};

use super::Request;
use super::scope::Scope;
use super::sensor::Part;
use super::settings::{Change, Demand};
use super::share::{self, Share};
use super::sources::{self, Board, Missing, Source, rapl, thermometer};
use super::visibility::{CUDA_ORDER, GpuList, PCI_ORDER, Vendor};
use crate::study::{Experiment, OutsideMeter, Study};

pub struct Inventory {
    pub shares: Vec<Share>,
    /// Those that some experiment is charged for.
    pub boards: BTreeMap<usize, Board>,
    pub driver: Option<String>,
    /// RAPL's zones and the CPU's thermometer.
    pub host: Vec<Source>,
    pub outside: Vec<OutsideMeter>,
    missing: BTreeMap<Part, Missing>,
    shares_host: bool,
}

impl Inventory {
    pub fn take(request: &Request) -> anyhow::Result<Self> {
        let study = request.study;
        let mut missing = BTreeMap::new();
        let gpus = sources::find_gpus(share::may_see_nvidia(study)).unwrap_or_else(|why| {
            missing.insert(Part::Gpu, why);
            sources::Gpus::default()
        });
        let all = GpuList::describe(&gpus.list.all());
        let shares = Share::divide(gpus.list, study, request.lanes)?;
        let charged: BTreeSet<_> = shares.iter().flat_map(|share| share.boards(study)).collect();
        if charged.is_empty() {
            let fix =
                format!("check CUDA_VISIBLE_DEVICES and `measurement.gpus` against this machine's: {all}");
            missing.entry(Part::Gpu).or_insert(Missing::absent("no experiment sees a GPU", fix));
        }
        let boards =
            gpus.boards.into_iter().enumerate().filter(|(board, _)| charged.contains(board)).collect();
        let shares_host = request.shares_host || request.lanes.len() > 1;
        let (host, outside) = (Vec::new(), study.measurement.meters.clone());
        let mut inventory = Self { shares, boards, driver: gpus.driver, host, outside, missing, shares_host };
        inventory.find_host_meters();
        Ok(inventory)
    }

    fn find_host_meters(&mut self) {
        for part in [Part::Cpu, Part::Dram] {
            match rapl::find(&part) {
                Ok(zones) => self.host.extend(zones),
                Err(why) => drop(self.missing.insert(part, why)),
            }
        }
        self.host.extend(thermometer::find());
        if self.shares_host {
            let why = Missing::blocked(
                "lanes that share a host cannot split it between them",
                "run on one lane to measure it",
            );
            self.missing.extend(
                self.parts().into_iter().filter(|part| *part != Part::Gpu).map(|part| (part, why.clone())),
            );
            (self.host, self.outside) = (Vec::new(), Vec::new());
        }
    }

    fn parts(&self) -> Vec<Part> {
        let sources = self.boards.values().map(|board| &board.source).chain(&self.host);
        let outside = self.outside.iter().map(|meter| Part::Outside(meter.name.clone()));
        let parts: BTreeSet<_> =
            sources.filter_map(|source| source.device.part.clone()).chain(outside).collect();
        parts.into_iter().collect()
    }

    pub fn scope(&self, request: &Request) -> anyhow::Result<Scope> {
        let names = request.scope.or(request.study.measurement.energy.as_deref());
        let scope = names.map_or_else(|| Ok(Scope::by_default(&self.parts())), Scope::parse)?;
        let apu = self.boards.values().find(|board| board.includes_cpu);
        if let Some(apu) =
            apu.filter(|_| [Part::Gpu, Part::Cpu].iter().all(|part| scope.parts.contains(part)))
        {
            let name = &apu.source.device.name;
            bail!(
                "{name} is an APU, whose power includes the CPU's; keep only one of gpu and cpu in \
                 `measurement.energy`"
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
            |experiment: &&Experiment| self.shares.iter().any(|share| share.picks(experiment).is_empty());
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

    pub fn notices(&self, scope: &Scope, request: &Request) -> Vec<String> {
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
        if self.shares.iter().any(Share::sets_pci_order) {
            notices.push(format!(
                "the GPUs differ in model, so commands get {CUDA_ORDER}={PCI_ORDER} and count as \
                 `nvidia-smi` does"
            ));
        }
        if study.measurement.gpus.is_some() && !request.lanes.is_empty() {
            notices.push("`measurement.gpus` is not used: each lane is charged for its own GPUs".into());
        }
        let apus = self.boards.values().filter(|board| board.includes_cpu);
        notices.extend(
            apus.map(|apu| format!("{} is an APU: its energy includes the CPU's", apu.source.device.name)),
        );
        notices
    }

    /// Every different setting that the study asks of each GPU.
    pub fn demands(&self, study: &Study) -> anyhow::Result<Vec<Demand>> {
        let mut demands = BTreeMap::new();
        for experiment in study.experiments.iter().filter(|experiment| experiment.gpu != Default::default()) {
            for share in &self.shares {
                let uuids = share.board_uuids(experiment);
                ensure!(
                    !uuids.is_empty() && share.gpus.vendor == Vendor::Nvidia,
                    "experiment {} has `gpu` settings, which need an NVIDIA GPU that it sees{}. On \
                     other devices, make them in `prepare` and undo them in `cleanup`",
                    experiment.label(),
                    self.missing
                        .get(&Part::Gpu)
                        .map(|why| format!(" ({})", why.describe()))
                        .unwrap_or_default()
                );
                for change in Change::all_of(&experiment.gpu) {
                    for uuid in &uuids {
                        demands.entry((uuid.clone(), change)).or_insert_with(|| experiment.label());
                    }
                }
            }
        }
        Ok(demands
            .into_iter()
            .map(|((uuid, change), experiment)| Demand { uuid, change, experiment })
            .collect())
    }
}
