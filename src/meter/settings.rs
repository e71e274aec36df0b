//! An experiment's `gpu` settings: checked before the run, set before an attempt and put back after it.

use std::fmt;

use anyhow::{Context, anyhow, bail, ensure};
use nvml_wrapper::Device as Handle;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError;

use super::sources::ask_driver;
use super::sources::nvidia::{self, MILLI};
use crate::record::Exit;
use crate::study::GpuSettings;
use crate::sys;

/// Command lines for the keeper, which knows no meter.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuCommands {
    pub apply: Vec<String>,
    pub restore: Vec<String>,
}

/// A clock of None is unlocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    PowerMilliwatts(u32),
    ClockMhz(Option<u32>),
    MemoryClockMhz(Option<u32>),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = match *self {
            Self::PowerMilliwatts(milliwatts) => Some(f64::from(milliwatts) / MILLI),
            Self::ClockMhz(mhz) | Self::MemoryClockMhz(mhz) => mhz.map(f64::from),
        };
        write!(f, "{}={}", self.field(), value.map_or("reset".into(), |value| value.to_string()))
    }
}

impl Change {
    pub fn all_of(settings: &GpuSettings) -> Vec<Self> {
        let changes = [
            settings.power_limit_watts.map(Self::power),
            settings.clock_mhz.map(|mhz| Self::ClockMhz(Some(mhz))),
            settings.memory_clock_mhz.map(|mhz| Self::MemoryClockMhz(Some(mhz))),
        ];
        changes.into_iter().flatten().collect()
    }

    fn power(watts: f64) -> Self {
        Self::PowerMilliwatts((watts * MILLI).round() as u32)
    }

    fn field(self) -> &'static str {
        match self {
            Self::PowerMilliwatts(_) => "power_limit_watts",
            Self::ClockMhz(_) => "clock_mhz",
            Self::MemoryClockMhz(_) => "memory_clock_mhz",
        }
    }

    fn parse(word: &str) -> Option<Self> {
        let (field, value) = word.split_once('=')?;
        let mhz = || if value == "reset" { Some(None) } else { value.parse().ok().map(Some) };
        match field {
            "power_limit_watts" => value.parse().ok().map(Self::power),
            "clock_mhz" => mhz().map(Self::ClockMhz),
            "memory_clock_mhz" => mhz().map(Self::MemoryClockMhz),
            _ => None,
        }
    }

    /// What puts back the present state. NVML does not tell to what clocks are locked.
    fn undoing(self, gpu: &Handle) -> Result<Self, NvmlError> {
        Ok(match self {
            Self::PowerMilliwatts(_) => Self::PowerMilliwatts(gpu.power_management_limit()?),
            Self::ClockMhz(_) => Self::ClockMhz(None),
            Self::MemoryClockMhz(_) => Self::MemoryClockMhz(None),
        })
    }

    fn make(self, gpu: &mut Handle) -> Result<(), NvmlError> {
        match self {
            Self::PowerMilliwatts(milliwatts) => gpu.set_power_management_limit(milliwatts),
            Self::ClockMhz(Some(mhz)) => gpu.set_gpu_locked_clocks(GpuLockedClocksSetting::Numeric {
                min_clock_mhz: mhz,
                max_clock_mhz: mhz,
            }),
            Self::ClockMhz(None) => gpu.reset_gpu_locked_clocks(),
            Self::MemoryClockMhz(Some(mhz)) => gpu.set_mem_locked_clocks(mhz, mhz),
            Self::MemoryClockMhz(None) => gpu.reset_mem_locked_clocks(),
        }
    }

    /// The same change, as a list that a study can hold.
    fn by_sudo(self, uuid: &str) -> String {
        let option = match self {
            Self::PowerMilliwatts(milliwatts) => format!("--power-limit={}", f64::from(milliwatts) / MILLI),
            Self::ClockMhz(Some(mhz)) => format!("--lock-gpu-clocks={mhz},{mhz}"),
            Self::ClockMhz(None) => "--reset-gpu-clocks".to_owned(),
            Self::MemoryClockMhz(Some(mhz)) => format!("--lock-memory-clocks={mhz},{mhz}"),
            Self::MemoryClockMhz(None) => "--reset-memory-clocks".to_owned(),
        };
        format!(r#"["sudo", "-n", "nvidia-smi", "--id={uuid}", "{option}"]"#)
    }

    /// What the device does not tell is left to the driver to judge.
    fn check_range(self, gpu: &Handle) -> anyhow::Result<()> {
        let within = |value: u32, least: u32, most: u32, per_unit: f64, unit: &str| {
            let [least_shown, most_shown] = [least, most].map(|bound| f64::from(bound) / per_unit);
            ensure!((least..=most).contains(&value), "it takes {least_shown} to {most_shown} {unit}");
            Ok(())
        };
        let memory_clocks = || gpu.supported_memory_clocks().unwrap_or_default();
        let below_most = |mhz, least, clock| {
            gpu.max_clock_info(clock).map_or(Ok(()), |most| within(mhz, least, most, 1.0, "MHz"))
        };
        match self {
            Self::PowerMilliwatts(milliwatts) => match gpu.power_management_limit_constraints() {
                Ok(range) => within(milliwatts, range.min_limit, range.max_limit, MILLI, "W"),
                Err(_) => Ok(()),
            },
            Self::ClockMhz(Some(mhz)) => {
                let clocks =
                    memory_clocks().into_iter().flat_map(|memory| gpu.supported_graphics_clocks(memory));
                below_most(mhz, clocks.flatten().min().unwrap_or(1), Clock::Graphics)
            }
            Self::MemoryClockMhz(Some(mhz)) => {
                let clocks = memory_clocks();
                ensure!(clocks.is_empty() || clocks.contains(&mhz), "it takes only {clocks:?} MHz");
                below_most(mhz, 1, Clock::Memory)
            }
            Self::ClockMhz(None) | Self::MemoryClockMhz(None) => Ok(()),
        }
    }

    /// The driver alone knows our privilege, so it is asked for what follows each attempt anyway.
    fn check_privilege(self, gpu: &mut Handle, uuid: &str) -> anyhow::Result<()> {
        let undo = self.undoing(gpu).map_err(explain)?;
        match undo.make(gpu) {
            Err(NvmlError::NoPermission) => bail!(
                "llem has no privilege to change it. Run llem as root, or leave `gpu` out and have sudo \
                 do it:\n  \
                 prepare = {},\n  cleanup = {},",
                self.by_sudo(uuid),
                undo.by_sudo(uuid)
            ),
            other => other.map_err(explain),
        }
    }
}

