//! AMD GPUs, through the amdgpu driver's hwmon files.

use std::path::{Path, PathBuf};

use super::{Board, Gpus, Source, sysfs};
use crate::meter::sensor::{Depth, Device, Part, Reading, Sensor, State, Usage};
use crate::meter::visibility::{Slot, Vendor};
use crate::record::Gpu;
use crate::sys;

const MICRO: f64 = 1e6;

struct Card {
    folder: PathBuf,
    power: PathBuf,
}

impl Card {
    /// Some models have only the one file, some only the other, and some list both but answer in one.
    fn at(folder: PathBuf) -> Option<Self> {
        let files = ["power1_input", "power1_average"].map(|name| folder.join(name));
        let answering = files.iter().find(|file| sysfs::number(file, MICRO).is_ok());
        let power = answering.or_else(|| files.iter().find(|file| file.exists()))?.clone();
        Some(Self { folder, power })
    }

    fn number(&self, name: &str, per_unit: f64) -> Option<f64> {
        sysfs::number(&self.folder.join(name), per_unit).ok()
    }

    fn text(&self, name: &str) -> Option<String> {
        sysfs::text(&self.folder.join(name))
    }

    fn facts(&self, index: u32) -> Gpu {
        let place = || format!("amdgpu-{}", pci_address(&self.folder).unwrap_or_else(|| index.to_string()));
        Gpu {
            index,
            uuid: self.text("device/unique_id").map_or_else(place, |id| format!("GPU-{id}")),
            name: self.text("device/product_name").unwrap_or_else(|| "AMD GPU".into()),
            memory_bytes: self.number("device/mem_info_vram_total", 1.0).map(|bytes| bytes as u64),
            power_limit_watts: self.number("power1_cap", MICRO).filter(|&watts| watts > 0.0),
            max_clock_mhz: None,
        }
    }
}

impl Sensor for Card {
    fn read(&mut self, depth: Depth) -> Reading {
        let (watts, at) = (sysfs::number(&self.power, MICRO), sys::monotonic());
        let state = (depth >= Depth::State).then(|| State {
            // The edge sensor, or the junction's on models without one.
            celsius: self.number("temp1_input", 1e3).or_else(|| self.number("temp2_input", 1e3)),
            clock_mhz: self.number("freq1_input", MICRO),
            ..State::default()
        });
        let usage = (depth == Depth::Usage).then(|| Usage {
            memory_bytes: self.number("device/mem_info_vram_used", 1.0),
            busy: self.number("device/gpu_busy_percent", 1.0).is_some_and(|percent| percent > 0.0),
            at: sys::monotonic(),
            ..Usage::default()
        });
        Reading { watts, state, usage, ..Reading::empty(at) }
    }
}

fn pci_address(folder: &Path) -> Option<String> {
    let target = std::fs::read_link(folder.join("device")).ok()?;
    Some(target.file_name()?.to_string_lossy().into_owned())
}

/// Numbered in the order of their PCI addresses.
pub fn find() -> Option<Gpus> {
    let mut cards: Vec<_> = sysfs::hwmons(&["amdgpu"]).into_iter().filter_map(Card::at).collect();
    cards.sort_by_cached_key(|card| pci_address(&card.folder));
    let mut gpus =
        Gpus { driver: sysfs::text(&sysfs::root().join("module/amdgpu/version")), ..Gpus::default() };
    gpus.list.vendor = Vendor::Amd;
    for (index, card) in (0..).zip(cards) {
        let facts = card.facts(index);
        let (uuid, model) = (facts.uuid.clone(), facts.name.clone());
        // The second die of an MI250 reads 0 W: the first reports the whole board.
        let is_second_die = index % 2 == 1 && sysfs::number(&card.power, MICRO) == Ok(0.0);
        if !is_second_die {
            let includes_cpu = card.text("in1_label").is_some_and(|label| label == "vddnb");
            let device = Device::new(format!("gpu.{index}"), Some(Part::Gpu));
            gpus.boards.push(Board {
                facts,
                includes_cpu,
                source: Source { device, sensor: Box::new(card) },
            });
        }
        let board = gpus.boards.len().saturating_sub(1);
        gpus.list.slots.push(Slot { index, uuid, model, board, slices: Vec::new() });
    }
    (!gpus.boards.is_empty()).then_some(gpus)
}
