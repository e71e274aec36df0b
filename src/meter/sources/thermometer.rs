//! The CPU's temperature, through hwmon.

use std::path::PathBuf;

use super::{Source, sysfs};
use crate::meter::sensor::{Depth, Device, Reading, Sensor, State};
use crate::sys;

/// The first sensor of each of these is the package's.
const DRIVERS: [&str; 4] = ["coretemp", "k10temp", "zenpower", "cpu_thermal"];

/// The hottest package.
struct Thermometer(Vec<PathBuf>);

pub fn find() -> Option<Source> {
    let files = sysfs::hwmons(&DRIVERS).into_iter().map(|folder| folder.join("temp1_input"));
    let files: Vec<_> = files.filter(|file| file.exists()).collect();
    (!files.is_empty())
        .then(|| Source { device: Device::new("cpu", None), sensor: Box::new(Thermometer(files)) })
}

impl Sensor for Thermometer {
    fn read(&mut self, depth: Depth) -> Reading {
        let state = (depth >= Depth::State).then(|| {
            let celsius = self.0.iter().filter_map(|file| sysfs::number(file, 1e3).ok()).reduce(f64::max);
            State { celsius, ..State::default() }
        });
        Reading { state, ..Reading::empty(sys::monotonic()) }
    }
}
