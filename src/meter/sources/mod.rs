//! A file per kind of meter: how it is found, and how it is read.

pub mod amd;
pub mod nvidia;
pub mod outside;
pub mod rapl;
mod sysfs;
pub mod thermometer;

use std::sync::mpsc;
use std::time::Duration;

use super::sensor::{Device, Sensor};
use super::visibility::{CUDA_VISIBLE, GpuList};
use crate::record::Gpu;

pub use sysfs::{root as sysfs_root, text as sysfs_text};

/// Without persistence mode, a driver takes seconds to wake each GPU.
const DRIVER_PATIENCE: Duration = Duration::from_secs(20);

pub struct Source {
    pub device: Device,
    pub sensor: Box<dyn Sensor>,
}

/// Why something cannot be measured, and how to get it.
#[derive(Clone, Debug)]
pub struct Missing {
    pub reason: String,
    pub fix: String,
    /// The fix where llem runs in a container, if that is another.
    pub fix_in_container: Option<&'static str>,
    /// The hardware is there, and so the user may well expect it to be measured.
    pub is_present: bool,
}

impl Missing {
    pub fn absent(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: fix.into(), fix_in_container: None, is_present: false }
    }

    pub fn blocked(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_present: true, ..Self::absent(reason, fix) }
    }

    pub fn describe(&self) -> String {
        format!("{}; {}", self.reason, self.fix)
    }
}

/// One card, with one meter.
pub struct Board {
    pub facts: Gpu,
    pub source: Source,
    /// An APU: its power includes the CPU's.
    pub includes_cpu: bool,
}

#[derive(Default)]
pub struct Gpus {
    pub list: GpuList,
    pub boards: Vec<Board>,
    pub driver: Option<String>,
}

/// NVIDIA's GPUs or else AMD's: beside an NVIDIA card, an AMD one nearly always drives the display.
pub fn find_gpus(ask_nvidia: bool) -> Result<Gpus, Missing> {
    let nvidia = if ask_nvidia {
        let hung = Missing::blocked(
            "the NVIDIA driver did not answer in 20s",
            "check it with `nvidia-smi` and `dmesg`",
        );
        ask_driver(nvidia::find).unwrap_or(Err(hung))
    } else {
        Err(Missing::absent(format!("{CUDA_VISIBLE} is empty, which hides every GPU"), "unset it"))
    };
    nvidia.or_else(|missing| if missing.is_present { Err(missing) } else { amd::find().ok_or(missing) })
}

/// Makes driver calls on a thread that is left behind if they hang.
pub fn ask_driver<T: Send + 'static>(calls: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (answer, answered) = mpsc::channel();
    std::thread::Builder::new().name("driver".into()).spawn(move || drop(answer.send(calls()))).ok()?;
    answered.recv_timeout(DRIVER_PATIENCE).ok()
}
