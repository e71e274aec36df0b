//! CPU packages and DRAM, through RAPL's counters under powercap.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::found::{Missing, Source};
use super::sysfs::{self, MICRO};
use crate::meter::device::{Device, Part};
use crate::meter::method::FROZEN_SECONDS;
use crate::meter::sensor::{Reading, Sensor, Wanted};
use crate::record::{MeterSource, text};
use crate::sys;

struct Counter(PathBuf);

impl Sensor for Counter {
    fn read(&mut self, _: Wanted) -> Reading {
        Reading { joules: sysfs::number(&self.0, MICRO), ..Reading::empty(sys::monotonic()) }
    }
}

/// Every zone of `Part::Cpu` or of `Part::Dram`, or none: a sum over some sockets would mislead.
pub fn find(part: &Part) -> Result<Vec<Source>, Missing> {
    let powercap = sysfs::root().join("class/powercap");
    let zones = zones_of(&powercap, part);
    let unfilled = *part == Part::Dram && never_counts(&zones, &zones_of(&powercap, &Part::Cpu));
    if zones.is_empty() || unfilled {
        return Err(absent(&powercap, part));
    }
    let source = |(index, zone): (usize, &PathBuf)| {
        let file = zone.join("energy_uj");
        File::open(&file).map_err(|error| unreadable(&powercap, &file, &error))?;
        let device = Device {
            wraps_at_joules: sysfs::number(&zone.join("max_energy_range_uj"), MICRO).ok(),
            ..Device::new(format!("{}.{index}", part.name()), part.clone(), MeterSource::Rapl)
        };
        Ok(Source { device, sensor: Box::new(Counter(file)) })
    };
    zones.iter().enumerate().map(source).collect()
}

/// `psys` contains the packages, and a package its `core` and `uncore` but not its `dram`.
fn zones_of(powercap: &Path, part: &Part) -> Vec<PathBuf> {
    let is_wanted = |zone: &PathBuf| {
        let name = sysfs::text(&zone.join("name")).unwrap_or_default();
        if *part == Part::Dram { name == "dram" } else { name.starts_with("package") }
    };
    let wanted = zones(powercap).into_iter().filter(|(_, zone)| is_wanted(zone));
    // The memory-mapped interface repeats what the registers give.
    let (mapped, registers): (Vec<_>, Vec<_>) = wanted.partition(|(id, _)| id.contains("mmio"));
    if registers.is_empty() { mapped } else { registers }.into_iter().map(|(_, zone)| zone).collect()
}

/// By ID, such as `intel-rapl:0:2`: the kernel lists a zone both at the top and inside its parent.
fn zones(powercap: &Path) -> BTreeMap<String, PathBuf> {
    let (mut zones, mut folders) = (BTreeMap::new(), vec![powercap.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in sysfs::entries(&folder) {
            let id = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if id.contains("rapl") && !zones.contains_key(&id) {
                zones.insert(id, path.clone());
                folders.push(path);
            }
        }
    }
    zones
}

/// Some desktop CPUs list a DRAM zone that stays at 0 while their package counts.
fn never_counts(dram: &[PathBuf], packages: &[PathBuf]) -> bool {
    let read = |zone: &PathBuf| sysfs::number(&zone.join("energy_uj"), MICRO);
    let (package_before, deadline) = (packages.first().map(read), sys::monotonic() + FROZEN_SECONDS);
    while !dram.is_empty() && dram.iter().all(|zone| read(zone) == Ok(0.0)) {
        if sys::monotonic() > deadline {
            return packages.first().map(read) != package_before;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    false
}

fn absent(powercap: &Path, part: &Part) -> Missing {
    if *part == Part::Dram && !zones_of(powercap, &Part::Cpu).is_empty() {
        return Missing::absent("this CPU has no RAPL counter for DRAM", "an outside meter would include it");
    }
    let missing = if sysfs::is_arm() {
        let fix = "on Grace, run `sudo modprobe acpi_power_meter`; on other Arm CPUs, use an outside meter";
        Missing::absent("hwmon has no power meter of a Grace or a Jetson", fix)
    } else {
        Missing::absent("powercap has no RAPL counter", "on bare metal, run `sudo modprobe intel_rapl_msr`")
    };
    Missing { fix_in_container: Some("mount the host's /sys and point LLEM_SYSFS at it"), ..missing }
}

fn unreadable(powercap: &Path, file: &Path, error: &std::io::Error) -> Missing {
    let folder = powercap.to_string_lossy();
    Missing::blocked(
        format!("cannot read {}: {error}", file.display()),
        format!(
            "run `sudo chmod a+r {}/*/energy_uj`, which lasts until the next boot",
            text::shell_word(&folder)
        ),
    )
}
