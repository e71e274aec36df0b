//! Reading the kernel's one-value files.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::meter::sensor::Fault;

pub const MICRO: f64 = 1e6;

pub fn root() -> PathBuf {
    std::env::var_os("LLEM_SYSFS")
        .filter(|root| !root.is_empty())
        .map_or_else(|| "/sys".into(), PathBuf::from)
}

/// Arm has no RAPL, and its modules and thermometers have other names.
pub fn is_arm() -> bool {
    cfg!(target_arch = "aarch64")
        || root().join("devices/system/cpu/cpu0/regs/identification/midr_el1").exists()
}

/// In order; none if there is no such folder.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    paths
}

/// The folders of the hwmon drivers with one of these names.
pub fn hwmons(drivers: &[&str]) -> Vec<PathBuf> {
    let wanted =
        |folder: &PathBuf| text(&folder.join("name")).is_some_and(|name| drivers.contains(&name.as_str()));
    entries(&root().join("class/hwmon")).into_iter().filter(wanted).collect()
}

/// In one `read`, as this runs ten times a second.
fn with_content<T>(path: &Path, use_it: impl FnOnce(&str) -> T) -> Option<T> {
    let mut bytes = [0; 128];
    let length = File::open(path).and_then(|mut file| file.read(&mut bytes)).ok()?;
    let content = String::from_utf8_lossy(bytes.get(..length)?);
    Some(content.trim()).filter(|content| !content.is_empty()).map(use_it)
}

pub fn text(path: &Path) -> Option<String> {
    with_content(path, str::to_owned)
}

/// A whole number of units, of which `per_unit` make one.
pub fn number(path: &Path, per_unit: f64) -> Result<f64, Fault> {
    let parsed = with_content(path, str::parse::<u64>).ok_or(Fault::Failed)?;
    parsed.map(|count| count as f64 / per_unit).map_err(|_| Fault::Nonsense)
}
