//! What looking for meters yields: those that can be read, and the reasons for those that cannot.

use crate::meter::device::Device;
use crate::meter::sensor::Sensor;
use crate::meter::visibility::GpuList;
use crate::record::Gpu;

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
    /// The checks that this card or its driver does not allow.
    pub lost_checks: Vec<Missing>,
}

#[derive(Default)]
pub struct Gpus {
    pub list: GpuList,
    pub boards: Vec<Board>,
    pub driver: Option<String>,
    /// Cards that the driver counts but cannot reach, by name.
    pub broken: Vec<(String, Missing)>,
}
