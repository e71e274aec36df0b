//! `heartbeats/ROLE`: the time, rewritten every second while a session runs nodes. It tells when
//! an llem died, and whether one that cannot be seen from here is alive.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use jiff::Timestamp;

use super::layout::{self, HEARTBEATS};
use super::{Role, SessionState};

pub struct Heartbeat(File);

impl Heartbeat {
    pub fn create(run_dir: &Path, role: Role) -> io::Result<Self> {
        layout::create_dir(&run_dir.join(HEARTBEATS))?;
        File::create(run_dir.join(HEARTBEATS).join(role.to_string())).map(Self)
    }

    /// Of a fixed length, so that it needs no more room on the disk.
    pub fn beat(&self) -> io::Result<()> {
        self.0.write_all_at(format!("{:.3}\n", Timestamp::now()).as_bytes(), 0)
    }
}

/// The last beat of the role's latest session, if it has had one.
pub fn last_beat(run_dir: &Path, session: &SessionState) -> Option<Timestamp> {
    let text = fs::read_to_string(run_dir.join(HEARTBEATS).join(session.opened.role.to_string())).ok()?;
    text.trim().parse().ok().filter(|at| *at >= session.opened.at)
}
