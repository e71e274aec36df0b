//! NVIDIA's Jetson modules, through the INA3221 monitors of their power rails.

use std::path::PathBuf;

use super::found::{Board, Gpus, Missing, Source};
use super::sysfs;
use crate::meter::device::{Device, Part};
use crate::meter::sensor::{DeviceState, Reading, Sensor, Wanted};
use crate::meter::visibility::LogicalGpu;
use crate::record::{Gpu, MeterSource};
use crate::sys;

/// Each list holds the names on AGX Orin, Thor and AGX Xavier.
const GPU_RAILS: [&str; 3] = ["VDD_GPU_SOC", "VDD_GPU", "GPU"];
const CPU_RAILS: [&str; 3] = ["VDD_CPU_CV", "VDD_CPU_SOC_MSS", "CPU"];
const DRAM_RAILS: [&str; 2] = ["VDDQ_VDD2_1V8AO", "VDDRQ"];
/// The NX and Nano modules feed CPU and GPU from one rail. Their input covers the memory too.
const SHARED_RAILS: [&str; 2] = ["VDD_IN", "VDD_CPU_GPU_CV"];

struct Rail {
    millivolts: PathBuf,
    milliamps: PathBuf,
    thermometer: Option<PathBuf>,
}

impl Rail {
    /// The first of these that the module has.
    fn find(labels: &[&str]) -> Option<Self> {
        let monitors = sysfs::hwmons(&["ina3221"]);
        let channels = || monitors.iter().flat_map(|folder| (1..=3).map(move |channel| (folder, channel)));
        let (folder, channel) = labels.iter().find_map(|&label| {
            channels().find(|(folder, channel)| {
                sysfs::text(&folder.join(format!("in{channel}_label"))).as_deref() == Some(label)
            })
        })?;
        let [millivolts, milliamps] =
            ["in", "curr"].map(|kind| folder.join(format!("{kind}{channel}_input")));
        Some(Self { millivolts, milliamps, thermometer: None })
    }
}

impl Sensor for Rail {
    fn read(&mut self, wanted: Wanted) -> Reading {
        let watts = sysfs::number(&self.millivolts, 1e3)
            .and_then(|volts| Ok(volts * sysfs::number(&self.milliamps, 1e3)?));
        let at = sys::monotonic();
        let celsius = || sysfs::number(self.thermometer.as_ref()?, 1e3).ok();
        let state = wanted.state.then(|| DeviceState {
            answered_at: at,
            celsius: celsius(),
            ..DeviceState::default()
        });
        Reading { watts, state, ..Reading::empty(at) }
    }
}

fn gpu_thermometer() -> Option<PathBuf> {
    let is_of_gpu = |zone: &PathBuf| {
        sysfs::text(&zone.join("type")).is_some_and(|kind| kind.to_lowercase().starts_with("gpu-therm"))
    };
    sysfs::entries(&sysfs::root().join("class/thermal"))
        .into_iter()
        .find(is_of_gpu)
        .map(|zone| zone.join("temp"))
}

/// The rail that holds the GPU, and whether it holds the CPU too.
fn gpu_rail() -> Option<(Rail, bool)> {
    let shared = || Rail::find(&SHARED_RAILS[1..]).and(Rail::find(&SHARED_RAILS));
    Rail::find(&GPU_RAILS).map(|rail| (rail, false)).or_else(|| shared().map(|rail| (rail, true)))
}

pub fn find_gpu() -> Option<Gpus> {
    let (rail, includes_cpu) = gpu_rail()?;
    let model = sysfs::text(&sysfs::root().join("firmware/devicetree/base/model"));
    let name = model.map_or_else(|| "Jetson".to_owned(), |model| model.trim_end_matches('\0').to_owned());
    let facts = Gpu { uuid: "jetson".into(), name, includes_cpu, ..Gpu::default() };
    let device = Device { includes_cpu, ..Device::new("gpu.0", Part::Gpu, MeterSource::Jetson) };
    let source = Source { device, sensor: Box::new(Rail { thermometer: gpu_thermometer(), ..rail }) };
    let mut gpus = Gpus::default();
    // It has no UUID that CUDA would take, so commands are given its index.
    gpus.list.gpus.push(LogicalGpu::new(0, "0".into(), &facts, 0));
    gpus.boards.push(Board { facts, source, lost_checks: Vec::new() });
    Some(gpus)
}

/// None on any other machine.
pub fn find_on_host(part: &Part) -> Option<Result<Vec<Source>, Missing>> {
    gpu_rail()?;
    let rail = Rail::find(if *part == Part::Dram { &DRAM_RAILS } else { &CPU_RAILS });
    let device = Device::new(format!("{}.0", part.name()), part.clone(), MeterSource::Jetson);
    let why = || Missing::absent("this Jetson has no rail for it alone", "use `gpu`, or an outside meter");
    Some(rail.map(|rail| vec![Source { device, sensor: Box::new(rail) }]).ok_or_else(why))
}
