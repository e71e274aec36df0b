//! Puts back GPU settings that an attempt's keeper did not.

use std::collections::BTreeSet;
use std::path::Path;

use super::commands::{gpu_settings_main, parse};
use crate::meter::locks::GpuLock;
use crate::meter::sources::nvidia::driver::{self, with_driver};
use crate::record::text;

/// A shell command that does the same as a keeper's `restore`.
pub fn restore_by_hand(restore: &[String]) -> String {
    let changes = restore.iter().filter_map(|word| parse(word));
    let commands =
        changes.map(|(uuid, change)| format!("sudo {}", text::shell_words(&change.by_nvidia_smi(uuid))));
    commands.collect::<Vec<_>>().join("; ")
}

/// Does a keeper's `restore` in this process, so that it needs no folder. False if this process
/// cannot see the GPUs. It locks them, since another run's limit must not be lifted.
pub fn restore_settings(restore: &[String], run_dir: &Path) -> anyhow::Result<bool> {
    let words: Vec<_> = restore.iter().filter(|word| parse(word).is_some()).cloned().collect();
    let uuids: BTreeSet<_> = words.iter().filter_map(|word| Some(parse(word)?.0.to_owned())).collect();
    let asked = uuids.clone();
    if !with_driver(move || Ok(asked.iter().all(|uuid| driver::handle(uuid).is_ok())))? {
        return Ok(false);
    }
    let _locks = uuids.iter().map(|uuid| GpuLock::take(uuid, run_dir)).collect::<anyhow::Result<Vec<_>>>()?;
    gpu_settings_main(&words).map(|_| true)
}
