//! The CPU's temperature, through hwmon.

use std::path::PathBuf;

use super::found::{Missing, Source};
use super::sysfs;
use crate::meter::device::Device;
use crate::meter::sensor::{DeviceState, Reading, Sensor, Wanted};
use crate::sys;

/// The first sensor of each of these is the package's.
const DRIVERS: [&str; 4] = ["coretemp", "k10temp", "zenpower", "cpu_thermal"];

/// The hottest package.
struct Thermometer(Vec<PathBuf>);

pub fn find(is_arm: bool) -> Result<Source, Missing> {
    let files = sysfs::hwmons(&DRIVERS).into_iter().map(|folder| folder.join("temp1_input"));
    let files: Vec<_> = files.filter(|file| file.exists()).collect();
    if files.is_empty() {
        let fix = if is_arm {
            "llem reads only `cpu_thermal` on Arm; without it, `cool_down` goes by the GPUs"
        } else {
            "on bare metal run `sudo modprobe coretemp` (AMD: k10temp)"
        };
        return Err(Missing::absent("hwmon has no CPU sensor", fix));
    }
    Ok(Source { device: Device::thermometer("cpu"), sensor: Box::new(Thermometer(files)) })
}

impl Sensor for Thermometer {
    fn read(&mut self, wanted: Wanted) -> Reading {
        let at = sys::monotonic();
        let state = wanted.state.then(|| {
            let celsius = self.0.iter().filter_map(|file| sysfs::number(file, 1e3).ok()).reduce(f64::max);
            DeviceState { answered_at: at, celsius, ..DeviceState::default() }
        });
        Reading { state, ..Reading::empty(at) }
    }
}
