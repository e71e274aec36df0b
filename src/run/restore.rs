//! GPU settings that could not be put back: noting them, and trying again.

use anyhow::anyhow;

use super::ledger::Ledger;
use crate::store::{Record, Unrestored};
use crate::{meter, sys};

/// None if the attempt changed no setting.
pub fn unrestored(restore: &[String], host: &str, boot_id: &str) -> Option<Box<Unrestored>> {
    let (host, boot_id, by_hand) = (host.to_owned(), boot_id.to_owned(), meter::restore_by_hand(restore));
    (!restore.is_empty()).then(|| Box::new(Unrestored { host, boot_id, restore: restore.to_vec(), by_hand }))
}

/// Fails if a GPU that we can see keeps its settings: the next attempt would take them for its original ones.
pub fn retry(ledger: &mut Ledger, say: &dyn Fn(&str)) -> anyhow::Result<()> {
    // The newest first, so that the oldest limit is the one that stays.
    for settings in ledger.run.history.unrestored.clone().into_iter().rev() {
        let is_back = if settings.boot_id == sys::boot_id() {
            let tried = meter::restore_settings(&settings.restore, &ledger.run.dir);
            tried.map_err(|error| anyhow!("{error:#}\n{}", settings.describe()))?
        } else {
            // A reboot resets every GPU.
            settings.host == sys::hostname()
        };
        if !is_back {
            say(&format!("warning: {}", settings.describe()));
            continue;
        }
        if settings.boot_id == sys::boot_id() {
            say("Put the GPU's settings back");
        }
        ledger.record(Record::Restored(settings))?;
    }
    Ok(())
}
