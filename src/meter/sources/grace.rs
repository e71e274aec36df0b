//! NVIDIA's Grace CPUs, through the ACPI power meters under hwmon.

use std::path::PathBuf;

use super::found::{Missing, Source};
use super::sysfs::{self, MICRO};
use crate::meter::device::{Device, Part};
use crate::meter::sensor::{Reading, Sensor, Wanted};
use crate::record::MeterSource;
use crate::sys;

/// The whole socket with its memory, or else the cores' rail alone.
const LABELS: [&str; 2] = ["Grace Power Socket ", "CPU Power Socket "];

struct PowerFile(PathBuf);

impl Sensor for PowerFile {
    fn read(&mut self, _: Wanted) -> Reading {
        Reading { watts: sysfs::number(&self.0, MICRO), ..Reading::empty(sys::monotonic()) }
    }
}

/// None on any other CPU.
pub fn find(part: &Part) -> Option<Result<Vec<Source>, Missing>> {
    // Older kernels put the files beside the ACPI device, and not in hwmon's own folder.
    let hwmons = sysfs::entries(&sysfs::root().join("class/hwmon"));
    let folders: Vec<_> = hwmons.into_iter().flat_map(|folder| [folder.join("device"), folder]).collect();
    let sockets = |label: &str| {
        let socket = |folder: &PathBuf| {
            let number =
                sysfs::text(&folder.join("power1_oem_info"))?.strip_prefix(label)?.parse::<u32>().ok()?;
            Some((number, folder.join("power1_average")))
        };
        folders.iter().filter_map(socket).collect::<std::collections::BTreeMap<_, _>>()
    };
    let sockets = LABELS.into_iter().map(sockets).find(|sockets| !sockets.is_empty())?;
    if *part == Part::Dram {
        let fix = "none is needed where hwmon has `Grace Power Socket`, as `cpu` then includes it";
        return Some(Err(Missing::absent("Grace has no meter for its memory alone", fix)));
    }
    let source = |(number, file)| Source {
        device: Device::new(format!("cpu.{number}"), Part::Cpu, MeterSource::Grace),
        sensor: Box::new(PowerFile(file)),
    };
    Some(Ok(sockets.into_iter().map(source).collect()))
}
