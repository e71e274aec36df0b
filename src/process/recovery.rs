//! Ends what is left of an attempt whose keeper died, touching only what is provably its own.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::presence::Presence;
use super::protocol::{STDERR_LOG, STDOUT_LOG, Urgency};
use super::sweep::{self, ProcessSet};
use super::tree::{self, Member};
use crate::record::{Identity, Survivor};
use crate::sys;

/// How many processes were found, and which of them would not end.
pub fn end_orphans(token: &str, attempt_dir: &Path, grace_seconds: f64) -> (usize, Vec<Survivor>) {
    let logs = [STDOUT_LOG, STDERR_LOG].map(|log| attempt_dir.join(log));
    end(token, &logs, Presence::read(attempt_dir).and_then(|presence| presence.leader), grace_seconds)
}

/// The same for a session's services, whose logs are all in one folder.
pub fn end_service_orphans(token: &str, log_dir: &Path, grace_seconds: f64) -> (usize, Vec<Survivor>) {
    let logs: Vec<_> =
        fs::read_dir(log_dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    end(token, &logs, None, grace_seconds)
}

fn end(
    token: &str,
    logs: &[PathBuf],
    leader: Option<Identity>,
    grace_seconds: f64,
) -> (usize, Vec<Survivor>) {
    let mut orphans = Orphans {
        variable: format!("{}={token}", super::TOKEN_VARIABLE),
        logs: logs.iter().filter_map(|log| file_id(log)).collect(),
        known: leader.into_iter().collect(),
    };
    let found = orphans.find();
    let survivors =
        if found.is_empty() { Vec::new() } else { sweep::sweep(&mut orphans, &found, grace_seconds) };
    (found.len(), survivors)
}

struct Orphans {
    variable: String,
    logs: Vec<(u64, u64)>,
    known: Vec<Identity>,
}

fn file_id(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl Orphans {
    fn is_proven(&self, member: &Member) -> bool {
        let process = Path::new("/proc").join(member.identity.pid.to_string());
        let writes_a_log = |fd| file_id(&process.join(fd)).is_some_and(|file| self.logs.contains(&file));
        let has_token =
            |bytes: Vec<u8>| bytes.split(|&byte| byte == 0).any(|entry| entry == self.variable.as_bytes());
        self.known.contains(&member.identity)
            || fs::read(process.join("environ")).is_ok_and(has_token)
            || (!self.logs.is_empty() && ["fd/1", "fd/2"].into_iter().any(writes_a_log))
    }
}

impl ProcessSet for Orphans {
    fn is_gone(&mut self) -> bool {
        self.find().is_empty()
    }

    /// The proven, those in a session that one of them leads, and the descendants of both.
    fn find(&mut self) -> Vec<Member> {
        let mut everyone = tree::everyone();
        everyone.retain(|member| !member.is_zombie() && member.identity.pid != tree::own_pid());
        let proven: HashSet<i32> = everyone
            .iter()
            .filter(|member| self.is_proven(member))
            .map(|member| member.identity.pid)
            .collect();
        let (mut found, others): (Vec<Member>, _) = everyone
            .into_iter()
            .partition(|member| proven.contains(&member.identity.pid) || proven.contains(&member.session));
        let roots: Vec<i32> = found.iter().map(|member| member.identity.pid).collect();
        found.extend(tree::below(others, &roots));
        // The proof of a child can die with its parent.
        self.known = found.iter().map(|member| member.identity).collect();
        found
    }

    fn pause(&mut self, until: f64) -> Urgency {
        std::thread::sleep(Duration::try_from_secs_f64(until - sys::monotonic()).unwrap_or_default());
        Urgency::Graceful
    }

    fn owns_groups(&self) -> bool {
        false
    }
}
