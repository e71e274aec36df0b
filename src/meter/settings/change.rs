//! A power limit or a locked clock: its words, and the driver's call for it.

use std::fmt;

use nvml_wrapper::Device as Handle;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError;

use crate::meter::sources::nvidia::driver::MILLI;
use crate::study::GpuSettings;

/// One setting of one GPU. A clock of None is unlocked.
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

    pub(super) fn field(self) -> &'static str {
        match self {
            Self::PowerMilliwatts(_) => "power_limit_watts",
            Self::ClockMhz(_) => "clock_mhz",
            Self::MemoryClockMhz(_) => "memory_clock_mhz",
        }
    }

    pub(super) fn parse(word: &str) -> Option<Self> {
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
    pub(super) fn undoing(self, gpu: &Handle) -> Result<Self, NvmlError> {
        Ok(match self {
            Self::PowerMilliwatts(_) => Self::PowerMilliwatts(gpu.power_management_limit()?),
            Self::ClockMhz(_) => Self::ClockMhz(None),
            Self::MemoryClockMhz(_) => Self::MemoryClockMhz(None),
        })
    }

    pub(super) fn make(self, gpu: &mut Handle) -> Result<(), NvmlError> {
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

    /// The words of a command that makes the same change.
    pub(super) fn by_nvidia_smi(self, uuid: &str) -> [String; 3] {
        let option = match self {
            Self::PowerMilliwatts(milliwatts) => format!("--power-limit={}", f64::from(milliwatts) / MILLI),
            Self::ClockMhz(Some(mhz)) => format!("--lock-gpu-clocks={mhz},{mhz}"),
            Self::ClockMhz(None) => "--reset-gpu-clocks".to_owned(),
            Self::MemoryClockMhz(Some(mhz)) => format!("--lock-memory-clocks={mhz},{mhz}"),
            Self::MemoryClockMhz(None) => "--reset-memory-clocks".to_owned(),
        };
        ["nvidia-smi".to_owned(), format!("--id={uuid}"), option]
    }
}
