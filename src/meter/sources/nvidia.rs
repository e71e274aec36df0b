//! NVIDIA GPUs, through NVML.

use std::path::Path;
use std::sync::LazyLock;

use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_POWER_INSTANT;
use nvml_wrapper::{Device as Handle, Nvml};

use super::{Board, Gpus, Missing, Source};
use crate::meter::sensor::{Depth, Device, Fault, POWER_CAP, Part, Reading, Sensor, State, Usage};
use crate::meter::visibility::Slot;
use crate::record::Gpu;
use crate::sys;

pub const MILLI: f64 = 1e3;
const SLOWEST_CALL_SECONDS: f64 = 0.25;

/// Never shut down: a sampler may be inside the driver for ever, and the process's end frees it all.
static NVML: LazyLock<Result<Nvml, NvmlError>> = LazyLock::new(Nvml::init);

/// The GPUs that this process may use, with their indices.
fn handles() -> Result<Vec<(u32, String, Handle<'static>)>, Missing> {
    let nvml = NVML.as_ref().map_err(explain)?;
    let count = nvml.device_count().map_err(|error| explain(&error))?;
    let mut handles = Vec::new();
    for index in 0..count {
        match nvml.device_by_index(index).and_then(|handle| Ok((index, handle.uuid()?, handle))) {
            Ok(found) => handles.push(found),
            // A GPU that a cgroup hides is hidden from CUDA too, and one that fell off the bus is gone.
            Err(NvmlError::NoPermission | NvmlError::OperatingSystem | NvmlError::GpuLost) => {}
            Err(error) => return Err(explain(&error)),
        }
    }
    Ok(handles)
}

pub fn handle(uuid: &str) -> anyhow::Result<Handle<'static>> {
    let handles = handles().map_err(|missing| anyhow::anyhow!(missing.describe()))?;
    let found = handles.into_iter().find(|(_, known, _)| known == uuid);
    found.map(|(.., handle)| handle).ok_or_else(|| anyhow::anyhow!("this machine has no GPU {uuid}"))
}

fn explain(error: &NvmlError) -> Missing {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => Missing {
            is_present: Path::new("/dev/nvidiactl").exists(),
            fix_in_container: Some("start it with `--gpus all`"),
            ..Missing::absent("found no NVML (libnvidia-ml.so.1) or amdgpu", "install the GPU's driver")
        },
        NvmlError::DriverNotLoaded => {
            Missing::absent("the NVIDIA driver is not loaded", "run `sudo modprobe nvidia`")
        }
        NvmlError::LibRmVersionMismatch => {
            Missing::blocked("NVML and the loaded driver differ in version", "reboot")
        }
        other => Missing::blocked(format!("NVML failed: {other}"), "check the driver with `nvidia-smi`"),
    }
}

pub fn find() -> Result<Gpus, Missing> {
    let handles = handles()?;
    if handles.is_empty() {
        return Err(Missing::absent(
            "NVML lists no GPU that llem may use",
            "check `nvidia-smi` and the job's allocation",
        ));
    }
    let driver = NVML.as_ref().ok().and_then(|nvml| nvml.sys_driver_version().ok());
    let mut gpus = Gpus { driver, ..Gpus::default() };
    for (board, (index, uuid, handle)) in handles.into_iter().enumerate() {
        let card = Card::new(handle);
        let facts = card.facts(index, uuid.clone());
        gpus.list.slots.push(Slot { index, uuid, model: facts.name.clone(), board, slices: card.slices() });
        let device = Device { expects_counter: true, ..Device::new(format!("gpu.{index}"), Some(Part::Gpu)) };
        gpus.boards.push(Board {
            facts,
            includes_cpu: false,
            source: Source { device, sensor: Box::new(card) },
        });
    }
    Ok(gpus)
}

struct Card {
    handle: Handle<'static>,
    has_instant_power: bool,
    limit_found: Option<u32>,
}

impl Card {
    fn new(handle: Handle<'static>) -> Self {
        let limit_found = handle.power_management_limit().ok();
        let mut card = Self { handle, has_instant_power: false, limit_found };
        card.has_instant_power = card.instant_milliwatts().is_ok_and(|milliwatts| milliwatts > 0);
        card
    }