fn explain(error: NvmlError) -> anyhow::Error {
    if nvidia::is_unsupported(&error) {
        anyhow!("this GPU or its driver has no such setting; update the driver, or leave it out of `gpu`")
    } else {
        error.into()
    }
}

/// A change that some experiment asks of one GPU.
pub struct Demand {
    pub uuid: String,
    pub change: Change,
    pub experiment: String,
}

fn with_driver<T: Send + 'static>(
    calls: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    ask_driver(calls).context("the NVIDIA driver did not answer; check it with `nvidia-smi` and `dmesg`")?
}

pub fn check(demands: Vec<Demand>) -> anyhow::Result<()> {
    if demands.is_empty() {
        return Ok(());
    }
    with_driver(move || {
        let cannot = |demand: &Demand| {
            format!("experiment {} cannot have gpu.{} on {}", demand.experiment, demand.change, demand.uuid)
        };
        let mut handles = Vec::new();
        for demand in &demands {
            let gpu = nvidia::handle(&demand.uuid)?;
            demand.change.check_range(&gpu).with_context(|| cannot(demand))?;
            handles.push(gpu);
        }
        let mut tried = std::collections::BTreeSet::new();
        for (demand, gpu) in demands.iter().zip(&mut handles) {
            if tried.insert((&demand.uuid, demand.change.field())) {
                demand.change.check_privilege(gpu, &demand.uuid).with_context(|| cannot(demand))?;
            }
        }
        Ok(())
    })
}

pub fn commands(uuids: Vec<String>, changes: Vec<Change>) -> anyhow::Result<GpuCommands> {
    with_driver(move || {
        let start = vec![sys::SELF_EXE.to_owned(), "__gpu".to_owned()];
        let mut commands = GpuCommands { apply: start.clone(), restore: start };
        for uuid in uuids {
            let gpu = nvidia::handle(&uuid)?;
            for change in &changes {
                let undo =
                    change.undoing(&gpu).with_context(|| format!("cannot read the power limit of {uuid}"))?;
                commands.apply.push(format!("{uuid}:{change}"));
                commands.restore.push(format!("{uuid}:{undo}"));
            }
        }
        Ok(commands)
    })
}

/// Makes each change `UUID:FIELD=VALUE`. One that fails does not keep the others from being put back.
pub fn gpu_settings_main(words: &[String]) -> anyhow::Result<Exit> {
    let make = |word: String| {
        let parsed = word.split_once(':').and_then(|(uuid, change)| Some((uuid, Change::parse(change)?)));
        let (uuid, change) = parsed.ok_or_else(|| anyhow!("expected UUID:FIELD=VALUE, found {word:?}"))?;
        change.make(&mut nvidia::handle(uuid)?).with_context(|| format!("cannot set {change} on {uuid}"))
    };
    let failures = words.iter().cloned().filter_map(|word| with_driver(move || make(word)).err());
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(Exit::SUCCESS)
}
