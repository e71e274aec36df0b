//! The facts of this machine that go into a run's record.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use procfs::CurrentSI;

use super::sources::sysfs;
use crate::record::{Gpu, Machine};
use crate::{process, sys};

const GIT_PATIENCE: Duration = Duration::from_secs(5);

pub fn machine(gpus: Vec<Gpu>, driver: Option<String>) -> Machine {
    Machine {
        host: sys::hostname(),
        driver: driver.filter(|_| !gpus.is_empty()),
        gpus,
        cpu: cpu_model(),
        cpu_threads: std::thread::available_parallelism().ok().map(usize::from),
        governor: sysfs::text(&sysfs::root().join("devices/system/cpu/cpu0/cpufreq/scaling_governor")),
        kernel: nix::sys::utsname::uname().ok().map(|name| name.release().to_string_lossy().into_owned()),
        llem_version: env!("CARGO_PKG_VERSION").to_owned(),
        git_commit: None,
        simulated: Some(sys::nvml::is_simulated()),
    }
}

/// Reads no further than the first CPU: the whole file is slow on a large machine.
fn cpu_model() -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let mut fields = lines.take_while(|line| !line.is_empty());
    let model = fields.find(|line| line.starts_with("model name") || line.starts_with("CPU part"))?;
    let (field, value) = model.split_once(':')?;
    let is_arm = field.starts_with("CPU part");
    Some(if is_arm { format!("Arm part {}", value.trim()) } else { value.trim().to_owned() })
}

/// The CPU time that the whole machine has spent on work since it booted.
pub fn busy_cpu_seconds() -> Option<f64> {
    let total = procfs::KernelStats::current().ok()?.total;
    Some((total.user + total.nice + total.system) as f64 / procfs::ticks_per_second() as f64)
}

pub fn git_commit(root: &Path) -> Option<String> {
    std::path::absolute(root).ok()?.ancestors().find(|folder| folder.join(".git").exists())?;
    let git = duct::cmd!("git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*");
    let output = process::output_within(&git.dir(root), GIT_PATIENCE).ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