    fn facts(&self, index: u32, uuid: String) -> Gpu {
        Gpu {
            index,
            uuid,
            name: self.handle.name().unwrap_or_else(|_| "NVIDIA GPU".into()),
            memory_bytes: self.handle.memory_info().ok().map(|memory| memory.total),
            power_limit_watts: self.limit_found.map(|milliwatts| f64::from(milliwatts) / MILLI),
            max_clock_mhz: self.handle.max_clock_info(Clock::Graphics).ok(),
        }
    }

    /// The UUIDs of its MIG devices.
    fn slices(&self) -> Vec<String> {
        let indices = 0..self.handle.mig_device_count().unwrap_or(0).min(64);
        indices.filter_map(|index| self.handle.mig_device_by_index(index).ok()?.uuid().ok()).collect()
    }

    /// The plain power reading of most cards since Ampere is the mean of the last second.
    fn instant_milliwatts(&self) -> Result<u32, NvmlError> {
        let field = self.handle.field_values_for(&[FieldId(NVML_FI_DEV_POWER_INSTANT)])?.pop();
        match field.ok_or(NvmlError::NoData)??.value? {
            SampleValue::U32(milliwatts) => Ok(milliwatts),
            SampleValue::U64(milliwatts) => Ok(u32::try_from(milliwatts).unwrap_or(u32::MAX)),
            _ => Err(NvmlError::NoData),
        }
    }

    fn state(&self) -> State {
        let throttle = self.handle.current_throttle_reasons().ok().map(|reasons| reasons.bits() as u32);
        let is_capped = throttle.is_some_and(|bits| bits & POWER_CAP != 0);
        State {
            celsius: self.handle.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            clock_mhz: self.handle.clock_info(Clock::SM).ok().map(f64::from),
            throttle,
            cap_was_moved: is_capped && self.handle.power_management_limit().ok() != self.limit_found,
        }
    }

    fn usage(&self) -> Usage {
        let processes = self.handle.running_compute_processes().unwrap_or_default();
        let pids: Vec<_> = processes.iter().map(|process| process.pid).collect();
        Usage {
            memory_bytes: self.handle.memory_info().ok().map(|memory| memory.used as f64),
            busy: self.handle.utilization_rates().is_ok_and(|rates| rates.gpu > 0),
            processes: pids.len() as u32,
            strangers: strangers(&pids),
            at: sys::monotonic(),
        }
    }
}

impl Sensor for Card {
    fn read(&mut self, depth: Depth) -> Reading {
        let asked = sys::monotonic();
        let millijoules = self.handle.total_energy_consumption().map_err(fault);
        let answered = sys::monotonic();
        let (at, millijoules) = if answered - asked > SLOWEST_CALL_SECONDS {
            (answered, Err(Fault::Slow))
        } else {
            ((asked + answered) / 2.0, millijoules)
        };
        let milliwatts =
            if self.has_instant_power { self.instant_milliwatts() } else { self.handle.power_usage() };
        Reading {
            at,
            joules: millijoules.map(|millijoules| millijoules as f64 / MILLI),
            watts: milliwatts.map(|milliwatts| f64::from(milliwatts) / MILLI).map_err(fault),
            state: (depth >= Depth::State).then(|| self.state()),
            usage: (depth == Depth::Usage).then(|| self.usage()),
        }
    }
}

/// By the card, or by a driver too old to have the call.
pub fn is_unsupported(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
}

fn fault(error: NvmlError) -> Fault {
    if is_unsupported(&error) { Fault::Unsupported } else { Fault::Failed }
}

/// NVML gives the host's process IDs. They mean something here only if one of them is llem's own
/// descendant, which is not so when llem or the experiment runs in a container.
fn strangers(pids: &[u32]) -> u32 {
    if pids.len() < 2 {
        return 0;
    }
    let ours: Vec<_> = pids.iter().filter_map(|&pid| descends_from_llem(pid)).collect();
    if ours.contains(&true) { ours.iter().filter(|&&ours| !ours).count() as u32 } else { 0 }
}

/// None if the process has gone.
fn descends_from_llem(pid: u32) -> Option<bool> {
    let (mut pid, llem) = (i32::try_from(pid).ok()?, std::process::id() as i32);
    for _ in 0..256 {
        if pid == llem || pid <= 1 {
            return Some(pid == llem);
        }
        pid = procfs::process::Process::new(pid).and_then(|process| process.stat()).ok()?.ppid;
    }
    None
}
