//! One llem per run, by a lock that the kernel releases however its holder ends.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::layout::{KEEPERS_LOCK, LOCK};
use crate::record::Identity;
use crate::sys::{self, LockKind};

#[derive(Debug, Serialize, Deserialize)]
pub struct Holder {
    pub identity: Identity,
    pub host: String,
    pub boot_id: String,
}

impl Holder {
    /// Whoever took the lock last, alive or not.
    pub fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(dir.join(LOCK)).ok()?).ok()
    }

    pub fn describe(dir: &Path) -> String {
        let known =
            Self::read(dir).map(|holder| format!("llem (pid {} on {})", holder.identity.pid, holder.host));
        known.unwrap_or_else(|| "another llem".into())
    }
}

pub struct Lock {
    _file: File,
}

impl Lock {
    /// None while another llem holds the run.
    pub fn try_take(dir: &Path, identity: Identity) -> anyhow::Result<Option<Self>> {
        let path = dir.join(LOCK);
        let take = || {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            if !sys::try_lock(&file, LockKind::Exclusive)? {
                return Ok(None);
            }
            let holder =
                serde_json::to_vec(&Holder { identity, host: sys::hostname(), boot_id: sys::boot_id() })?;
            file.write_all_at(&holder, 0)?;
            file.set_len(holder.len() as u64)?;
            std::io::Result::Ok(Some(Self { _file: file }))
        };
        take().with_context(|| format!("cannot lock {}", path.display()))
    }

    pub fn is_held(dir: &Path) -> bool {
        File::open(dir.join(LOCK)).is_ok_and(|file| sys::is_locked(&file))
    }

    /// Whether a keeper of the run is alive, and so perhaps an attempt's processes.
    pub fn has_keepers(dir: &Path) -> bool {
        File::open(dir.join(KEEPERS_LOCK)).is_ok_and(|file| sys::is_locked(&file))
    }
}
